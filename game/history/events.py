"""An index of events by key and time, which answers "what was known before this cut-off?".

The events are sorted once. The past of one key is then a span of neighbouring positions, a window is a shorter
span, and a sum over a span is a difference of two prefix sums.

>>> index = EventIndex.of(keys=np.array([0, 1, 0, 0]), times=np.array([3.0, 1.0, 1.0, 7.0]))
>>> past = index.before(keys=np.array([0, 1]), cutoffs=np.array([7.0, 1.0]))
>>> amounts = np.array([10.0, 20.0, 30.0, 40.0])[index.rows]
>>> index.prefix_sums(amounts).over(past).tolist()
[40.0, 0.0]

Every result depends only on the span's own key, and on no event after the span. That holds to the last bit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

# The costs of the two ways to accumulate, in units of one call of `np.cumsum` on a short array.
_COST_OF_A_STEP = 2.0
_COST_OF_A_GATHERED_EVENT = 0.004
_MANY_QUESTIONS = 2000


class Span(NamedTuple):
    """For each question, the position of its first event in an `EventIndex`, and the one after its last."""

    starts: np.ndarray
    stops: np.ndarray

    @property
    def sizes(self) -> np.ndarray:
        return self.stops - self.starts

    def at(self, questions: np.ndarray | slice) -> "Span":
        return Span(self.starts[questions], self.stops[questions])

    def narrowed(self, kept_before: np.ndarray | None) -> "Span":
        """Return the same spans in `index.where(is_kept)`, given `count_before(is_kept)`. None keeps all."""
        return self if kept_before is None else Span(kept_before[self.starts], kept_before[self.stops])

    def last(self, count: int | np.ndarray, skipped: int | np.ndarray = 0) -> "Span":
        """Return the last `count` events of each span, after leaving out its latest `skipped` ones."""
        stops = np.maximum(self.stops - skipped, self.starts)
        return Span(np.maximum(stops - count, self.starts), stops)

    def expanded(self) -> tuple[np.ndarray, np.ndarray]:
        """List the events of all spans in turn; return the number of each one's span, and its position."""
        sizes = self.sizes
        owners = np.repeat(np.arange(len(sizes)), sizes)
        shifts = self.stops - np.cumsum(sizes)
        return owners, np.arange(len(owners)) + shifts[owners]


class EventIndex:
    """Events in the order of their keys, and within a key in the order of time. Build one with `of`.

    Methods that take `values` expect one for each position, as `column[index.rows]` gives them.
    """

    def __init__(self, rows: np.ndarray, keys: np.ndarray, times: np.ndarray) -> None:
        """Take events that are sorted already."""
        self.rows = rows
        """For each position, the event's row in its table."""
        self.keys = keys
        self.times = times

    @classmethod
    def of(cls, keys: np.ndarray, times: np.ndarray, ties: np.ndarray | None = None) -> Self:
        """Sort a table's rows. `keys` are whole numbers; a row with a negative key or a NaN time is left out.

        Rows of one key and time are ordered by `ties`, or else stay in the table's order.
        """
        times = np.asarray(times, float)
        rows = np.flatnonzero((keys >= 0) & ~np.isnan(times))
        criteria = [times, keys] if ties is None else [ties, times, keys]
        for criterion in criteria:
            values = criterion[rows]
            if np.any(values[1:] < values[:-1]):
                rows = rows[np.argsort(values, kind="stable")]
        return cls(rows, keys[rows], times[rows])

    def __len__(self) -> int:
        return len(self.rows)

    def position(self, keys: np.ndarray, times: np.ndarray | float) -> np.ndarray:
        """Return the position after each key's events that lie strictly before the time. None is before NaN."""
        cells = _cells(keys, np.where(np.isnan(times), -np.inf, times))
        if cells.ndim != 1 or len(cells) < _MANY_QUESTIONS:
            return self._cells.searchsorted(cells)
        # Questions about one key are asked together, since a binary search mostly waits for memory. NumPy sorts
        # 16-bit numbers in linear time, and keys that share their low bits do no harm.
        order = np.argsort(np.broadcast_to(keys, cells.shape).astype(np.uint16), kind="stable")
        positions = np.empty(len(cells), np.intp)
        positions[order] = self._cells.searchsorted(cells[order])
        return positions

    def before(self, keys: np.ndarray, cutoffs: np.ndarray | float, since: np.ndarray | None = None) -> Span:
        """Return the span of each key's events with `since <= time < cutoff`. An unknown key's is empty."""
        stops = self.position(keys, cutoffs)
        if since is not None:
            starts = self.position(keys, since)
        elif 0 <= np.max(keys, initial=-1) < np.size(keys):
            # Many questions share a key, so each key is found once.
            starts = self.keys.searchsorted(np.arange(np.max(keys) + 1))[np.maximum(keys, 0)]
        else:
            starts = self.keys.searchsorted(keys)
        return Span(np.minimum(starts, stops), stops)

    def where(self, is_kept: np.ndarray) -> "EventIndex":
        """Return the index of the events at the marked positions. `Span.narrowed` carries spans over."""
        kept = np.flatnonzero(is_kept)
        return EventIndex(self.rows[kept], self.keys[kept], self.times[kept])

    def prefix_sums(self, values: np.ndarray) -> "PrefixSums":
        """Return the running sums of finite values, from which the sum over any span follows."""
        values = np.asarray(values, float)
        sums = self._accumulated(values)
        # Knuth's two-sum gives the exact rounding error of each addition. With the errors summed as well, a
        # window loses no digits to large values that came before it.
        earlier = np.roll(sums, 1)
        earlier[self.is_first] = 0.0
        added = sums - earlier
        errors = (earlier - (sums - added)) + (values - added)
        return PrefixSums(sums, self._accumulated(errors) if errors.any() else None, self.is_first)

    def decayed_sums(self, values: np.ndarray, half_life: float) -> np.ndarray:
        """Return at each position the sum of its key's values so far, each halved for every `half_life` of age.

        This is Hillis and Steele's scan. It multiplies only by factors of at most 1, so it cannot overflow.
        """
        sums = np.array(values, float)
        factors = np.zeros(len(sums))
        later = np.flatnonzero(~self.is_first)
        factors[later] = np.exp2((self.times[later - 1] - self.times[later]) / half_life)
        distance = 1
        while factors.any():
            sums[distance:] += factors[distance:] * sums[:-distance]
            factors[distance:] = factors[distance:] * factors[:-distance]
            distance *= 2
        return sums

    @cached_property
    def is_first(self) -> np.ndarray:
        """The mask of the positions at which a key's events begin."""
        is_first = np.ones(len(self), bool)
        is_first[1:] = self.keys[1:] != self.keys[:-1]
        return is_first

    @cached_property
    def tied_from(self) -> np.ndarray:
        """For each position, the first one that has the same key and time."""
        is_new = self.is_first.copy()
        is_new[1:] |= self.times[1:] != self.times[:-1]
        return np.maximum.accumulate(np.where(is_new, np.arange(len(self)), 0))

    @cached_property
    def _cells(self) -> np.ndarray:
        return _cells(self.keys, self.times)

    @cached_property
    def _runs(self) -> tuple[np.ndarray, np.ndarray, int]:
        """The start and size of each key's events, longest first, and how many to accumulate one by one."""
        starts = np.flatnonzero(self.is_first)
        sizes = np.diff(starts, append=len(self))
        order = np.argsort(-sizes, kind="stable")
        starts, sizes = starts[order], sizes[order]
        steps = np.append(sizes, 0)
        events_left = np.cumsum(steps[::-1])[::-1]
        costs = np.arange(len(steps)) + _COST_OF_A_STEP * steps + _COST_OF_A_GATHERED_EVENT * events_left
        return starts, sizes, int(costs.argmin())

    def _accumulated(self, values: np.ndarray) -> np.ndarray:
        """Return cumulative sums that start afresh at each key.

        Long histories are summed one by one, and the short ones side by side. Both ways make the same additions
        in the same order, so the choice changes no result.
        """
        starts, sizes, long = self._runs
        sums = values.copy()
        for start, size in zip(starts[:long].tolist(), sizes[:long].tolist(), strict=True):
            np.add.accumulate(values[start : start + size], out=sums[start : start + size])
        starts, sizes = starts[long:], sizes[long:]
        running = values[starts]
        still_going = np.searchsorted(-sizes, -np.arange(1, sizes.max(initial=0)))
        for step, count in enumerate(still_going.tolist(), start=1):
            positions = starts[:count] + step
            running = running[:count] + values[positions]
            sums[positions] = running
        return sums


