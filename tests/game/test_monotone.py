"""Every node that says so keeps the columns' directions, against a target that does not."""

import numpy as np
import pytest
from generated import fitted
from hypothesis import given, settings
from hypothesis import strategies as st

from game.context import FitContext
from game.dataset import Column, Dataset
from game.errors import InputError
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import fitted_step
from game.expressions.directions import direction_of
from game.registry import all_nodes
from game.templates.notation import parse

COLUMNS = Column("up", direction=1), Column("down", direction=-1), Column("free"), Column("key", 4)
SWEEP = np.concatenate([[-1e9, -50], np.linspace(-4, 4, 60), [50, 1e9]])
MEMBERS = {"leaf": "", "ensemble": "{GLM, GBM}", "feature": "{GBM}"}
TEXTS = [
    *(node.name + MEMBERS[node.kind] for node in all_nodes() if node.keeps_monotone and node.kind != "adapter"),
    *(
        "NN(bins=8, layers=3, optimiser=muon, scaling=quantile)",
        "GBM(extra_trees=true, leaves=100, min_leaf=2)",
    ),
    *("DecisionTree(pruning=0.001)", "GLM(l1=0.5)", "TargetEncode(numbers=true){GAM}", "Residual{GBM, NN}"),
    "Features(up - 2 * down, mean(up | key) - up, max(up, free), down / -3, target(key)){GBM}",
]


def table(classes, has_gaps, rows=700):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.normal(size=(rows, 3)).round(1), rng.integers(4, size=rows)])
    up, down, free, key = values.T
    score = up - down + 2 * np.sin(3 * up) * free + (key - 1.5) * down + rng.normal(0, 0.3, rows)
    if has_gaps:
        values[rng.random(values.shape) < 0.1] = np.nan
        values[:5, 0] = 999_999
    return Dataset(values, COLUMNS, (score > 0).astype(int) if classes else score, classes)


def swept(predict, rows, place):
    values = rows.repeat(len(SWEEP), axis=0)
    values[:, place] = np.tile(SWEEP, len(rows))
    return np.diff(predict(values).reshape(len(rows), len(SWEEP), -1), axis=1)


@pytest.mark.parametrize(("classes", "has_gaps"), [(0, False), (0, True), (2, False), (2, True)])
@pytest.mark.parametrize("text", TEXTS)
def test_no_step_goes_the_wrong_way(text, classes, has_gaps):
    model = fitted(text, table(classes, has_gaps))
    for place, direction in ((0, 1), (1, -1)):
        steps = direction * swept(model.predict, table(classes, True).values[:80], place)[..., -1]
        assert steps.min() > -1e-9
        assert steps.max() > 1e-3 or text in ("Constant", "Naive")


@pytest.mark.parametrize("text", ["GBM", "NN", "GBM(loss=absolute)"])
def test_quantiles_keep_the_directions_too(text):
    data = table(0, False).changed(lambda rows: {"quantiles": () if "loss" in text else (0.2, 0.8)})
    model = fitted(text, data)
    assert swept(model.predict, data.values[:40], 0).min() > -1e-9
    covered = (data.target[:, None] <= model.predict(data.values)).mean(axis=0)
    np.testing.assert_allclose(covered, data.quantiles or 0.5, atol=0.07)


@pytest.mark.parametrize("text", ["KNN", "Bagging{2x SVM}", "PCA{GLM}", "Features(up / free){GBM}"])
def test_what_cannot_keep_them_is_refused(text):
    with pytest.raises(InputError, match="cannot keep a monotone effect"):
        fitted(text, table(0, False))


def joined(parts):
    forms = ("({} + {})", "({} - {})", "({} * {})", "({} / {})", "min({}, {})", "({} > {})", "sum({}, -{})")
    forms += ("log({} + {})", "mean({} | {})", "(bins({}, 4) + floor({}))", "rank({} | {})", "count({}, {})")
    return st.builds(str.format, st.sampled_from(forms), parts, parts)


@settings(max_examples=300, deadline=None, derandomize=True)
@given(joined(st.recursive(st.sampled_from(["up", "down", "free", "2", "(-3)"]), joined, max_leaves=2)))
def test_an_expression_moves_as_its_direction_says(text):
    data = table(0, False, 60)
    try:
        [expression] = parse(f"Features({text}){{GLM}}").features
    except InputError:
        return
    if (direction := direction_of(expression, {"up": 1, "down": -1})) is not None:
        step = fitted_step(Evaluator(data, FitContext()), [expression])
        for place, own in ((0, 1), (1, -1)):
            steps = np.nan_to_num(swept(step.added, data.values[:5], place))
            assert (own * direction * steps >= 0).all() and (direction or not steps.any())
