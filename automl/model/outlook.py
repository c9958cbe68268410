"""How a model of series did ahead of its folds' training rows: its errors by distance, and over time."""

from dataclasses import replace

import numpy as np

from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut, scored_sample
from evolution.schedule import Schedule
from game.anonymity import LEAST_ROWS
from game.dataset import Dataset
from game.fitted.base import form

_NEAR = 0.05
"""So many horizons are added to a distance, since no error is zero at the start."""
_POWERS = np.linspace(0, 1.2, 13)
_MOST_POINTS = 120


@form("outlook")
class Outlook:
    place: int
    """The encoded column that holds the time."""
    latest: float
    horizon: float
    power: float
    """Errors grow with this power of the distance ahead."""
    conformal_scores: ConformalScores
    """Its errors are scaled to those of one horizon ahead."""
    course: np.ndarray
    """The rows are the mean time, target and held-out prediction, over spans of several rows."""

    def interval(self, values: np.ndarray, outputs: np.ndarray, level: float) -> np.ndarray:
        """A row that is not later than the training rows gets the width of one horizon."""
        ahead = (values[:, self.place] - self.latest) / self.horizon
        scales = (np.where(ahead > 0, ahead, 1) + _NEAR) ** self.power
        return outputs + scales[:, None] * (self.conformal_scores.region(outputs, level) - outputs)


def outlook_of(
    data: Dataset, outputs: np.ndarray, schedule: Schedule, fresh: np.ndarray | None, learned: int
) -> Outlook:
    """Return the outlook of these held-out outputs. Only `fresh` rows, if given, are fair to the model.

    The model has `learned` from so many rows, and any others are validation rows.
    """
    place = next(place for place, each in enumerate(data.columns) if each.horizon)
    times, horizon, ahead = data.values[:, place], data.columns[place].horizon, np.ones(len(data))
    for train, scored in (schedule.splits[fold] for fold in schedule.folds):
        ahead[scored] = np.maximum(times[scored] - times[train].max(), 0) / horizon
    rows = np.flatnonzero(~np.isnan(errors := data.target - outputs[:, 0]))
    sizes, distances = np.abs(errors[rows]) + 1e-300, ahead[rows] + _NEAR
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
    return Outlook(
        place,
        float(times[:learned].max()),
        horizon,
        float(power),
        ConformalScores.of(HeldOut.of(scaled, outputs, scored_sample(outputs, fresh))),
        course,
    )
