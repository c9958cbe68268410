"""How a forecasting model's held-out errors grow with the distance ahead, for its prediction intervals."""

from dataclasses import replace

import numpy as np

from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut, scored_sample
from evolution.schedule import Schedule
from game.anonymity import LEAST_ROWS
from game.dataset import Dataset
from game.fitted.base import form

_NEAR = 0.05
"""An offset, in forecast horizons, added to each distance ahead so that the error at distance 0 is not 0."""
_POWERS = np.linspace(0, 1.2, 13)
_MOST_POINTS = 120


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


def forecast_errors_of(
    data: Dataset, outputs: np.ndarray, schedule: Schedule, untouched: np.ndarray | None, learned: int
) -> ForecastErrors:
    """Fit how the errors of the held-out `outputs` grow with the distance ahead, and calibrate intervals.

    If `untouched` gives the rows that the feature search never saw, only those calibrate the intervals. The
    first `learned` rows are training rows, and any others are validation rows.
    """
    place = next(place for place, each in enumerate(data.columns) if each.horizon)
    times = data.values[:, place]
    horizon = data.columns[place].horizon
    ahead = np.ones(len(data))
    for train, scored in (schedule.splits[fold] for fold in schedule.folds):
        ahead[scored] = np.maximum(times[scored] - times[train].max(), 0) / horizon
    errors = data.target - outputs[:, 0]
    rows = np.flatnonzero(~np.isnan(errors))
    sizes = np.abs(errors[rows]) + 1e-300
    distances = ahead[rows] + _NEAR
    # This is the likeliest power for Laplace errors.
    power = min(
        _POWERS, key=lambda each: np.log(np.mean(sizes / distances**each)) + each * np.log(distances).mean()
    )
    scaled = replace(data, target=outputs[:, 0] + errors / (ahead + _NEAR) ** power)
    rows = rows[np.argsort(times[rows], kind="stable")]
    # A span ends where the time changes, or it would hold some series and not others.
    starts = times[rows].searchsorted(times[rows][:: max(LEAST_ROWS, len(rows) // _MOST_POINTS)])
    spans = [own for own in np.split(rows, np.unique(starts)) if len(own) >= LEAST_ROWS]
    course = np.array([[each[own].mean() for own in spans] for each in (times, data.target, outputs[:, 0])])
    return ForecastErrors(
        place,
        float(times[:learned].max()),
        horizon,
        float(power),
        ConformalScores.of(HeldOut.of(scaled, outputs, scored_sample(outputs, untouched))),
        course,
    )
