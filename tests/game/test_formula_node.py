"""The notation of formulas, their size, and the fit of their numbers."""

from dataclasses import replace

import numpy as np
import pytest
from generated import fitted
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import curve_fit
from sklearn.linear_model import LogisticRegression, TweedieRegressor

from game.dataset import Column, Dataset
from game.errors import InputError
from game.expressions.expression import SYMBOLS, Expression, column, constant
from game.expressions.size import size_of
from game.expressions.verbatim import FUNCTIONS, parse_formulas, signed_terms, sum_in_order
from game.fitted.equation import Input, evaluated
from game.fitted.lowering import Program
from game.formulas.descent import converge
from game.formulas.numbers import ExpressionTape
from game.formulas.template import formula_template
from game.formulas.writing import column_size, written
from game.losses import AbsoluteError, SquaredLogError, TweedieDeviance
from game.templates.notation import parse

RNG = np.random.default_rng(0)
A, B = RNG.uniform(1, 5, (2, 600))
CITY = RNG.integers(3, size=600).astype(float)
NOISE = RNG.normal(size=600)
COLUMNS = (Column("a"), Column("b"), Column("city", 4, labels=("Paris", "it's", "Nice")))


def table(target, classes=0, **more):
    return Dataset(np.column_stack([A, B, CITY]), COLUMNS, target, classes, **more)


NAMES = ["a", "floor area", "x`(", "not", "fit", "2", "e5", "-"]
ONE_OPERAND = [name for name in ("abs", "sqrt", "log", "exp", "sin", "cos", "tanh") if FUNCTIONS[name] == 1]
EXPRESSIONS = st.recursive(
    st.sampled_from(NAMES).map(column) | st.sampled_from([-2.5, -1, 0.5, 2, 3e-7, 1e15]).map(constant),
    lambda inner: (
        st.builds(Expression, st.sampled_from([*SYMBOLS, "power", "min", "max"]), inner, inner)
        | st.builds(Expression, st.sampled_from(ONE_OPERAND), inner)
    ),
    max_leaves=8,
)
INPUTS = {column(name).text: Input(column(name).text, place, "number") for place, name in enumerate(NAMES)}
CELLS = RNG.uniform(0.5, 2, (5, len(NAMES)))


def values_of(expression):
    with np.errstate(all="ignore"):
        return evaluated(expression, INPUTS, CELLS)


@settings(max_examples=80, derandomize=True, deadline=None)
@given(EXPRESSIONS)
def test_a_formula_reads_back_from_a_template_with_its_text_size_and_values(expression):
    [again] = parse(f"Bagging{{2x {formula_template([expression])}, GBM(leaves=3)}}").children[0].formula
    assert again.text == expression.text
    assert size_of(expression.text) == expression.size
    np.testing.assert_array_equal(values_of(again), values_of(expression))


@settings(max_examples=50, derandomize=True, deadline=None)
@given(EXPRESSIONS)
def test_changing_the_sign_of_every_term_negates_a_formula(expression):
    opposite = sum_in_order([(-sign, term) for sign, term in signed_terms(expression)])
    np.testing.assert_allclose(values_of(opposite), -values_of(expression), rtol=1e-12)


@pytest.mark.parametrize(
    ("text", "size"),
    [
        ("-3", 1),
        ("-a", 2),
        ("a - 3", 3),
        ("a ** -1.5e-07", 3),
        ("fill(`a - b`, -2)", 3),
        ("(city == 'a + b') - 1", 5),
        ("count(orders[all])", 3),
        ("sum(orders[90D, channel == 'web'].amount)", 7),
    ],
)
def test_the_size_counts_numbers_names_and_operators(text, size):
    assert size_of(text) == size


def test_encoded_columns_are_written_in_the_users_terms():
    time, month, topic = (Column(f"d ({part})", source="d", part=part) for part in ("time", "month", "topic 1"))
    orders = Column("count(orders[90D]) / count(orders[all])")
    score = sum_in_order(
        [
            (1, Expression("greater", constant(365), column(time.name))),
            (1, Expression("multiply", column(month.name), column(orders.name))),
            (-1, Expression("equal", column("city"), constant(1))),
        ]
    )
    [formula] = written([score], "log1p", [time, month, orders, *COLUMNS])
    inside = r"(d < '1971-01-01') + month(d) * (count(orders[90D]) / count(orders[all])) - (city == 'it\'s')"
    assert formula.text == f"exp({inside}) - 1"
    assert [column_size(each) for each in (time, month, orders, topic)] == [1, 2, 7, None]


def unrounded(text, data):
    """Return the tape of a formula whose numbers are fitted, but not yet rounded."""
    equation = fitted(f"Formula({text}, fit=false)", data)
    tape = ExpressionTape(equation.expressions, equation, data)
    converge(tape, steps=100)
    return tape


def test_inner_numbers_are_fitted_as_by_scipy():
    def law(x, p, q, r, s):
        return p * x[0] ** q + np.sin(r * x[1]) * s

    target = law((A, B), 2, 1.3, 1.1, 3) + 0.1 * NOISE
    tape = unrounded("1 * a ** 1.1 + sin(1 * b) * 1", table(target))
    np.testing.assert_allclose(tape.weights, curve_fit(law, (A, B), target, [1, 1.1, 1, 1])[0], atol=1e-3)


@pytest.mark.parametrize("function", ["sqrt", "log", "exp", "cos", "tanh", "abs", "square"])
def test_a_number_inside_any_function_is_found(function):
    target = getattr(np, function)(0.3 * A + 0.2) / (B + 1.5)
    model = fitted(f"Formula({function}(0.25 * a + 0.1) / (b + 1))", table(target))
    assert model.texts == (f"{function}(0.3 * a + 0.2) / (b + 1.5)",)


