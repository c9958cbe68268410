"""Moves trees' split thresholds away from the training values, so that rounding to float32 changes no split."""

import numpy as np

_SHARE_OF_GAP = 0.4871
"""Where a threshold is put between two neighbouring values, as a share of their distance.

It is near the middle, but no simple fraction, since new values on a finer grid could lie exactly there.
"""


def between_values(thresholds: np.ndarray, columns: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Return the thresholds, each moved to near the middle between the training values on its two sides.

    `columns` gives each threshold's column in `matrix`. No row of `matrix` changes sides.
    """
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
