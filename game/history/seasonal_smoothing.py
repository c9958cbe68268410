"""Robust exponential smoothing of a level and two nested seasons, such as the day and the week.

The recursions are Taylor's ("Short-term electricity demand forecasting using double seasonal exponential
smoothing", 2003), with errors clipped as by Gelper, Fried and Croux (2010), so that a holiday or an outage does
not enter the season. A grid of rates runs side by side, and is weighted by its errors over the whole horizon.
The error one step ahead would choose a level that follows every wiggle, which in hourly rows is ruinous.

`history` has a row for each series and a column for each period, with NaN where one is missing, and ends at the
forecast origin.
"""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np

from game.history.panel import Grid
from game.history.smoothing import known_mean

_LEVEL_RATES = (0.02, 0.08, 0.2, 0.5)
_SLOW_LEVEL_RATES = (0.003, 0.02, 0.08, 0.3)
_LONGEST_FOR_FAST_LEVELS = 12
"""A level under a season of more periods than this gets the slow rates."""
_LONE_SEASON_RATES = (0.0, 0.03, 0.1, 0.25, 0.5)
_SHORT_SEASON_RATES = (0.03, 0.15, 0.4, 0.8)
_LONG_SEASON_RATES = (0.0, 0.15, 0.4, 0.8)
"""A variant whose rate is zero does not have that season."""
_CARRIED = ((0.0, 0.0), (0.7, 0.6), (0.8, 0.93))
"""Pairs of the share of the latest error that a forecast carries on, and the factor on that for each step."""
_STEPS_CARRIED = 250
"""After this many steps, nothing is left of the latest error, and the forecasts repeat with the long season."""
_CLIP = 2.5
"""An error moves the states as if it were at most this many times the usual error."""
_USUAL_ERROR_RATE = 0.05
_SHARPNESS = 24
"""A variant's weight is its mean absolute error to the minus this power, so 3% more error halves it."""
_GOLDEN_RATIO = (5**0.5 - 1) / 2


class Seasons(NamedTuple):
    """The periods in each season. The short one divides the long one, and is 1 if there is only one."""

    short: int
    long: int


class Rates(NamedTuple):
    """The shares of an error by which each state moves, as columns with a row for each variant."""

    level: np.ndarray
    short: np.ndarray
    long: np.ndarray


def seasonal_smoothing(history: np.ndarray, seasons: Seasons, horizon: int, steps: int) -> np.ndarray:
    """Return the forecasts for 1 to `steps` periods ahead."""
    # Each step takes memory for every variant of every series, which is gigabytes for a horizon of years.
    forecasts = _forecasts(history, seasons, horizon, min(steps, _STEPS_CARRIED + seasons.long))
    places = np.arange(steps)
    places[_STEPS_CARRIED:] = _STEPS_CARRIED + (places[_STEPS_CARRIED:] - _STEPS_CARRIED) % seasons.long
    return forecasts[:, places]


def _forecasts(history: np.ndarray, seasons: Seasons, horizon: int, steps: int) -> np.ndarray:
    """Return the weighted mean of all variants' forecasts. Positive series are also smoothed as logarithms."""
    mean = known_mean(history)[:, None]
    spread = known_mean(np.abs(history - mean))[:, None]
    spread = np.where(spread > 0, spread, 1)
    plain, errors = _backtested((history - mean) / spread, lambda values: values, seasons, horizon, steps)
    forecasts, least_errors = _combined(plain, errors)
    forecasts = mean + spread * forecasts

    positive = np.flatnonzero(~(history <= 0).any(axis=1))
    if len(positive):
        logs = np.log(history[positive] / mean[positive])
        of_logs, least_of_logs = _combined(*_backtested(logs, np.exp, seasons, horizon, steps))
        both = np.array([forecasts[positive], mean[positive] * of_logs])
        errors = np.array([(least_errors * spread[:, 0])[positive], least_of_logs * mean[positive, 0]])
        forecasts[positive] = _combined(both, errors)[0]
    return forecasts


