"""The run's metric: one of ours by name, or a scikit-learn scorer."""

import re
from dataclasses import replace
from typing import Any

import numpy as np

from automl.tables.cells import key_of
from automl.tables.target import BinaryTarget, Target
from game.amounts import is_mostly_zero
from game.dataset import Dataset
from game.errors import InputError
from game.losses import Loss, SquaredError, TweedieDeviance
from game.metrics import TWEEDIE_POWER, Metric, all_metrics, metric_named

_FINGERPRINT_ROWS = 2000
_CEILING_SHARE = 0.25
_FEW_COUNTS = 4


def positive_class(pos_label: Any, metric: Any, target: Target, data: Dataset) -> int:
    """Return the code of the positive class.

    It is `pos_label` if that is given. Otherwise, for two classes, it is the scikit-learn scorer's own
    `pos_label`, or else the class named 1, true or yes, or else the rarer class.
    """
    if pos_label is not None or not isinstance(target, BinaryTarget):
        return target.positive_code(pos_label)
    labels = target.labels.tolist()
    of_scorer = [bool(re.search(rf"\bpos_label={re.escape(repr(each))}[,)]", repr(metric))) for each in labels]
    affirms = [key_of(each).lower() in ("1", "true", "yes") for each in labels]
    for marks in (of_scorer, affirms):
        if sum(marks) == 1:
            return marks.index(True)
    return int(data.target.mean() <= 0.5)


def metric_for(
    given: Any, positive: int, target: Target, data: Dataset, tweedie_power: float = TWEEDIE_POWER
) -> Metric:
    if callable(given) or (isinstance(given, str) and given not in all_metrics()):
        from automl.validation.scorers import scorer_metric  # Slow to import.

        if found := scorer_metric(given, positive, target, data):
            return found
    metric = metric_named(given, target.task, positive, tweedie_power)
    if data.shape.lowest_target < metric.surrogate.lowest_target:
        if data.shape.lowest_target == 0:
            cure = "choose tweedie, or leave out the rows in which it is 0"
            raise InputError(f"{metric.name} needs a target above 0, unlike {target.name!r}; {cure}.")
        raise InputError(
            f"{metric.name} needs a target of 0 or more, unlike {target.name!r}; choose another metric."
        )
    return metric


def deviance_for(target: np.ndarray) -> str:
    """Return the name of the deviance that suits a target: Poisson for whole numbers, and otherwise Tweedie."""
    return "tweedie" if (target % 1).any() else "poisson"


def training_loss(given: Any, target: Target, data: Dataset, tweedie_power: float = TWEEDIE_POWER) -> Loss:
    """Return the loss that learners minimise for this metric. A scikit-learn scorer gets the plain one.

    Squared error and Poisson deviance both ask for the mean. If the target is mostly zero or has an exposure,
    the deviance finds it with less noise, and its log link keeps predictions above zero. But that link
    suits no target that often reaches a ceiling, as a percentage may.
    """
    metric = all_metrics(tweedie_power=tweedie_power).get(given) if isinstance(given, str) else None
    loss = metric.surrogate if metric else target.loss
    is_amount = data.exposure_place is not None or (
        is_mostly_zero(data.target) and not _has_ceiling(data.target)
    )
    if loss == SquaredError() and is_amount and data.shape.lowest_target >= 0:
        return TweedieDeviance(1)
    return loss


def _has_ceiling(target: np.ndarray) -> bool:
    """Return whether many of a mostly zero target's other values are its greatest, and it is no small count."""
    others = target[target > 0]
    return bool(np.mean(others == others.max()) > _CEILING_SHARE and len(np.unique(others)) > _FEW_COUNTS)


def clipped(metric: Metric, limits: np.ndarray) -> Metric:
    """Return the metric of a model whose predictions will be kept within these limits."""
    return replace(metric, limits=(float(limits[0]), float(limits[1])))


def fingerprint(metric: Metric, data: Dataset) -> list[str]:
    """Return the metric's losses on fixed synthetic predictions, to tell apart scorers that share a name."""
    rng, losses = np.random.RandomState(0), []  # Unlike a Generator's, its stream never changes.
    rows = data.take(rng.permutation(len(data))[:_FINGERPRINT_ROWS])
    for share in (0.3, 0.6, 0.9):
        trust = (share * rng.random_sample((len(rows), 1))) ** 0.5
        predictions = trust * rows.target_matrix + (1 - trust) * rows.target_matrix[rng.permutation(len(rows))]
        losses.append(f"{metric.loss(rows.target, 0.9 * predictions + 0.1 * rows.prior, rows.row_weights):.6g}")
    return losses
