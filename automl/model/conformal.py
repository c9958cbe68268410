"""Split conformal prediction: intervals for numbers and sets for classes, from held-out predictions."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from automl.model.bounds import Bounds
from automl.model.held_out import HeldOut
from automl.model.rounding import significant
from game.errors import InputError
from game.fitted.base import form
from game.losses import plain_loss

_LEVELS = np.concatenate([np.arange(1, 200) / 200, [0.996, 0.997, 0.998, 0.999, 0.9995, 0.9999, 1.0]])
"""The confidence levels whose bounds are stored. Any other gets the bound of the next higher one."""
_ROWS_PER_BAND = 250
_MOST_BANDS = 10
_DIGITS = 4


@dataclass(frozen=True, eq=False)
class ConformalScores(ABC):
    """Quantiles of the nonconformity scores of held-out rows."""

    rows: int
    levels: np.ndarray
    bounds: np.ndarray
    """For each confidence level in `levels`, the nonconformity score that a new row stays at or below."""

    @staticmethod
    def of(held: HeldOut, as_before_version_4: bool = False, bands: int = _MOST_BANDS) -> "ConformalScores":
        """Return the conformal calibration of these held-out rows: for sets of classes, or for intervals.

        `as_before_version_4` reproduces exactly the intervals of model files before version 4. An
        interval's width depends on which of at most `bands` bands its prediction lies in.
        """
        if held.outputs.shape[1] > 1:
            return SetScores.of_rows(held)
        return IntervalScores.of_rows(held, as_before_version_4, bands)

    @abstractmethod
    def region(self, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return each row's interval or set of classes, which holds its target with probability `level`."""

    @abstractmethod
    def widened(self, before: Self, after: Self) -> Self:
        """Return a copy whose regions are larger by as much as the errors grew from `before` to `after`."""

    @abstractmethod
    def with_luck(self, held: HeldOut, blind: HeldOut, luck: float) -> Self:
        """Return a copy for new rows that are like `blind` by the share `luck`, and otherwise like `held`.

        `blind` has predictions that know nothing of its targets. The regions never get smaller.
        """

    def within(self, regions: np.ndarray, bounds: Bounds) -> np.ndarray:
        """Return the prediction regions, cut to the range of predictions that `bounds` allows."""
        return regions

    def carried_over(self, own: np.ndarray, other: np.ndarray) -> Self:
        """Return this calibration adapted to another model, which was trained on more rows.

        `own` and `other` are the outputs of the calibrated model and of the other one, on the same rows.
        """
        return self

    def _bound(self, level: float) -> float:
        """Return the stored bound for a confidence level, or raise InputError if too few rows support it."""
        if not (isinstance(level, Real) and 0 < level < 1):
            raise InputError(f"The level (--interval) cannot be {level!r}; give a share such as 0.9.")
        if level * (1 + 1 / self.rows) > 1 + 1e-12:
            most = math.floor(1e4 * self.rows / (self.rows + 1)) / 1e4
            raise InputError(
                f"{self.rows:,} held-out rows cannot back a level of {level:g}; give {most} at most."
            )
        return float(self.bounds[self.levels.searchsorted(level - 1e-9)])


