"""The stretch of time that a database covers, and the cut-offs that fit into it."""

import math
import time
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from automl.related.formats import PLAIN_DAYS, Format
from automl.related.store import Store
from game.related.tables import DAY

_STRAY_SHARE = 0.005
"""The share of a table's rows, at either end, that may have wrong dates such as 1900-01-01 or 2099-12-31."""
_STRAY_GAP = 0.25
"""Such rows are strays if a pause of this share of the table's span parts them from the others."""
_MOST_STRAYS = 10_000
_FEWEST_CUTOFFS = 12
_ENOUGH_EXAMPLES = 200_000
_MONTH = 31 * DAY
_YEAR = 365 * DAY


class Period(NamedTuple):
    """Seconds since 1970: the first row's time, and the earliest cut-off at which the last row is known."""

    start: float
    end: float


def period_of(store: Store, table: str) -> Period | None:
    """Return the period that a dated table covers, without strays and future rows, or None if it is empty."""
    schema = store.structure[table]
    column = str(schema.time)
    is_plain = Format.of(schema, column).numeric_time == PLAIN_DAYS
    with store.lock:
        store.load({table: [column]})
        times = store.array(table, column)
    # A day is allowed for, since local time may be ahead of UTC.
    present = math.inf if is_plain else time.time() + DAY
    past = sum(int((chunk <= present).sum()) for _, chunk in times.chunks())
    if past < sum(int((chunk > present).sum()) for _, chunk in times.chunks()):
        present, past = math.inf, len(times)  # These are simulated times, or planned ones.
    kept = min(_MOST_STRAYS, int(past * _STRAY_SHARE)) + 1
    earliest = latest = np.empty(0)
    for _, chunk in times.chunks():
        chunk = chunk[chunk <= present]
        earliest = _least(np.concatenate([earliest, chunk]), kept)
        latest = -_least(-np.concatenate([latest, chunk]), kept)
    if not len(latest):
        return None
    gap = max(_STRAY_GAP * (latest[-1] - earliest[-1]), _MONTH)
    start, last = _outermost(earliest, gap), _outermost(latest, gap)
    tick = DAY if column in schema.whole_days else 1.0
    return Period(start, (math.floor(last / tick) + 1) * tick)


def _least(values: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.partition(values, count)[:count] if len(values) > count else values)


def _outermost(inwards: np.ndarray, gap: float) -> float:
    """Return the first of the times, which run from one end inwards, that no long pause parts from the rest."""
    pauses = np.flatnonzero(np.abs(np.diff(inwards)) > gap)
    return float(inwards[pauses[-1] + 1 if len(pauses) else 0])


def periods_of(store: Store, tables: Iterable[str]) -> list[Period]:
    """Return the periods of those tables that have times of their own."""
    found = (period_of(store, table) for table in tables if store.structure[table].time)
    return [period for period in found if period]


def present_of(store: Store, tables: Iterable[str]) -> float | None:
    """Return the cut-off just after the last event of these dated tables, or None if they have no rows.

    A schedule, such as that of next season's matches, runs far past the events that belong to its rows, and
    does not count.
    """
    ends = {table: period.end for table in tables if (period := period_of(store, table))}

    def is_schedule(table: str) -> bool:
        children = [child for child in ends if table in store.structure[child].links.values()]
        longer = [ends[child] for child in children if store.size(child) > store.size(table)]
        return bool(longer) and max(longer) < ends[table] - _MONTH

    return max((end for table, end in ends.items() if not is_schedule(table)), default=None)


def spaced_cutoffs(
    period: Period, window: float, entities: int, count: int | None = None, spacing: float | None = None
) -> np.ndarray:
    """Return evenly spaced cut-offs, the last of which is the latest whose label window is complete.

    By default they are one window apart, so that no two labels share an event, and leave one window of history
    before the first. Where that would make too many examples, there are fewer, over at least the last year.
    """
    unit = next((length for length in (DAY, 3600.0, 60.0) if min(window, spacing or window) >= length), 1.0)
    last = math.floor((period.end - window) / unit) * unit
    step = spacing or math.ceil(window / unit) * unit
    fitting = max(0, math.ceil((last - period.start) / step))
    if count is None:
        count = max(1, math.floor((last - period.start - window) / step) + 1)
        most = max(_FEWEST_CUTOFFS, _ENOUGH_EXAMPLES // max(1, entities))
        if spacing is None and count > most:
            multiple = max(1, min(count, math.ceil(_YEAR / step)) // most)
            if window < 7 * DAY and multiple * step % (7 * DAY) == 0:
                multiple -= 1  # Otherwise every label would be of the same weekday.
            step *= multiple
            count = most
    return last - step * np.arange(min(count, fitting))[::-1]
