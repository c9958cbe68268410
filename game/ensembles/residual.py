"""A second member that corrects the first."""

from dataclasses import replace
from typing import Any

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.ensembles.stacking import passing_cost
from game.fitted.amounts import Product, Rescaled
from game.fitted.base import Fitted
from game.fitted.composite import Corrected, Piped, raw_scores
from game.fitted.steps import Outputs
from game.node import Node
from game.shape import Shape
from game.template import Template
from game.templates.concrete import takes_offset

_LEAST_SHARE = 1e-9
"""The least share of the mean that a target is divided by, since a prediction may underflow to zero."""


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    first, second = template.members
    base, outputs = context.fit_with_outputs(first, data, 0, share=0.6)
    if data.loss.link == "log":
        return _times_a_correction(base, outputs, second, data, context)

    def with_first_scores(rows: Dataset) -> dict[str, Any]:
        scores = raw_scores(outputs if rows is data else base.predict(rows.values))
        columns = rows.columns + number_columns("first score", scores.shape[1], int(data.shape.is_monotone))
        return {"values": np.hstack([rows.values, scores]), "columns": columns}

    wider, width = data.changed(with_first_scores), len(data.columns)
    if not data.classes:
        residuals = wider.changed(lambda rows: {"target": rows.target - rows.values[:, width]})
        return Corrected(base, context.fit_child(second, residuals, 1))
    if takes_offset(second):
        offset = wider.changed(lambda rows: {"offset": rows.values[:, width:]})
        return Corrected(base, context.fit_child(second, offset, 1))
    stacked = context.fit_child(second, wider.changed(lambda rows: {"offset": None}), 1)
    return Piped(Outputs((base,), "scores", True), stacked)


def _times_a_correction(
    base: Fitted, outputs: np.ndarray, second: Template, data: Dataset, context: FitContext
) -> Fitted:
    """Return the base times a model of what it has missed. Its prediction is that model's exposure."""

    def relative(rows: Dataset) -> dict[str, Any]:
        predictions = outputs if rows is data else base.predict(rows.values)
        means = np.maximum(predictions[:, 0], _LEAST_SHARE * data.prior)
        # With these weights, the deviance of the ratios is that of the product.
        weights = rows.row_weights * means**2 / data.loss.variance(means)
        return {"target": rows.target / means, "weights": weights, "objective": data.loss}

    model = Product(base, context.fit_child(second, data.changed(relative), 1))
    return Rescaled(model, balancing_factor(data, model.predict(data.values)), 0.0)


def _member_shape(shape: Shape, slot: int) -> Shape:
    if slot == 0 or shape.loss.link == "log":
        return shape
    return replace(shape.of_derived_target(-np.inf), numbers=shape.numbers + shape.scores)


RESIDUAL = Node(
    "Residual",
    "The second member corrects the first, whose raw score it gets as an input and as an offset. In "
    "classification, only GLM, GAM, GBM and NN take the offset. Under a deviance, the second gives a factor.",
    _fit,
    kind="ensemble",
    members=(2, 2),
    cost=passing_cost,
    member_shape=_member_shape,
    keeps_monotone=True,
)
