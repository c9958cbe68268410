"""Bagging."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Average
from game.node import Node
from game.parameters import Real
from game.shape import Shape
from game.template import Template


def _bootstrap(data: Dataset, share: float, rng: np.random.Generator) -> Dataset:
    """Return a bootstrap sample of the rows or groups, with repeats expressed as weights.

    A repeated row then cannot fall on both sides of a member's own validation split.
    """
    units = np.arange(len(data)) if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    offered = np.unique(units[data.row_weights > 0])
    drawn = rng.choice(offered, max(1, round(share * len(offered))))
    weights = np.bincount(drawn, minlength=units.max() + 1)[units] * data.row_weights
    rows = np.flatnonzero(weights)
    return data.take(rows).reweighted(weights[rows])


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    models = [
        context.fit_child(member, _bootstrap(data, template["rows"], context.rng), slot, share)
        for slot, member, share in context.turns(template)
    ]
    return Average.of(models)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return 0.001 * len(member_costs) + (1.1 - np.exp(-template["rows"])) * sum(member_costs)


BAGGING = Node(
    "Bagging",
    "The mean of members, each on a bootstrap of `rows` times the rows.",
    _fit,
    kind="ensemble",
    parameters=(Real("rows", 1, 0.5, 4, log=True, limits=(0.001, 20)),),
    aliases=("ClassifierBagging", "BaggingModel"),
    alike_members=True,
    cost=_cost,
    keeps_monotone=True,
)
