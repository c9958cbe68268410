"""Each operation of the SQL back end against NumPy, on real engines."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from automl.export.sql.backend import TABLE, written
from automl.export.sql.cells import cell_of
from automl.export.sql.dialects import dialect_named
from automl.export.sql.steps import Output, Source, TooWideError, query_for
from automl.export.sql.terms import Writer
from game.program import operations
from game.program.graph import OPERATIONS, Graph
from game.program.numpy_backend import NumpyProgram
from game.program.tracing import Traced
from game.program.trees import Trees

EDGES = [
    0,
    1,
    -1,
    0.5,
    -2.5,
    3,
    800,
    -800,
    1e-42,
    1e-200,
    -1e-200,
    1e39,
    1e200,
    -1e200,
    np.inf,
    -np.inf,
    np.nan,
]
PAIRS = np.array(list(itertools.product(EDGES, EDGES)), dtype=float)
UNARY = {
    **{name: getattr(np, name) for name in ("absolute", "floor", "sqrt", "exp", "log", "tanh", "square")},
    "isnan": lambda x: np.isnan(x) * 1.0,
    "single": lambda x: x.astype(np.float32).astype(float),
    "finite": lambda x: x + (x - x),
    "clip": lambda x: np.clip(x, -2, 700),
    "shift": lambda x: x - -0.25,
    "scale": lambda x: x * 1e-150,
}
BINARY = {
    **{name: getattr(np, name) for name in ("add", "subtract", "multiply", "minimum", "maximum")},
    "divide": lambda a, b: a / np.absolute(b),  # The sign of a zero is not kept.
    **{
        name: lambda a, b, name=name: getattr(np, name)(a, b) * 1.0
        for name in ("greater", "less_equal", "equal")
    },
    "fill": operations.fill,
    "where": lambda a, b: np.where(a > 0, a, b),
}


def query_of(dialect, function, width):
    """Return the query for a function of a matrix, and NumPy's program for the same graph."""
    graph, writer = Graph(), Writer(dialect)
    names = [f"x{place}" for place in range(width)]
    output = function(np.hstack([Traced.input(graph, name, 1) for name in names]))
    [terms] = written(writer, {name: cell_of(writer, name) for name in names}, output)
    query = query_for(
        dialect, Source.of("numbers"), [Output(f"y{place}", term) for place, term in enumerate(terms)]
    )
    return query, NumpyProgram(function(Traced.input(Graph(), "rows", width)).node)


def assert_as_numpy(engine, function, values, rtol=1e-12):
    query, program = query_of(dialect_named(engine.dialect), function, values.shape[1])
    engine.store("numbers", pd.DataFrame(values).add_prefix("x"))
    found = engine.result(query).iloc[:, values.shape[1] :].to_numpy(float)
    np.testing.assert_allclose(found, program.predict(values), rtol=rtol, atol=1e-300 if rtol else 0)


def test_only_neighbours_and_python_calls_have_no_sql():
    assert OPERATIONS.keys() - TABLE.keys() == {"input", "nearest_sums", "opaque"}


def test_cellwise_operations_give_numpys_answers_at_the_edges(engine):
    def every_one(x):
        a, b = x[:, 0], x[:, 1]
        return np.hstack([*(each(a) for each in UNARY.values()), *(each(a, b) for each in BINARY.values())])

    assert_as_numpy(engine, every_one, PAIRS)


def test_powers_and_sines(engine):
    values = np.array(EDGES, dtype=float)[:, None]
    assert_as_numpy(engine, lambda x: np.hstack([x**each for each in (0.0, 2.0, 3.0, -2.0)]), values)
    assert_as_numpy(engine, lambda x: np.hstack([x**0.7, np.sin(x)]), values[values[:, 0] != -np.inf])


FORMULAS = st.recursive(
    st.sampled_from([0, 1]),
    lambda inner: (
        st.tuples(st.sampled_from(sorted(UNARY)), inner)
        | st.tuples(st.sampled_from(sorted(BINARY)), inner, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=12)
@given(st.lists(FORMULAS, min_size=8, max_size=8))
def test_no_guard_is_left_out_of_a_formula_that_needs_it(engine, formulas):
    def value(formula, x):
        if isinstance(formula, int):
            return x[:, formula]
        return (UNARY | BINARY)[formula[0]](*(value(each, x) for each in formula[1:]))

    assert_as_numpy(engine, lambda x: np.hstack([value(each, x) for each in formulas]), PAIRS, rtol=1e-9)


def test_rounding_to_single_is_exact_even_in_ties(engine):
    rng = np.random.default_rng(0)
    singles = (rng.normal(size=1000) * 10.0 ** rng.integers(-44, 38, 1000)).astype(np.float32)
    ties = singles.astype(float) / 2 + np.nextafter(singles, np.float32(np.inf)).astype(float) / 2
    values = np.concatenate([ties, np.nextafter(ties, 0), np.nextafter(ties, np.inf)])[:, None]
    assert_as_numpy(engine, lambda x: x.astype(np.float32), values, rtol=1e-14)


def test_a_large_lookup_finds_every_key_and_no_other(engine):
    rng = np.random.default_rng(0)
    keys = np.append(np.sort(rng.normal(size=3000)), np.inf)
    table = np.append(rng.normal(size=len(keys)), np.nan)[:, None]
    values = np.concatenate([keys, np.nextafter(keys[::30], 0), [np.nan]])[:, None]
    assert_as_numpy(engine, lambda x: operations.take(operations.find(x, (keys,)), table), values)


def test_a_deep_tree_and_sets_of_many_codes(engine):
    depth, rng = 1200, np.random.default_rng(0)
    links = np.column_stack([~np.arange(depth), np.append(np.arange(1, depth), ~depth)])
    on_set = np.where(np.arange(depth) % 400 == 399, np.arange(depth) // 400, -1)
    trees = Trees(
        roots=np.array([0]),
        columns=(on_set >= 0).astype(int),
        thresholds=np.where(on_set >= 0, np.inf, np.arange(depth) + 0.5),
        links=links,
        leaves=rng.normal(size=(depth + 1, 1)),
        outputs=1,
        set_numbers=on_set,
        sets=tuple(rng.random(size) < 0.3 for size in (5, 62, 200)),
    )
    values = np.column_stack([rng.integers(0, 1500, 600), rng.integers(0, 220, 600)]).astype(float)
    assert_as_numpy(engine, lambda x: operations.tree_sums(x, trees), values)


def test_a_long_chain_of_shared_values_does_not_blow_up(engine):
    def logistic_map(x):
        for _ in range(60):
            x = np.tanh(x + x)
        return x

    assert_as_numpy(engine, logistic_map, np.array([[0.1], [-3.0]]))


def kernel_machine(outputs):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(1, 500)), rng.normal(size=(500, outputs))
    return lambda x: np.square(np.clip(x, -5, 5) @ points) @ weights


def test_a_sum_of_more_terms_than_a_step_has_columns_is_taken_in_parts():
    dialect = dialect_named("sqlite")
    dialect.most_columns = 200
    query, _ = query_of(dialect, kernel_machine(1), 1)
    assert max(step.count(" AS v") for step in query.split("OFFSET")) <= 200


def test_what_needs_too_many_columns_at_once_is_refused():
    dialect = dialect_named("sqlite")
    dialect.most_columns = 200
    with pytest.raises(TooWideError):
        query_of(dialect, kernel_machine(2), 1)
