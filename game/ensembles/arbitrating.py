"""Experts, each with a referee that learns where it can be trusted."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.ensembles.stacking import output_fits
from game.fitted.base import Fitted
from game.fitted.choosing import Referees, Routed
from game.losses.classes import true_class_probability
from game.node import Node
from game.shape import Shape
from game.tasks import CLASSIFICATION
from game.template import Template

_LEAST_FOCUS = 0.02


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    members, experts, referees = template.members, [], []
    doubt = np.ones(len(data))
    for slot in range(0, len(members), 2):
        # Experts of one template would be identical on the same weights, so each favours the unsolved rows.
        focused = data.reweighted(data.row_weights * (doubt**2 + _LEAST_FOCUS)) if slot else data
        expert, probabilities = context.fit_with_outputs(
            members[slot], focused, slot, 1 / (len(members) + 1 - slot)
        )
        doubt = np.minimum(doubt, 1 - true_class_probability(data.target, probabilities))
        verdicts = replace(
            data,
            target=(probabilities.argmax(axis=1) == data.target).astype(int),
            classes=2,
            weights=data.row_weights * probabilities.max(axis=1),
            offset=None,
            eval_set=None,
        )
        # The last of an odd number of members borrows the referee's template before it.
        referee = members[slot + 1 if slot + 1 < len(members) else slot - 1]
        experts.append(expert)
        referees.append(context.fit_child(referee, verdicts, slot + 1, 1 / (len(members) - slot)))
        if context.out_of_time:
            break
    return Routed(Referees(tuple(referees)), tuple(experts), data.classes)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    fits = [1 if slot % 2 else output_fits(member) for slot, member in enumerate(template.members)]
    return 0.002 + float(np.dot(fits, member_costs)) + len(fits) % 2 * member_costs[-1]


ARBITRATING = Node(
    "Arbitrating",
    "Members come in pairs: an expert, and a referee that learns where the expert is right. Each row is "
    "predicted by the expert whose referee is most confident.",
    _fit,
    kind="ensemble",
    tasks=(CLASSIFICATION,),
    aliases=("ClassifierArbitrating",),
    alike_members=True,
    cost=_cost,
    chance=0.15,
)
