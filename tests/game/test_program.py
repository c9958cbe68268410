"""The back ends of a program, against NumPy's own functions, naive loops, scikit-learn and pandas."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from generated import dataset, fitted
from sklearn.linear_model import Ridge
from sklearn.tree import ExtraTreeClassifier

from game import form, register_estimator
from game.errors import InputError
from game.fitted.base import STORED_CLASSES, unstopped
from game.fitted.composite import Average, Piped
from game.fitted.linear import Linear
from game.fitted.lowering import Program
from game.fitted.steps import Picked
from game.learners.trees import forest_of
from game.program import operations
from game.program.calendar import date_parts, year_month_day
from game.program.graph import CELLWISE, OPERATIONS, Graph, in_order
from game.program.native import compiler
from game.program.native.backend import NativeProgram
from game.program.native.instructions import INSTRUCTIONS
from game.program.numpy_backend import NumpyProgram, descended_sums
from game.program.tracing import Traced
from game.program.trees import Trees

ODD = [0.0, -0.0, 1.0, -1.0, 0.5, 1e-300, 1e300, -1e300, 700.0, -700.0, 800.0, np.inf, -np.inf, np.nan]


def by_each_back_end(statement, values):
    """Return the statement's results from NumPy's graph, from machine code in a batch, and row by row."""
    output = statement(Traced.input(Graph(), "rows", values.shape[1])).node
    native = NativeProgram(output, values.shape[1])
    one_by_one = np.vstack([native.predict(row[None]) for row in values])
    return NumpyProgram(output).predict(values), native.predict(values), one_by_one


def assert_all_give(expected, statement, values, **tolerances):
    for found in by_each_back_end(statement, values):
        np.testing.assert_allclose(found, expected, **({"rtol": 1e-13} | tolerances))


def test_machine_code_has_every_operation_that_computes():
    assert OPERATIONS.keys() - INSTRUCTIONS.keys() == {"input", "pick", "join", "named", "opaque"}


@pytest.mark.parametrize("name", CELLWISE)
def test_a_cellwise_operation_is_numpys(name):
    rng, function = np.random.default_rng(0), getattr(np, name)
    values = np.vstack([rng.choice(ODD, (150, 3)), rng.normal(0, 10, (51, 3))])
    count = 3 if name == "where" else function.nin

    def statement(x):
        return function(*(x[:, [place]] for place in range(count)))

    with np.errstate(all="ignore"):
        expected = statement(values).astype(float)
    assert_all_give(expected, statement, values, atol=1e-15 if name == "tanh" else 0)


def test_float32_arithmetic_keeps_its_bits():
    values = np.random.default_rng(0).normal(0, 5, (70, 3))

    def statement(x):
        single = x.astype(np.float32)
        return single / np.sqrt(1 + np.square(single / 3)) - np.float32([0.1, 0.2, 0.3]) * 0.7

    assert_all_give(statement(values), statement, values, rtol=0)


@pytest.mark.parametrize("width", [1, 2, 5, 8])
def test_reductions_and_sorting_are_numpys(width):
    values = np.random.default_rng(width).integers(4, size=(40, width)).astype(float)

    def statement(x):
        reduced = [function(axis=1, keepdims=True) for function in (x.sum, x.max, x.argmax)]
        return np.hstack([*reduced, np.sort(x, axis=1)])

    assert_all_give(statement(values), statement, values)


@pytest.mark.parametrize("outputs", [1, 4, 7])
def test_a_matrix_product_is_numpys(outputs):
    rng = np.random.default_rng(0)
    values, matrix = rng.normal(size=(37, 9)), rng.normal(size=(9, outputs))
    assert_all_give(values @ matrix, lambda x: x @ matrix, values, atol=1e-13)


@pytest.mark.parametrize("count", [1, 3, 500, 70_000])
def test_keys_are_found_as_a_dictionary_finds_them(count):
    rng = np.random.default_rng(count)
    keys = np.arange(count, dtype=float), np.unique([*rng.normal(size=count), -0.0, np.inf])
    values = np.column_stack([rng.choice([*rng.choice(own, 100), *ODD], 300) for own in keys])
    known = [{key: place for place, key in enumerate(own.tolist())} for own in keys]
    expected = [[own.get(cell, len(own)) for cell, own in zip(row, known, strict=True)] for row in values]
    assert_all_give(expected, lambda x: operations.find(x, keys), values)


def test_interpolation_is_numpys():
    rng = np.random.default_rng(0)
    knots = tuple(np.sort(rng.normal(size=(2, count))) for count in (2, 9))
    values = np.vstack([rng.normal(0, 2, (50, 2)), np.column_stack([np.resize(own[0], 9) for own in knots])])
    expected = np.column_stack([np.interp(column, *own) for column, own in zip(values.T, knots, strict=True)])
    assert_all_give(expected, lambda x: operations.interpolate(x, knots), values, atol=1e-15)


@pytest.mark.parametrize("k", [1, 2, 7, 30])
@pytest.mark.parametrize("by_distance", [False, True])
def test_the_nearest_points_are_those_of_a_sort_with_all_ties(k, by_distance):
    rng = np.random.default_rng(k)
    distances, table = rng.integers(1, 40, (45, 30)).astype(float), rng.random((30, 3))
    expected = []
    for row in distances:
        near = row <= sorted(row)[k - 1]
        expected.append((row[near] ** -0.5 if by_distance else np.ones(near.sum())) @ table[near])
    assert_all_give(expected, lambda x: operations.nearest_sums(x, k, table, by_distance, 1e-9), distances)


@pytest.mark.parametrize("depth", [3, None])
def test_a_forest_predicts_as_scikit_learns_does(depth):
    """Shallow trees are swept, and deep ones descended."""
    rng = np.random.default_rng(0)
    data = dataset("multiclass")
    data = data.take(rng.integers(len(data), size=900))
    values = rng.normal(size=(1000, 4))
    theirs = [ExtraTreeClassifier(max_depth=depth, random_state=seed) for seed in range(7)]
    mean = np.mean([tree.fit(values[:900], data.target).predict_proba(values[900:]) for tree in theirs], axis=0)
    ours = forest_of(theirs, data)
    # Each of our leaves has a small share of the prior on top.
    prior_share = ours.leaves[0].sum(dtype=float) - 1
    expected = (mean + prior_share * data.prior) / (1 + prior_share)
    assert_all_give(expected, ours.predict, values[900:], atol=1e-6)


def test_trees_give_the_same_bits_whether_or_not_they_are_compiled():
    data = dataset("multiclass")
    trees, columns, fillings = unstopped(fitted("GBM(rounds=30, min_leaf=3, one_hot=2)", data))._boosted
    values = operations.fill(data.values[:70, columns], fillings)
    assert_all_give(descended_sums(values, trees), lambda x: operations.tree_sums(x, trees), values, rtol=0)


@pytest.mark.parametrize("links", [[[0, -1]], [[1, -1]], [[-1, -3]]])
def test_trees_that_lead_in_a_circle_or_nowhere_are_refused(links):
    with pytest.raises(InputError, match="damaged"):
        Trees(np.array([0]), np.array([0]), np.array([0.5]), np.array(links), np.ones((2, 1)), 1)


def test_the_calendar_is_pandas():
    seconds = np.random.default_rng(0).integers(-(10**10), 10**10, 1200)
    seconds[:800] = pd.Timestamp("1999-12-01").timestamp() + 86_400 * np.arange(800)
    seconds[800:810] = pd.Timestamp("1900-02-25 23:59:59").timestamp() + 86_400 * np.arange(10)
    dates = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
    hours = dates.hour + dates.minute / 60
    expected = np.column_stack([seconds / 86_400, dates.month, dates.day, dates.day_of_week, hours, dates.year])

    def statement(x):
        return np.hstack([*date_parts(x).values(), year_month_day(x / 86_400)[0]])

    np.testing.assert_array_equal(statement(seconds[:, None]), expected)
    assert_all_give(expected, statement, seconds[:, None].astype(float), rtol=0)


def test_equal_work_is_one_node_whatever_stands_beside_it():
    rows = Traced.input(Graph(), "rows", 2)
    first, second = (np.hstack([rows + shift, np.exp(rows)]) for shift in (1, 2))
    total = np.log(first[:, [3]]) + np.log(second[:, [3]])
    assert [node.operation for node in in_order(total.node)] == ["input", "exp", "pick", "log", "add"]


@pytest.fixture(scope="module")
def mixed():
    data = dataset("multiclass")
    texts = ["Features(a / b, target(d)){GBM(rounds=9)}", "NN(waves=2, epochs=3)", "SVM", "KNN", "NaiveBayes"]
    return Average.of([fitted(text, data) for text in texts]), dataset("multiclass", seed=1).values[:100]


def test_a_row_gets_the_same_bits_alone_in_a_batch_and_in_threads(mixed):
    model, values = mixed
    program = Program(model)
    with ThreadPoolExecutor(4) as threads:
        parts = list(threads.map(program.predict, np.split(values, [1, 4, 9, 42, 43])))
    np.testing.assert_array_equal(np.vstack(parts), program.predict(values))


@pytest.mark.parametrize("lanes", [8, 16])
def test_the_blocks_of_other_processors_give_the_same_bits(mixed, lanes, monkeypatch):
    model, values = mixed
    expected = Program(model).predict(values)
    monkeypatch.setattr(compiler, "batch_lanes", lambda: lanes)
    np.testing.assert_array_equal(Program(model).predict(values), expected)


def test_a_users_own_class_is_called_as_it_is(monkeypatch):
    # Workers are sent every declared class, so this one must not outlast the test.
    monkeypatch.setitem(STORED_CLASSES, "rounded_sum", None)

    @form("rounded_sum")
    class RoundedSum:
        """This cannot be traced: it loops over rows, and writes to its argument."""

        def predict(self, values):
            values[:, 0] = 0
            return np.array([[round(sum(row))] for row in values.tolist()], dtype=float)

    values = np.random.default_rng(0).normal(0, 3, (20, 3))
    line = Linear(np.ones((3, 1)), np.zeros(1), "identity")
    model = Average.of([RoundedSum(), line, Piped(Picked(np.array([2, 0])), RoundedSum())])
    expected = (values[:, 1:].sum(axis=1).round() + values.sum(axis=1) + values[:, 0].round()) / 3
    np.testing.assert_allclose(Program(model).predict(values)[:, 0], expected)


@pytest.mark.parametrize("template", ["Bagging{ProgramRidge, GLM}", "LocalPolynomial"])
def test_opaque_members_predict_as_they_do_alone(template):
    register_estimator("ProgramRidge", Ridge())
    data = dataset("regression")
    model = fitted(template, data)
    np.testing.assert_allclose(Program(model).predict(data.values), model.predict(data.values), rtol=1e-6)


def test_a_small_fit_does_not_load_llvm():
    """Workers have to start quickly."""
    script = """
import sys
import numpy as np
from game import Dataset, FitContext, parse
from game.dataset import Column
from game.templates.concrete import concrete

values = np.random.default_rng(0).normal(size=(200, 1))
data = Dataset(values, (Column("x"),), values[:, 0])
template = concrete(parse("GBM(rounds=5)"), data.shape, np.random.default_rng(0))
FitContext(0).fit_child(template, data).predict(values)
print("llvmlite" in sys.modules)
"""
    found = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert found.stdout == "False\n"
