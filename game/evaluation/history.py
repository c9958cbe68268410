"""Means over the past of time series, for lag and rolling-mean features."""

import numpy as np

from game.evaluation.sums import Key

Span = tuple[np.ndarray, np.ndarray]
"""For each row or series, the start and the end of the time points that it may see of its series' past."""


class SeriesHistory:
    """An index of each series' time points, for taking means over windows of them.

    The rows of one series at one time make one point. A span is a pair of arrays that give the index of a
    window's first point and the index after its last.
    """

    def __init__(self, key: Key, times: np.ndarray, origins: np.ndarray, weights: np.ndarray) -> None:
        """`key` groups the rows into series.

        A training row may use only the points before its time in `origins`.
        """
        moments, ranks = np.unique(times, return_inverse=True)
        self._counted = np.flatnonzero(weights)
        cells = (key.codes * len(moments) + ranks)[self._counted]
        points, self._points = np.unique(cells, return_inverse=True)
        self._weights = weights[self._counted]
        starts = points.searchsorted(np.arange(len(key.levels) + 2) * len(moments))
        self.of_levels: Span = starts[:-1], starts[1:]
        """The span of all points of each series, for new rows. The last span is empty, for an unseen series."""
        ends = points.searchsorted(key.codes * len(moments) + moments.searchsorted(origins))
        self.of_rows: Span = starts[key.codes], ends

    def mean(self, values: np.ndarray, span: Span, count: int, skipped: int = 0) -> np.ndarray:
        """Return for each span the weighted mean of `values` over its last `count` points, or NaN without any.

        A span is the part of a series' past that one row may see, and the weights are the training rows'. The
        latest `skipped` points of each span are left out first.
        """
        starts, stops = span
        ends = np.maximum(stops - skipped, starts)
        firsts = np.maximum(ends - count, starts)
        # In long doubles, a small series loses no digits to the running sum of large ones.
        sums, mass = (
            np.append(0, np.bincount(self._points, each).cumsum(dtype=np.longdouble))
            for each in (self._weights * values[self._counted], self._weights)
        )
        return ((sums[ends] - sums[firsts]) / (mass[ends] - mass[firsts])).astype(float)
