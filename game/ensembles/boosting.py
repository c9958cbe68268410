"""Boosting by reweighting rows: FAKE GAME's rule for classes, and AdaBoost.R2 and AdaBoost.RT for numbers."""

from collections.abc import Callable
from functools import partial

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Average, Tempered
from game.node import Node
from game.parameters import Real
from game.tasks import CLASSIFICATION, REGRESSION
from game.template import Template
from game.templates.concrete import is_simple

Rule = Callable[[Template, np.ndarray, Dataset], tuple[np.ndarray, float]]
"""A boosting rule, which maps a member's predictions to each row's loss (from 0 to 1) and AdaBoost's β.

The weight of a row with no loss is multiplied by β for the next member.
"""


def _by_class(template: Template, predictions: np.ndarray, data: Dataset) -> tuple[np.ndarray, float]:
    losses = (predictions.argmax(axis=1) != data.target).astype(float)
    error = np.average(losses, weights=data.row_weights)
    return losses, error / (2 - error)


def _r2(template: Template, predictions: np.ndarray, data: Dataset) -> tuple[np.ndarray, float]:
    errors = np.abs(predictions[:, 0] - data.target) * (data.row_weights > 0)
    losses = (errors / (errors.max() or 1)) ** template.get("spec", 1)
    error = np.average(losses, weights=data.row_weights)
    return losses, error / max(1 - error, 1e-12)


def _rt(template: Template, predictions: np.ndarray, data: Dataset) -> tuple[np.ndarray, float]:
    """Apply AdaBoost.RT. An error on a target of zero is relative to the target's mean size."""
    sizes = np.abs(data.target)
    bad = np.abs(predictions[:, 0] - data.target) > template["tr"] * np.where(sizes > 0, sizes, sizes.mean())
    return bad.astype(float), np.average(bad, weights=data.row_weights) ** 2


def _by_task(template: Template, predictions: np.ndarray, data: Dataset) -> tuple[np.ndarray, float]:
    rule = {CLASSIFICATION: _by_class, REGRESSION: _r2}[data.loss.task]
    return rule(template, predictions, data)


def _fit(rule: Rule, template: Template, data: Dataset, context: FitContext) -> Fitted:
    models: list[Fitted] = []
    member_weights: list[float] = []
    weighted, total = data, np.zeros((len(data), data.loss.width))
    for slot, member, share in context.turns(template):
        model = context.fit_child(member, weighted, slot, share)
        predictions = model.predict(data.values)
        losses, beta = rule(template, predictions, weighted)
        if beta == 0:
            return model
        if beta >= 1 - 1e-12:
            if not models:
                return model
            break
        models.append(model)
        total += -np.log(beta) * predictions
        member_weights.append(-np.log(beta))
        weighted = data.reweighted(weighted.row_weights * beta ** (1 - losses))
    mean = Average.of(models, member_weights)
    if not is_simple(template):
        return mean
    # Later members contradict earlier ones, which leaves their mean far too unsure.
    temperature = data.loss.temperature(data.target, total / sum(member_weights), data.row_weights)
    return mean if temperature == 1 else Tempered(mean, temperature)


_boosting = partial(Node, kind="ensemble", alike_members=True)

BOOSTING = _boosting(
    "Boosting",
    "Members in turn, each with more weight on the rows that the last one got wrong; for numbers, BoostingR2.",
    partial(_fit, _by_task),
    aliases=("ClassifierBoosting",),
)
BOOSTING_R2 = _boosting(
    "BoostingR2",
    "Boosting in which a row's loss is its share of the largest error, to the power `spec`.",
    partial(_fit, _r2),
    tasks=(REGRESSION,),
    parameters=(Real("spec", 1, 0.5, 3, log=True, limits=(0.01, 100)),),
    aliases=("BoostingR2Model",),
    chance=0.2,
)
BOOSTING_RT = _boosting(
    "BoostingRT",
    "Boosting in which a row is wrong if its relative error is above `tr`.",
    partial(_fit, _rt),
    tasks=(REGRESSION,),
    parameters=(Real("tr", 0.1, 0.02, 1, log=True),),
    aliases=("BoostingRTModel",),
    chance=0.2,
)
