"""One decision tree, and forests of them. scikit-learn grows the trees, and only their arrays are kept."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from types import MappingProxyType
from typing import Any

import numpy as np

from game.amounts import floor_share
from game.anonymity import LEAST_SEEN
from game.context import FitContext
from game.dataset import Dataset, directions_of
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.forest import Forest
from game.node import Node
from game.parameters import Integer, Real
from game.program.trees import joined_links
from game.shape import Shape
from game.tasks import CLASSIFICATION, REGRESSION
from game.template import Template
from game.thresholds import between_values

_MOST_LEAVES = 300_000
"""The limit on the leaves of all trees together, which keeps a fold's model to a few megabytes."""
_PRIOR_SHARE = 0.003
"""The share of the class prior that is added to each leaf, so that no class gets a probability of zero."""


def _least_leaf(template: Template, shape: Shape) -> int:
    trees = template.get("trees", 1)
    return max(template["min_leaf"], int(shape.rows * trees * (1 + shape.classes / 8) / _MOST_LEAVES))


def _fit(splitter: str, bootstrap: bool, template: Template, data: Dataset, context: FitContext) -> Fitted:
    from sklearn import config_context
    from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor  # Slow to import.

    encoder, matrix = data.encoded("robust", levels=24)
    width = matrix.shape[1]
    by_column = np.asfortranarray(matrix)
    loss = data.loss.for_least_squares
    target = loss.labels(data.target, loss.scaling(data.target, data.row_weights))
    kind = {CLASSIFICATION: DecisionTreeClassifier, REGRESSION: DecisionTreeRegressor}[loss.task]
    least_leaf = max(_least_leaf(template, data.shape), 1 if context.keep_rows else LEAST_SEEN)
    directions = encoder.directions(directions_of(data)) if data.shape.is_monotone else None
    grown = []
    with config_context(skip_parameter_validation=True):
        for _ in range(template.get("trees", 1)):
            weights = context.stored_weights(data)
            if bootstrap:
                drawn = context.rng.choice(np.flatnonzero(weights), np.count_nonzero(weights))
                weights = weights * np.bincount(drawn, minlength=len(data))
            tree = kind(
                splitter=splitter,
                max_depth=template.get("depth", None),
                min_samples_leaf=least_leaf,
                max_features=max(1, round(template["columns"] * width or int(np.log2(width)) + 1)),
                ccp_alpha=template.get("pruning", 0.0),
                monotonic_cst=directions,
                random_state=int(context.rng.integers(2**31)),
            )
            grown.append(tree.fit(by_column, target, weights, check_input=False))
            if context.out_of_time:
                break
    forest = forest_of(grown, data)
    if splitter == "best":  # Its thresholds are midpoints, on which other rows' values may lie.
        forest = replace(forest, thresholds=between_values(forest.thresholds, forest.columns, by_column))
    return loss.finished(Piped(encoder, forest))


def _arrays(estimator: Any) -> tuple[np.ndarray, ...]:
    """Return a tree's root, columns, thresholds, links and leaves, numbered as in `Forest`."""
    tree = estimator.tree_
    splits = tree.children_left >= 0
    number = np.where(splits, np.cumsum(splits) - 1, -np.cumsum(~splits))
    links = number[np.column_stack([tree.children_left, tree.children_right])[splits]]
    leaves = tree.value[~splits, 0]
    # Rounded down, a float32 threshold divides float32 values just as the float64 one does.
    exact = tree.threshold[splits]
    near = exact.astype(np.float32)
    thresholds = np.where(near > exact, np.nextafter(near, np.float32(-np.inf)), near)
    return number[:1], tree.feature[splits], thresholds, links, leaves


def forest_of(trees: Sequence[Any], data: Dataset) -> Forest:
    """Return the forest of scikit-learn trees that learned the classes of `data` or its standardised target."""
    roots, columns, thresholds, links, leaves = zip(*(_arrays(tree) for tree in trees), strict=True)
    all_roots, all_links = joined_links(list(zip(roots, links, map(len, leaves), strict=True)))
    all_columns, all_leaves = np.concatenate(columns), np.concatenate(leaves)
    if data.classes:
        shares = np.tile(_PRIOR_SHARE * data.prior, (len(all_leaves), 1))
        shares[:, trees[0].classes_] += all_leaves  # Every tree has seen the same classes.
        all_leaves, centre, spread = shares, 0.0, 1.0
    else:
        scaling = data.loss.for_least_squares.scaling(data.target, data.row_weights)
        centre, spread = float(scaling.centre[0]), scaling.spread
        if data.loss.link == "log":
            # Shrinking the leaves towards the mean keeps them above zero, and keeps the total too.
            spread *= 1 - floor_share(data)
    return Forest(
        roots=all_roots,
        columns=all_columns.astype(np.min_scalar_type(all_columns.max(initial=0))),
        thresholds=np.concatenate(thresholds),
        links=all_links,
        leaves=all_leaves.astype(np.float32),
        centre=centre,
        spread=spread,
        holds_rows=any(tree.tree_.n_node_samples.min() == 1 for tree in trees),
    )


def _cost(per_cell: float, template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    depth = min(template.get("depth", 99), np.log2(2 + shape.rows / _least_leaf(template, shape)))
    cells = shape.rows * depth * (1 + template["columns"] * shape.width)
    return 0.003 + template.get("trees", 1) * (5e-4 + 1.5e-7 * shape.rows + per_cell * cells)


_FOREST = (
    Integer("trees", 100, 30, 200, log=True, limits=(1, 5000), searched=False),
    Integer("min_leaf", 2, 1, 30, log=True),
)

RANDOM_FOREST = Node(
    "RandomForest",
    "Trees on bootstrap samples. Each split considers the share `columns` of the columns; 0 means log2 of "
    "their number, plus 1.",
    partial(_fit, "best", True),
    parameters=(*_FOREST, Real("columns", 0.3, 0.05, 0.8, log=True, limits=(0, 1))),
    presets=dict.fromkeys(("DTForest", "DTForestClassifier"), MappingProxyType({"trees": 10, "columns": 0.0})),
    cost=partial(_cost, 1.8e-8),
    keeps_monotone=True,
)

EXTRA_TREES = Node(
    "ExtraTrees",
    "Trees with random thresholds.",
    partial(_fit, "random", False),
    parameters=(*_FOREST, Real("columns", 0.5, 0.1, 1, limits=(0, 1))),
    cost=partial(_cost, 6e-9),
    keeps_monotone=True,
)

DECISION_TREE = Node(
    "DecisionTree",
    "One tree, with cost-complexity pruning.",
    partial(_fit, "best", False),
    parameters=(
        Integer("depth", 8, 2, 20, log=True),
        Integer("min_leaf", 10, 1, 100, log=True),
        Real("columns", 1, 0.2, 1, limits=(0, 1)),
        Real("pruning", 0, 1e-5, 0.05, log=True),
    ),
    aliases=("DT", "RapidDecisionTree"),
    presets={"DecisionTreeClassifier": {"columns": 0.0}},
    cost=partial(_cost, 2.5e-8),
    keeps_monotone=True,
)