def _combined(forecasts: np.ndarray, errors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each series' weighted mean forecast and its least error. The first axis is the variants."""
    least = errors.min(axis=0)
    weights = np.where(errors > least, least / errors, 1) ** _SHARPNESS
    return np.einsum("vs,vsh->sh", weights / weights.sum(axis=0), forecasts), least


def _grid_of_rates(seasons: Seasons) -> Rates:
    first_season = seasons.short if seasons.short > 1 else seasons.long
    levels = _LEVEL_RATES if first_season <= _LONGEST_FOR_FAST_LEVELS else _SLOW_LEVEL_RATES
    if seasons.short > 1:
        listed = list(product(levels, _SHORT_SEASON_RATES, _LONG_SEASON_RATES))
    else:
        listed = list(product(levels, [0.0], _LONE_SEASON_RATES if seasons.long > 1 else [0.0]))
    return Rates(*np.array(listed, np.float32).T[:, :, None])


class Smoother:
    """The states of every variant for every series, which start from each series' first long season."""

    def __init__(self, history: np.ndarray, seasons: Seasons, rates: Rates) -> None:
        self._seasons = seasons
        self._rates = rates
        self._has_long = rates.long > 0
        grid, variants = Grid(history), len(rates.level)
        self._starts = grid.starts.astype(np.float32)
        # The first long season, in which a column has the phase `column % seasons.long`.
        columns = grid.starts[:, None] + (np.arange(seasons.long) - grid.starts[:, None]) % seasons.long
        padded = np.pad(history, ((0, 0), (0, seasons.long)), constant_values=np.nan)
        first = np.take_along_axis(padded, columns, axis=1)
        level = known_mean(first)
        short = known_mean((first - level[:, None]).reshape(len(history), -1, seasons.short))
        long = np.nan_to_num(first - level[:, None] - np.tile(short, seasons.long // seasons.short))
        changes = np.abs(history - grid.lagged(seasons.short if seasons.short > 1 else seasons.long))

        self._level = np.tile(level.astype(np.float32), (variants, 1))
        self._short = np.tile(short.T[:, None].astype(np.float32), (1, variants, 1))
        self._long = np.ascontiguousarray(long.T[:, None] * self._has_long, np.float32)
        self._usual_error = np.tile(known_mean(changes).astype(np.float32), (variants, 1))

    def expected(self, column: int | np.ndarray) -> np.ndarray:
        """Return what the present states give for this column, by variant and series."""
        return self._level + self._short[column % self._seasons.short] + self._long[column % self._seasons.long]

    def update(self, column: int, values: np.ndarray, is_known: np.ndarray) -> np.ndarray:
        """Move the states on by one period, and return that period's errors."""
        rates, seasons = self._rates, self._seasons
        errors = (values - self.expected(column)) * is_known
        limit = _CLIP * self._usual_error
        left = np.minimum(np.maximum(errors, -limit), limit)
        self._usual_error += (np.abs(errors) - self._usual_error) * (np.float32(_USUAL_ERROR_RATE) * is_known)
        # Each state takes its share of what the states before it have left.
        self._level += rates.level * left
        left *= 1 - rates.level
        self._short[column % seasons.short] += rates.short * left
        left *= 1 - rates.short
        # At first the long season is a plain mean of its repeats, so that it soon forgets its noisy start.
        repeats = np.maximum((column - self._starts) // seasons.long + 1, 1)
        self._long[column % seasons.long] += np.maximum(rates.long, self._has_long / repeats) * left
        return errors


def _backtested(
    history: np.ndarray,
    restored: Callable[[np.ndarray], np.ndarray],
    seasons: Seasons,
    horizon: int,
    steps: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the forecasts by variant, series and step, and the summed absolute errors by variant and series.

    Both are in the units that `restored` gives. From each period, one forecast is scored, and these go evenly
    through the steps of the horizon. Recent errors count most.
    """
    width = history.shape[1]
    smoother = Smoother(history, seasons, _grid_of_rates(seasons))
    is_known = np.ascontiguousarray(~np.isnan(history.T))
    values = np.ascontiguousarray(np.nan_to_num(history.T), np.float32)
    actual = restored(values)
    shares, factors = np.array(_CARRIED).T
    powers = np.arange(max(steps, horizon) + 1)[:, None]
    carried = (shares * factors**powers).astype(np.float32)[:, :, None, None]

    origins = np.arange(width)
    ahead = 1 + (origins * _GOLDEN_RATIO % 1 * min(horizon, max(1, width // 2))).astype(int)
    # The states began from the first long season, so their errors within it would be too small.
    is_scored = origins[:, None] >= Grid(history).starts + seasons.long - 1
    recency = (0.5 ** ((width - origins) / max(width / 3, 2 * horizon))).astype(np.float32)
    sums = np.zeros((len(_CARRIED), *smoother.expected(0).shape), np.float32)
    for origin, step in enumerate(ahead.tolist()):
        errors = smoother.update(origin, values[origin], is_known[origin])
        later = origin + step
        if later < width and origin >= seasons.long - 1:
            forecasts = restored(smoother.expected(later) + carried[step] * errors)
            sums += np.abs(forecasts - actual[later]) * (
                recency[origin] * (is_scored[origin] & is_known[later])
            )

    forecasts = restored(smoother.expected(width + np.arange(steps))[:, None] + carried[1 : steps + 1] * errors)
    by_variant = forecasts.reshape(steps, -1, len(history)).transpose(1, 2, 0)
    return by_variant, sums.reshape(-1, len(history)).astype(float)
