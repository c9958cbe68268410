"""What a row's value in one column does alone, when it is put into each of some typical rows."""

from collections.abc import Callable

import numpy as np

from automl.model.model import Model

_MOST_LEVELS, _CELLS_AT_ONCE = 5000, 4_000_000
Predict = Callable[[np.ndarray], np.ndarray]


def has_curve(model: Model) -> np.ndarray:
    """Mark the columns whose effect can be read from a table. Dates and texts have too many values."""
    return np.array([not each.parts and len(each.levels) <= _MOST_LEVELS for each in model.schema.fields])


def main_effects(
    model: Model, predict: Predict, starts: np.ndarray, values: np.ndarray, explained: np.ndarray
) -> np.ndarray:
    """Return the change in each row's explained output: by start, row and column. Without a curve it is 0."""
    assert model.profile
    profile, fields, places = model.profile, model.schema.fields, list(model.schema.places.values())
    effects, usual = np.zeros((len(starts), len(values), len(fields))), predict(starts)
    for column in np.flatnonzero(has_curve(model)):
        cells = values[:, place := places[column].start]
        knots = np.unique([profile.lowest[place], *profile.quantiles[1::2, place], profile.highest[place]])
        ends, share = _between(cells, knots[~np.isnan(knots) & (fields[column].kind != "category")])
        points, positions = np.unique(ends, return_inverse=True)
        curve = _curve(predict, starts, place, points) - usual
        low, high = (curve[each, :, explained].T for each in positions.reshape(2, -1))
        effects[:, :, column] = low + share * (high - low)
    return effects


def _between(cells: np.ndarray, knots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the knots on both sides of each cell, and how far it is from the first. Others are their own."""
    ends, share = np.stack([cells, cells]), np.zeros(len(cells))
    if len(knots) > 1:
        is_inside = (cells > knots[0]) & (cells < knots[-1]) & ~np.isin(cells, knots)
        low, high = ends[:, is_inside] = knots[knots.searchsorted(cells[is_inside]) - [[1], [0]]]
        share[is_inside] = (cells[is_inside] - low) / (high - low)
    return ends, share


def _curve(predict: Predict, starts: np.ndarray, place: int, points: np.ndarray) -> np.ndarray:
    """Return the outputs by point, start and class."""
    parts = []
    for own in np.array_split(points, min(len(points), len(points) * starts.size // _CELLS_AT_ONCE + 1)):
        rows = np.tile(starts, (len(own), 1))
        rows[:, place] = np.repeat(own, len(starts))
        parts.append(predict(rows).reshape(len(own), len(starts), -1))
    return np.concatenate(parts)
