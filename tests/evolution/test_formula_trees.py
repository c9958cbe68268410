"""The trees of the search for formulas: their algebra, size, derivatives, bounds and screening."""

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from evolution.formulas.additive import additive_model
from evolution.formulas.algebra import affine, applied, power, product, times, total
from evolution.formulas.fitting import fitted
from evolution.formulas.inputs import Inputs, shortest_between
from evolution.formulas.intervals import bounds
from evolution.formulas.library import Library, entry_of
from evolution.formulas.nodes import PRODUCT, SCORES, SUM, Node, column, number, weight
from evolution.formulas.probes import probes_near
from evolution.formulas.reference import reference
from evolution.formulas.sample import Sample, Table
from evolution.formulas.screening import screened
from evolution.formulas.soundness import is_sound
from evolution.formulas.tape import TreeTape
from evolution.formulas.writing import expression_of
from game.dataset import Column, Dataset
from game.expressions.size import formula_size, size_of
from game.fitted.equation import operation
from game.formulas.descent import converge, descent
from game.formulas.rounding import round_weights
from game.losses import TweedieDeviance

NAMES = ["a", "b", "c"]
CELLS = np.random.default_rng(0).uniform(1, 3, (200, 3))
A, B, C = map(column, range(3))
seeded = settings(max_examples=80, derandomize=True, deadline=None, database=None)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def _grown(inner):
    several = st.lists(inner, min_size=2, max_size=3)
    exponents = st.sampled_from([number(2), number(-1), number(-2), number(0.5), number(-0.5), weight(1.3)])
    return st.one_of(
        st.builds(Node, st.sampled_from([SUM, PRODUCT]), several),
        st.builds(lambda each, scale: Node(PRODUCT, [scale, each]), inner, st.sampled_from(SCALES)),
        st.builds(lambda each: Node(SUM, [weight(0.6), each]), inner),
        st.builds(lambda base, exponent: Node("power", [base, exponent]), inner, exponents),
        st.builds(lambda op, each: Node(op, [each]), st.sampled_from(FUNCTIONS), inner),
        st.builds(lambda op, each: Node(op, [each, weight(1.9)]), st.sampled_from(["min", "max"]), inner),
    )


SCALES = [weight(0.7), weight(-1.6), number(-1)]
FUNCTIONS = ["exp", "log", "sin", "cos", "tanh", "abs"]
raw_trees = st.recursive(st.sampled_from([A, B, C]), _grown, max_leaves=6)


def simplified(node):
    return applied(node.op, [simplified(each) for each in node.children]) if node.children else node


def value_of(expression):
    """Evaluate an expression with the language's own primitives."""
    if not expression.operands:
        return CELLS[:, NAMES.index(expression.value)] if expression.name == "column" else expression.value
    return operation(expression.name)(*(np.asarray(value_of(each)) for each in expression.operands))


def tame(raw):
    """Return the simplified tree and its values, for a tree that is far from overflowing or cancelling."""
    tree = simplified(raw)
    values = Table(CELLS).values(tree)
    assume(tree.columns and np.abs(values).max() < 1e4)
    return tree, values


def sample_of(target, **fields):
    data = Dataset(CELLS, tuple(map(Column, NAMES)), target, **fields)
    return Sample(Inputs(data), CELLS, target, data.row_weights, data.loss)


def linear(*columns):
    return total([weight(0), *(times(each, 0.01) for each in columns)])


@seeded
@given(raw_trees)
def test_simplifying_keeps_the_values(raw):
    bases = [each.children[0] for each in raw.walk() if each.op == "power"]
    # The root of a square is simplified as if its base were positive.
    assume(all(np.min(Table(CELLS).values(each)) > 1e-3 for each in bases))
    wanted = Table(CELLS).values(raw)
    assume(np.isfinite(wanted).all())
    np.testing.assert_allclose(tame(raw)[1], wanted, rtol=1e-6, atol=1e-8)


@seeded
@given(raw_trees)
def test_the_written_expression_has_the_trees_values_and_at_most_its_size(raw):
    tree, values = tame(raw)
    written = expression_of(tree, NAMES)
    np.testing.assert_allclose(value_of(written), values, rtol=1e-6, atol=1e-6)
    assert size_of(written.text) <= tree.size


