"""The seasonal cycles of a panel, and which past periods lie at the same place in a cycle as a later one."""

from typing import NamedTuple

import numpy as np

from game.history.calendar import DAYS_A_YEAR, FIRST_MONDAY, Calendar
from game.history.panel import Grid, Panel
from game.program.calendar import first_day_of_month, months_since_1970

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}
ISO_YEAR = "ISO year"
MOST_NESTED = 7
"""A cycle is read as closely as the shortest if it has at most this many of those, as a week has days."""
_LAST_PERIODS = 3
"""So many periods at the end of a month are counted from that end, so that last days match last days."""
_LEAST_CYCLES = 1.15
"""A season is used if the history is this many cycles long, so that some examples can show what it is worth."""
_LONGEST_FOUND = 60
_MOST_CELLS = 20_000
_LEAST_PAIRS = 8
_NEXT_CYCLE = {7: 364, 24: 168, 48: 336}
"""The longer cycle that usually goes with one that is found in numbered periods: a year, or a week."""


class Cycle(NamedTuple):
    """A season that repeats after exactly `length` periods, or that follows the calendar's `unit`."""

    length: int
    unit: str = ""
    """`month`, `quarter`, `year` or `ISO year`, for a cycle whose length varies."""

    def distances(self, calendar: Calendar, origins: np.ndarray, steps: np.ndarray, count: int) -> np.ndarray:
        """Return how long before each origin the last `count` periods lie that match the one `steps` after it.

        The result has a row for each of those cycles, the latest first.

        >>> Cycle(7).distances(Calendar(), np.array([100]), np.array([2]), 2).tolist()
        [[5], [12]]
        """
        back = np.arange(count)[:, None]
        if not self.unit:
            return -steps % self.length + back * self.length
        targets = origins + steps
        stride = _MONTHS_IN.get(self.unit, 1)
        starts = self._starts(calendar, origins.min() - (count + 2) * (self.length + 1), targets.max())
        own = starts.searchsorted(targets, side="right") - 1
        from_start, from_end = targets - starts[own], starts[own + 1] - targets
        counted_back = 0 if self.unit == ISO_YEAR else _LAST_PERIODS

        def matching(cycles_back: np.ndarray) -> np.ndarray:
            earlier = np.maximum(own - cycles_back * stride, 0)
            start, end = starts[earlier], starts[earlier + 1]
            by_start = np.minimum(start + from_start, end - 1 - counted_back)
            return np.where(from_end <= counted_back, end - from_end, by_start)

        nearest = -((starts.searchsorted(origins, side="right") - 1 - own) // stride)
        nearest += matching(nearest) > origins
        return origins - matching(nearest + back)

    def _starts(self, calendar: Calendar, first: int, last: int) -> np.ndarray:
        """Return the first period of each month, or of each ISO year, around these periods."""
        earliest, latest = months_since_1970(calendar.time_of(np.array([first, last], dtype=float)))
        if self.unit == ISO_YEAR:
            fourths = first_day_of_month(12 * np.arange(earliest // 12 - 1, latest // 12 + 3)) + 3
            days = fourths - (fourths - FIRST_MONDAY) % 7
        else:
            days = first_day_of_month(np.arange(earliest - 1, latest + 3))
        periods = calendar.period_of(days)
        return (periods + (calendar.time_of(periods) < days - 1e-6)).astype(int)


def main_cycle(panel: Panel, calendar: Calendar) -> Cycle:
    """Return the shortest season, or a cycle of one period if there is none."""
    return next(iter(_all_cycles(panel, calendar)), Cycle(1))


def cycles_of(panel: Panel, calendar: Calendar) -> tuple[Cycle, ...]:
    """Return the seasons that the history is long enough for."""
    return tuple(each for each in _all_cycles(panel, calendar) if _LEAST_CYCLES * each.length <= panel.width)


def _all_cycles(panel: Panel, calendar: Calendar) -> list[Cycle]:
    """Return the seasons of the series: the even ones by length, then the others."""
    if calendar.is_date:
        cycles = _cycles_of_dates(calendar)
    else:
        found = found_length(panel.targets)
        cycles = [Cycle(found), Cycle(_NEXT_CYCLE.get(found, 1))]
    return [each for each in cycles if each.length > 1]


def _cycles_of_dates(calendar: Calendar) -> list[Cycle]:
    seasons = {season.name: season for season in calendar.seasons}
    even = [Cycle(seasons[name].lag()) for name in ("day", "week") if name in seasons]
    if "year" not in seasons:
        return even
    year = seasons["year"].lag()
    if "week" not in seasons:
        return [Cycle(year), Cycle(year, ISO_YEAR)] if calendar.period_length == 7 else [Cycle(year)]
    # After 52 weeks the weekday is the same, and after a calendar year the date is.
    even.append(Cycle(seasons["week"].lag(52)))
    units = ["year"] if "day" in seasons else list(_MONTHS_IN)
    days = {unit: _MONTHS_IN[unit] * DAYS_A_YEAR / 12 for unit in units}
    return even + [Cycle(round(days[unit] / calendar.period_length), unit) for unit in units]


def found_length(targets: Grid) -> int:
    """Return the length of the cycle in series whose periods are only numbered, or 1 if they have none."""
    latest = targets.cells[:, -_MOST_CELLS // 10 :]
    cells = latest[: max(1, _MOST_CELLS // latest.shape[1])]
    length = _clearest_lag(cells, shortest=2)
    # In series that wander far, the season shows only in their differences. Successive differences share a
    # value, which would look like a cycle of two or three periods.
    return length if length > 1 else _clearest_lag(np.diff(cells), shortest=4)


def _clearest_lag(cells: np.ndarray, shortest: int) -> int:
    """Return the first lag over which the series change clearly less than half a cycle off it, or 1."""
    lags = np.arange(shortest, min(_LONGEST_FOUND, cells.shape[1] // 2) + 1)
    if not len(lags):
        return 1
    changes = np.full((lags[-1] * 3 // 2 + 2, len(cells)), np.nan)
    with np.errstate(all="ignore"):
        for lag in range(1, min(len(changes), cells.shape[1])):
            differences = cells[:, lag:] - cells[:, :-lag]
            pairs = (~np.isnan(differences)).sum(axis=1)
            drifts = np.nansum(differences, axis=1) / pairs
            sizes = np.nansum(np.abs(differences - drifts[:, None]), axis=1) / pairs
            changes[lag] = np.where(pairs >= _LEAST_PAIRS, sizes, np.nan)
        # Each series has one vote, whatever its scale.
        votes = 1 - 2 * changes[lags] / (changes[lags - lags // 2] + changes[lags + lags // 2])
        dips = np.nansum(votes, axis=1) / np.maximum((~np.isnan(votes)).sum(axis=1), 1)
    by_chance = 0.03 + 2.5 / max(1, int(np.count_nonzero(~np.isnan(cells)))) ** 0.5
    is_peak = (dips >= np.append(0, dips[:-1])) & (dips >= np.append(dips[1:], 0))
    is_clear = is_peak & (dips > max(by_chance, 0.7 * dips.max()))
    return int(lags[is_clear.argmax()]) if is_clear.any() else 1
