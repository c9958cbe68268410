"""An adapter that makes a classifier from regressors, one for each class against the rest."""

from collections.abc import Sequence

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import PerClass
from game.node import Node
from game.shape import Shape
from game.tasks import CLASSIFICATION
from game.template import Template
from game.templates.concrete import ADAPTER


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    def member(slot: int) -> Fitted:
        code = data.classes - data.shape.scores + slot
        indicator = data.changed(
            lambda rows: {"target": (rows.target == code).astype(np.float64), "classes": 0}
        )
        return context.fit_child(
            template.children[code % len(template.children)], indicator, slot, 1 / (data.shape.scores - slot)
        )

    return PerClass(tuple(map(member, range(data.shape.scores))))


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    return shape.scores * float(np.mean(member_costs))


CLASSIFIER_MODEL = Node(
    ADAPTER,
    "One regressor per class, on 0/1 targets. It is added automatically around a regressor in classification.",
    _fit,
    kind="adapter",
    tasks=(CLASSIFICATION,),
    cost=_cost,
    member_shape=lambda shape, slot: shape.as_regression,
    keeps_monotone=True,
)
