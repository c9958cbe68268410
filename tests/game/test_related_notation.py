"""The text of aggregates and conditions."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from game import FitContext, parse
from game.dataset import Column, Dataset
from game.errors import InputError
from game.evaluation.evaluator import Evaluator
from game.expressions import paths
from game.expressions.algebra import applied
from game.expressions.expression import column, constant
from game.expressions.notation import is_aggregate, parse_expressions, parse_related

NAMES = st.sampled_from(
    ["a", "b", "last", "next", "by", "all", "not", "and", "or", "in", "is", "a b", "it's", "`"]
)
SELECTORS = st.lists(
    st.sampled_from([paths.selector(*each) for each in [("window", 5400), ("last", 5), ("skip", 60)]])
    | NAMES.map(lambda name: paths.selector("by", name)),
    unique_by=lambda each: each.name,
)


def combined(parts):
    def aggregate(function, table, selectors, filters, value):
        return paths.aggregate(function, paths.path(paths.rows(table, *selectors, *filters), value))

    operators = st.sampled_from(["and", "or", "equal", "unequal", "greater", "at_least", "subtract"])
    return (
        st.builds(applied, operators, parts, parts)
        | st.builds(applied, st.just("not"), parts)
        | st.builds(applied, st.just("equal"), parts, st.text(max_size=3).map(paths.text))
        | st.builds(
            aggregate, st.sampled_from(paths.FUNCTIONS), NAMES, SELECTORS, st.lists(parts, max_size=2), parts
        )
    )


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.recursive(NAMES.map(column) | st.integers(-2, 2).map(constant), combined, max_leaves=5))
def test_an_expression_reads_back_from_its_text(expression):
    def shape(part):
        return part.name, part.value, [shape(each) for each in part.operands]

    assert [shape(each) for each in parse_related(expression.text)] == [shape(expression)]


@pytest.mark.parametrize(
    ("written", "canonical"),
    [
        ("count(orders[])", "count(orders[all])"),
        ("sum(orders['web'==channel,2W].\"net amount\")", "sum(orders[14D, channel == 'web'].`net amount`)"),
        ("0==count(orders[next 24h])", "count(orders[next 1D]) == 0"),
        ("count(orders[4>place AND NOT late])", "count(orders[all, not (late) and place < 4])"),
        ("a not in (1, 2)", "a != 1 and a != 2"),
    ],
)
def test_spellings_share_one_text(written, canonical):
    assert [each.text for each in parse_related(written)] == [canonical]


def test_in_a_template_an_aggregate_is_a_column_named_by_its_text():
    template = parse("Features(count(orders[1W, note == 'a ] b']) / customers.age)[GBM(leaves=8)]")
    assert template.features[0].columns == {"count(orders[7D, note == 'a ] b'])", "customers.age"}


def test_only_canonical_text_names_an_aggregate():
    names = ["count(orders[7D])", "count(orders[1W])", "count(city)", "price [EUR"]
    assert list(map(is_aggregate, names)) == [True, False, False, False]


def test_a_text_outside_an_aggregate_is_refused_in_features():
    with pytest.raises(InputError, match="only inside an aggregate"):
        parse_expressions("city == 'Oslo'")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a >= b", [1, 0, 1, np.nan]),
        ("a != b", [0, 1, 1, np.nan]),
        ("a and b", [0, 1, 1, 0]),
        ("a > 1 or b > 1", [0, 1, 1, 1]),
        ("not a", [1, 0, 0, np.nan]),
    ],
)
def test_conditions_on_a_flat_table(text, expected):
    values = np.array([[0, 0], [1, 2], [3, 1], [np.nan, 2]])
    evaluator = Evaluator(Dataset(values, (Column("a"), Column("b")), np.arange(4.0)), FitContext())
    np.testing.assert_equal(evaluator.values(parse_expressions(text)[0]), expected)
