"""Quantile regression by a second ensemble, whose inputs are the columns and the main model's prediction."""

from dataclasses import KW_ONLY, replace
from functools import cached_property

import numpy as np

from automl.model.bounds import Bounds
from automl.model.long_exposures import at_any_exposure
from automl.model.series_errors import ErrorSizes
from game.dataset import Dataset
from game.fitted.base import Fitted, form
from game.fitted.lowering import Program
from game.program import operations


@form("quantiles")
class Quantiles:
    levels: tuple[float, ...]
    """The quantile levels, in the order in which the user gave them.

    `fitted` predicts them in ascending order.
    """
    fitted: Fitted
    shifts: np.ndarray
    """The calibration offset that is added to each predicted quantile, in ascending order of quantile level.

    With it, the right share of held-out targets lies below each quantile.
    """
    members: tuple[str, ...]
    weights: np.ndarray
    loss: float
    """The estimated mean pinball loss."""
    exposure: int | None = None
    """The position of any exposure column. Quantiles are not proportional to it, but vanish with it."""
    longest_exposure: float | None = None
    """The exposure beyond which `fitted` is not trusted, and its quantiles are scaled up."""

    @property
    def ranks(self) -> np.ndarray:
        return np.argsort(np.argsort(self.levels))

    @cached_property
    def _program(self) -> Program:
        return Program(self.fitted)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_program"}

    def calibrated(self, data: Dataset, predicted: np.ndarray) -> "Quantiles":
        """Return a copy whose offsets give each quantile its nominal coverage on the held-out rows `data`.

        `predicted` has the current quantile predictions for those rows, in the order of `levels`.
        """
        shifts = [
            np.quantile(data.target - column, level, method="inverted_cdf", weights=data.row_weights)
            for level, column in zip(self.levels, predicted.T, strict=True)
        ]
        return replace(self, shifts=self.shifts + np.array(shifts)[np.argsort(self.levels)])

    def carried_over(self, data: Dataset, before: np.ndarray, after: np.ndarray) -> "Quantiles":
        """Return a copy that is calibrated for another point prediction, such as a student's.

        `before` and `after` are the quantiles of the rows `data` beside the old and the new point prediction.
        Those rows may be few, and `fitted` may have learned from them, so they only measure the change.
        """
        change = self.calibrated(data, after).shifts - self.calibrated(data, before).shifts
        return replace(self, shifts=self.shifts + change)

    def predict(self, values: np.ndarray, means: np.ndarray, bounds: Bounds | None) -> np.ndarray:
        values = bounds.inputs(values) if bounds else values
        if self.exposure is None:
            found = self._unbounded(values, means)
        else:
            found = at_any_exposure(self._unbounded, values, means, self.exposure, self.longest_exposure)
        return bounds.interval(found) if bounds else found

    def _unbounded(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        return self._ordered(np.hstack([values, means]))

    def _ordered(self, inputs: np.ndarray) -> np.ndarray:
        # Sorting never raises the pinball loss, and keeps each quantile monotone.
        return np.sort(self._program.predict(inputs) + self.shifts, axis=1)[:, self.ranks]


@form("series_quantiles")
class SeriesQuantiles(Quantiles):
    """A forecast's quantiles. `fitted` predicts those of the error, in units of the error's expected size.

    So they scale with the series and widen with the steps ahead, as intervals do.
    """

    _: KW_ONLY
    sizes: ErrorSizes
    places: tuple[int, ...]
    """The encoded columns that `fitted` reads."""

    def calibrated(self, data: Dataset, predicted: np.ndarray) -> "Quantiles":
        # The middle of the quantiles stands in for the forecast, which only matters for the errors' sizes.
        sizes = self.sizes.of_rows(data.values, np.median(predicted, axis=1, keepdims=True))
        return Quantiles.calibrated(self, replace(data, target=data.target / sizes[:, 0]), predicted / sizes)

    def _unbounded(self, values: np.ndarray, means: np.ndarray) -> np.ndarray:
        return means + self.sizes.of_rows(values, means) * self._ordered(
            error_inputs(values, means, self.places)
        )


def error_inputs(values: np.ndarray, forecasts: np.ndarray, places: tuple[int, ...]) -> np.ndarray:
    """Return the inputs of a model of scaled errors. The last is the point prediction of the error: zero."""
    known = [values[:, list(places)]] if places else []
    return np.hstack([*known, forecasts, operations.constant(forecasts, np.zeros(1))])
