"""Finds the series whose level has jumped only once, and takes a recent jump out of a history."""

import math
from typing import NamedTuple

import numpy as np

from game.history.panel import Grid, Origins, Panel

NO_JUMP = -1
_LEAST_PERIODS, _MOST_WINDOWS = 6, 30
"""A level is a mean over this many periods or more, and a long history is cut into about so many windows."""
_LEAST_WINDOWS = 4
"""The level's moves must be known over this many windows, to show how far it usually moves."""
_LONE = 3.0
"""A jump is lone if it is this many times any other move of its series' level."""
_LATEST_WINDOWS, _TREND_WINDOWS = 4, 10
"""A jump is recent within so many short windows of the end. The trend is taken from so many."""
_LEAST_POINTS = 2
"""So many points must have kept to the new level. A single one is more often an outlier."""


class _Steps(NamedTuple):
    """For each series, the step in its latest periods that is likeliest under noise of one size."""

    columns: np.ndarray
    """The column of the first period after the step."""
    sizes: np.ndarray
    misfits: np.ndarray
    """The largest distance of a point from the new level, over the size. It is infinite if there is no step."""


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


class RecentJumps(NamedTuple):
    """For each series, its lone jump in the latest periods, as `new level = factor * old level + term`."""

    columns: np.ndarray
    """The column of the first period after the jump, or `NO_JUMP`."""
    factors: np.ndarray
    terms: np.ndarray


def levelled(panel: Panel, cycle: int, inputs: np.ndarray | None = None) -> Panel:
    """Return the panel with the rows before each of the `recent_jumps` moved to their series' new level.

    A forecast would otherwise go back to the old level, or take the jump for a trend or a season. This is the
    prior adjustment for level shifts of X-13ARIMA.

    >>> step = np.array([5.0] * 30 + [8.0] * 3)
    >>> panel = Panel.of(np.zeros(33, int), np.arange(33), step, np.ones(33), count=1)
    >>> np.unique(levelled(panel, 1).target.round(9)).tolist()
    [8.0]
    """
    jumps = recent_jumps(panel, cycle, inputs)
    if (jumps.columns == NO_JUMP).all():
        return panel
    rows = panel.events.rows
    firsts = jumps.columns[panel.series[rows]]
    rows = rows[(firsts != NO_JUMP) & (panel.row_columns[rows] < firsts)]
    series, target = panel.series[rows], panel.target.astype(float)
    target[rows] = jumps.factors[series] * target[rows] + jumps.terms[series]
    return panel.with_target(target)


@np.errstate(all="ignore")
def recent_jumps(panel: Panel, cycle: int, inputs: np.ndarray | None = None) -> RecentJumps:
    """Return the lone jumps in the latest periods, which may be too few for `lone_jumps` to see a new level.

    A positive series jumps by a factor if that fits better. A jump does not count if one of the `inputs`, which
    has a column for each, stepped at the same time.
    """
    window = cycle * math.ceil(_LEAST_PERIODS / cycle)
    cells = panel.targets.cells[:-1]
    added, multiplied = (_latest_steps(cells, window, is_logged) for is_logged in (False, True))
    is_multiplied = multiplied.misfits < added.misfits
    columns = np.where(is_multiplied, multiplied.columns, added.columns)
    has_jumped = is_multiplied | np.isfinite(added.misfits)
    # In a growing series every late move is large, and in a shrinking one it is large for the level.
    for is_logged in (False, True):
        if has_jumped.any():
            has_jumped[has_jumped] = ~_has_rival(cells[has_jumped], columns[has_jumped], window, is_logged)
    if inputs is not None and has_jumped.any():
        for values in inputs.T:
            own = _latest_steps(panel.grid_of(values.astype(float)).cells[:-1], window, is_logged=False)
            has_jumped &= ~(np.isfinite(own.misfits) & (np.abs(own.columns - columns) <= 1))
    factors = np.where(is_multiplied, np.exp(multiplied.sizes), 1)
    return RecentJumps(np.where(has_jumped, columns, NO_JUMP), factors, np.where(is_multiplied, 0, added.sizes))


def _has_rival(cells: np.ndarray, firsts: np.ndarray, window: int, is_logged: bool) -> np.ndarray:
    """Return for each series whether an earlier move comes near the step at `firsts`, or too few are known."""
    changes = _changes(cells, window, is_logged)
    lengths = np.minimum(window, cells.shape[1] - firsts)
    sizes = np.abs(changes.mean(Origins(np.arange(len(cells)), firsts + lengths - 1), lengths))
    moves = np.abs(changes.mean(changes.everywhere, lengths[:, None]))
    is_earlier = (changes.everywhere.columns < firsts[:, None]) & changes.is_known
    is_lone = (sizes > _LONE * np.where(is_earlier, moves, 0).max(axis=1)) & (is_earlier.sum(axis=1) >= window)
    return ~is_lone & changes.is_known.any(axis=1)


def _latest_steps(cells: np.ndarray, window: int, is_logged: bool) -> _Steps:
    """Fit a step to each series' latest periods. It counts if it is abrupt, and the points keep to it."""
    latest = cells[:, -_TREND_WINDOWS * window :]
    changes = _changes(latest, window, is_logged)
    width, series = latest.shape[1], np.arange(len(cells))
    # A step shows in the changes for one window, or until the series ends.
    starts = np.arange(max(0, width - _LATEST_WINDOWS * window), width)
    lengths = np.minimum(window, width - starts)
    means = changes.mean(Origins(series[:, None], starts + lengths - 1), lengths)
    best = np.nan_to_num(np.abs(means) * np.sqrt(lengths)).argmax(axis=1)
    firsts, sizes = starts[best], means[series, best]

    columns = changes.everywhere.columns
    is_after = (columns >= firsts[:, None]) & (columns < firsts[:, None] + window) & changes.is_known
    misfits = np.where(is_after, np.abs(changes.cells / sizes[:, None] - 1), 0).max(axis=1)
    before = changes.mean(Origins(series, firsts - 1), _LEAST_POINTS)
    after = changes.mean(Origins(series, np.minimum(firsts + _LEAST_POINTS, width) - 1), _LEAST_POINTS)
    is_step = (misfits < 0.5) & ((after - before) / sizes > 2 / 3) & (is_after.sum(axis=1) >= _LEAST_POINTS)
    return _Steps(firsts + cells.shape[1] - width, sizes, np.where(is_step, misfits, np.inf))


def _changes(cells: np.ndarray, window: int, is_logged: bool) -> Grid:
    """Return each value's change over a window of whole cycles, less its series' median change.

    A series that is not always positive has no changes in logarithms.
    """
    if is_logged:
        cells = np.where((cells <= 0).any(axis=1, keepdims=True), np.nan, np.log(cells))
    changes = cells - Grid(cells).lagged(window)
    middles = np.count_nonzero(~np.isnan(changes), axis=1, keepdims=True) // 2
    return Grid(changes - np.take_along_axis(np.sort(changes, axis=1), middles, axis=1))
