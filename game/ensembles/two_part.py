"""Frequency times severity: one model of how often the target is not zero, and one of its size then."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.amounts import Product, Rescaled
from game.fitted.base import Fitted
from game.losses import TweedieDeviance
from game.node import Node
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_POISSON = TweedieDeviance(1)
_GAMMA = TweedieDeviance(2)


def _frequencies(rows: Dataset) -> dict[str, Any]:
    has_event = (rows.target != 0).astype(float)
    return {"target": has_event if rows.divisors is None else has_event / rows.divisors, "objective": _POISSON}


def _sizes(data: Dataset) -> Dataset:
    """Return the rows whose target is not zero, with their whole amounts in place of rates.

    They get no eval set: early stopping keeps the predictions for one unbiased only if it sees all its rows.
    """
    events = replace(data.take(np.flatnonzero(data.target)), eval_set=None, objective=_GAMMA)
    if events.divisors is None:
        return events
    target = events.target * events.divisors
    return replace(events, target=target, weights=events.row_weights / events.divisors, divisors=None)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    of_frequency, of_size = template.members
    frequency = context.fit_child(of_frequency, data.changed(_frequencies), 0, share=0.7)
    model = Product(frequency, context.fit_child(of_size, _sizes(data), 1))
    if data.shape.lowest_target < 0:
        return model
    return Rescaled(model, balancing_factor(data, model.predict(data.values)), 0.0)


def _member_shape(shape: Shape, slot: int) -> Shape:
    if slot == 0:
        return replace(shape, lowest_target=0.0, objective=_POISSON)
    lowest = shape.lowest_target or _GAMMA.lowest_target
    return replace(shape, rows=shape.rows // 4 + 1, lowest_target=lowest, objective=_GAMMA)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return 0.002 + 1.3 * sum(member_costs)


TWO_PART = Node(
    "TwoPart",
    "Frequency times severity. The first member learns how often the target is not zero, by Poisson deviance, "
    "and the second its size in those rows, by gamma deviance.",
    _fit,
    kind="ensemble",
    tasks=(REGRESSION,),
    members=(2, 2),
    cost=_cost,
    member_shape=_member_shape,
    useful=lambda shape: shape.loss.link == "log" and shape.lowest_target == 0,
    keeps_monotone=True,
)
