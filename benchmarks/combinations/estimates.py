"""Statistical checks of a model's estimated loss, intervals, sets, quantiles and weights on many test rows.

Each check gives a miss: how far the model falls short, in standard errors. A miss of two occurs at random once
in 44 times, and real faults can be as small. So a suspicious miss is measured on up to `REPEATS` more seeds,
and the pooled miss decides.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance, roc_auc_score

from benchmarks.combinations.subject import Subject
from benchmarks.combinations.tables import EXPOSURE, POSITIVE, SERIES, TIME, Table

SUSPICIOUS = 2.0
"""A shortfall of more than this many standard errors is measured again on another seed."""
REPEATS = 3
"""The most further seeds on which a suspicious shortfall is measured."""
CONFIRMED = 3.5
"""A shortfall of more than this many standard errors, pooled over the seeds, is a fault."""
GROSS = 4.5
"""A miss of more than this many standard errors is a fault by itself, whatever other seeds show."""
LEVEL = 0.9
_PESSIMISM = 0.2
"""The share by which the test loss may lie below the estimate, since fold models learn from fewer rows."""
_NEGLIGIBLE = 0.01
"""A difference in loss is ignored up to about this share of the loss of a constant prediction."""
_SHRINKAGE = 0.3
"""The share of the sample weights' effect that a model may miss, as regularised and uncalibrated ones do."""
_RESAMPLES = 100


@dataclass(frozen=True)
class Miss:
    errors: float
    """The size of the shortfall in standard errors. It is negative if the model does better than promised."""
    message: str


def is_suspicious(misses: Sequence[float]) -> bool:
    return _pooled(misses) > SUSPICIOUS


def is_confirmed(misses: Sequence[float]) -> bool:
    return _pooled(misses) > CONFIRMED or max(misses) > GROSS


def _pooled(misses: Sequence[float]) -> float:
    """Combine z-scores from independent seeds by Stouffer's method. A NaN makes the result infinite."""
    total = sum(misses)
    return math.inf if math.isnan(total) else total / math.sqrt(len(misses))


def estimate_misses(subject: Subject) -> dict[str, Miss]:
    """Measure how far the model's estimated loss is too low or too high against its test loss."""
    estimator = subject.estimator
    fresh = subject.fresh
    loss_on = _loss_function(subject, subject.fresh_outputs)
    loss = loss_on(np.arange(len(fresh)))
    estimate = estimator.estimated_loss_
    # A lucky sample has both a low loss and a low spread, so the stated error alone would give false alarms.
    size = round(subject.training.independent_rows)
    samples = np.random.default_rng(0).integers(len(fresh), size=(_RESAMPLES, size))
    spread = float(np.std([loss_on(rows) for rows in samples]))
    # The stated error counts only as far as the held-out rows explain it, so that a huge one excuses nothing.
    own_error = np.clip(estimator.estimated_loss_error_, spread, 2 * spread / math.sqrt(subject.held_out_share))
    error = math.hypot(
        own_error, spread * math.sqrt(size / fresh.independent_rows), _NEGLIGIBLE * _constant_loss(subject)
    )
    message = (
        f"the estimate is {estimate:.4g} and the loss on fresh rows {loss:.4g}, with an error of {error:.2g}"
    )
    return {
        "too low": Miss((loss - estimate) / error, message),
        "too high": Miss(((1 - _PESSIMISM) * estimate - loss) / error, message),
    }


def coverage_misses(subject: Subject) -> dict[str, Miss]:
    """Measure how far the model's sets, intervals and quantiles fall short of their promised coverage."""
    estimator = subject.estimator
    fresh = subject.fresh
    if subject.has_classes:
        is_covered = estimator.predict_set(fresh.X, LEVEL, **fresh.given)[_is_true_class(subject)]
        return {"sets": _shortfall(subject, is_covered, LEVEL, "are in their set")}
    low, high = estimator.predict_interval(fresh.X, LEVEL, **fresh.given).T
    is_covered = (low <= fresh.target) & (fresh.target <= high)
    misses = {"intervals": _shortfall(subject, is_covered, LEVEL, "are in their interval")}
    if levels := subject.arguments.get("quantiles"):
        for level, quantile in zip(levels, estimator.predict_quantiles(fresh.X, **fresh.given).T, strict=True):
            is_below = fresh.target <= quantile
            misses[f"quantile {level} too low"] = _shortfall(subject, is_below, level, "are below it")
            misses[f"quantile {level} too high"] = _shortfall(subject, ~is_below, 1 - level, "are above it")
    return misses


