"""The held-out loss that features save, and the dropping of those that save none."""

from dataclasses import replace

import numpy as np
import pytest

from evolution.features import confirming
from evolution.features.findings import Findings
from evolution.features.restoring import Restoring
from evolution.features.rows import FeatureRows
from evolution.features.savings import Saving
from evolution.features.search import FeatureSearch
from evolution.features.weighing import AggregateWeighing, weighed
from evolution.pruners import ClearGain
from evolution.space import Space, chosen_nodes
from evolution.trial import RunState
from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.notation import parse_expressions
from game.losses import AbsoluteError, SquaredError, TweedieDeviance

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RNG = np.random.default_rng(0)
VALUES = np.column_stack([RNG.lognormal(size=(1800, 4)), RNG.normal(1000, 5, 1800)])
A, B, C, D, PRESSURE = VALUES.T
NOISE = RNG.normal(size=1800)
SIGNAL = np.sin(2 * np.log(A / B)) + 0.5 * np.log(C)


def split(data, learned):
    return replace(data.take(np.arange(learned)), eval_set=data.take(np.arange(learned, len(data))))


def table(target, classes=0, loss=None):
    data = Dataset(VALUES, tuple(map(Column, ["a", "b", "c", "d", "pressure"])), target, classes)
    return split(data.with_loss(loss) if loss else data, 1000)


def weigh(text, data):
    return weighed(Findings(tuple(parse_expressions(text))), data, FitContext())


def test_a_standard_error_is_the_spread_of_the_saving_over_samples():
    rng = np.random.default_rng(1)
    noise, effects = rng.normal(size=(2, 400, 500))
    savings = [
        Saving.of(own**2, (own + effect) ** 2, SquaredError())
        for own, effect in zip(noise, effects, strict=True)
    ]
    shares, errors = np.transpose(savings)
    assert shares.mean() == pytest.approx(1 - 1 / np.sqrt(2), abs=0.005)
    assert errors.mean() == pytest.approx(shares.std(), rel=0.1)


@pytest.mark.parametrize(
    ("offered", "expected"),
    [
        ("a / b, c / pressure", "a / b"),
        ("a / b / pressure, a / b", "a / b"),
        ("a * pressure / b", "a / b"),
        ("a * d / b, a / b, c * d", "a / b"),
    ],
)
def test_only_the_simplest_form_of_the_true_feature_stays(offered, expected):
    assert list(weigh(offered, table(SIGNAL + 0.3 * NOISE)).useful) == parse_expressions(expected)


@pytest.mark.parametrize(
    "data",
    [
        table(SIGNAL + 0.5 * NOISE),
        table(SIGNAL + 0.5 * NOISE, loss=AbsoluteError()),
        table(np.random.default_rng(0).poisson(np.exp(SIGNAL)) * 1.0, loss=TweedieDeviance(1.0)),
        table((SIGNAL + 0.5 * NOISE > 0) * 1, classes=2),
    ],
    ids=["squared", "absolute", "counts", "two classes"],
)
def test_a_saving_is_about_what_a_booster_gains_by_the_feature(data):
    evaluator = Evaluator(data, FitContext())
    with_it, without_it = (
        confirming.tested(evaluator, features, FitContext()).losses
        for features in (parse_expressions("a / b"), [])
    )
    gained = Saving.of(with_it, without_it, data.loss)
    assert weigh("a / b", data).savings["a / b"].share == pytest.approx(gained.share, rel=0.5)


def test_a_feature_for_many_classes_has_a_clear_saving():
    data = table(np.digitize(SIGNAL + 0.3 * NOISE, [-1, -0.4, 0, 0.4, 1]), classes=6)
    assert weigh("a / b", data).savings["a / b"].exceeds(3)


def test_no_feature_of_pure_noise_stays():
    assert weigh("a / b, c * d, a - d, b * c", table(NOISE)).useful == ()


