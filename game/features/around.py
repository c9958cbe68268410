"""Quantiles around another model's prediction, which is the last column."""

from dataclasses import replace
from typing import Any

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Around
from game.node import Node
from game.shape import REGRESSION
from game.template import Template

_LEAST_SPREAD = 0.05
"""No spread is taken to be under this share of the mean one."""


def _errors(rows: Dataset) -> np.ndarray:
    return rows.target - rows.values[:, -1]


def _fit_centred(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if not data.quantiles:
        return context.fit_child(template.children[0], data)
    child = context.fit_child(template.children[0], data.changed(lambda rows: {"target": _errors(rows)}))
    return Around(child, np.ones(1), None)


def _fit_spread(template: Template, data: Dataset, context: FitContext) -> Fitted:
    def sizes(rows: Dataset) -> dict[str, Any]:
        return {"target": np.abs(_errors(rows)), "quantiles": ()}

    if not data.quantiles:
        return context.fit_child(template.children[0], data)
    child = context.fit_child(template.children[0], sized := data.changed(sizes))
    least = _LEAST_SPREAD * float(sized.prior[0]) or 1e-300
    scaled = _errors(data) / np.maximum(child.predict(data.values)[:, 0], least)
    return Around(child, replace(data, target=scaled).prior, least)


CENTRED = Node(
    "Centred",
    "For `quantiles`: its child learns those of the errors of the mean prediction.",
    _fit_centred,
    kind="feature",
    tasks=(REGRESSION,),
    member_shape=lambda shape, slot: replace(shape, lowest_target=-np.inf) if shape.quantiles else shape,
    useful=lambda shape: bool(shape.quantiles),
    keeps_monotone=True,
    fits_quantiles=True,
)
SPREAD = Node(
    "Spread",
    "For `quantiles`: its child learns the size of the mean prediction's errors, of which each is a multiple.",
    _fit_spread,
    kind="feature",
    tasks=(REGRESSION,),
    member_shape=lambda shape, slot: (
        replace(shape, quantiles=0, lowest_target=0.0) if shape.quantiles else shape
    ),
    useful=lambda shape: bool(shape.quantiles),
    fits_quantiles=True,
)
