"""Finds the seasonal cycle of a time series, from the calendar or from how the target repeats."""

import numpy as np

from game.expressions.expression import Expression, constant

_DAYS_A_YEAR = 365.2425
_LONGEST_PERIOD = 60
_MOST_ROWS = 20_000
_LEAST_PAIRS = 8
_DIP = 0.8
"""A lag is a seasonal period if changes over it are at most this share of those half a period off."""


def season_of(
    time: Expression, is_date: bool, times: np.ndarray, series: np.ndarray, target: np.ndarray
) -> tuple[Expression, int] | None:
    """Return an expression for a row's position in the seasonal cycle, and the time points in a cycle.

    Dates get a daily, weekly or yearly cycle, depending on their spacing. For other times the cycle is detected
    in the target. Return None if there is no cycle.
    """
    moments = np.unique(times)
    if len(moments) < 3:
        return None
    step = float(np.median(np.diff(moments)))

    def cycle(step: float, period: float) -> tuple[Expression, int]:
        steps = Expression(
            "divide", Expression("subtract", time, constant(moments[0] - step / 2)), constant(step)
        )
        return Expression("floor", Expression("mod", steps, constant(period))), round(period)

    if not is_date:
        period = _period(np.round((times - moments[0]) / step), series, target)
        return cycle(step, period) if period else None
    if step < 0.4:
        return cycle(max(step, 1 / 24), round(1 / max(step, 1 / 24)))
    if step < 4:
        return cycle(1, 7)
    if step < 20:
        return cycle(step, _DAYS_A_YEAR / step)
    return (Expression("month", time), round(365 / step)) if step < 200 else None


def _period(steps: np.ndarray, series: np.ndarray, target: np.ndarray) -> int:
    """Return the seasonal period in time steps, or 0 if there is none.

    The period is the shortest lag over which the series change clearly less than over half that lag, and than
    over one and a half times that lag.
    """
    cells, firsts = np.unique(series * (steps.max() + 2 * _LONGEST_PERIOD) + steps, return_index=True)
    cells = cells[-_MOST_ROWS:]
    values = target[firsts[-_MOST_ROWS:]]
    spreads = np.full(_LONGEST_PERIOD * 3 // 2 + 2, np.nan)
    for lag in range(1, len(spreads)):
        later = cells.searchsorted(cells + lag) % len(cells)
        is_there = cells[later] == cells + lag
        if is_there.sum() >= max(_LEAST_PAIRS, len(cells) / 4):
            changes = (values[later] - values)[is_there]
            spreads[lag] = np.abs(changes - np.median(changes)).mean()
    lags = np.arange(2, _LONGEST_PERIOD + 1)
    dips = np.nan_to_num(spreads[lags] / np.minimum(spreads[lags // 2], spreads[lags + lags // 2]), nan=np.inf)
    dips[spreads[lags] > np.minimum(spreads[lags - 1], spreads[lags + 1])] = np.inf
    return int(lags[np.argmax(dips <= min(_DIP, 1.2 * dips.min()))]) if dips.min() <= _DIP else 0
