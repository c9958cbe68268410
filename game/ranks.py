"""A replacement for SciPy's `rankdata`, whose import would cost each process a third of a second."""

import numpy as np


def mean_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank, starting at 1. Ties get the mean of their ranks, and NaN ranks last."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]
