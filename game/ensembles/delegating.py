"""Chains of classifiers in which a member answers only where the earlier ones are unsure."""

from collections.abc import Callable
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.choosing import FirstSure
from game.losses.classes import true_class_probability
from game.node import Node
from game.parameters import Real
from game.tasks import CLASSIFICATION
from game.template import Template

Factors = Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
"""A function that returns the factor on each row's weight for the next member of a chain.

It takes whether the last member was right, whether it was confident, and one minus its probability of the true
class.
"""


def _delegating(right: np.ndarray, sure: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return ~(right & sure)


def _cascading(right: np.ndarray, sure: np.ndarray, doubt: np.ndarray) -> np.ndarray:
    return doubt * np.where(right, np.where(sure, 1, 1.5), 2)


def _fit(factors: Factors, template: Template, data: Dataset, context: FitContext) -> Fitted:
    models = []
    for slot, member, share in context.turns(template):
        models.append(context.fit_child(member, data, slot, share))
        probabilities = models[-1].predict(data.values)
        right, sure = (
            probabilities.argmax(axis=1) == data.target,
            probabilities.max(axis=1) >= template["threshold"],
        )
        doubt = np.maximum(1 - true_class_probability(data.target, probabilities), 0)
        weights = data.row_weights * factors(right, sure, doubt)
        rows = np.flatnonzero(weights)
        if len(rows) < 2:
            break
        data = data.take(rows).reweighted(weights[rows])
    return FirstSure(tuple(models), template["threshold"])


_chain = partial(
    Node,
    kind="ensemble",
    tasks=(CLASSIFICATION,),
    parameters=(Real("threshold", 0.7, 0.55, 0.99, limits=(0, 1)),),
    alike_members=True,
    chance=0.15,
)

DELEGATING = _chain(
    "Delegating",
    "The first member whose top probability reaches `threshold` predicts. Each learns from the rows that no "
    "earlier one classified correctly with that confidence.",
    partial(_fit, _delegating),
    aliases=("ClassifierDelegating",),
)
CASCADING = _chain(
    "Cascading",
    "The first member whose top probability reaches `threshold` predicts. Each gives more weight to the rows "
    "on which the earlier ones were wrong or unsure.",
    partial(_fit, _cascading),
    aliases=("ClassifierCascading",),
)
