"""Held-out rows, and the losses of predictions for them."""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from automl.validation.origins import RollingOrigins
from game.dataset import Dataset
from game.losses import AbsoluteError, SquaredError
from game.metrics import Metric
from game.splitting import ages_of, period_starts

_HALF_LIFE = 1 / 6
"""The half-life of a held-out row's weight in a table with a time column, as a share of the rows.

Older rows count less.
"""
_BALANCE = 0.5
"""How far selection evens out series of different scales: 0 leaves them as they are, and 1 makes all alike."""
_SMALLEST_SCALE = 0.02
"""In that, no series' scale counts as less than this share of the median, or a nearly flat one would decide."""
_FEWEST_UNITS = 16
"""With fewer series than this, the held-out rows are resampled in this many spans of time."""


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions for a fixed set of held-out rows, by the metric or by its surrogate loss."""

    metric: Metric
    target: np.ndarray
    weights: np.ndarray
    """The rows' weights in the surrogate loss, on which trials are compared and the ensemble is selected."""
    groups: np.ndarray | None = None
    """Each row's unit for the bootstrap: its group, or else its position, since a row may be held out twice."""
    is_untouched: np.ndarray | None = None
    """A mask of the rows that the feature search never saw, or None if no features are searched."""
    metric_weights: np.ndarray | None = None
    """The rows' weights in the metric, if they are not `weights`."""
    scales: np.ndarray | None = None
    """For the MASE, what each row's error is divided by."""
    exposure: np.ndarray | None = None

    @staticmethod
    def on(
        data: Dataset,
        metric: Metric,
        untouched: np.ndarray | None = None,
        origins: RollingOrigins | None = None,
    ) -> "Scorer":
        """Return the scorer of all rows of `data`. For a forecast, `origins` describes its folds."""
        groups = next(each for each in (data.groups, data.entities, np.arange(len(data))) if each is not None)
        is_untouched = None if untouched is None else np.isin(np.arange(len(data)), untouched)
        if origins:
            return replace(_of_forecasts(metric, origins), is_untouched=is_untouched, exposure=data.exposure)
        weights = data.row_weights
        if (data.shape.has_time or data.shape.has_label_window) and data.times is not None:
            weights = weights * 0.5 ** (ages_of(data.times) / _HALF_LIFE)
        return Scorer(metric, data.target, weights, groups, is_untouched, exposure=data.exposure)

    def of(self, rows: np.ndarray) -> "Scorer":
        arrays = {each.name: getattr(self, each.name) for each in fields(self)}
        return replace(self, **{name: own[rows] for name, own in arrays.items() if isinstance(own, np.ndarray)})

    def predictions_of_constant(self, constant: np.ndarray) -> np.ndarray:
        """Return the same prediction for every row. With an exposure, `constant` is a rate."""
        predictions = np.tile(constant, (len(self.target), 1))
        return predictions if self.exposure is None else predictions * self.exposure[:, None]

    def loss_of_constant(self, constant: np.ndarray) -> float:
        """Return the loss of giving every row the same prediction."""
        return self.loss(self.predictions_of_constant(constant))

    @cached_property
    def units(self) -> np.ndarray:
        """Each row's group, renumbered from zero. Without groups, each row is its own."""
        return (
            np.arange(len(self.target))
            if self.groups is None
            else np.unique(self.groups, return_inverse=True)[1]
        )

    @property
    def untouched_rows(self) -> np.ndarray | None:
        """The rows that the feature search never saw, or None if there is no such distinction."""
        is_mixed = self.is_untouched is not None and self.is_untouched.any() and not self.is_untouched.all()
        return np.flatnonzero(self.is_untouched) if is_mixed and self.is_untouched is not None else None

    @property
    def weights_in_metric(self) -> np.ndarray:
        return self.weights if self.metric_weights is None else self.metric_weights

    def loss(self, predictions: np.ndarray) -> float:
        return self.metric.scaled_loss(
            self.target, predictions.astype(float), self.weights_in_metric, self.scales
        )

    def scored_values(self, predictions: np.ndarray) -> np.ndarray:
        """Return the part of the predictions that the surrogate loss depends on."""
        return self.metric.surrogate.scored_values(self.target, predictions)

    def surrogate_losses(self, values: np.ndarray) -> np.ndarray:
        """Return each model's mean surrogate loss, from its scored values."""
        return self.metric.surrogate(self.target, values) @ (self.weights / self.weights.sum()).astype(
            values.dtype
        )

    def surrogate_loss(self, predictions: np.ndarray) -> float:
        return float(self.surrogate_losses(self.scored_values(predictions).astype(float)))


def _of_forecasts(metric: Metric, origins: RollingOrigins) -> Scorer:
    """Return the scorer of a forecast's folds.

    Selection weighs a series down by its scale, or the largest few would decide for all.
    """
    data, weights = origins.data, origins.weights
    units = _erring_together(origins)
    if metric.is_scaled:
        scales = origins.mase_scales
        return Scorer(metric, data.target, _with_mean_one(weights / scales), units, None, weights, scales)
    balanced = weights
    if origins.panel.count > 1 and metric.surrogate in (SquaredError(), AbsoluteError()):
        # Logarithms and deviances allow for a series' size already.
        scales = np.maximum(origins.scales / np.median(origins.scales), _SMALLEST_SCALE)
        balanced = weights / scales ** (_BALANCE * metric.surrogate.degree)
    return Scorer(metric, data.target, balanced, units, None, weights)


def _with_mean_one(weights: np.ndarray) -> np.ndarray:
    return weights / weights.mean()


def _erring_together(origins: RollingOrigins) -> np.ndarray:
    """Return a code for the rows whose errors are related: a series in one fold, or else a span of time."""
    panel, folds = origins.panel, origins.fold_of_row
    if panel.count * len(origins.folds) >= _FEWEST_UNITS:
        return panel.series * (len(origins.folds) + 1) + folds + 1
    spans = period_starts(panel.periods[folds >= 0], _FEWEST_UNITS).searchsorted(panel.periods, side="right")
    return panel.series * _FEWEST_UNITS + spans
