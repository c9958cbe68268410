"""Finds sentinel values, such as -999 or 999999999, which stand among real values and would ruin scaling."""

import numpy as np

Sentinel = tuple[int, int, float | None, float]
"""A sentinel value in a number column, as (position, side, limit, last real value).

The position is the column's index among the number columns. The side is 1 if the sentinel lies above the real
values, and -1 if below. Values past the limit are flagged; it is None if the sentinel is too rare to learn
from. The last entry is the most extreme real value on that side.
"""
_MOST_PER_SIDE = 3
_FAR = 10
"""How far a repeated value must lie from the real values to be a sentinel, in multiples of their range.

It applies only if the column has many distinct real values.
"""
_VERY_FAR = 1000
"""The distance from the real values, in multiples of their range, beyond which any value is a sentinel."""
_MANY_VALUES = 10
_LEAST_FLAGGED = 3


def find_sentinels(ordered: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> tuple[Sentinel, ...]:
    """Return the sentinel values of all number columns.

    `ordered` is a sample with each column sorted, and `lowest` and `highest` are the columns' extremes in the
    whole table.
    """
    gaps = np.empty((len(ordered) + 1, len(lowest)), order="F")
    np.subtract(ordered[1:], ordered[:-1], out=gaps[1:-1])
    gaps[0], gaps[-1] = ordered[0] - lowest, highest - np.fmax.reduce(ordered, axis=0)
    widest = np.fmax.reduce(gaps, axis=0)
    suspects = widest > (highest - lowest) / (2 * _MOST_PER_SIDE + 1)
    # The real values span at least one gap, and all but the few beside sentinels. A sentinel is far from them.
    own = np.sort(np.fmax(gaps[:, suspects], 0), axis=0)
    narrowest = np.min(own, axis=0, where=own > 0, initial=np.inf)
    least_span = np.maximum(narrowest, 0.99 * own[: -2 * _MOST_PER_SIDE].sum(axis=0))
    suspects[suspects] = widest[suspects] > _FAR * least_span
    return tuple(
        sentinel
        for position in np.flatnonzero(suspects).tolist()
        for sentinel in _of_column(position, ordered[:, position], lowest[position], highest[position])
    )


def _of_column(position: int, sample: np.ndarray, lowest: float, highest: float) -> list[Sentinel]:
    """Return one column's sentinels: up to a few values at each end that lie far from all the others."""
    values = np.unique([lowest, highest, *sample[~np.isnan(sample)]])

    def is_code(value: float, gap: float, first: int, last: int) -> bool:
        is_usual = last - first >= _MANY_VALUES and np.count_nonzero(sample == value) > 1
        return bool(gap > (_FAR if is_usual else _VERY_FAR) * (values[last] - values[first]))

    def sentinel(side: int, gap: int, last: int) -> Sentinel:
        limit = float(values[gap] / 2 + values[gap + 1] / 2)
        is_flagged = np.count_nonzero(side * sample > side * limit) >= _LEAST_FLAGGED
        return position, side, limit if is_flagged else None, float(values[last])

    end = len(values) - 1
    # The narrowest run of measurements comes first, so that a large code does not hide a smaller one.
    runs = [(first, end - above) for first in range(_MOST_PER_SIDE + 1) for above in range(_MOST_PER_SIDE + 1)]
    for first, last in sorted(runs, key=lambda run: run[1] - run[0]):
        if (
            first < last
            and (not first or is_code(values[first - 1], values[first] - values[first - 1], first, last))
            and (last == end or is_code(values[last + 1], values[last + 1] - values[last], first, last))
        ):
            below = [sentinel(-1, gap, first) for gap in range(first)]
            return below + [sentinel(1, gap, last) for gap in range(last, end)]
    return []


def measured_range(sentinels: tuple[Sentinel, ...], count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest and highest real value of each of `count` number columns.

    A limit is infinite on a side that has no sentinel.
    """
    low, high = np.full(count, -np.inf), np.full(count, np.inf)
    for position, side, _, last in sentinels:
        if side > 0:
            high[position] = last
        else:
            low[position] = last
    return low, high
