"""The `Robust` node, whose child minimises absolute error where the table asks for squared error."""

from dataclasses import replace

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.losses import AbsoluteError, SquaredError
from game.node import Node
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if data.loss == SquaredError():
        data = data.with_loss(AbsoluteError())
    return context.fit_child(template.children[0], data)


def _child_shape(shape: Shape, slot: int) -> Shape:
    return replace(shape, objective=AbsoluteError()) if shape.loss == SquaredError() else shape


ROBUST = Node(
    "Robust",
    "Its child minimises absolute error in place of squared error, so that a few shocks cannot decide what it "
    "learns. Under any other loss, it changes nothing.",
    _fit,
    kind="feature",
    tasks=(REGRESSION,),
    cost=lambda template, shape, costs: costs[0],
    member_shape=_child_shape,
    useful=lambda shape: shape.has_series and not shape.loss.quantiles,
    chance=0.2,
    keeps_monotone=True,
    changes_only_loss=True,
)