@dataclass(frozen=True)
class PrefixSums:
    """Running sums within each key, with the running sums of their rounding errors if there are any."""

    sums: np.ndarray
    errors: np.ndarray | None
    is_first: np.ndarray

    def over(self, span: Span) -> np.ndarray:
        """Return the sum of the values in each span, which is 0 for an empty one."""
        if not len(self.sums):
            return np.zeros(span.starts.shape)
        has_earlier = ~self.is_first.take(span.starts, mode="clip")
        last, previous = span.stops - 1, span.starts - 1
        totals = self.sums[last] - np.where(has_earlier, self.sums[previous], 0.0)
        if self.errors is not None:
            totals += self.errors[last] - np.where(has_earlier, self.errors[previous], 0.0)
        return np.where(span.stops > span.starts, totals, 0.0)


def count_before(is_kept: np.ndarray) -> np.ndarray:
    """Return how many marked positions lie before each position, and before the end."""
    return np.concatenate([[0], np.cumsum(is_kept)])


def extremes(operation: np.ufunc, values: np.ndarray, span: Span) -> np.ndarray:
    """Return `np.minimum` or `np.maximum` of the values in each span, or NaN for an empty one.

    This is a sparse table, of which one level is held at a time: a span is covered by two blocks whose width is
    a power of two.
    """
    sizes = span.sizes
    found = np.full(len(sizes), np.nan)
    if sizes.sum() <= 2 * len(values):  # Visiting the few events is quicker than building the table.
        filled = np.flatnonzero(sizes)
        _, positions = span.expanded()
        found[filled] = operation.reduceat(values[positions], (np.cumsum(sizes) - sizes)[filled])
        return found
    longest = sizes.max(initial=0)
    blocks, width = values, 1
    while width <= longest:
        chosen = np.flatnonzero((sizes >= width) & (sizes < 2 * width))
        found[chosen] = operation(blocks[span.starts[chosen]], blocks[span.stops[chosen] - width])
        blocks = operation(blocks[:-width], blocks[width:])
        width *= 2
    return found


def _cells(keys: np.ndarray, times: np.ndarray) -> np.ndarray:
    """Pair keys with times as complex numbers, which NumPy orders by the real part and then the imaginary."""
    cells = np.empty(np.broadcast(keys, times).shape, complex)
    cells.real = keys
    cells.imag = times
    return cells
