"""Held-out predictions beside their answers, and the conformal intervals and sets that follow from them."""

import math
from numbers import Real

import numpy as np

from game.dataset import Dataset
from game.errors import InputError
from game.fitted.base import form
from game.metrics import deciding_column

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 10_000, 500, 100_000
_ROWS_PER_BAND, _MOST_BANDS = 250, 10


@form("held_out")
class HeldOut:
    target: np.ndarray
    outputs: np.ndarray
    weights: np.ndarray

    def interval(self, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return a low and a high column. The width follows the errors that were made at such a prediction."""
        guesses = self.outputs[:, 0]
        errors = np.abs(self.target - guesses)
        bands = np.array_split(np.argsort(guesses), int(np.clip(len(errors) // _ROWS_PER_BAND, 1, _MOST_BANDS)))
        middles = [np.median(guesses[band]) for band in bands]
        scales = [errors[band].mean() + (0.05 * errors.mean() or 1) for band in bands]
        reach = self._bound(errors / np.interp(guesses, middles, scales), level)
        return outputs + reach * np.interp(outputs, middles, scales) * [-1, 1]

    def sets(self, probabilities: np.ndarray, level: float) -> np.ndarray:
        """Mark the classes in each row's set. The likeliest always is."""
        least = -self._bound(-deciding_column(self.target, self.outputs), level)
        return probabilities >= np.minimum(least, probabilities.max(axis=1, keepdims=True))

    def _bound(self, scores: np.ndarray, level: float) -> float:
        """Return what a new row's score stays within, with this probability."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"The level (--interval) cannot be {level!r}; give a share such as 0.9.")
        if (share := level * (1 + 1 / len(scores))) > 1 + 1e-12:
            most = math.floor(1e4 * len(scores) / (len(scores) + 1)) / 1e4
            raise InputError(
                f"{len(scores):,} held-out rows cannot back a level of {level:g}; give {most} at most."
            )
        return float(np.quantile(scores, share - 1e-12, method="inverted_cdf", weights=self.weights))


def held_out_sample(
    data: Dataset, outputs: np.ndarray, among: np.ndarray | None = None
) -> tuple[HeldOut, np.ndarray]:
    """Return a shuffled sample of the rows that have outputs, and their inputs, which are never saved."""
    scored = np.flatnonzero(~np.isnan(outputs[:, 0]))
    scored = scored if among is None else np.intersect1d(scored, among)
    most = int(np.clip(_MOST_CELLS // outputs.shape[1], _FEWEST_ROWS, _MOST_ROWS))
    rows = np.random.default_rng(0).choice(scored, min(most, len(scored)), replace=False)
    return HeldOut(data.target[rows], outputs[rows], data.row_weights[rows]), data.values[rows]
