"""Held-out rows, and the losses of predictions for them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.dataset import Dataset
from game.metrics import Metric
from game.splitting import ages_of

_HALF_LIFE = 1 / 6
"""The half-life of a held-out row's weight in a table with a time column, as a share of the rows.

Older rows count less.
"""


@dataclass(frozen=True, eq=False)
class Scorer:
    """Scores predictions for a fixed set of held-out rows, by the metric or by its surrogate loss."""

    metric: Metric
    target: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    """Each row's unit for the bootstrap: its group, or else its position, since a row may be held out twice."""
    is_untouched: np.ndarray | None = None
    """A mask of the rows that the feature search never saw, or None if no features are searched."""

    @staticmethod
    def on(data: Dataset, metric: Metric, untouched: np.ndarray | None = None) -> "Scorer":
        groups = np.arange(len(data)) if data.groups is None else data.groups
        is_untouched = None if untouched is None else np.isin(np.arange(len(data)), untouched)
        weights = data.row_weights
        if data.shape.has_time and data.times is not None:
            weights = weights * 0.5 ** (ages_of(data.times) / _HALF_LIFE)
        return Scorer(metric, data.target, weights, groups, is_untouched)

    def of(self, rows: np.ndarray) -> "Scorer":
        return Scorer(
            self.metric,
            self.target[rows],
            self.weights[rows],
            None if self.groups is None else self.groups[rows],
            None if self.is_untouched is None else self.is_untouched[rows],
        )

    def loss_of_constant(self, constant: np.ndarray) -> float:
        """Return the loss of giving every row the same prediction."""
        return self.loss(np.tile(constant, (len(self.target), 1)))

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

    def loss(self, predictions: np.ndarray) -> float:
        return self.metric.loss(self.target, predictions.astype(float), self.weights)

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
