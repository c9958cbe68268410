"""Finds the series whose level has jumped once, and never otherwise."""

import math

import numpy as np

from game.history.panel import Grid

NO_JUMP = -1
_LEAST_PERIODS, _MOST_WINDOWS = 6, 30
"""A level is a mean over this many periods or more, and a long history is cut into about so many windows."""
_LEAST_WINDOWS = 4
"""The level's moves must be known over this many windows, to show how far it usually moves."""
_LONE = 3.0
"""A jump is lone if it is this many times any other move of its series' level."""


def lone_jumps(grid: Grid, cycle: int) -> np.ndarray:
    """Return for each series the column of the first period after its lone jump, or `NO_JUMP`.

    A level is a mean over whole cycles. A peak is no lone jump once it is over, since its rise and its fall are
    equally large.

    >>> lone_jumps(Grid(np.array([np.arange(60) >= 40, np.arange(60) == 40], dtype=float)), 1).tolist()
    [40, -1]
    """
    window = cycle * math.ceil(max(_LEAST_PERIODS, grid.cells.shape[1] / _MOST_WINDOWS) / cycle)
    columns = grid.everywhere.columns
    is_whole = columns >= grid.starts[:, None] + window - 1
    levels = Grid(np.where(is_whole, grid.mean(grid.everywhere, window), np.nan))
    moves = levels.cells - levels.lagged(window)
    counts = np.count_nonzero(~np.isnan(moves), axis=1)
    trends = (np.nansum(moves, axis=1) / np.maximum(counts, 1))[:, None]

    sizes = np.nan_to_num(np.abs(moves - trends))
    is_near_largest = np.abs(columns - sizes.argmax(axis=1)[:, None]) < window
    is_lone = sizes.max(axis=1) > _LONE * np.where(is_near_largest, 0, sizes).max(axis=1)

    changes = is_near_largest * np.nan_to_num(np.abs(grid.cells - grid.lagged(window) - trends))
    firsts = (changes > changes.max(axis=1, keepdims=True) / 2).argmax(axis=1)
    return np.where(is_lone & (counts >= _LEAST_WINDOWS * window), firsts, NO_JUMP)
