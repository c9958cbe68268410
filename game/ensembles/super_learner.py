"""The Super Learner."""

import numpy as np

from ensemble_selection import super_learner_weights
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Average
from game.node import Node
from game.parameters import Integer
from game.template import Template


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    folds = [] if context.inside_folds else data.folds(template["folds"], context.rng)
    first = context.within(1 - 1 / template["folds"])
    tried = [first.cross_fit(member, data, folds, slot, share) for slot, member, share in first.turns(template)]
    outputs = np.array([predictions for _, predictions in tried])
    weights = super_learner_weights(outputs, data.target_matrix, data.row_weights)
    slots = np.flatnonzero(weights).tolist()
    models = [
        context.fit_child(template.members[slot], data, slot, 1 / (len(slots) - done))
        if folds and not context.out_of_time
        else tried[slot][0]
        for done, slot in enumerate(slots)
    ]
    return Average.of(models, weights[slots].tolist())


SUPER_LEARNER = Node(
    "SuperLearner",
    "Members fitted on all rows, under the non-negative weights that blend their out-of-fold predictions best.",
    _fit,
    kind="ensemble",
    parameters=(Integer("folds", 5, 2, 5, limits=(2, 100)),),
    cost=lambda template, shape, costs: template["folds"] * sum(costs),
    chance=0.15,
    keeps_monotone=True,
)
