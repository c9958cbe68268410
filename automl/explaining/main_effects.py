"""Main effects: how the prediction for a background row changes when one column takes another row's value."""

from collections.abc import Callable

import numpy as np

from automl.model.model import Model

_MOST_LEVELS = 5000
_CELLS_AT_ONCE = 4_000_000
Predict = Callable[[np.ndarray], np.ndarray]


def has_curve(model: Model) -> np.ndarray:
    """Return a mask of the columns whose main effect can be tabulated as a function of one encoded value.

    Dates, texts and categories with thousands of levels cannot be.
    """
    return np.array([not each.parts and len(each.levels) <= _MOST_LEVELS for each in model.schema.fields])


def main_effects(
    model: Model, predict: Predict, starts: np.ndarray, values: np.ndarray, explained: np.ndarray
) -> np.ndarray:
    """Return the change in the explained output when one column of a background row takes a row's value.

    The result is indexed by background row (`starts`), row of `values`, and column. The changes are
    interpolated between quantiles of the column, and are 0 for columns that `has_curve` excludes.
    """
    assert model.profile
    profile = model.profile
    fields = model.schema.fields
    places = list(model.schema.places.values())
    effects = np.zeros((len(starts), len(values), len(fields)))
    usual = predict(starts)
    for column in np.flatnonzero(has_curve(model)):
        place = places[column].start
        cells = values[:, place]
        knots = np.unique([profile.lowest[place], *profile.quantiles[1::2, place], profile.highest[place]])
        ends, share = _between(cells, knots[~np.isnan(knots) & (fields[column].kind != "category")])
        points, positions = np.unique(ends, return_inverse=True)
        curve = _curve(predict, starts, place, points) - usual
        low, high = (curve[each, :, explained].T for each in positions.reshape(2, -1))
        effects[:, :, column] = low + share * (high - low)
    return effects


def _between(cells: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the two knots around each value, and its position between them from 0 to 1, to interpolate by.

    A value that is missing, equal to a knot or outside the knots gets itself as both ends.
    """
    ends = np.stack([cells, cells])
    share = np.zeros(len(cells))
    if len(knots) > 1:
        is_inside = (cells > knots[0]) & (cells < knots[-1]) & ~np.isin(cells, knots)
        low, high = ends[:, is_inside] = knots[knots.searchsorted(cells[is_inside]) - [[1], [0]]]
        share[is_inside] = (cells[is_inside] - low) / (high - low)
    return ends, share


def _curve(predict: Predict, starts: np.ndarray, place: int, points: np.ndarray) -> np.ndarray:
    """Return the outputs with column `place` set to each point, indexed by point, background row and output."""
    parts = []
    for own in np.array_split(points, min(len(points), len(points) * starts.size // _CELLS_AT_ONCE + 1)):
        rows = np.tile(starts, (len(own), 1))
        rows[:, place] = np.repeat(own, len(starts))
        parts.append(predict(rows).reshape(len(own), len(starts), -1))
    return np.concatenate(parts)
