"""Finds the few rows whose time lies far from all others, as a mistyped year does."""

import numpy as np

_MOST_STRAY_TIMES = 3
_STRAY_SHARE_OF_TIMES = 0.001
"""At each end of a table, so many distinct times may be strays, or this share of them if that is more."""
_MOST_STRAY_ROWS = 0.01
_FEWEST_OTHER_TIMES = 8
_TIMES_THE_LONGEST = 5
_TIMES_THE_USUAL = 8
_FEWEST_DAYS = 14
"""A stray lies beyond a pause that is so many times the longest and the usual one, and for dates so long."""


def stray_times(times: np.ndarray, is_date: bool) -> tuple[np.ndarray, np.ndarray]:
    """Return masks of the rows that lie far before, and far after, all the others.

    A period that is about as full as the others is no stray however late it is, since nobody mistypes them all.
    """
    moments, counts = np.unique(times, return_counts=True)
    ends = max(_MOST_STRAY_TIMES, int(_STRAY_SHARE_OF_TIMES * len(moments)))
    if len(moments) < _FEWEST_OTHER_TIMES + 2 * ends:
        return np.zeros(len(times), dtype=bool), np.zeros(len(times), dtype=bool)
    pauses = np.diff(moments[ends:-ends])
    least_pause = max(_TIMES_THE_LONGEST * pauses.max(), _TIMES_THE_USUAL * np.median(pauses))
    if is_date:
        least_pause = max(least_pause, _FEWEST_DAYS)
    most_rows = max(1, _MOST_STRAY_ROWS * len(times))
    most_at_once = max(1, np.median(counts) / 2)

    def stray_count(distances: np.ndarray, rows: np.ndarray) -> int:
        """Return how many times are strays, given the pauses and the rows from one end inwards."""
        are_few = (rows.cumsum() <= most_rows) & (np.maximum.accumulate(rows) <= most_at_once)
        return int(np.flatnonzero(are_few & (distances >= least_pause)).max(initial=-1)) + 1

    distances = np.diff(moments)
    early = stray_count(distances[:ends], counts[:ends])
    late = stray_count(distances[::-1][:ends], counts[::-1][:ends])
    return times < moments[early], times > moments[-1 - late]
