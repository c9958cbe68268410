"""Held-out rows, and the losses of predictions for them."""

from dataclasses import dataclass

import numpy as np

from game.dataset import Dataset
from game.metrics import Metric, deciding_column


@dataclass(frozen=True, eq=False)
class Scorer:
    metric: Metric
    target: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    """What is resampled as a whole: a group, or a row, which a splitter may score several times."""

    @staticmethod
    def on(data: Dataset, metric: Metric) -> "Scorer":
        groups = np.arange(len(data)) if data.groups is None else data.groups
        return Scorer(metric, data.target, data.row_weights, groups)

    def of(self, rows: np.ndarray) -> "Scorer":
        return Scorer(
            self.metric,
            self.target[rows],
            self.weights[rows],
            None if self.groups is None else self.groups[rows],
        )

    def loss(self, predictions: np.ndarray) -> float:
        return self.metric.loss(self.target, predictions.astype(float), self.weights)

    def deciding(self, predictions: np.ndarray) -> np.ndarray:
        return deciding_column(self.target, predictions)

    def surrogate_losses(self, deciding: np.ndarray) -> np.ndarray:
        return self.metric.surrogate(self.target, deciding) @ (self.weights / self.weights.sum()).astype(
            deciding.dtype
        )

    def surrogate_loss(self, predictions: np.ndarray) -> float:
        return float(self.surrogate_losses(self.deciding(predictions).astype(float)))
