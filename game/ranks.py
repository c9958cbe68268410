"""Ranks, without the third of a second that each process would take to import SciPy's."""

import numpy as np


def mean_ranks(values: np.ndarray) -> np.ndarray:
    """Return each value's rank from 1. Equal values share the mean of theirs, and NaN comes last."""
    _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - (counts - 1) / 2)[places]
