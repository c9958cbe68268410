"""Statistics within keys, against pandas: on new rows, and on each training row from its others alone."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from generated import fitted
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import wasserstein_distance

from game.codes import renumbered
from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.evaluator import SMOOTHING, Evaluator
from game.evaluation.program import widened
from game.expressions.notation import parse_expressions
from game.fitted.base import parts_within
from game.fitted.steps import Lookup


def table(rows, seed, levels=9):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {"x": rng.normal(50, 9, rows), "k": rng.zipf(1.5, rows) % levels, "j": rng.integers(4, size=rows) / 10}
    )
    frame = frame.astype(float).mask(rng.random(frame.shape) < 0.05)
    columns = Column("x"), Column("k", levels), Column("j")
    return Dataset(frame.to_numpy(), columns, rng.normal(size=rows), weights=rng.uniform(0.5, 2, rows))


def computed(text, data, keep_rows=True):
    step, wider = widened(Evaluator(data, FitContext(keep_rows=keep_rows)), parse_expressions(text))
    return step, wider.values[:, -1]


def truth(text, row, others, data):
    """The statistic for one row, from these other rows of the data."""
    frame = pd.DataFrame(data.values, columns=[*"xkj"]).assign(w=data.row_weights, y=data.target)
    prior, frame = np.average(frame["y"], weights=frame["w"]), frame[others]
    keys = ["k", "j"] if "k, j" in text else ["k"]
    wanted = pd.Series(row, [*"xkj"]).fillna(-1)
    own = frame[(frame[keys].fillna(-1) == wanted[keys]).all(axis=1)]
    known = own.dropna(subset="x")
    if text.startswith("count"):
        return own["w"].sum() * (len(own) > 1)
    if text.startswith("distinct"):
        return own["j"].nunique() * (len(own) > 1)
    if text.startswith("target"):
        return (
            (own["w"] @ own["y"] + SMOOTHING * prior) / (own["w"].sum() + SMOOTHING) if len(own) > 1 else prior
        )
    if len(known) < 2:
        return np.nan
    mean = np.average(known["x"], weights=known["w"])
    return mean if text.startswith("mean") else np.average((known["x"] - mean) ** 2, weights=known["w"]) ** 0.5


UNSUPERVISED = ["mean(x | k)", "std(x | k, j)", "count(k, j)", "distinct(j | k)"]


@pytest.mark.parametrize("text", [*UNSUPERVISED, "target(k, j)"])
def test_a_new_row_gets_the_statistic_of_all_training_rows(text):
    data, new = table(80, 0), table(25, 1, levels=12).values
    expected = [truth(text, row, np.ones(80, dtype=bool), data) for row in new]
    np.testing.assert_allclose(computed(text, data)[0].added(new)[:, 0], expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("text", UNSUPERVISED)
@pytest.mark.parametrize("grouped", [False, True])
def test_a_training_row_gets_the_statistic_of_the_rows_outside_its_group(text, grouped):
    units = np.arange(60) // (4 if grouped else 1)
    data = replace(table(60, 0), groups=units if grouped else None)
    expected = [truth(text, data.values[at], units != units[at], data) for at in range(0, 60, 3)]
    np.testing.assert_allclose(computed(text, data)[1][::3], expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("text", ["mean(x | k)", "distinct(j | k)", "target(k, j)"])
def test_in_time_order_a_training_row_learns_only_from_earlier_rows(text):
    times = np.random.default_rng(0).permutation(80) // 10.0
    data = replace(table(80, 0), times=times)
    expected = [truth(text, data.values[at], times < times[at], data) for at in range(0, 80, 4)]
    np.testing.assert_allclose(computed(text, data)[1][::4], expected, rtol=1e-5, atol=1e-5)


def test_in_time_order_a_count_does_not_grow_with_the_time_that_has_passed():
    data = replace(table(4000, 0, levels=3), times=np.arange(4000.0))
    step, counts = computed("count(k)", data)
    assert np.nanmean(counts[:1000]) == pytest.approx(step.added(data.values).mean(), rel=0.05)


def test_a_mean_target_tells_a_training_row_nothing_of_its_own_or_its_groups():
    rng, groups = np.random.default_rng(0), np.arange(3000) // 3
    values = np.column_stack([groups, rng.integers(400, size=3000)]).astype(float)
    data = Dataset(values, (Column("k"), Column("j")), rng.normal(size=1000)[groups], groups=groups)
    assert np.ptp(computed("target(k)", data)[1]) == 0
    assert abs(np.corrcoef(computed("target(j)", data)[1], data.target)[0, 1]) < 0.06


@pytest.mark.parametrize("text", ["x - mean(x | k, j)", "count(k, j)", "rank(x | k)"])
def test_a_feature_has_one_distribution_on_training_rows_and_new_ones(text):
    train, new = (replace(table(1500, seed, levels=400), weights=None) for seed in (0, 1))
    step, own = computed(text, train, keep_rows=False)
    theirs = step.added(new.values)[:, 0]
    assert np.isnan(own).mean() == pytest.approx(np.isnan(theirs).mean(), abs=0.03)
    assert wasserstein_distance(*(each[~np.isnan(each)] for each in (own, theirs))) < 0.1 * np.nanstd(own)


def test_a_rank_is_near_the_true_one():
    data = replace(table(3000, 0, levels=3), weights=None)
    frame = pd.DataFrame(data.values, columns=[*"xkj"])
    ranks = frame.groupby("k", dropna=False)["x"].rank(pct=True)
    np.testing.assert_allclose(computed("rank(x | k)", data)[0].added(data.values)[:, 0], ranks, atol=0.07)


def test_no_level_of_one_row_or_of_its_copies_is_stored():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=60), np.r_[np.zeros(57), 7, 8, 9]])
    data = Dataset(values, (Column("x"), Column("k")), rng.normal(size=60))
    data = Dataset.joined([data, data.take(np.arange(40, 60))])
    step, _ = computed("mean(x | k), target(k), count(k)", data, keep_rows=False)
    assert {
        key for each in parts_within(step) if isinstance(each, Lookup) for keys in each.keys for key in keys
    } == {0}


def test_a_learner_keeps_its_seed_when_only_its_features_change():
    data, learner = table(200, 0), "GBM(rows=0.5, columns=1, rounds=20)"
    plain, featured = (fitted(text, data) for text in (learner, f"Features(x / 0){{{learner}}}"))
    np.testing.assert_array_equal(plain.predict(data.values), featured.predict(data.values))


@given(st.lists(st.integers(0, 30), min_size=1, max_size=20), st.sampled_from([1, 1000, 2**55]))
def test_codes_are_renumbered_as_numpy_does(codes, step):
    codes = np.array(codes) * step
    for ours, theirs in zip(renumbered(codes, 31 * step), np.unique(codes, return_inverse=True), strict=True):
        np.testing.assert_array_equal(ours, theirs)
