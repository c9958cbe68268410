"""How a searched model gets its bounds from the training rows."""

import math
from dataclasses import replace

import numpy as np

from automl.model.association import is_associated
from automl.model.bounds import MARGIN, Bounds
from automl.model.model import Model
from game.dataset import Dataset, directions_of

_WEAK_MARGIN, _WEAK_DATE_MARGIN = 1.0, 10.0
"""In widths of its range, a column that shows no effect is trusted this far."""
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 100, 4000, 100_000


def bounded(model: Model, data: Dataset, limits: np.ndarray) -> Model:
    """Return the model with bounds on its inputs, and with these least and greatest predictions."""
    return replace(model, bounds=Bounds(*_input_limits(model, data), limits)) if len(data) else model


def _input_limits(model: Model, data: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return `low`, `high`, `below` and `above`.

    A column that the target follows is clipped. In any other, a model's slope is mostly chance, and is worst
    at the edges; so a wild value is read as the quartile on its side, which still serves a weak column.
    """
    assert model.profile
    lowest, highest = model.profile.lowest, model.profile.highest
    count = int(np.clip(_MOST_CELLS // (len(lowest) or 1), _FEWEST_ROWS, _MOST_ROWS))
    rows = np.random.default_rng(0).choice(len(data), min(count, len(data)), replace=False)
    small, middle, large = _quartiles(data.values[rows])
    matters = is_associated(data.values[rows] - middle, data.target[rows], data.classes)
    matters |= directions_of(data) != 0  # Reading a wild value as a quartile would be a step back.
    margin = _margins(model, matters)
    if (rows_in_all := model.fit_history.rows if model.fit_history else 0) > len(data):
        margin *= math.sqrt(rows_in_all / len(data))  # A sample falls short of the end of a long tail.
    is_open = np.isinf(margin) | ~(highest > lowest)
    reach = np.where(is_open, np.inf, np.where(is_open, 0, margin) * (highest - lowest))
    low, high = np.nan_to_num(lowest) - reach, np.nan_to_num(highest) + reach
    is_clipped = matters | is_open
    return (
        low,
        high,
        np.where(is_clipped, low, np.where(small < middle, small, lowest)),
        np.where(is_clipped, high, np.where(large > middle, large, highest)),
    )


def _margins(model: Model, matters: np.ndarray) -> np.ndarray:
    """Return by how many widths each range is widened. Codes have no range, and time may run on."""
    margins = np.where(matters, MARGIN, _WEAK_MARGIN)
    for field, place in zip(model.schema.fields, model.schema.places.values(), strict=True):
        if field.kind == "category" or field.name == model.settings.get("time_column"):
            margins[place] = np.inf
        elif field.kind == "date":
            margins[place] = np.inf
            if field.parts[0] == "time" and not (matters[place].any() or model.forward):
                margins[place.start] = _WEAK_DATE_MARGIN
    return margins


def _quartiles(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each column its median, between the medians of the values below it and above it."""
    ordered, last = np.sort(values, axis=0), np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)

    def at(places: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, places[None], axis=0)[0]

    middle = at(last // 2)
    return at((values < middle).sum(axis=0) // 2), middle, at(last - (values > middle).sum(axis=0) // 2)
