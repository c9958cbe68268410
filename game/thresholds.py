"""Split thresholds that a value's rounding to float32 cannot cross."""

import numpy as np

_SHARE_OF_GAP = 0.4871
"""A threshold lies near the middle of its gap, but at no simple fraction, where a grid's value could lie."""


def between_values(thresholds: np.ndarray, columns: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Move each threshold well inside its gap among the column's values. No row of `matrix` changes sides."""
    moved = thresholds.copy()
    order = np.argsort(columns, kind="stable")
    used, starts = np.unique(columns[order], return_index=True)
    for column, splits in zip(used, np.split(order, starts[1:]), strict=False):
        values = np.sort(matrix[:, column])
        above = np.searchsorted(values, thresholds[splits], side="right")
        inside = (above > 0) & (above < np.count_nonzero(~np.isnan(values)))
        low, high = values[above[inside] - 1], values[above[inside]]
        wanted = (low + _SHARE_OF_GAP * (high - low)).astype(moved.dtype)
        moved[splits[inside]] = np.where(wanted < high, wanted, low)
    return moved