def weight_misses(subject: Subject) -> dict[str, Miss]:
    """Measure whether the model follows the sample weights, by its weighted mean residual on test rows.

    Heavily weighted rows have higher targets, so a model that ignores the weights predicts too low.
    """
    fresh = subject.fresh
    truth = fresh.target == POSITIVE if subject.has_classes else fresh.target
    residuals = truth - subject.score_in(subject.fresh_outputs)
    bias = np.average(residuals, weights=fresh.weights)
    bias_if_ignored = bias - residuals.mean()
    spread = math.sqrt(np.average((residuals - bias) ** 2, weights=fresh.weights))
    error = math.hypot(spread / math.sqrt(subject.training.independent_rows), _NEGLIGIBLE * truth.std())
    message = f"the weighted mean residual is {bias:.3g}, and {bias_if_ignored:.3g} if weights are ignored"
    return {"ignored": Miss((bias - _SHRINKAGE * bias_if_ignored) / error, message)}


def _shortfall(subject: Subject, is_covered: np.ndarray, promised: float, what: str) -> Miss:
    """Return how far the weighted share of covered test rows is below `promised`, in standard errors."""
    share = np.average(is_covered, weights=subject.fresh.weights)
    held_out = subject.held_out_share * subject.training.independent_rows
    error = math.sqrt(promised * (1 - promised) * (1 / held_out + 1 / subject.fresh.independent_rows))
    return Miss((promised - share) / error, f"{share:.1%} of fresh rows {what}, and not {promised:.0%}")


def _is_true_class(subject: Subject) -> np.ndarray:
    return subject.fresh.target[:, None] == subject.estimator.classes_


def _loss_function(subject: Subject, outputs: np.ndarray) -> Callable[[np.ndarray], float]:
    """Return a function from test row indices to the weighted loss of `outputs` on those rows."""
    target = subject.fresh.target
    weights = subject.fresh.weights
    if subject.arguments.get("metric") == "mase":
        scaled = (
            np.abs(target - outputs) / _naive_errors(subject.training)[subject.fresh.frame[SERIES]].to_numpy()
        )
        return lambda rows: float(np.average(scaled[rows], weights=weights[rows]))
    if subject.arguments.get("metric") == "tweedie":
        power = subject.arguments["tweedie_power"]
        return lambda rows: mean_tweedie_deviance(
            target[rows], outputs[rows], sample_weight=weights[rows], power=power
        )
    if not subject.has_classes:
        squares = (target - outputs) ** 2
        return lambda rows: math.sqrt(np.average(squares[rows], weights=weights[rows]))
    if subject.arguments.get("metric") == "roc_auc":
        is_positive = target == POSITIVE
        scores = subject.score_in(outputs)
        return lambda rows: 1 - roc_auc_score(is_positive[rows], scores[rows], sample_weight=weights[rows])
    log_losses = -np.log(np.maximum(outputs[_is_true_class(subject)], 1e-15))
    return lambda rows: float(np.average(log_losses[rows], weights=weights[rows]))


def _naive_errors(training: Table) -> pd.Series:
    """Return each series' mean absolute change over a week, or over one step if its times are plain numbers."""
    frame = training.frame.assign(target=training.target)
    by_day = frame.pivot_table("target", TIME, SERIES)
    return by_day.diff(1 if training.is_matrix else 7).abs().mean()


def _constant_loss(subject: Subject) -> float:
    constant = np.broadcast_to(subject.fresh_outputs.mean(axis=0), subject.fresh_outputs.shape)
    if "exposure" in subject.arguments:
        exposure = subject.fresh.frame[EXPOSURE].to_numpy()
        constant = constant * exposure / exposure.mean()
    return _loss_function(subject, constant)(np.arange(len(subject.fresh)))
