"""The slices of a table, each of one column, on which a model's predictions are worst."""

from collections.abc import Iterator

import numpy as np

from automl.tables.schema import Schema
from automl.tables.text.parts import LENGTH, VALUE
from game.dataset import Dataset
from game.fitted.base import form
from game.metrics import deciding_column, negative_log, squared_error

_FEWEST_ROWS, _LARGEST_SHARE, _BINS = 30, 0.5, 5
_MOST_SLICES, _MOST_CELLS = 8, 400_000
_LEAST_ERRORS = 3
"""There are many slices, so that two standard errors would be chance."""


@form("slice")
class Slice:
    place: int
    low: float | None
    high: float | None
    """The encoded column's values in the slice reach from `low` to `high`. Both are None for its gaps."""
    share: float
    loss: float
    """This is the log loss or the RMSE, as a multiple of that on all rows."""
    constant_loss: float
    """This is what the constant that is best for all rows loses here, in the same unit."""
    actual: float
    predicted: float
    """These are the mean target, or the share of the class that is asked about."""


def _places(schema: Schema) -> Iterator[int]:
    """Yield the encoded columns that mean something to a reader."""
    for place, each in enumerate(schema.columns):
        if each.part in ("", "time", "weekday", "hour", VALUE, LENGTH):
            yield place


def _binned(values: np.ndarray, levels: int) -> np.ndarray:
    """Return each row's slice, which is 0 for a gap."""
    known = np.sort(values[~np.isnan(values)])
    edges = np.unique(known[np.arange(1, _BINS) * len(known) // _BINS]) if len(known) else known
    # Beside each edge comes the least value above it, so that a value of many rows is a slice by itself.
    heavy = edges[known.searchsorted(edges, "right") - known.searchsorted(edges) > len(known) / _BINS]
    codes = (
        values
        if levels
        else np.sort(np.append(edges, np.nextafter(heavy, np.inf))).searchsorted(values, "right")
    )
    return np.where(np.isnan(values), 0, codes + 1).astype(int)


def worst_slices(schema: Schema, data: Dataset, outputs: np.ndarray, about: int) -> tuple[Slice, ...]:
    """Return each column's slice whose loss is most surely above the mean, if any is; the worst first."""
    row_loss, power = (negative_log, 1.0) if data.classes else (squared_error, 0.5)
    ours, constant = (
        row_loss(data.target, deciding_column(data.target, each))
        for each in (outputs, np.tile(data.prior, (len(data), 1)))
    )
    weights, found = data.row_weights, []
    if not 0 < (usual := np.average(ours, weights=weights)) < np.inf:
        return ()
    truth, guesses = (own[:, about if data.classes else 0] for own in (data.target_matrix, outputs))
    for place in list(_places(schema))[: _MOST_CELLS // len(data)]:
        codes = _binned(values := data.values[:, place], data.levels[place])
        counts, mass = np.bincount(codes), np.maximum(np.bincount(codes, weights), 1e-300)
        means = np.bincount(codes, weights * ours / usual) / mass
        errors = np.bincount(codes, np.square(weights * (ours / usual - means[codes]))) ** 0.5 / mass
        is_fair = (counts >= _FEWEST_ROWS) & (counts <= _LARGEST_SHARE * len(data))
        if (sure := np.where(is_fair, means - _LEAST_ERRORS * errors, 0)).max() > 1:
            rows = codes == (code := sure.argmax())
            ends = [float(each(values[rows])) if code else None for each in (np.min, np.max)]
            figures = [
                float(np.average(each[rows], weights=weights[rows]))
                for each in (ours, constant, truth, guesses)
            ]
            losses = [float((each / usual) ** power) for each in figures[:2]]
            found.append(
                Slice(place, ends[0], ends[1], float(mass[code] / weights.sum()), *losses, *figures[2:])
            )
    return tuple(sorted(found, key=lambda each: -each.loss)[:_MOST_SLICES])
