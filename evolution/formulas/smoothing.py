"""Smooths the cross-validated losses of a front over its sizes.

Each size's loss is that of other formulas, which were bred on the folds, so neighbouring sizes differ mostly by
luck. Keeping only the sizes that set a new record would keep the lucky ones, and lose the larger formulas that
the search rightly holds to be better.
"""

from collections.abc import Sequence
from statistics import fmean

import numpy as np


def falling(losses: Sequence[float]) -> np.ndarray:
    """Return losses that fall from first to last, with the same mean. Losses that fall already are unchanged.

    This is the mean of their isotonic regression and their rearrangement. If the true losses fall, it is nearer
    to those than the given ones are (Chernozhukov, Fernández-Val and Galichon, 2009).

    Examples
    --------
    >>> falling([9.0, 2.0, 4.0, 1.0])
    array([9. , 3.5, 2.5, 1. ])
    """
    return (_isotonic(losses) + np.sort(losses)[::-1]) / 2


def _isotonic(losses: Sequence[float]) -> np.ndarray:
    """Pool adjacent violators. SciPy can too, but takes too long to import at the end of a timed fit."""
    pools: list[list[float]] = []
    for loss in losses:
        pool = [loss]
        while pools and fmean(pools[-1]) < fmean(pool):
            pool = pools.pop() + pool
        pools.append(pool)
    return np.array([fmean(pool) for pool in pools for _ in pool])
