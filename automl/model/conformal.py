"""Split conformal prediction: intervals for numbers and sets for classes, from held-out predictions."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from automl.model.held_out import HeldOut
from automl.model.rounding import significant
from game.errors import InputError
from game.fitted.base import form
from game.metrics import deciding_column

_LEVELS = np.concatenate([np.arange(1, 200) / 200, [0.996, 0.997, 0.998, 0.999, 0.9995, 0.9999, 1.0]])
"""The confidence levels whose bounds are stored. Any other gets the bound of the next higher one."""
_ROWS_PER_BAND, _MOST_BANDS = 250, 10
_DIGITS = 4


@form("conformal_scores")
class ConformalScores:
    """Quantiles of the nonconformity scores of held-out rows.

    For a number, a row's score is its absolute error over the usual error at such a prediction. For classes, it
    is the negative probability of the true class.
    """

    rows: int
    levels: np.ndarray
    bounds: np.ndarray
    """At each confidence level, the score that a new row stays within."""
    centres: np.ndarray
    scales: np.ndarray
    """The rows fall into bands by their prediction. These are each band's centre and its usual error."""

    @staticmethod
    def of(held: HeldOut) -> "ConformalScores":
        """Bounds are rounded outwards and centres are means, so that neither gives back a single row."""
        if held.outputs.shape[1] > 1:
            scores, centres, scales = -deciding_column(held.target, held.outputs), np.empty(0), np.empty(0)
            return ConformalScores._from_scores(scores, held.weights, centres, scales)._rounded()
        return ConformalScores._of_numbers(held, np.mean)._rounded()

    @staticmethod
    def of_earlier_file(held: HeldOut) -> "ConformalScores":
        """Return the scores that give exactly the intervals of a file of version 2 or 3."""
        if held.outputs.shape[1] > 1:
            return ConformalScores.of(held)
        return ConformalScores._of_numbers(held, np.median)

    def interval(self, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return a low and a high column. The width follows the errors that were made at such a prediction."""
        return outputs + self._bound(level) * np.interp(outputs, self.centres, self.scales) * [-1, 1]

    def sets(self, probabilities: np.ndarray, level: float) -> np.ndarray:
        """Mark the classes in each row's set. The likeliest always is."""
        return probabilities >= np.minimum(-self._bound(level), probabilities.max(axis=1, keepdims=True))

    def carried_over(self, own: np.ndarray, other: np.ndarray) -> "ConformalScores":
        """Return the scores for a model that has learned from more rows, given both models' outputs on some.

        Its probabilities are sharper, so the same bound would give it smaller sets, which cover too little.
        It gets the bounds at which its sets are as large on average. Intervals need no change.
        """
        if len(self.scales):
            return self
        left_out = np.sort(own, axis=None).searchsorted(-self.bounds)
        least = np.sort(other, axis=None)[np.maximum(left_out - 1, 0)]
        return replace(self, bounds=np.where(left_out > 0, -least, np.maximum(-least, self.bounds)))._rounded()

    def widened(self, before: "ConformalScores", after: "ConformalScores") -> "ConformalScores":
        """Return these scores for a model whose errors on other rows have grown from `before` to `after`."""
        if len(self.scales):
            return replace(self, scales=self.scales * max(1, after.scales.mean() / before.scales.mean()))
        return replace(self, bounds=np.maximum(self.bounds, after.bounds))

    def _bound(self, level: float) -> float:
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"The level (--interval) cannot be {level!r}; give a share such as 0.9.")
        if level * (1 + 1 / self.rows) > 1 + 1e-12:
            most = math.floor(1e4 * self.rows / (self.rows + 1)) / 1e4
            raise InputError(
                f"{self.rows:,} held-out rows cannot back a level of {level:g}; give {most} at most."
            )
        return float(self.bounds[self.levels.searchsorted(level - 1e-9)])

    def _rounded(self) -> "ConformalScores":
        return replace(self, bounds=significant(self.bounds, _DIGITS, np.ceil))

    @staticmethod
    def _of_numbers(held: HeldOut, centre_of: Callable[[np.ndarray], Any]) -> "ConformalScores":
        predictions = held.outputs[:, 0]
        errors = np.abs(held.target - predictions)
        count = int(np.clip(len(errors) // _ROWS_PER_BAND, 1, _MOST_BANDS))
        bands = np.array_split(np.argsort(predictions), count)
        centres = np.array([centre_of(predictions[band]) for band in bands])
        least_scale = 0.05 * errors.mean() or 1
        scales = np.array([errors[band].mean() + least_scale for band in bands])
        scores = errors / np.interp(predictions, centres, scales)
        return ConformalScores._from_scores(scores, held.weights, centres, scales)

    @staticmethod
    def _from_scores(
        scores: np.ndarray, weights: np.ndarray, centres: np.ndarray, scales: np.ndarray
    ) -> "ConformalScores":
        # The new row counts as one more, which is what makes the coverage hold for few rows.
        shares = np.minimum(_LEVELS * (1 + 1 / len(scores)), 1) - 1e-12
        bounds = np.quantile(scores, shares, method="inverted_cdf", weights=weights)
        return ConformalScores(len(scores), _LEVELS, bounds, centres, scales)
