"""Statistical tests of how a table was sorted, which help to tell a row number from a real quantity.

A row number records how its file was sorted: in the order of that number, the rows are also sorted by some
other column. Every array here is already in the order of the number under test.
"""

import numpy as np

from game.ranks import mean_ranks

_LEAST_STEPS = 10
_MOST_RESTARTS = 0.1
"""A column still counts as sorted if at most this share of its steps go backwards, as in a file of pieces."""
_LEAST_RESTART = 0.05
"""In a file sorted in pieces, the median backward step in rank is at least this share of the rows.

Noise around a trend takes smaller steps back.
"""
_MOST_RUNS_PER_VALUE = 2
_MOST_CONTROLS = 20
_MOST_CORRELATION = 0.5
_BIN_COUNTS = (5, 25)
_LEAST_BIN_ROWS = 6
_CHANCE = 0.005
_CLEAR_ERRORS = 4
_CHANCE_ERRORS = 2.5


def is_in_blocks(values: np.ndarray) -> bool:
    """Tell whether equal values stand together, as they do in a file that is sorted or grouped by them."""
    codes, counts = np.unique(values, return_inverse=True, return_counts=True)[1:]
    changes = np.count_nonzero(np.diff(codes))
    if changes == 1 and counts.min() > 1:  # However rare one of two values is, chance seldom puts it at an end.
        return True
    changes_by_chance = len(values) - counts @ counts / len(values)
    if changes_by_chance < max(_LEAST_STEPS, 1.5 * changes):
        return False
    return bool(changes < _MOST_RUNS_PER_VALUE * len(counts))


def is_sorted(values: np.ndarray) -> bool:
    """Return whether the values only rise or only fall, apart from a few large jumps back."""
    steps = np.diff(mean_ranks(values[~np.isnan(values)]))
    steps = steps[steps != 0]
    if len(steps) < _LEAST_STEPS:
        return False
    backward = min(steps[steps > 0], -steps[steps < 0], key=len)
    if not len(backward):
        return True
    are_few = len(backward) <= _MOST_RESTARTS * len(steps)
    return bool(are_few and np.median(backward) >= _LEAST_RESTART * len(values))


def is_smooth_function(values: np.ndarray, numbers: np.ndarray, step: int) -> bool:
    """Return whether `values` are a smooth function of `numbers`, and not just random values that were sorted.

    A smooth function has nearly the same slope from one row to the next. Sorted random values have exponential
    spacings, whose log ratio has a median size of 1.1. That shrinks with the root of the number of spacings in
    a step. The rows are every `step`-th row of a table.
    """
    is_present = ~np.isnan(values)
    gaps = np.diff(numbers[is_present])
    slopes = np.abs(np.diff(values[is_present]) / gaps)
    if len(slopes) < _LEAST_STEPS:
        return False
    lower, higher = np.minimum(slopes[1:], slopes[:-1]), np.maximum(slopes[1:], slopes[:-1])
    ratios = np.divide(lower, higher, out=np.zeros(len(lower)), where=higher > 0)
    gaps_per_step = step if np.allclose(gaps, gaps[0]) else max(step, gaps.mean())
    most_change = np.clip(1.1 - 5 / np.sqrt(len(slopes)), 0.5, 0.8)  # Four standard errors below sorted draws.
    return bool(np.median(ratios) > np.exp(-most_change / np.sqrt(gaps_per_step)))


def blocks_of(columns: np.ndarray) -> np.ndarray:
    """Return a block number for each row, where a block is a run of consecutive rows with equal values."""
    changes = (np.diff(np.nan_to_num(columns, nan=np.finfo(float).min / 4), axis=0) != 0).any(axis=1)
    return np.append(0, np.cumsum(changes))


def centred_within(values: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    return values - (np.bincount(blocks, values) / np.bincount(blocks))[blocks]


def jumps_between_blocks(values: np.ndarray, blocks: np.ndarray) -> bool:
    """Return whether the values differ significantly between the blocks, and yet have no trend within them."""
    ranks = mean_ranks(values)
    within, position = (centred_within(each, blocks) for each in (ranks, np.arange(len(ranks), dtype=float)))
    if not within.any():
        return False
    between = len(ranks) * (1 - within.var() / ranks.var())  # Kruskal and Wallis's statistic.
    trend = within @ position / (within.std() * np.linalg.norm(position))
    return bool(between > blocks.max() * _CLEAR_ERRORS**2 and abs(trend) < _CHANCE_ERRORS)


def varies_along(target: np.ndarray, controls: np.ndarray, blocks: np.ndarray, least_share: float) -> bool:
    """Return whether the target's mean or spread changes along the rows within blocks, by an F-test on bins.

    The change has to explain `least_share` of the variance. Strong inputs can hide a weak one, so the residuals
    of a linear fit to the other columns, `controls`, are tested too.
    """
    from scipy.special import fdtrc  # Slow to import.

    ranks = centred_within(mean_ranks(target), blocks)
    residuals = centred_within(_residuals(target, controls), blocks)
    for signal in (ranks, mean_ranks(residuals), mean_ranks(np.abs(residuals))):
        signal = centred_within(signal, blocks)
        if np.allclose(signal, 0) or np.allclose(ranks, 0):
            continue
        for count in _BIN_COUNTS:
            if len(signal) < count * _LEAST_BIN_ROWS:
                continue
            bins = np.arange(len(signal)) * count // len(signal)
            explained = 1 - centred_within(signal, bins).var() / signal.var()
            freedom = max(1, len(signal) - count - blocks.max())
            ratio = explained / (count - 1) / (max(1 - explained, 1e-12) / freedom)
            if explained - count / len(signal) >= least_share and fdtrc(count - 1, freedom, ratio) < _CHANCE:
                return True
    return False


def _residuals(target: np.ndarray, controls: np.ndarray) -> np.ndarray:
    """Return the residuals of a linear regression of the target on the controls that do not trend."""
    controls = controls[:, : min(_MOST_CONTROLS, len(target) // 10)]
    filled = np.ma.masked_invalid(controls)
    scaled = ((filled - filled.mean(axis=0)) / filled.std(axis=0)).filled(0)
    # A control that rises with the rows would take the number's own effect away.
    position = np.linspace(-1, 1, len(target))
    correlations = position @ scaled / (len(target) * position.std())
    design = np.column_stack([np.ones(len(target)), scaled[:, np.abs(correlations) < _MOST_CORRELATION]])
    residuals = target - design @ np.linalg.lstsq(design, target)[0]
    # What an exact fit leaves is rounding error, which grows with the values.
    return residuals if residuals.std() > 1e-9 * target.std() else np.zeros(len(target))
