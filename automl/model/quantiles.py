"""Quantile regression by a second ensemble, whose inputs are the columns and the main model's prediction."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from automl.model.bounds import Bounds
from game.dataset import Dataset
from game.fitted.base import Fitted, form
from game.fitted.lowering import Program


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

    def predict(self, values: np.ndarray, means: np.ndarray, bounds: Bounds | None) -> np.ndarray:
        inputs = np.hstack([bounds.inputs(values) if bounds else values, means])
        # Sorting never raises the pinball loss, and keeps each quantile monotone.
        found = np.sort(self._program.predict(inputs) + self.shifts, axis=1)[:, self.ranks]
        if self.exposure is not None:
            found = found * (values[:, [self.exposure]] > 0)
        return bounds.interval(found) if bounds else found