@seeded
@given(raw_trees)
def test_bounds_hold_every_value(raw):
    tree, values = tame(raw)
    found = bounds(tree, dict.fromkeys(range(3), (1.0, 3.0)))
    assume(found)
    assert found[0] - 1e-9 <= values.min()
    assert values.max() <= found[1] + 1e-9


@pytest.mark.parametrize(
    ("tree", "text"),
    [
        (times(product([affine(A, 3, 6), B]), 2), "6 * (a + 2) * b"),
        (power(product([A, power(B, number(-1))]), number(2)), "(a / b) ** 2"),
        (total([times(A, 2), times(A, -2), weight(1), B]), "b + 1"),
        (applied("exp", [times(applied("log", [A]), 2.5)]), "a ** 2.5"),
    ],
)
def test_trees_are_written_in_their_shortest_form(tree, text):
    assert size_of(expression_of(tree, NAMES).text) == tree.size == size_of(text)


def test_derivatives_match_finite_differences():
    wave = applied("sin", [affine(A, 1.2, 0.3)])
    hinge = applied("max", [applied("tanh", [times(B, 0.4)]), weight(0.6)])
    tree = total([product([weight(2), wave, hinge]), power(affine(C, 1, 0.5), weight(-1.3))])
    tape = TreeTape(Node(SCORES, [tree]), sample_of(CELLS[:, 0]))
    adjoints, weights, scores = tape.adjoints(), tape.weights, tape.scores[:, 0]
    for slot, step in zip(tape.weight_slots, 1e-7 * np.eye(len(weights)), strict=True):
        tape.set_weights(weights + step)
        np.testing.assert_allclose(adjoints[slot], (tape.scores[:, 0] - scores) / 1e-7, atol=1e-5)


def test_weights_match_a_weighted_poisson_regression():
    rng = np.random.default_rng(1)
    counts, weights = rng.poisson(np.exp(CELLS[:, 0] - CELLS[:, 1])).astype(float), rng.uniform(1, 3, 200)
    tape = TreeTape(
        Node(SCORES, [linear(A, B)]), sample_of(counts, weights=weights, objective=TweedieDeviance(1))
    )
    for _ in descent(tape, steps=20, tolerance=1e-9):
        pass
    wanted = sm.GLM(counts, sm.add_constant(CELLS[:, :2]), sm.families.Poisson(), var_weights=weights).fit()
    np.testing.assert_allclose(tape.weights, wanted.params, atol=1e-5)


def test_the_merit_is_that_of_leaving_one_out():
    target = CELLS[:, 0] + np.random.default_rng(1).normal(size=200)
    sample = sample_of(target)
    fit = fitted(TreeTape(Node(SCORES, [linear(A, B)]), sample))
    press = sm.OLS(target, sm.add_constant(CELLS[:, :2])).fit().get_influence().ess_press
    assert fit.merit - sample.price(2, 0) == pytest.approx(200 * np.log(press / target.var()))


def test_screening_matches_least_squares():
    rng = np.random.default_rng(2)
    sample, candidates = sample_of(CELLS[:, 0]), [A, applied("log", [B]), product([B, C])]
    library = Library([entry_of(each, sample) for each in candidates], 200)
    present, (multiplier, residuals) = rng.normal(size=(200, 2)), rng.normal(size=(2, 200))
    found = screened(library, 3, multiplier, np.linalg.qr(present)[0].T, residuals)
    for place, candidate in enumerate(candidates):
        term = multiplier * sample.values(candidate)
        weighted = sm.OLS(residuals, np.column_stack([term, present])).fit()
        shifted = sm.OLS(residuals, np.column_stack([term, multiplier, present])).fit()
        got = [found.weighted.left, found.weighted.scales, *found.shifted]
        wanted = [weighted.ssr, weighted.params[0], shifted.ssr, *shifted.params[:2]]
        np.testing.assert_allclose([each[place] for each in got], wanted, rtol=1e-3)


@pytest.mark.parametrize(
    ("tree", "expected"),
    [
        (power(affine(A, 1, 2), number(-1)), True),
        (power(affine(A, 1, -2), number(-1)), False),
        (applied("log", [total([A, affine(B, -1, 0)])]), False),
        (applied("max", [A, weight(2)]), True),
        (applied("max", [A, weight(np.sort(CELLS[:, 0])[-3])]), False),
        (total([times(A, 100), times(power(A, weight(1.02)), -97)]), False),
    ],
)
def test_poles_rare_terms_and_cancelling_terms_are_refused(tree, expected):
    assert is_sound(Node(SCORES, [tree]), sample_of(CELLS[:, 0])) == expected