@form("interval_scores")
class IntervalScores(ConformalScores):
    """Conformal calibration for regression intervals.

    A row's nonconformity score is its absolute error, divided by the mean absolute error of rows with similar
    predictions.
    """

    centres: np.ndarray
    """The central prediction of each band, where the held-out rows are split into bands by their prediction."""
    scales: np.ndarray
    """The mean absolute error in each band of predictions, plus a small constant that keeps it above zero."""

    @staticmethod
    def of_rows(held: HeldOut, as_before_version_4: bool, most_bands: int) -> "IntervalScores":
        """Return the interval calibration of these held-out rows.

        Band centres are means and bounds are rounded, since a median or an exact bound would disclose the value
        of a single row.
        """
        predictions = held.outputs[:, 0]
        errors = _nonconformity(held)
        count = int(np.clip(len(errors) // _ROWS_PER_BAND, 1, most_bands))
        bands = [(predictions[rows], errors[rows]) for rows in np.array_split(np.argsort(predictions), count)]
        centres = np.array([np.median(own) if as_before_version_4 else own.mean() for own, _ in bands])
        least_scale = 0.05 * errors.mean() or 1
        scales = np.array([own.mean() + least_scale for _, own in bands])
        bounds = _bounds(errors / np.interp(predictions, centres, scales), held.weights, len(errors))
        bounds = bounds if as_before_version_4 else _rounded_up(bounds)
        return IntervalScores(len(errors), _LEVELS, bounds, centres, scales)

    def region(self, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return each row's lower and upper limit. The width follows the held-out errors at similar outputs."""
        return outputs + self._bound(level) * np.interp(outputs, self.centres, self.scales) * [-1, 1]

    def widened(self, before: Self, after: Self) -> Self:
        return replace(self, scales=self.scales * max(1, after.scales.mean() / before.scales.mean()))

    def with_luck(self, held: HeldOut, blind: HeldOut, luck: float) -> Self:
        own, other = (_nonconformity(each).mean() for each in (held, blind))
        if not other > own > 0:
            return self
        return replace(self, scales=self.scales * (1 + luck * (other / own - 1)))

    def within(self, regions: np.ndarray, bounds: Bounds) -> np.ndarray:
        return bounds.interval(regions)


@form("set_scores")
class SetScores(ConformalScores):
    """Conformal calibration for sets of classes. A row's score is minus the probability of its true class."""

    @staticmethod
    def of_rows(held: HeldOut) -> "SetScores":
        scores = _nonconformity(held)
        return SetScores(len(scores), _LEVELS, _rounded_up(_bounds(scores, held.weights, len(scores))))

    def region(self, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return a mask of the classes in each row's prediction set, which always holds the likeliest class."""
        return outputs >= np.minimum(-self._bound(level), outputs.max(axis=1, keepdims=True))

    def widened(self, before: Self, after: Self) -> Self:
        return replace(self, bounds=np.maximum(self.bounds, after.bounds))

    def with_luck(self, held: HeldOut, blind: HeldOut, luck: float) -> Self:
        scores = np.concatenate([_nonconformity(held), _nonconformity(blind)])
        weights = np.concatenate(
            [(1 - luck) * held.weights / held.weights.sum(), luck * blind.weights / blind.weights.sum()]
        )
        return replace(self, bounds=np.maximum(self.bounds, _rounded_up(_bounds(scores, weights, self.rows))))

    def carried_over(self, own: np.ndarray, other: np.ndarray) -> Self:
        """Return bounds at which the `other` model's prediction sets are on average as large as this model's.

        A model that was trained on more rows has sharper probabilities, so the same bounds would give it sets
        that are too small.
        """
        left_out = np.sort(own, axis=None).searchsorted(-self.bounds)
        least = np.sort(other, axis=None)[np.maximum(left_out - 1, 0)]
        bounds = np.where(left_out > 0, -least, np.maximum(-least, self.bounds))
        return replace(self, bounds=_rounded_up(bounds))


def _nonconformity(held: HeldOut) -> np.ndarray:
    width = held.outputs.shape[1]
    return plain_loss(width if width > 1 else 0).nonconformity(held.target, held.outputs)


def _bounds(scores: np.ndarray, weights: np.ndarray, rows: int) -> np.ndarray:
    """Return the conformal quantile, at each stored confidence level, of scores that come from so many rows."""
    # The new row counts as one more, which is what makes the coverage hold for few rows.
    shares = np.minimum(_LEVELS * (1 + 1 / rows), 1) - 1e-12
    return np.quantile(scores, shares, method="inverted_cdf", weights=weights)


def _rounded_up(bounds: np.ndarray) -> np.ndarray:
    return significant(bounds, _DIGITS, np.ceil)
