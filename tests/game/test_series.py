"""The past of a series, in expressions and in nodes."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from generated import fitted

from game.context import FitContext
from game.dataset import Column, Dataset
from game.errors import InputError
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import fitted_step, training_values
from game.expressions.notation import parse_expressions
from game.history.calendar import Calendar
from game.splitting import forward_folds

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RNG = np.random.default_rng(0)
DAYS, SHOPS = (each.ravel().astype(float) for each in np.mgrid[:100, :3])
COLUMNS = Column("day", calendar=Calendar(horizon=10)), Column("shop", 4, names_series=True)
WEEK = np.array([0, 3, 1, -2, 5, -4, 2])
NOISE = RNG.normal(0, 0.1, len(DAYS))
PAST = "lag(1), lag(3), recent(4), seasonal(1), trend(5), since(1)"


def panel(target, until=80):
    rows = RNG.permutation(np.flatnonzero(until > DAYS))
    return Dataset(np.c_[DAYS, SHOPS][rows], COLUMNS, target[rows], times=DAYS[rows])


def later(text, target):
    """The errors on the last twenty days."""
    predictions = fitted(text, panel(target)).predict(np.c_[DAYS, SHOPS][DAYS >= 80])[:, 0]
    return np.abs(predictions - target[DAYS >= 80])


def test_a_new_row_gets_what_pandas_finds_in_its_series():
    target = WEEK[DAYS.astype(int) % 7] + 10 * SHOPS + NOISE
    step = fitted_step(Evaluator(panel(target), FitContext()), parse_expressions(PAST))
    own = pd.Series(target[(SHOPS == 1) & (DAYS < 80)])
    means = own.rolling(5).mean()
    expected = [own[79], own[77], own.tail(4).mean(), own[85 - 7], (means[79] - means[74]) / 5, 6]
    found = step.added(np.array([[85.0, 1], [85, 3]]))
    np.testing.assert_allclose(found[0], expected, rtol=1e-5)
    assert np.isnan(found[1]).all()


def test_a_training_row_knows_its_series_as_of_up_to_a_horizon_before():
    evaluator = Evaluator(data := panel(100 * SHOPS + DAYS), FitContext())
    lag, since = map(evaluator.values, parse_expressions("lag(1), since(1)"))
    is_known = data.times > 0
    assert np.isnan(lag[~is_known]).all() and set(since[is_known]) == set(range(1, 11))
    np.testing.assert_allclose((data.target - lag)[is_known], since[is_known])


@pytest.mark.parametrize("cut", [5, 40, 79])
def test_no_feature_of_a_row_changes_with_its_own_or_a_later_target(cut):
    data = panel(RNG.normal(size=len(DAYS)))
    other = replace(data, target=np.where(data.times >= cut, 50 - data.target, data.target))
    features = parse_expressions(PAST.replace("seasonal(1), ", ""))
    one, two = (training_values(Evaluator(each, FitContext()), features) for each in (data, other))
    np.testing.assert_array_equal(one[data.times <= cut], two[data.times <= cut])
    assert cut == 79 or not np.array_equal(one, two, equal_nan=True)


def test_a_series_past_needs_a_time_column_and_a_count():
    data = replace(panel(NOISE), columns=(Column("day"), Column("shop", 4)))
    with pytest.raises(InputError, match="needs a time column"):
        fitted("Features(lag(1)){GLM}", data)
    for text in ("lag(0)", "recent(2.5)", "trend(day)", "since()"):
        with pytest.raises(InputError, match=r"points back|misuses"):
            parse_expressions(text)


def test_each_rule_suits_its_own_kind_of_series():
    weekly, rising = 10 * SHOPS + WEEK[DAYS.astype(int) % 7] + NOISE, (SHOPS - 1) * DAYS / 2 + NOISE
    assert later("Naive(level=seasonal)", weekly).mean() < 0.2 < 1 < later("Naive", weekly).mean()
    assert later("Naive(drift=1)", rising).mean() < 0.3 < 2 < later("Naive", rising).mean()
    assert later("Naive(level=mean, window=0.5)", SHOPS + NOISE).mean() < 0.1


def test_trees_follow_a_trend_only_relative_to_the_level_and_then_not_for_ever():
    rising = (SHOPS + 1) * DAYS / 2 + NOISE
    assert later("Relative(trend=true){GBM}", rising).mean() < 1 < 8 < later("GBM", rising).mean()
    model = fitted("Relative(trend=true){GLM}", panel(rising))
    far, further = model.predict(np.array([[200.0, 1], [2000, 1]]))[:, 0]
    assert 90 < far < 110 and further == pytest.approx(far, abs=1)


def test_a_new_series_gets_the_latest_mean_and_a_past_row_that_of_its_period():
    model = fitted("Naive", panel(10 * SHOPS + DAYS))
    new, past = model.predict(np.array([[85.0, 3], [20, 2]]))[:, 0]
    assert new == pytest.approx(10 + 75.5, abs=1) and past == pytest.approx(40, abs=2)


def test_recent_rows_count_most():
    turned = np.where(DAYS < 60, 0, 5) + NOISE
    assert later("Recent(half_life=0.03){Constant}", turned).mean() < 0.2 < 3 < later("Constant", turned).mean()
    assert later("Recent(half_life=1000, window=0.2){Constant}", turned).mean() < 0.2


def test_folds_are_a_horizon_long_and_leave_a_fifth_to_learn_from():
    folds = forward_folds(DAYS, None, 5, 30)
    assert [(DAYS[train].max(), *DAYS[scored][[0, -1]]) for train, scored in folds] == [
        (69, 70, 99),
        (39, 40, 69),
    ]
