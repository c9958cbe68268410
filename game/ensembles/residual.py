"""A second member that corrects the first."""

from dataclasses import replace
from typing import Any

import numpy as np

from game.context import FitContext
from game.dataset import Dataset, number_columns
from game.ensembles.stacking import passing_cost
from game.fitted.base import Fitted
from game.fitted.composite import Corrected, Piped, raw_scores
from game.fitted.steps import Outputs
from game.node import Node
from game.shape import Shape
from game.template import Template
from game.templates.concrete import takes_offset


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    first, second = template.members
    base, outputs = context.fit_with_outputs(first, data, 0, share=0.6)
    adds_up = not data.classes or takes_offset(second)

    def change(rows: Dataset) -> dict[str, Any]:
        scores = raw_scores(outputs if rows is data else base.predict(rows.values))
        columns = rows.columns + number_columns("first score", scores.shape[1], int(data.shape.is_monotone))
        seen = {"values": np.hstack([rows.values, scores]), "columns": columns}
        if not data.classes:
            return seen | {"target": rows.target - scores[:, 0]}
        return seen | {"offset": scores if adds_up else None}

    correction = context.fit_child(second, data.changed(change), 1)
    return Corrected(base, correction) if adds_up else Piped(Outputs((base,), "scores", True), correction)


def _member_shape(shape: Shape, slot: int) -> Shape:
    return replace(shape, numbers=shape.numbers + shape.scores, lowest_target=-np.inf) if slot else shape


RESIDUAL = Node(
    "Residual",
    "The second member sees the first's raw score and starts from it (for classes: GLM, GAM, GBM and NN do).",
    _fit,
    kind="ensemble",
    members=(2, 2),
    cost=passing_cost,
    member_shape=_member_shape,
    keeps_monotone=True,
)
