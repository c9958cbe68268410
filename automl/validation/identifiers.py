"""Columns that only number the rows, and so say nothing of new ones."""

import re

import numpy as np

from automl.tables.fields import Field
from game.ranks import mean_ranks

_LEAST_VALUES = 30
_LEAST_PRESENT, _LEAST_DISTINCT, _LEAST_ORDERED = 0.5, 0.99, 0.9
_LEAST_DISTINCT_IF_NAMED, _LEAST_CORRELATION = 0.95, 0.99
_LEAST_MISSED_REPEATS = 10
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[^\W\d_A-Z]+|#")
_IDENTIFYING = {"id", "uid", "uuid", "guid", "pk", "key", "no", "nr", "#", "serial", "rowid", "rownames"}
_NUMBERED = {
    *("account", "application", "booking", "case", "claim", "client", "code", "contract", "customer"),
    *("employee", "idx", "index", "invoice", "item", "member", "num", "number", "order", "patient"),
    *("policy", "record", "ref", "reference", "row", "sample", "student", "subject", "ticket"),
    *("transaction", "unnamed", "user"),
}
_MEASURED = {
    *("age", "amount", "area", "balance", "cost", "count", "date", "day", "days", "depth", "distance", "dose"),
    *("duration", "epoch", "height", "hour", "hours", "income", "length", "mileage", "minute", "minutes"),
    *("month", "months", "period", "population", "price", "quantity", "quarter", "rank", "revenue", "salary"),
    *("sales", "score", "second", "seconds", "size", "step", "t", "temperature", "time", "timestamp", "total"),
    *("value", "volume", "week", "weeks", "weight", "width", "x", "year", "years"),
    *("altitude", "angle", "frequency", "place", "position", "ranking", "speed", "voltage", "wavelength"),
}


def is_identifier(field: Field, values: np.ndarray, target: np.ndarray, table_rows: int) -> bool:
    """Tell whether a column numbers the rows, from those of a table, or of a sample, in the table's order."""
    present = values[~np.isnan(values)]
    if len(present) < max(_LEAST_VALUES, _LEAST_PRESENT * len(values)):
        return False
    if field.kind == "category":
        known = present[present < len(field.levels)]  # The last code is for values that were seen once.
        return len(known) - len(np.unique(known)) <= (1 - _LEAST_DISTINCT) * len(present)
    distinct, words = np.unique(present), [word.lower() for word in _WORDS.findall(field.name)] or [""]
    is_named = words[-1] in _IDENTIFYING or words[0] == "id"
    if len(distinct) < (_LEAST_DISTINCT_IF_NAMED if is_named else _LEAST_DISTINCT) * len(present):
        return False
    if (distinct % 1).any():
        return words[-1] == "id" and _is_ordered(present)
    if is_named or _MEASURED.intersection(words):
        return is_named
    gaps = np.diff(distinct)
    stride = gaps[0] if np.ptp(gaps) == 0 else np.float64(1)
    # A quantity with values so close together would have repeated this often.
    missed_repeats = np.sum(0.5 * stride / np.convolve(gaps, np.full(8, 1 / 8), "valid"))
    is_assigned = missed_repeats >= _LEAST_MISSED_REPEATS + 4 * (len(present) - len(distinct))
    if words[-1].removesuffix("id") in _NUMBERED or (is_assigned and words[-1].endswith("id")):
        return bool(is_assigned or _is_ordered(present))
    # Out of order, such numbers may be the ranks of a quantity.
    is_dense = np.ptp(distinct) < 2 * table_rows * stride
    return bool(is_assigned and (_is_ordered(present) or (is_dense and not _tells_of(values, target))))


def _is_ordered(values: np.ndarray) -> bool:
    """Tell whether the values rise or fall with the rows, in long runs or but for small displacements."""
    rising = np.mean(np.diff(values) > 0)
    correlation = np.corrcoef(mean_ranks(values), np.arange(len(values)))[0, 1]
    return bool(max(rising, 1 - rising) >= _LEAST_ORDERED or abs(correlation) >= _LEAST_CORRELATION)


def _tells_of(values: np.ndarray, target: np.ndarray) -> bool:
    from scipy.stats import kruskal  # Slow to import.

    in_order = target[np.argsort(values)]
    return bool(np.ptp(target) and kruskal(*np.array_split(in_order, 5)).pvalue < 0.01)


def hardly_repeats(field: Field, values: np.ndarray) -> bool:
    """Tell whether a column has so many values that it may number the rows, if only of another table."""
    present = values[~np.isnan(values)]
    singles = np.count_nonzero(present == len(field.levels)) if field.kind == "category" else 0
    return bool(len(np.unique(present)) + singles > len(present) / 20)
