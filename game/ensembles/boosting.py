"""Boosting by reweighting rows: FAKE GAME's rule for classes, and AdaBoost.R2's for numbers."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.forms.base import Fitted
from game.forms.composite import Average
from game.node import Node
from game.templates.tree import Template


def _row_losses(model: Fitted, data: Dataset) -> np.ndarray:
    """From 0 for a row that is right to 1 for the worst."""
    predictions = model.predict(data.values)
    if data.classes:
        return (predictions.argmax(axis=1) != data.target).astype(float)
    errors = np.abs(predictions[:, 0] - data.target) * (data.row_weights > 0)
    return errors / (errors.max() or 1)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    models, says, weighted = [], [], data
    for slot, member in enumerate(template.members):
        model = context.fit_child(member, weighted, slot, 1 / (len(template.members) - slot))
        losses = _row_losses(model, data)
        error = np.average(losses, weights=weighted.row_weights)
        if error == 0:
            return model
        if error >= (1 if data.classes else 0.5):
            return Average.of(models, says) if models else model
        beta = error / ((2 if data.classes else 1) - error)
        models.append(model)
        says.append(-np.log(beta))
        weighted = data.reweighted(weighted.row_weights * beta ** (1 - losses))
        if context.out_of_time:
            break
    return Average.of(models, says)


BOOSTING = Node(
    "Boosting",
    "Members in turn, each with more weight on the rows that the last one got wrong.",
    _fit,
    kind="ensemble",
    aliases=("ClassifierBoosting",),
    alike_members=True,
)
