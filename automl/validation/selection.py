"""From a library's held-out predictions to ensemble weights."""

from collections.abc import Callable
from dataclasses import asdict, dataclass

import numpy as np

from ensemble_selection import caruana_weights
from game.dataset import Dataset
from game.metrics import Metric, deciding_column

_LEAST_WEIGHT = 0.012
MOST_BYTES = 47_000_000


@dataclass(frozen=True)
class Selection:
    """The four parameters of `caruana_weights`."""

    size: int = 30
    initial: int = 1
    bags: int = 10
    inclusion: float = 0.8


@dataclass(frozen=True, eq=False)
class Judge:
    """Held-out rows, and the losses of predictions for them."""

    metric: Metric
    target: np.ndarray
    weights: np.ndarray
    groups: np.ndarray | None = None
    """What is resampled as a whole: a group, or a row, which a splitter may judge several times."""

    @staticmethod
    def on(data: Dataset, metric: Metric) -> "Judge":
        groups = np.arange(len(data)) if data.groups is None else data.groups
        return Judge(metric, data.target, data.row_weights, groups)

    def of(self, rows: np.ndarray) -> "Judge":
        return Judge(
            self.metric,
            self.target[rows],
            self.weights[rows],
            None if self.groups is None else self.groups[rows],
        )

    def loss(self, predictions: np.ndarray) -> float:
        return self.metric.loss(self.target, predictions.astype(float), self.weights)

    def deciding(self, predictions: np.ndarray) -> np.ndarray:
        return deciding_column(self.target, predictions)

    def guide_losses(self, deciding: np.ndarray) -> np.ndarray:
        return self.metric.guide(self.target, deciding) @ (self.weights / self.weights.sum()).astype(
            deciding.dtype
        )

    def guide_loss(self, predictions: np.ndarray) -> float:
        return float(self.guide_losses(self.deciding(predictions).astype(float)))

    def guided_weights(
        self, library: list[np.ndarray], how: Selection, seed: int, out_of_time: Callable[[], bool]
    ) -> np.ndarray:
        deciding = np.array([self.deciding(predictions) for predictions in library])
        return caruana_weights(deciding, self.guide_losses, **asdict(how), seed=seed, out_of_time=out_of_time)

    def selected(
        self, library: list[np.ndarray], how: Selection, seed: int, out_of_time: Callable[[], bool]
    ) -> np.ndarray:
        weights = self.guided_weights(library, how, seed, out_of_time)
        # Labels at an untuned threshold say little of those at the tuned one.
        if self.metric.follows_guide or self.metric.tunes_decision:
            return weights
        return self._refined(library, weights, out_of_time)

    def _refined(
        self, library: list[np.ndarray], weights: np.ndarray, out_of_time: Callable[[], bool]
    ) -> np.ndarray:
        """Selection on the metric itself, among the guided ensemble and the best single models."""

        def losses(candidates: np.ndarray) -> np.ndarray:
            return np.array([np.inf if out_of_time() else self.loss(each) for each in candidates])

        best = np.argsort([np.inf if out_of_time() else self.loss(each) for each in library], kind="stable")[:8]
        recipes = np.vstack([weights, np.eye(len(library))[best]])
        blends = np.array([blend(library, recipe) for recipe in recipes])
        return caruana_weights(blends, losses, size=8, out_of_time=out_of_time) @ recipes


def blend(library: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.sum([weight * each for weight, each in zip(weights, library, strict=True) if weight], axis=0)


def trimmed(weights: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Without members too light to matter, and with few enough bytes for the model file's limit."""
    weights = np.where(weights >= min(_LEAST_WEIGHT, weights.max()), weights, 0)
    while np.sum(sizes * (weights > 0)) > MOST_BYTES and np.count_nonzero(weights) > 1:
        weights[np.where(weights > 0, weights**2 / sizes, np.inf).argmin()] = 0
    return weights / weights.sum()
