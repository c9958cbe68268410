"""The held-out loss that features save, and the dropping of those that save none."""

from dataclasses import replace

import numpy as np
import pytest

from evolution.features import confirming
from evolution.features.elimination import Elimination
from evolution.features.findings import Findings
from evolution.features.savings import Saving, column_savings, factorial_savings
from evolution.features.weighing import FeatureWeighing
from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.notation import parse_expressions
from game.losses import AbsoluteError, SquaredError

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RNG = np.random.default_rng(0)
VALUES = np.column_stack([RNG.lognormal(size=(1800, 4)), RNG.normal(1000, 5, 1800)])
A, B, C, D, PRESSURE = VALUES.T
NOISE = RNG.normal(size=1800)


def table(target):
    data = Dataset(VALUES, tuple(map(Column, ["a", "b", "c", "d", "pressure"])), target)
    return replace(data.take(np.arange(1000)), eval_set=data.take(np.arange(1000, 1800)))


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


def test_a_factorial_design_tells_each_factors_effect_from_the_others():
    effects = {"a": 0.5, "b": 0.0, "c": 0.1, "d": 0.0, "e": -0.05}

    def losses_with(present):
        return np.full(10, 2 - sum(effects[each] for each in present))

    savings = factorial_savings(list(effects), losses_with, AbsoluteError())
    others = {name: 2 - (sum(effects.values()) - own) / 2 for name, own in effects.items()}
    expected = {name: own / others[name] for name, own in effects.items()}
    assert {name: each.share for name, each in savings.items()} == pytest.approx(expected)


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
    data = table(np.sin(2 * np.log(A / B)) + 0.5 * np.log(C) + 0.3 * NOISE)
    elimination = Elimination(
        Evaluator(data, FitContext()), parse_expressions(offered), np.ones(5), 9, FitContext()
    )
    assert list(elimination.savings()) == parse_expressions(expected)


def test_a_column_saves_what_it_explains():
    savings = column_savings(table((A > 1) * 2.0 + NOISE), ["a", "b"], 15, 9, FitContext())
    assert savings["a"].share == pytest.approx(1 - 1 / np.sqrt(2), abs=3 * savings["a"].standard_error)
    assert not savings["b"].exceeds(2)


def test_confirmed_features_are_not_lost_if_the_time_ends_while_they_are_measured():
    confirmed = tuple(parse_expressions("a / b"))
    weighing = FeatureWeighing(Findings(confirmed), seconds=9)
    found = weighing.run(table(np.log(A / B) + 0.3 * NOISE), FitContext(deadline=0.0)).findings
    assert found.useful == confirmed


def test_many_features_for_many_classes_are_not_measured_in_a_short_fit():
    confirmed = tuple(parse_expressions(", ".join(f"a + {weight} * b" for weight in range(2, 32))))
    data = Dataset(VALUES, tuple(map(Column, "abcde")), np.arange(1800) % 6, 6)
    data = replace(data.take(np.arange(1000)), eval_set=data.take(np.arange(1000, 1800)))
    found = FeatureWeighing(Findings(confirmed), seconds=0.6).run(data, FitContext()).findings
    assert (found.useful, found.savings) == (confirmed, {})


def test_weak_features_that_a_sample_cannot_see_stay_if_they_pay_on_all_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12_000, 8))
    target = 0.15 * np.sign(values * np.roll(values, 1, axis=1)).sum(axis=1) + rng.normal(size=12_000)
    data = Dataset(values, tuple(map(Column, "abcdefgh")), target)
    data = replace(data.take(np.arange(8000)), eval_set=data.take(np.arange(8000, 12_000)))
    products = tuple(parse_expressions("a * b, b * c, c * d, d * e, e * f, f * g, g * h, a * h"))

    def useful(test):
        return FeatureWeighing(Findings(products, test=test), 0.01).run(data, FitContext()).findings.useful

    assert len(useful(None)) < len(products)
    assert useful(confirming.tested(Evaluator(data, FitContext()), products, FitContext())) == products
