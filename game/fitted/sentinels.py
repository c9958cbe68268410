"""Codes such as -999 or 999999999 among a column's measurements, which would ruin its scale."""

import numpy as np

Sentinel = tuple[int, int, float | None, float]
"""A sentinel is a number's position, the side of the code (1 or -1), the limit past which a value is taken
for the code,
and the last measurement on that side. A code that is too rare to learn from has no limit."""
_MOST_PER_SIDE = 3
_FAR, _VERY_FAR = 10, 1000
"""A code lies so many ranges of the measurements away.

The smaller counts only for a repeated code beside many values.
"""
_MANY_VALUES = 10
_LEAST_FLAGGED = 3


def find_sentinels(ordered: np.ndarray, lowest: np.ndarray, highest: np.ndarray) -> tuple[Sentinel, ...]:
    """Return the codes in `ordered`, a sample whose columns are sorted, and in the table's extremes."""
    gaps = np.diff(np.vstack([lowest, ordered]), axis=0)
    gaps = np.vstack([gaps, highest - np.fmax.reduce(ordered, axis=0)])
    widest, narrowest = np.fmax.reduce(gaps, axis=0), np.where(gaps > 0, gaps, np.inf).min(axis=0)
    suspects = (widest > (highest - lowest) / (2 * _MOST_PER_SIDE + 1)) & (widest > _FAR * narrowest)
    return tuple(
        sentinel
        for position in np.flatnonzero(suspects).tolist()
        for sentinel in _of_column(position, ordered[:, position], lowest[position], highest[position])
    )


def _of_column(position: int, sample: np.ndarray, lowest: float, highest: float) -> list[Sentinel]:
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
    """Return the bounds of each of `count` numbers, which are infinite on a side without a code."""
    low, high = np.full(count, -np.inf), np.full(count, np.inf)
    for position, side, _, last in sentinels:
        (high if side > 0 else low)[position] = last
    return low, high