def test_the_form_stays_and_signs_become_subtractions():
    target = 7 - 2 * A**2 + 3 * np.maximum(B - 2.5, 0) - 4 * (B > 4) + 5 * (CITY == 1)
    text = r"1 + 1 * a ** 2 + 1 * max(b - 2, 0) + 1 * (b > 4) - 1 * (city == 'it\'s')"
    expected = r"7 - 2 * a ** 2 + 3 * max(b - 2.5, 0) - 4 * (b > 4) + 5 * (city == 'it\'s')"
    assert fitted(f"Formula({text})", table(target)).texts == (expected,)
    assert fitted(f"Formula({text}, fit=false)", table(target)).texts == (text,)


@pytest.mark.parametrize("classes", [2, 3])
def test_classes_agree_with_logistic_regression(classes):
    target = np.digitize(A - B + NOISE, [0] if classes == 2 else [-1, 1])
    text = "0 + 0 * a + 0 * b" if classes == 2 else "0, 0 + 0 * a + 0 * b, 0 + 0 * a + 0 * b"
    data = table(target, classes)
    expected = LogisticRegression(C=1e9).fit(np.c_[A, B], target).predict_proba(np.c_[A, B])
    np.testing.assert_allclose(data.loss.to_predictions(unrounded(text, data).scores), expected, atol=0.015)


@pytest.mark.parametrize("power", [1, 1.5, 2])
def test_amounts_agree_with_a_weighted_glm(power):
    target = np.exp(3 + 0.4 * A + 0.3 * NOISE)
    data = table(target, weights=B, objective=TweedieDeviance(power))
    model = fitted("Formula(1 + 1 * a)", data)
    expected = TweedieRegressor(power=power, alpha=0, link="log").fit(A[:, None], target, B).predict(A[:, None])
    assert model.texts[0].startswith("exp(")
    np.testing.assert_allclose(model.predict(data.values)[:, 0], expected, rtol=0.02)


def test_absolute_error_ignores_outliers_and_the_log_error_is_undone():
    outlying = table(2 * A + 50 * (NOISE > 1.3), objective=AbsoluteError())
    np.testing.assert_allclose(
        fitted("Formula(1 * a)", outlying).predict(outlying.values)[:, 0], 2 * A, rtol=0.02
    )
    growing = table(np.expm1(0.5 * A), objective=SquaredLogError())
    assert fitted("Formula(1 * a)", growing).texts == ("exp(0.5 * a) - 1",)


def test_every_row_has_a_value_in_numpy_and_in_machine_code():
    data = table(2 * A + np.log(B) + 3 * (CITY != 0))
    data.values[:50, 0] = np.nan
    model = fitted("Formula(2 * a + (a > 9) + log(b) + 3 * (city != 'Paris'), fit=false)", data)
    assert model.texts == ("2 * fill(a, 3.2) + (a > 9) + log(b) + 3 * (city != 'Paris')",)
    rows = np.array([[np.nan, 1, 0], [1, np.nan, 0], [1, 1, np.nan], [1, 1, 3], [1, -1, 0]])
    fallback = float(f"{data.target.mean():.3g}")
    expected = [6.4, fallback, 5, 5, fallback]
    np.testing.assert_allclose(model.predict(rows)[:, 0], expected)
    np.testing.assert_allclose(Program(model).predict(rows)[:, 0], expected)


def test_a_power_that_overflows_keeps_its_order_and_a_pole_has_no_value():
    model = fitted("Formula(a ** 5 + b ** -1, fit=false)", table(np.full(600, 7.0) + 1e-6 * A))
    large, huge, at_the_pole = Program(model).predict(np.array([[1e9, 1, 0], [1e200, 1, 0], [1, 0, 0]]))[:, 0]
    assert large < huge < np.inf
    assert at_the_pole == 7


@pytest.mark.parametrize("name", ["`Sepal.Length`", "Sepal.Length"])
def test_a_name_with_a_dot_is_one_column(name):
    data = replace(table(2 * A), columns=(Column("Sepal.Length"), *COLUMNS[1:]))
    assert fitted(f"Formula(1 * {name})", data).texts == (f"2 * {name}",)
    assert column_size(data.columns[0]) == 1


def test_a_monotone_weight_stops_at_zero():
    data = replace(table(B - A), columns=(replace(COLUMNS[0], direction=1), *COLUMNS[1:]))
    assert "+ 0 * a" in fitted("Formula(1 + 1 * a + 2 * b)", data).texts[0]
    with pytest.raises(InputError, match="monotone"):
        fitted("Formula(sin(a))", data)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 * (a", "not closed"),
        ("2 * aa", "did you mean 'a'"),
        ("2 * city", "is a category; test it"),
        ("city == 'Pari'", "did you mean 'Paris'"),
        ("city > 'Nice'", "no order"),
        ("a == 'Nice'", "is a number"),
        ("logg(a)", "did you mean 'log'"),
        ("max(a, b, 1)", r"like max\(a, b\)"),
        ("fill(a, b)", "needs a number"),
        ("a > 1 and b > 1", "multiply the tests"),
        ("a, b", "2 expressions; give one"),
        ("count(orders[all])", "related="),
        ("1e999", "cannot hold"),
        ("-" * 3000 + "a", "too deeply"),
        ("a" + " + a" * 300, "shorten it"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_formula_is_refused_with_its_cure(text, message):
    with pytest.raises(InputError, match=message):
        fitted(f"Formula({text})", table(A))


def test_a_power_can_be_written_in_two_ways_and_binds_tighter_than_a_sign():
    [expression] = parse_formulas("-a^2")
    assert expression.text == "-a ** 2"
    np.testing.assert_allclose(values_of(expression), -(CELLS[:, :1] ** 2))
