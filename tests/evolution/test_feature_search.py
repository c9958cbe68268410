"""Breeding, choosing and confirming features, a round at a time."""

import random
from dataclasses import replace

import numpy as np
import pytest
from generated import numeric
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import spearmanr

from evolution import genetics
from evolution.features.findings import Findings
from evolution.features.formula_round import FormulaRound
from evolution.features.grammar import Grammar
from evolution.features.inventory import inventory_of
from evolution.features.language import is_allowed
from evolution.features.payoffs import by_kind
from evolution.features.round import Round
from evolution.features.rounds import Breeder, FormulaBudget
from evolution.features.rows import FeatureRows
from evolution.features.variation import ExpressionVariation
from evolution.features.weights import with_fitted_weights
from evolution.formulas.search import Limits
from evolution.schedule import Ladder, Schedule
from evolution.sources import Source
from game.context import FitContext
from game.dataset import Column, Dataset
from game.evaluation.errors import Residuals
from game.evaluation.evaluator import Evaluator
from game.evaluation.screening import Screen
from game.expressions.algebra import bare, terms_of
from game.expressions.notation import parse_expressions

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
RNG = np.random.default_rng(0)
SKEWED = RNG.lognormal(size=(1500, 8))
CODES = RNG.integers(12, size=(1500, 3)).astype(float)
NOISE = RNG.normal(size=1500)
MIXED = Dataset(
    np.column_stack([np.where(SKEWED[:, :3] > 4, np.nan, SKEWED[:, :3]), CODES, 19e3 + 9 * SKEWED[:, 3:5]]),
    (
        *map(Column, "abc"),
        *(Column(name, 12, labels=tuple("abcdefghijkl")) for name in "kj"),
        Column("n"),
        *(Column(f"{name} (time)", source=name, part="time") for name in ("sent", "paid on")),
    ),
    NOISE,
)
ROWS = FeatureRows(np.arange(1100), 700, np.arange(1100, 1500), np.arange(1100, 1500))


def screen_of(data, breeding=900):
    errors = Residuals.of(data, np.tile(data.prior, (len(data), 1)))
    return Screen(Evaluator(data, FitContext()), errors, breeding, np.random.default_rng(0))


def held_out(data):
    return replace(data.take(np.arange(1100)), eval_set=data.take(np.arange(1100, 1500)))


@settings(max_examples=8)
@given(st.integers(0, 1000))
def test_whatever_is_drawn_or_bred_is_well_typed_and_reads_back(seed):
    evaluator = Evaluator(data := MIXED.take(np.arange(200)), FitContext())
    grammar = Grammar(inventory_of(data), np.ones(8), evaluator, random.Random(seed))
    made = [bare(draw()) for odds, draw in grammar.kinds.values() if odds]
    with genetics.seeded(np.random.default_rng(seed)):
        for _, operator in [*ExpressionVariation(grammar).operators.values()] * 3:
            made.append(bare(operator(*grammar.rng.sample(made, 2))))
    assert len(set(made)) > 15
    for each in made:
        assert evaluator.columns.admits(each) and parse_expressions(str(each)) == [each]


def test_a_gain_is_the_log_likelihood_that_a_step_adds():
    is_high = SKEWED[:, 0] > np.median(SKEWED[:, 0])
    data = numeric(is_high[:, None] * 1.0, 0.6 * is_high + NOISE)
    explained = np.corrcoef(is_high, data.target)[0, 1] ** 2
    [gain] = screen_of(data, 1500).gains(parse_expressions("abs(`0`)"))
    assert gain == pytest.approx(1500 * explained / 2, rel=0.1)


def test_no_key_gains_on_noise_however_many_levels_it_has_even_if_groups_share_their_target():
    groups = np.arange(1500) // 5
    data = replace(MIXED, values=MIXED.values[groups], target=NOISE[groups], groups=groups)
    crosses = parse_expressions("target(k), target(k, j), target(k, j, n), target(a), count(k, j, n)")
    assert screen_of(data).gains(crosses).max() < 6
    assert screen_of(replace(data, groups=None)).gains(crosses).max() > 50


def test_a_twin_of_a_chosen_feature_gives_way_to_another_effect():
    data = numeric(
        SKEWED, np.log(SKEWED[:, 0] / SKEWED[:, 1]) + 0.6 * np.log(SKEWED[:, 2] * SKEWED[:, 3]) + NOISE
    )
    offered = parse_expressions("`0` / `1`, `0` / (`1` + `7` / 100), `2` * `3`, `4` * `5`")
    chosen = list(screen_of(data).chosen(offered, 2, discount=0.02))
    assert chosen[:2] == [offered[0], offered[2]] and offered[3] not in chosen


