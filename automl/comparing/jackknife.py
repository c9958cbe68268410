"""The standard error of a difference in loss, by the delete-a-group jackknife (Kott, 2001).

It needs only the metric itself, so it serves AUC and F1 as well as a mean of rows' losses.
"""

import math
from statistics import NormalDist

import numpy as np
from scipy.special import stdtrit

from automl.comparing.paired_rows import PairedRows

_MOST_BLOCKS = 100
_BLOCKS_OF_MANY_ROWS = 30
_MANY_ROWS = 200_000
_MOST_PERIODS = 12
"""Neighbouring times err together, so a long run of them is cut into only this many periods."""
FEWEST_CLUSTERS = 4
"""Fewer groups or periods than this say almost nothing about how they vary, so they are not used."""


def periods_of(times: np.ndarray) -> np.ndarray:
    """Return a code for each row's period: consecutive times, in periods of about equally many rows."""
    distinct, codes = np.unique(times, return_inverse=True)
    if len(distinct) <= _MOST_PERIODS:
        return codes
    return np.sort(times).searchsorted(times) * _MOST_PERIODS // len(times)


def standard_error(rows: PairedRows, clusterings: dict[str, np.ndarray]) -> tuple[float, str]:
    """Return the standard error of the rows' difference in loss, and the name of the clustering that gave it.

    A clustering has a code for each row, such as its group or its period. The largest error counts, since rows
    that err together make the error by row too small.
    """
    errors = {"row": _jackknife(rows, np.arange(len(rows)))}
    for name, codes in clusterings.items():
        clusters = np.unique(codes, return_inverse=True)[1]
        if clusters.max() + 1 >= FEWEST_CLUSTERS:
            errors[name] = _jackknife(rows, clusters)
    largest = max(errors, key=errors.__getitem__)
    return errors[largest], largest


def _jackknife(rows: PairedRows, clusters: np.ndarray) -> float:
    """Deal the clusters into blocks, and measure how the difference moves as each block is left out."""
    count = int(clusters.max()) + 1
    blocks = min(count, _MOST_BLOCKS if len(rows) <= _MANY_ROWS else _BLOCKS_OF_MANY_ROWS)
    block_of_row = np.random.default_rng(0).permutation(count)[clusters] % blocks
    differences = np.array([rows.take(block_of_row != block).difference() for block in range(blocks)])
    error = math.sqrt((blocks - 1) * differences.var())
    # An error from few blocks is itself uncertain. Widened by Student's t, twice it is exceeded by chance as
    # rarely as twice a known one.
    return error * float(stdtrit(blocks - 1, NormalDist().cdf(2))) / 2
