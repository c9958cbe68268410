"""Derives limits on a model's inputs from the training rows, so that extreme values cannot mislead it."""

import math
from dataclasses import replace

import numpy as np

from automl.model.association import is_associated
from automl.model.bounds import MARGIN, Bounds
from automl.model.model import Model
from game.dataset import Dataset, directions_of
from game.fitted.base import parts_within
from game.fitted.factorised import Factorised

_WEAK_MARGIN = 1.0
"""How far a column with no detected effect may leave its training range, in widths of that range."""
_WEAK_DATE_MARGIN = 10.0
"""How far a date with no detected effect may leave its training range, in widths of that range."""
_FEWEST_ROWS = 100
_MOST_ROWS = 4000
_MOST_CELLS = 100_000


def bounded(model: Model, data: Dataset, limits: np.ndarray) -> Model:
    """Return the model with limits on its inputs, and with `limits` as its least and greatest prediction."""
    return replace(model, bounds=Bounds(*_input_limits(model, data), limits)) if len(data) else model


def _input_limits(model: Model, data: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Return each column's accepted range (`low`, `high`), and what replaces values `below` and `above` it.

    A column that is associated with the target is clipped to the range. In any other column, the model's slope
    is mostly noise, and worst at the edges. So an extreme value there is replaced by the quartile on its side.
    """
    assert model.profile
    lowest, highest = model.profile.lowest, model.profile.highest
    count = int(np.clip(_MOST_CELLS // (len(lowest) or 1), _FEWEST_ROWS, _MOST_ROWS))
    rows = np.random.default_rng(0).choice(len(data), min(count, len(data)), replace=False)
    small, middle, large = _quartiles(data.values[rows])
    matters = is_associated(data.values[rows] - middle, data.target[rows], data.classes)
    matters |= directions_of(data) != 0  # Replacing an extreme value by a quartile would break monotonicity.
    if any(isinstance(part, Factorised) for part in parts_within(model.fitted)):
        # Whole numbers may be keys, and a quartile would give a new user the factors of another.
        matters |= ~(data.values[rows] % 1 > 0).any(axis=0)
    margin = _margins(model, matters)
    rows_in_all = model.fit_history.rows if model.fit_history else 0
    if rows_in_all > len(data):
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
    """Return how far each column may leave its training range, in widths of that range.

    `matters` marks the columns that the target depends on, which get the narrower margin.
    The margin is infinite for categories, whose codes have no order, and for most dates, since time moves on.
    It is for an exposure too, to which predictions have to stay proportional.
    """
    margins = np.where(matters, MARGIN, _WEAK_MARGIN)
    timeline = model.schema.timeline
    unbounded = {model.settings.get("time_column"), model.schema.exposure}
    if timeline:  # A series' number is a label.
        unbounded |= {timeline.column, *timeline.series}
    for field, place in zip(model.schema.fields, model.schema.places.values(), strict=True):
        if field.kind == "category" or field.name in unbounded:
            margins[place] = np.inf
        elif field.kind == "date":
            margins[place] = np.inf
            if field.parts[0] == "time" and not (matters[place].any() or model.forward):
                margins[place.start] = _WEAK_DATE_MARGIN
    return margins


def _quartiles(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return for each column the median of its values below the median, the median, and that of those above."""
    ordered = np.sort(values, axis=0)
    last = np.maximum((~np.isnan(values)).sum(axis=0) - 1, 0)

    def at(places: np.ndarray) -> np.ndarray:
        return np.take_along_axis(ordered, places[None], axis=0)[0]

    middle = at(last // 2)
    return at((values < middle).sum(axis=0) // 2), middle, at(last - (values > middle).sum(axis=0) // 2)