def test_a_round_confirms_a_statistic_within_groups():
    price = 20 * RNG.normal(size=125)[city := np.arange(1500) % 125] + NOISE
    data = Dataset(
        np.column_stack([price, city, SKEWED[:, 0]]),
        tuple(map(Column, ("price", "city", "x"))),
        (NOISE > 0) * 1,
        2,
    )
    result = Round(Findings(), 700, True).run(held_out(data), FitContext())
    assert result.gain > 0.4 and "mean(price | city)" in str(result.findings.confirmed[0])


def test_the_inside_of_a_found_formula_becomes_a_feature():
    a, b, c, d = SKEWED.T[:4]
    data = held_out(numeric(SKEWED, np.tanh(0.4 * np.log(formula := a * b * c / d)) + 0.05 * NOISE))
    own = FormulaRound(Findings(), Limits(effort=0.06), is_timed=False, makes_features=True)
    [feature] = own.run(data, FitContext()).findings.confirmed
    assert abs(spearmanr(Evaluator(data, FitContext()).values(feature), formula[:1100])[0]) > 0.99


@pytest.mark.parametrize(
    ("core_seconds", "role", "expected"),
    [
        (20, {}, True),
        (4, {}, False),
        (20, {"has_time": True, "is_panel": True}, False),
        (20, {"classes": 9}, False),
    ],
)
def test_a_formula_is_searched_for_only_if_it_can_help_and_be_afforded(core_seconds, role, expected):
    breeder = Breeder(ROWS, replace(MIXED.shape, **role), True, patience=0)
    breeder.plan_formulas(FormulaBudget(core_seconds))
    assert isinstance(breeder.ask(np.inf), FormulaRound) == expected


def test_a_journal_of_release_3_has_its_features_weighed_again():
    stored = {"confirmed": ["a / b"], "doubted": [], "refused": [], "members": [], "formulas": ["a * b"]}
    breeder = Breeder(ROWS, MIXED.shape, True, patience=2)
    breeder.restore(stored | {"rounds": 3, "screened": 900, "tests": 1, "left": 0.8})
    assert breeder.findings.has_unweighed


@pytest.mark.parametrize(("scale", "weight"), [(1000, 0.001), (1, 1)])
def test_a_sum_gets_the_weight_that_the_target_has(scale, weight):
    a, b = SKEWED.T[:2]
    data = numeric(np.column_stack([a, scale * b]), np.log(a + b) + 0.1 * NOISE)
    evaluator = Evaluator(data, FitContext())
    [plain] = parse_expressions("`0` + `1`")
    fitted = with_fitted_weights(plain, screen_of(data, 1500).gains, evaluator.spread, is_allowed)
    factors = {term.text: factor for factor, term in terms_of([(1, fitted)])}
    assert factors["`1`"] / factors["`0`"] == pytest.approx(weight, rel=0.25)


def test_on_noise_nothing_is_confirmed_and_rounds_soon_stop():
    breeder = Breeder(ROWS, MIXED.shape, True, patience=2)
    while own := breeder.ask(np.inf):
        breeder.tell(own.run(held_out(MIXED), FitContext(seed=breeder.rounds)))
    assert (breeder.findings.confirmed, breeder.rounds) == ((), 2) and breeder.screened > 1000


@pytest.mark.parametrize("folds", [1, 3, 10])
@pytest.mark.parametrize("role", [{}, {"groups": np.arange(1500) % 300}, {"times": np.arange(1500.0)}], ids=len)
def test_rows_and_groups_breed_or_choose_or_confirm(folds, role):
    data = replace(MIXED, **role)
    splits = data.folds(max(folds, 3), np.random.default_rng(0))[:folds]
    rows = FeatureRows.of(data, Schedule.over(splits, data, 0, Ladder()), 0, np.inf)
    parts = rows.searched[: rows.breeding], rows.searched[rows.breeding :], rows.untouched
    units = [set(role.get("groups", np.arange(1500))[part].tolist()) for part in parts]
    assert min(map(len, parts)) > 200 and len(set.union(*units)) == sum(map(len, units))
    assert set(splits[0][1]) <= set(rows.confirming) <= set(rows.untouched)
    assert "times" not in role or parts[0].max() < parts[1].min() <= parts[1].max() < parts[2].min()


def test_time_goes_to_the_source_that_gains():
    paying, barren = sources = Source([], 0.05), Source([], 0.05)
    for _ in range(100):
        (source := max(sources, key=lambda each: each.claim)).charge(0.01)
        source.credit(0.005 * (source is paying))
    assert paying.spent > 4 * barren.spent > 0.2


def test_a_gain_is_shared_among_the_kinds_of_its_features():
    texts = "a / b", "a * b + c", "a - mean(a | c)", "target(a, b)"
    shares = by_kind([parse_expressions(text)[0] for text in texts], 0.4)
    assert shares == pytest.approx(dict.fromkeys(("pair", "tree", "within", "target"), 0.1))
