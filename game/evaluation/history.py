"""The past of each level of a key: all of it for new rows, and for a training row what precedes its origin."""

import numpy as np

from game.evaluation.sums import Key

Span = tuple[np.ndarray, np.ndarray]


class History:
    """The rows of one level at one time make a point. A span is a first point, and the one after its last."""

    def __init__(self, key: Key, times: np.ndarray, origins: np.ndarray, weights: np.ndarray) -> None:
        """Each training row knows the points before its origin."""
        moments, ranks = np.unique(times, return_inverse=True)
        self._counted = np.flatnonzero(weights)
        cells = (key.codes * len(moments) + ranks)[self._counted]
        points, self._points = np.unique(cells, return_inverse=True)
        self._weights = weights[self._counted]
        starts = points.searchsorted(np.arange(len(key.levels) + 2) * len(moments))
        self.of_levels: Span = starts[:-1], starts[1:]
        """The last level is an unknown one."""
        ends = points.searchsorted(key.codes * len(moments) + moments.searchsorted(origins))
        self.of_rows: Span = starts[key.codes], ends

    def mean(self, values: np.ndarray, span: Span, count: int, skipped: int = 0) -> np.ndarray:
        """Return the mean of up to `count` points before the last `skipped`, or NaN if there are none."""
        ends = np.maximum(span[1] - skipped, span[0])
        firsts = np.maximum(ends - count, span[0])
        # In long doubles, a small series loses no digits to the running sum of large ones.
        sums, mass = (
            np.append(0, np.bincount(self._points, each).cumsum(dtype=np.longdouble))
            for each in (self._weights * values[self._counted], self._weights)
        )
        return ((sums[ends] - sums[firsts]) / (mass[ends] - mass[firsts])).astype(float)
