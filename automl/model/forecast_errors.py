"""The intervals of forecasting models from releases up to 0.3, which widen with the distance ahead.

New models have `SeriesErrors` in their place.
"""

import numpy as np

from automl.model.conformal import ConformalScores
from game.fitted.base import form

_NEAR = 0.05
"""An offset, in forecast horizons, added to each distance ahead so that the error at distance 0 is not 0."""


@form("outlook")
class ForecastErrors:
    """A forecasting model's held-out errors, as a function of how far ahead it predicts."""

    place: int
    """The encoded column that holds the time."""
    latest: float
    horizon: float
    power: float
    """The exponent in the error model: the size of an error is proportional to (distance ahead) ** power."""
    conformal_scores: ConformalScores
    """The conformal calibration of the held-out errors, each rescaled to a distance of one horizon."""
    course: np.ndarray
    """Data for the report's chart: three rows with the mean time, target and prediction of each time span."""

    def interval(self, values: np.ndarray, outputs: np.ndarray, level: float) -> np.ndarray:
        """Return prediction intervals that widen with each row's distance beyond the last training time.

        A row that is not later than the training rows gets the width for a distance of one horizon.
        """
        ahead = (values[:, self.place] - self.latest) / self.horizon
        scales = (np.where(ahead > 0, ahead, 1) + _NEAR) ** self.power
        return outputs + scales[:, None] * (self.conformal_scores.region(outputs, level) - outputs)
