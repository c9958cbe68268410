"""The aggregate functions, over spans of an index of events."""

from functools import cached_property

import numpy as np

from game.history.events import EventIndex, PrefixSums, Span, count_before, extremes
from game.related.tables import DAY

VISIT_EVERY_ROW = ("std", "trend", "distinct")
"""The functions whose cost is the total size of the spans. The others take a few steps for each span."""


def last_rows(index: EventIndex, span: Span, count: int, keeps_ties: bool) -> Span:
    """Return the last `count` events of each span, and with `keeps_ties` all that share a time with those."""
    span = span.last(count)
    if not keeps_ties or not len(index):
        return span
    tied_from = index.tied_from.take(span.starts, mode="clip")
    return Span(np.where(span.sizes > 0, tied_from, span.starts), span.stops)


def pauses(index: EventIndex) -> np.ndarray:
    """Return at each position the days since the key's previous event. It is missing if no time has passed."""
    gaps = np.diff(index.times, prepend=np.nan) / DAY
    return np.where(index.is_first | (gaps == 0), np.nan, gaps)


class Values:
    """The values of an index's events, without the missing ones, and the functions of spans of them."""

    def __init__(self, index: EventIndex, values: np.ndarray | None, has_ties: bool) -> None:
        """`values` is None where only the rows matter. `has_ties` says that rows of one time have no order."""
        self._has_ties = has_ties
        self._kept_before = None
        self._decayed: dict[tuple[float, bool], np.ndarray] = {}
        if values is not None and not (is_kept := np.isfinite(values)).all():
            self._kept_before = count_before(is_kept)
            index, values = index.where(is_kept), values[is_kept]
        self._index = index
        self._values = np.ones(len(index)) if values is None else values

    def aggregated(self, function: str, span: Span, cutoffs: np.ndarray, half_life: float | None) -> np.ndarray:
        """Return the function of each span. With a `half_life`, the spans must begin where their keys do."""
        span = span.narrowed(self._kept_before)
        filled = np.flatnonzero(span.stops > span.starts)
        results = np.full(len(cutoffs), 0.0 if function in ("count", "sum", "distinct") else np.nan)
        if not len(filled):
            return results
        span, cutoffs = span.at(filled), cutoffs[filled]
        if half_life is not None:
            results[filled] = self._with_decay(function, span, cutoffs, half_life)
        elif function == "recency":
            results[filled] = (cutoffs - self._index.times[span.stops - 1]) / DAY
        else:
            results[filled] = _FUNCTIONS[function](self, span)
        return results

    @cached_property
    def _sums(self) -> PrefixSums:
        return self._index.prefix_sums(self._values)

    @cached_property
    def _previous_equal(self) -> np.ndarray:
        """For each position, the nearest earlier one that has the same value, or -1."""
        order = np.argsort(self._values, kind="stable")
        repeats = np.flatnonzero(np.diff(self._values[order]) == 0)
        previous = np.full(len(order), -1)
        previous[order[repeats + 1]] = order[repeats]
        return previous

    def _with_decay(self, function: str, span: Span, cutoffs: np.ndarray, half_life: float) -> np.ndarray:
        latest = span.stops - 1

        def total(of_values: bool) -> np.ndarray:
            if (half_life, of_values) not in self._decayed:
                summed = self._values if of_values else np.ones(len(self._values))
                self._decayed[half_life, of_values] = self._index.decayed_sums(summed, half_life)
            return self._decayed[half_life, of_values][latest]

        if function == "mean":
            return total(True) / total(False)
        return total(function == "sum") * np.exp2((self._index.times[latest] - cutoffs) / half_life)

    def _first(self, span: Span) -> np.ndarray:
        if not self._has_ties:
            return self._values[span.starts]
        stops = self._index.tied_from.searchsorted(self._index.tied_from[span.starts], side="right")
        return extremes(np.minimum, self._values, Span(span.starts, stops))

    def _last(self, span: Span) -> np.ndarray:
        if not self._has_ties:
            return self._values[span.stops - 1]
        return extremes(np.maximum, self._values, last_rows(self._index, span, 1, keeps_ties=True))

    def _distinct(self, span: Span) -> np.ndarray:
        owners, positions = span.expanded()
        return np.bincount(owners, self._previous_equal[positions] < span.starts[owners])

    def _std(self, span: Span) -> np.ndarray:
        owners, positions = span.expanded()
        deviations = _deviations(self._values, span, owners, positions)
        return np.sqrt(np.bincount(owners, deviations * deviations) / (span.sizes - 1))

    def _trend(self, span: Span) -> np.ndarray:
        """Return the slope of the least-squares line through the values, by the day."""
        owners, positions = span.expanded()
        rises = _deviations(self._values, span, owners, positions)
        runs = _deviations(self._index.times, span, owners, positions)
        return DAY * np.bincount(owners, rises * runs) / np.bincount(owners, runs * runs)


def _deviations(values: np.ndarray, span: Span, owners: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Return each listed value less the mean of its span. Equal values give exactly 0, however large."""
    shifted = values[positions] - values[span.starts][owners]
    return shifted - (np.bincount(owners, shifted) / span.sizes)[owners]


_FUNCTIONS = {
    "count": lambda own, span: span.sizes,
    "sum": lambda own, span: own._sums.over(span),
    "mean": lambda own, span: own._sums.over(span) / span.sizes,
    "min": lambda own, span: extremes(np.minimum, own._values, span),
    "max": lambda own, span: extremes(np.maximum, own._values, span),
    "first": Values._first,
    "last": Values._last,
    "distinct": Values._distinct,
    "std": Values._std,
    "trend": Values._trend,
}