def test_many_weak_features_all_stay():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12_000, 8))
    target = 0.15 * np.sign(values * np.roll(values, 1, axis=1)).sum(axis=1) + rng.normal(size=12_000)
    data = split(Dataset(values, tuple(map(Column, "abcdefgh")), target), 8000)
    assert len(weigh("a * b, b * c, c * d, d * e, e * f, f * g, g * h, a * h", data).useful) == 8


SIGN_BY_COLUMN = np.sign(np.sin(2 * np.log(A / B))) * np.sign(C - 1)
SIGN_BY_FEATURE = np.sign(np.log(A / B)) * np.sign(np.log(C / D))


def restored(findings, data):
    return Restoring(findings, findings.unchecked).run(data, FitContext()).findings


@pytest.mark.parametrize(
    ("signal", "needed"),
    [(SIGN_BY_COLUMN, "a / b"), (SIGN_BY_FEATURE, "a / b, c / d")],
    ids=["column", "feature"],
)
def test_a_feature_that_helps_only_in_combination_comes_back_with_its_saving(signal, needed):
    data, needed = table(signal + 0.3 * NOISE), parse_expressions(needed)
    confirmed = (*needed, *parse_expressions("d * pressure"))
    found = restored(Findings(confirmed, unchecked=confirmed), data)
    assert set(found.useful) == set(needed)
    assert all(found.savings[each.text].exceeds(3) for each in needed)


def test_a_useless_feature_does_not_come_back():
    data = table(SIGNAL + 0.3 * NOISE)
    assert list(restored(weigh("a / b, c * d", data), data).useful) == parse_expressions("a / b")


def test_a_restored_feature_outlasts_the_next_elimination():
    ratio = tuple(parse_expressions("a / b"))
    assert weighed(Findings(ratio, restored=ratio), table(NOISE), FitContext()).useful == ratio


def test_the_first_trial_does_not_wait_for_the_check_and_restored_features_get_another():
    data = table(SIGN_BY_COLUMN + np.log(C / D) + 0.3 * NOISE)
    rows = FeatureRows(np.arange(1000), 600, np.arange(1000, 1800), np.arange(1000, 1800))
    search = FeatureSearch(rows, Space(data.shape, chosen_nodes(None, data.shape)), True, ClearGain())
    kept, dropped = confirmed = tuple(parse_expressions("c / d, a / b"))
    search.breeder.findings = Findings(
        confirmed, weighed=frozenset(confirmed), useful=(kept,), unchecked=(dropped,)
    )
    search.breeder.left = 0.5
    run = RunState(lambda *_: True)
    assert set(search.ask(run).template.features) == {kept}
    check = search.ask_round(run, 1.0)
    search.tell_round(check, check.run(data, FitContext()))
    assert set(search.ask(run).template.features) == {kept, dropped}


def test_aggregates_that_overlap_each_show_what_they_save():
    data = Dataset(
        np.column_stack([np.log(A), np.log(A) + 0.01 * B]), (Column("a"), Column("b")), np.log(A) + NOISE
    )
    weighing = AggregateWeighing(Findings(), ("a", "b"), np.arange(800))
    savings = weighing.run(split(data, 1000), FitContext()).findings.savings
    assert [each.share for each in savings.values()] == pytest.approx([1 - 1 / np.sqrt(2)] * 2, abs=0.05)


def test_an_aggregate_saves_what_it_explains():
    codes = np.arange(1800) % 3
    columns = (Column("a"), Column("b"), Column("kind", 3, labels=("x", "y", "z")))
    data = split(Dataset(np.column_stack([A, B, codes]), columns, (codes == 1) * 4.5**0.5 + NOISE), 1000)
    weighing = AggregateWeighing(Findings(), ("a", "b", "kind"), np.arange(800))
    savings = weighing.run(data, FitContext()).findings.savings
    assert savings["kind"].share == pytest.approx(1 - 1 / np.sqrt(2), abs=3 * savings["kind"].standard_error)
    assert not savings["b"].exceeds(2)
