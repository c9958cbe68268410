"""Error analysis: finds the ranges or categories of single columns in which a model's loss is highest."""

from collections.abc import Iterator

import numpy as np

from automl.model.excess_loss import ExcessLoss
from automl.printing import figure
from automl.tables.schema import Schema
from automl.tables.text.parts import LENGTH, VALUE
from game.dataset import Column, Dataset
from game.fitted.base import form
from game.losses import plain_loss

FEWEST_ROWS = 30
_LARGEST_SHARE = 0.5
_BINS = 5
_MOST_SLICES = 8
_MOST_CELLS = 400_000
_MOST_COLUMNS = 600


@form("slice")
class Slice:
    """The rows with a range of values in one encoded column (`place`), and how the model does on them."""

    place: int
    low: float | None
    high: float | None
    """The largest value in the slice, as `low` is the smallest. Both are None in a slice of missing values."""
    share: float
    loss: float
    """The model's log loss or RMSE in the slice, as a multiple of its loss on all rows."""
    constant_loss: float
    """The best constant prediction's loss in the slice, as a multiple of the model's loss on all rows."""
    actual: float
    """The mean of the target in the slice, or the share of the slice's rows in the class of interest."""
    predicted: float
    """The mean prediction in the slice, or the mean predicted probability of the class of interest."""


def readable_places(schema: Schema) -> Iterator[int]:
    """Yield the indices of the encoded columns that a person can interpret, unlike a text's topics."""
    for place, each in enumerate(schema.columns):
        if each.part in ("", "time", "weekday", "hour", VALUE, LENGTH):
            yield place


def slice_codes(values: np.ndarray, levels: int) -> np.ndarray:
    """Return each row's slice: 0 for a missing value, or else 1 plus its category code or quantile bin."""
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


def readable_name(column: Column) -> str:
    """Return the user's name for an encoded column, which may be a part of a date or of a text."""
    names = {"time": column.source, VALUE: column.source, LENGTH: f"words in {column.source}"}
    return names.get(column.part, column.name)


def slice_text(column: Column, low: float | None, high: float | None) -> str:
    """Describe the rows whose encoded values lie from `low` to `high`, or are missing if those are None."""
    name = readable_name(column)
    if low is None or high is None:
        return f"{name} is missing"
    if column.levels:
        return f"{name} is {(*column.labels, 'rare or new')[int(low)]}"
    first, last = (
        str(np.datetime64(int(each // 1), "D")) if column.part == "time" else figure(each, 6)
        for each in (low, high)
    )
    return f"{name} is {first}" if first == last else f"{name} from {first} to {last}"


def worst_slices(schema: Schema, data: Dataset, outputs: np.ndarray, about: int) -> tuple[Slice, ...]:
    """Return for each column the slice whose loss is most significantly above the mean, the worst first.

    Columns without a significant slice are left out. `about` is the class whose shares the slices report.
    """
    power = 1.0 if data.classes else 0.5
    ours, constant = (
        plain_loss(data.classes).per_row(data.target, each)
        for each in (outputs, np.tile(data.prior, (len(data), 1)))
    )
    weights = data.row_weights
    usual = np.average(ours, weights=weights)
    if not 0 < usual < np.inf:
        return ()
    found = []
    truth, predictions = (own[:, about if data.classes else 0] for own in (data.target_matrix, outputs))
    places = list(readable_places(schema))[: min(_MOST_COLUMNS, _MOST_CELLS // len(data))]
    binned = {place: slice_codes(data.values[:, place], data.levels[place]) for place in places}
    tested = sum(int(_have_fair_size(codes).sum()) for codes in binned.values())
    test = ExcessLoss(ours / usual, weights, data.groups, tested)
    for place, codes in binned.items():
        code = test.worst_among(codes, _have_fair_size(codes))
        if code is None:
            continue
        rows = codes == code
        values = data.values[rows, place]
        low, high = (float(values.min()), float(values.max())) if code else (None, None)
        loss, constant_loss, actual, predicted = (
            float(np.average(each[rows], weights=weights[rows]))
            for each in (ours, constant, truth, predictions)
        )
        share = float(weights[rows].sum() / weights.sum())
        loss, constant_loss = (float((each / usual) ** power) for each in (loss, constant_loss))
        found.append(Slice(place, low, high, share, loss, constant_loss, actual, predicted))
    return tuple(sorted(found, key=lambda each: -each.loss)[:_MOST_SLICES])


def _have_fair_size(codes: np.ndarray) -> np.ndarray:
    counts = np.bincount(codes)
    return (counts >= FEWEST_ROWS) & (counts <= _LARGEST_SHARE * len(codes))
