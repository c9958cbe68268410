"""The language of features: its text, its canonical form, and its values on new rows."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from game import parse
from game.context import FitContext
from game.dataset import Column, Dataset
from game.errors import InputError
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import widened
from game.expressions.algebra import bare
from game.expressions.expression import column
from game.expressions.notation import MAX_DEPTH, MAX_SIZE, parse_expressions
from game.expressions.primitives import PRIMITIVES

NAN = np.nan
ABC = tuple(map(Column, "abc"))
POSITIVE = np.random.default_rng(0).uniform(0.5, 2, (40, 3))
ARITHMETIC = st.recursive(
    st.sampled_from(["a", "b", "c", "2", "0.5", "3"]),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from("+-*/"), inner),
        st.builds("{}({})".format, st.sampled_from(["-", "abs", "square"]), inner),
        st.builds("{}({}, {})".format, st.sampled_from(["min", "max"]), inner, inner),
    ),
    max_leaves=8,
)


def one(text):
    [expression] = parse_expressions(text)
    return expression


def values_of(text, rows, columns=ABC):
    rows = np.array(rows, dtype=float)
    data = Dataset(rows, columns[: rows.shape[1]], np.arange(len(rows), dtype=float))
    step, wider = widened(Evaluator(data, FitContext()), [one(text)])
    np.testing.assert_array_equal(step.transform(rows), wider.values)
    return wider.values[:, -1]


@pytest.mark.parametrize(
    ("texts", "canonical"),
    [
        (["b + a", "a - -b", "(a + c) - (c - b)", "1 * a + b / 1 + 0"], "a + b"),
        (["b * a / c", "a / (c / b)", "a * (1 / c) * b"], "a * b / c"),
        (["-(b - a)", "-b + a", "(2 * a - 2 * b) / 2"], "a - b"),
        (["a * a", "square(-a)", "a * a * a / a"], "square(a)"),
        (["a / 3", "a * (1 / 3)", "2 * a / 6"], "a / 3"),
        (["max(b, max(a, b))"], "max(a, b)"),
        (["b < a"], "a > b"),
        (["count(b, a, b)"], "count(a, b)"),
        (["mean(a|c,b)"], "mean(a | b, c)"),
        (['"unit price" / größe', "`unit price`/`größe`"], "`unit price` / größe"),
        (["sqrt(4) + 1"], "3"),
    ],
)
def test_equal_expressions_have_one_text(texts, canonical):
    assert {str(one(text)) for text in texts} == {canonical}


@given(ARITHMETIC)
def test_the_canonical_form_reads_back_and_keeps_the_value(text):
    expression = one(text)
    assert one(str(expression)) == expression
    names = dict(zip("abc", POSITIVE.T, strict=True)) | {
        "min": np.minimum,
        "max": np.maximum,
        "square": np.square,
    }
    try:
        with np.errstate(all="raise"):
            expected = np.broadcast_to(eval(text, names), len(POSITIVE))
    except ArithmeticError:
        return
    if np.abs(expected).max() < 1e6:
        np.testing.assert_allclose(values_of(text, POSITIVE), expected, rtol=1e-5, atol=1e-7)


@given(st.text(max_size=12))
def test_any_name_survives_as_printable_text(name):
    text = f"Features({column(name)} / 2){{GLM}}"
    assert text.isprintable() and parse(text).features[0].columns == {name} and str(parse(text)) == text


@given(st.text('ab ()|,+-*/`"1.e<=\\{}', max_size=14))
def test_any_text_is_a_template_or_a_clear_error(text):
    try:
        template = parse(f"Features({text}){{GLM}}")
    except InputError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert parse(str(template)) == template


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("__import__(os)", "no function '__import__'"),
        ("a;b", "unexpected ';'"),
        ("a +", "ends too early"),
        ("meen(a | b)", "did you mean 'mean'"),
        ("mean(a, b)", r"write it like mean\(a \| key"),
        ("count()", "misuses count"),
        ("bins(a, b)", "misuses bins"),
        ("bins(a, 1000)", "from 2 to 64"),
        ("log(" * 5000 + "a" + ")" * 5000, f"{MAX_DEPTH} levels"),
        (" + ".join(f"x{each}" for each in range(5000)), f"{MAX_SIZE} parts"),
        ("a, " * 600 + "a", "more than 500 features"),
    ],
    ids=range(11),
)
def test_a_bad_feature_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        parse(f"Features({text}){{GLM}}")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "rows", "expected"),
    [
        ("a / b", [[6, 2], [1, 0], [0, 0], [NAN, 1]], [3, NAN, NAN, NAN]),
        ("a * b", [[1e200, 1e200], [1e30, 1e30], [2, 3]], [3.4028235e38, 3.4028235e38, 6]),
        ("min(a / b, 5)", [[1, 0], [9, 1]], [NAN, 5]),
        ("log(a)", [[0], [-1], [1]], [NAN, NAN, 0]),
        ("sqrt(a)", [[-1], [4]], [NAN, 2]),
        ("sum(a, b, c)", [[1, NAN, 2], [NAN] * 3], [3, 0]),
        ("gaps()", [[1, NAN, 2], [NAN] * 3], [1, 3]),
        ("gaps(a, c)", [[1, NAN, 2], [NAN] * 3], [0, 2]),
        ("a == b", [[1, 1], [1, 2], [NAN, NAN]], [1, 0, NAN]),
        ("mod(a, 100)", [[1299], [-1], [NAN]], [99, 99, NAN]),
        ("floor(a / 3)", [[3], [6], [8]], [1, 2, 2]),
        ("distance(a, b, 1, 1)", [[4, 5], [1, 1]], [5, 0]),
        ("rotate(a, b, 60)", [[2, 0], [0, 3**0.5]], [1, 1.5]),
        ("bins(a, 2)", [[1], [2], [3], [4], [NAN]], [0, 0, 1, 1, NAN]),
        ("1 / 0 + a", [[1], [2]], [NAN, NAN]),
    ],
)
def test_values_are_those_worked_out_by_hand(text, rows, expected):
    np.testing.assert_allclose(values_of(text, rows), expected, rtol=1e-6)


def test_a_year_is_the_calendars():
    days = np.arange(-40_000, 60_000, 1)
    years = days.astype("datetime64[D]").astype("datetime64[Y]").astype(int) + 1970
    date = (Column("d (time)", source="d", part="time"),)
    np.testing.assert_array_equal(values_of("year(d)", days[:, None] + 0.99, date), years)


def test_categories_are_equal_by_value_and_not_by_code():
    columns = Column("a", 4, labels=("x", "y", "z")), Column("b", 4, labels=("y", "x", "w"))
    rows = [[0, 1], [0, 0], [1, 0], [2, 2], [3, 3]] * 2
    np.testing.assert_array_equal(values_of("a == b", rows, columns)[:5], [1, 0, 1, 0, NAN])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a / citty", "did you mean 'city'"),
        ("a / city", r"city is a category; use it as a key"),
        ("month(a)", "needs a date"),
        ("count(note)", r"note is a text; use words\(note\)"),
        ("a == city", "compares a category with a number"),
    ],
)
def test_a_column_of_the_wrong_type_is_refused(text, cause):
    columns = Column("a"), Column("city", 3), Column("note ((words))", source="note", part="(words)")
    with pytest.raises(InputError, match=cause):
        values_of(text, POSITIVE.round(), columns)


@pytest.mark.parametrize(
    ("text", "simplest"),
    [("log(2 * b - 2 * a + 1)", "a - b"), ("-3 / (a * b)", "a * b"), ("sqrt(a / b) - 7", "a / b")],
)
def test_what_a_tree_cannot_tell_apart_is_taken_off(text, simplest):
    assert bare(one(text)) == one(simplest)


def test_a_shared_subexpression_is_computed_once():
    data = Dataset(POSITIVE, tuple(map(Column, "abc")), POSITIVE[:, 0])
    step, _ = widened(Evaluator(data, FitContext()), parse_expressions("log(a / b), sqrt(a / b), a / b + c"))
    divisions = [each for layer in step.layers for each in layer if getattr(each, "primitive", "") == "divide"]
    assert [each.operands.shape for each in divisions] == [(2, 1)]


def test_each_primitive_is_declared_in_one_way():
    ways = {
        name: sum(map(bool, (each.compute, each.statistic, each.expand))) for name, each in PRIMITIVES.items()
    }
    assert {name for name, count in ways.items() if count != 1} == {"cross", "target"}
