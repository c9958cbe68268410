"""Every node that says so keeps the columns' directions, against a target that does not."""

from dataclasses import replace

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
from game.fitted.lowering import Program
from game.history.calendar import Calendar
from game.losses import Pinball, SquaredError
from game.registry import all_nodes
from game.template import Template
from game.templates.concrete import concrete
from game.templates.notation import parse

COLUMNS = Column("up", direction=1), Column("down", direction=-1), Column("free"), Column("key", 4)
FAR = np.array(
    [10, 50, 300, 301, 2e3, 2001, 1e4, 1e5, 1e9, 3e38, 4e38, 1e151, 1e155, 1e301, np.finfo(float).max]
)
SWEEP = np.concatenate([-FAR[::-1], np.linspace(-4, 4, 60), FAR])
MEMBERS = {"leaf": "", "ensemble": "{GLM, GBM}", "feature": "{GBM}"}
CLAIMING = [node for node in all_nodes() if node.keeps_monotone]
MOST_EFFORT = {"rounds": 60, "trees": 8, "epochs": 10, "width": 32}
"""These parameters only buy more of the same with time."""
TEXTS = [
    *(node.name + MEMBERS[node.kind] for node in CLAIMING if node.kind != "adapter"),
    *(
        "NN(bins=8, layers=3, optimiser=muon, scaling=quantile, waves=4)",
        "GBM(extra_trees=true, leaves=100, min_leaf=2)",
        "GBM(smoothing=20, min_leaf=5)",
    ),
    *("DecisionTree(pruning=0.001)", "GLM(l1=0.5)", "TargetEncode(numbers=true){GAM}", "Residual{GBM, NN}"),
    "Features(up - 2 * down, mean(up | key) - up, max(up, free), down / -3, target(key)){GBM}",
    "Features(up / 0.5, max(3 * up, free) - 3 * down){GLM}",
]


def table(classes, has_gaps, rows=700, seed=0):
    rng = np.random.default_rng(seed)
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
        assert steps.max() > 1e-3 or text in (
            "Constant",
            "Naive",
            "Smoothing",
            "Seasons",
            "Theta",
            "Intermittent",
        )


def drawn_table(node, rng):
    """A table of any kind that the node can learn from."""
    classes = rng.choice([0, 2] if len(node.tasks) == 2 else [0 if "regression" in node.tasks else 2])
    data = table(int(classes), rng.random() < 0.5, rows=300, seed=rng.integers(1000))
    if rng.random() < 0.5:
        data = replace(data, weights=rng.lognormal(size=len(data)))
    if not classes and rng.random() < 0.5:  # The Poisson and gamma losses need a positive target.
        data = replace(data, target=np.exp(data.target / 3))
    if not classes and node.fits_quantiles and rng.random() < 0.4:
        # The last column stands for the mean prediction, which `Centred` adds to its child's.
        values = np.column_stack([data.values, np.zeros(len(data))])
        return replace(
            data, values=values, columns=(*COLUMNS, Column("mean", direction=1)), objective=Pinball((0.1, 0.7))
        )
    if node.name in (
        "Naive",
        "Relative",
        "Recent",
        "Windows",
        "Ratios",
        "Smoothing",
        "Seasons",
        "Theta",
        "Intermittent",
    ):
        times = np.arange(len(data), dtype=float)
        columns = (*COLUMNS, Column("time", calendar=Calendar(horizon=10)))
        return replace(data, values=np.column_stack([data.values, times]), columns=columns, times=times)
    return data


def drawn_template(node, shape, rng):
    """The node with a draw for every parameter, also those that no search draws, and drawn leaves below it."""
    values = {each.name: each.draw(rng, shape) for each in node.parameters_for(shape.task)}
    values |= {name: min(values[name], most) for name, most in MOST_EFFORT.items() if name in values}
    if "mask" in values:
        values["mask"] = "11" + "".join(rng.choice(["0", "1"], shape.columns - 2))
    members = []
    for slot in range({"leaf": 0, "ensemble": 2}.get(node.kind, 1)):
        own = node.member_shape(shape, slot)
        leaves = [each for each in CLAIMING if each.kind == "leaf" and own.task in each.tasks]
        leaves = [each for each in leaves if each.fits_quantiles or not own.loss.quantiles]
        members.append(drawn_template(leaves[rng.integers(len(leaves))], own, rng))
    return Template(node.name, tuple(values.items()), tuple(members))


def check_a_draw(node, seed):
    rng = np.random.default_rng(seed)
    data = drawn_table(node, rng)
    template = concrete(drawn_template(node, data.shape, rng), data.shape, rng)
    model = FitContext(seed, keep_rows=bool(seed % 2)).fit_child(template, data)
    rows = data.values[-30:].copy()
    rows[:, :4] = table(0, True, 30, seed).values
    rows[5:8, 2] = 1e300, -1e300, 1e6
    for place, direction in ((0, 1), (1, -1)):
        steps = direction * swept(Program(model).predict, rows, place)[..., 1 if data.classes else 0 :]
        size = np.abs(steps).sum(axis=1, keepdims=True)  # Only the rounding of float64 is allowed.
        assert (steps >= -1e-12 * (size + np.abs(model.predict(rows)).max(axis=1)[:, None, None])).all(), (
            template
        )


@pytest.mark.parametrize("node", CLAIMING, ids=lambda node: node.name)
def test_no_draw_of_a_nodes_parameters_breaks_the_order(node):
    for seed in range(4 + 2 * len(node.parameters)):
        check_a_draw(node, seed)


@pytest.mark.parametrize("text", ["GBM", "NN", "GBM(loss=absolute)"])
def test_quantiles_keep_the_directions_too(text):
    data = table(0, False).with_loss(SquaredError() if "loss" in text else Pinball((0.2, 0.8)))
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
