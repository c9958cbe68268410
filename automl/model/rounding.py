"""Rounding to significant digits, which keeps a stored statistic from being one row's exact value."""

from collections.abc import Callable

import numpy as np


def significant(
    values: np.ndarray, digits: int, rounding: Callable[[np.ndarray], np.ndarray] = np.round
) -> np.ndarray:
    """Return the values rounded to `digits` significant digits. `rounding` may be `np.floor` or `np.ceil`."""
    magnitudes = np.floor(np.log10(np.maximum(np.abs(values), 1e-290)))
    units = 10.0 ** (magnitudes - digits + 1)
    return rounding(values / units) * units
