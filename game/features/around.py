"""Nodes that predict quantiles around another model's point prediction, which is their input's last column."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Around
from game.node import Node
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_LEAST_SPREAD = 0.05
"""The floor on a row's predicted absolute residual, as a share of the mean absolute residual."""


def _residuals(rows: Dataset) -> np.ndarray:
    return rows.target - rows.values[:, -1]


def _fit_centred(template: Template, data: Dataset, context: FitContext) -> Fitted:
    child = context.fit_child(template.children[0], data.changed(lambda rows: {"target": _residuals(rows)}))
    return Around(child, np.ones(1), None)


def _fit_spread(template: Template, data: Dataset, context: FitContext) -> Fitted:
    sizes = data.changed(lambda rows: {"target": np.abs(_residuals(rows)), "objective": None})
    child = context.fit_child(template.children[0], sizes)
    least = _LEAST_SPREAD * float(sizes.prior[0]) or 1e-300
    scaled = _residuals(data) / np.maximum(child.predict(data.values)[:, 0], least)
    return Around(child, data.loss.best_constant(scaled, data.row_weights), least)


def _quantile_node(
    name: str,
    summary: str,
    fit: Callable[[Template, Dataset, FitContext], Fitted],
    child_shape: Callable[[Shape], Shape],
    keeps_monotone: bool,
) -> Node:
    """Return a node that acts only where quantiles are predicted. Elsewhere it is just its child."""

    def acts(shape: Shape) -> bool:
        return bool(shape.loss.quantiles)

    def fit_or_pass_on(template: Template, data: Dataset, context: FitContext) -> Fitted:
        if acts(data.shape):
            return fit(template, data, context)
        return context.fit_child(template.children[0], data)

    return Node(
        name,
        summary,
        fit_or_pass_on,
        kind="feature",
        tasks=(REGRESSION,),
        member_shape=lambda shape, slot: child_shape(shape) if acts(shape) else shape,
        useful=acts,
        keeps_monotone=keeps_monotone,
        fits_quantiles=True,
    )


CENTRED = _quantile_node(
    "Centred",
    "For `quantiles`: its child predicts quantiles of the residuals of the point prediction.",
    _fit_centred,
    lambda shape: shape.of_derived_target(-np.inf),
    keeps_monotone=True,
)
SPREAD = _quantile_node(
    "Spread",
    "For `quantiles`: its child predicts the size of the residuals, and each quantile lies a multiple of that "
    "from the point prediction.",
    _fit_spread,
    lambda shape: replace(shape, objective=None, lowest_target=0.0),
    keeps_monotone=False,
)