@pytest.mark.parametrize(("noise", "digits"), [(1.0, 3), (1e-4, 7)])
def test_weights_keep_only_the_digits_that_the_noise_allows(noise, digits):
    target = 3.14159 * CELLS[:, 0] + noise * np.random.default_rng(3).normal(size=200)
    tape = TreeTape(Node(SCORES, [times(A, 1.1)]), sample_of(target))
    converge(tape, steps=8)
    round_weights(tape)
    [short] = tape.weights
    assert short == float(f"{short:.{digits}g}")
    assert short == pytest.approx(3.14159, abs=noise / 5)


@seeded
@given(st.floats(-1e6, 1e6), st.floats(1e-3, 1e3))
def test_a_threshold_lies_between_its_neighbours(low, gap):
    assert low <= shortest_between(low, low + gap) < low + gap


def test_the_additive_model_beats_least_squares_on_a_curve_among_idle_columns():
    rng = np.random.default_rng(5)
    cells = rng.normal(size=(200, 15))
    truth = np.tanh(2 * cells[:, 0]) + 0.5 * cells[:, 1]
    data = Dataset(cells, tuple(Column(f"x{place}") for place in range(15)), truth + rng.normal(size=200))
    scores = additive_model(Sample(Inputs(data), cells, data.target, data.row_weights, data.loss)).scores
    by_least_squares = sm.OLS(data.target, sm.add_constant(cells)).fit().fittedvalues
    assert np.mean((scores[:, 0] - truth) ** 2) < 0.6 * np.mean((by_least_squares - truth) ** 2)


@pytest.mark.parametrize(("noise", "is_trusted"), [(0.01, True), (5.0, False)])
def test_the_reference_trusts_a_nonlinear_formula_only_above_the_noise(noise, is_trusted):
    target = CELLS.prod(axis=1) + noise * np.random.default_rng(4).normal(size=200)
    sample = sample_of(target)
    tree = product([weight(1), *(power(each, weight(1.1)) for each in (A, B, C))])
    share = reference(sample, fitted(TreeTape(Node(SCORES, [tree]), sample)))[1]
    assert (share > 0.5) == is_trusted


@pytest.mark.parametrize("exponent", [1, 2, -1, 0.5])
@pytest.mark.parametrize("leaf", [A, Node("fill", [A, weight(2)])])
def test_a_fallback_counts_only_if_it_is_printed(leaf, exponent):
    score = total([times(power(leaf, number(exponent)), 3), Node("greater", [B, number(2)])])
    assert Node(SCORES, [score]).size == formula_size([expression_of(score, NAMES)])


def whole_sample(cells, target):
    data = Dataset(cells, tuple(map(Column, NAMES)), target)
    return Sample(Inputs(data), data.values, data.target, data.row_weights, data.loss)


def test_a_formula_that_blows_up_between_the_rows_loses_to_a_safe_one():
    rng = np.random.default_rng(0)
    cells = rng.uniform(0, 1, (200, 3))
    cells[:10, 0] += 20  # Both columns have large values, but never in the same row.
    cells[10:20, 1] += 20
    sample = whole_sample(cells, cells[:, 0] * cells[:, 1] + rng.normal(size=200))
    trees = product([A, B]), Node("min", [product([A, B]), number(25)])
    unsafe, safe = (fitted(TreeTape(Node(SCORES, [each]), sample)) for each in trees)
    assert safe.deviance == pytest.approx(unsafe.deviance)
    assert safe.merit < unsafe.merit


def test_probes_keep_columns_together_that_always_go_together():
    rng = np.random.default_rng(0)
    start = rng.lognormal(5, 1, 300)
    cells = np.column_stack([start, start + rng.uniform(1, 2, 300), rng.normal(size=300)])
    probes = probes_near(cells, [0, 1, 2])
    assert np.abs(probes[:, 1] - probes[:, 0] - 1.5).max() < 3
    assert len(np.unique(probes[:, 2])) > 400
