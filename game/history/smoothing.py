"""Classical forecasts of all series at once: exponential smoothing, Theta, and TSB for intermittent demand.

Each method runs a grid of parameters side by side, and takes the mean of their forecasts under Akaike weights
(Kolassa, "Combining exponential smoothing forecasts using Akaike weights", 2011). `history` has a row for each
series and a column for each period, with NaN where one is missing, and ends at the forecast origin.
"""

from dataclasses import dataclass
from itertools import product
from typing import Literal, NamedTuple

import numpy as np

from game.history.panel import Grid, Origins

Seasonality = Literal["none", "additive", "multiplicative"]
_ALPHAS = (0.03, 0.1, 0.2, 0.35, 0.55, 0.8, 1.0)
_TRENDS = ((0.0, 0.0), (0.0, 1.0), (0.05, 0.98), (0.15, 0.9), (0.5, 0.8))
"""Pairs of the trend's smoothing and its damping. The first is no trend, and the second a constant drift."""
_GAMMAS = (0.0, 0.3)
_TSB_RATES = (0.02, 0.05, 0.1, 0.2, 0.35)
_TEMPERATURE = 2.0
"""Differences in AICc are divided by this. The best fit one step ahead is often not the best further ahead."""
_LEAST_FACTOR = 0.01
_START_PERIODS = 6


class Parameters(NamedTuple):
    """The smoothing of the level, the trend and the season, and the damping, with an entry for each variant.

    As in Holt's form of the method, `beta` is a share of the level's change, and `gamma` of what that leaves.
    """

    alpha: np.ndarray
    beta: np.ndarray
    phi: np.ndarray
    gamma: np.ndarray


@dataclass(frozen=True)
class States:
    """The states of exponential smoothing. The last two axes are the variants and the series."""

    level: np.ndarray
    trend: np.ndarray
    season: np.ndarray
    """The seasonal state of each phase. A column of the history has the phase `column % len(season)`."""


def smoothed(
    history: np.ndarray, start: States, parameters: Parameters, seasonality: Seasonality, weights: np.ndarray
) -> tuple[States, np.ndarray]:
    """Run the damped Holt-Winters recursions. Return the last states and the summed squared errors.

    Each series begins from `start` at its first known period. An error is multiplied by its cell of `weights`.
    """
    alpha, beta, phi, gamma = (each.astype(history.dtype)[:, None] for each in parameters)
    beta, gamma = alpha * beta, (1 - alpha) * gamma
    shape = len(alpha), len(history)
    level, trend, squares = (np.zeros(shape, history.dtype) for _ in range(3))
    season = np.broadcast_to(start.season, (len(start.season), *shape)).astype(history.dtype, order="C")
    grid = Grid(history)
    first_columns = set(grid.starts.tolist())
    columns = (np.ascontiguousarray(each.T, history.dtype) for each in (history, grid.is_known, weights))
    for column, (values, is_known, weight) in enumerate(zip(*map(np.nan_to_num, columns), strict=True)):
        if column in first_columns:
            np.copyto(level, start.level, where=grid.starts == column, casting="same_kind")
            np.copyto(trend, start.trend, where=grid.starts == column, casting="same_kind")
        trend *= phi
        level += trend
        phase = season[column % len(season)]
        if seasonality == "multiplicative":
            errors = (values - level * phase) * is_known
            surprise = errors / phase
            phase += gamma * errors / np.maximum(level, _LEAST_FACTOR)
            np.maximum(phase, _LEAST_FACTOR, out=phase)
        elif seasonality == "additive":
            surprise = errors = (values - level - phase) * is_known
            phase += gamma * errors
        else:
            surprise = errors = (values - level) * is_known
        level += alpha * surprise
        trend += beta * surprise
        errors *= weight
        squares += errors * errors
    return States(level, trend, season), squares


class _Scaled:
    """Series on a scale of about one, where single precision is enough, with their seasonal decomposition."""

    def __init__(self, history: np.ndarray, cycle: int) -> None:
        self.history = history
        self.cycle = cycle
        self.counts = (~np.isnan(history)).sum(axis=1)
        self.is_positive: np.ndarray = np.count_nonzero(history <= 0, axis=1) == 0
        self.mean = known_mean(history)
        self.moving = _centred_mean(history, cycle if cycle > 1 else 5)
        # The errors of a positive series grow with its level. All variants share these weights, so that their
        # likelihoods can be compared.
        self.weights = np.where(self.is_positive[:, None], self.mean[:, None] / self.moving, 1)

    def season(self, seasonality: Seasonality) -> tuple[np.ndarray, np.ndarray]:
        """Return each series' seasonal indices by phase, and the number of parameters that they amount to.

        They are shrunk towards no season as far as noise explains them, as by James and Stein.
        """
        if seasonality == "none":
            return np.zeros((len(self.history), 1)), np.zeros(len(self.history))
        deviations = self.history - self.moving
        if seasonality == "multiplicative":
            deviations = np.where(self.is_positive[:, None], deviations / self.moving, 0)
        padding = (0, 0), (0, -deviations.shape[1] % self.cycle)
        by_cycle = np.pad(deviations, padding, constant_values=np.nan).reshape(len(deviations), -1, self.cycle)
        indices = known_mean(by_cycle)
        phases = np.maximum((~np.isnan(by_cycle)).any(axis=1).sum(axis=1), 1)
        noise = np.nansum((by_cycle - indices[:, None]) ** 2, axis=(1, 2)) / np.maximum(self.counts - phases, 1)
        indices -= indices.mean(axis=1, keepdims=True)
        signal = (indices**2).sum(axis=1) / phases
        trust = np.nan_to_num(np.clip(1 - noise * phases / self.counts / signal, 0, 1))
        trust *= self.counts >= 1.5 * phases
        indices *= trust[:, None]
        if seasonality == "multiplicative":
            indices = np.maximum(1 + indices, _LEAST_FACTOR)
        return indices, trust * (phases - 1)

    def adjusted(self, indices: np.ndarray, seasonality: Seasonality) -> np.ndarray:
        season = indices[:, np.arange(self.history.shape[1]) % indices.shape[1]]
        return self.history / season if seasonality == "multiplicative" else self.history - season


def exponential_smoothing(history: np.ndarray, cycle: int, steps: int, trend: bool = True) -> np.ndarray:
    """Return the forecasts for 1 to `steps` periods ahead, averaged over trends, seasons and rates."""
    scaled = _Scaled(history, cycle)
    kinds: list[Seasonality] = ["none"]
    if cycle > 1:
        kinds += ["additive", "multiplicative"] if scaled.is_positive.any() else ["additive"]
    forecasts, criteria = zip(*(_variants(scaled, kind, steps, trend) for kind in kinds), strict=True)
    # Each kind is one candidate, whose likelihood is the mean over its grid.
    return np.einsum("ks,ksh->sh", _akaike_weights(np.array(criteria)), np.array(forecasts))


def _variants(
    scaled: _Scaled, seasonality: Seasonality, steps: int, trend: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean forecasts of the variants with one kind of season, and the AICc of that mixture."""
    gammas = (0.0,) if seasonality == "none" else _GAMMAS
    listed = product(_ALPHAS, _TRENDS if trend else _TRENDS[:1], gammas)
    grid = Parameters(*np.array([(alpha, beta, phi, gamma) for alpha, (beta, phi), gamma in listed]).T)
    indices, seasonal_parameters = scaled.season(seasonality)
    adjusted = scaled.adjusted(indices, seasonality)
    is_multiplicative = seasonality == "multiplicative"
    centre = np.zeros(len(adjusted)) if is_multiplicative else scaled.mean
    unit = _or_one(np.abs(scaled.mean) if is_multiplicative else known_mean(np.abs(adjusted - centre[:, None])))
    slope = _slope(adjusted) / unit * (grid.phi > 0)[:, None]
    level = (_first_mean(adjusted) - centre) / unit - slope * (
        np.minimum(_START_PERIODS, scaled.counts) + 1
    ) / 2
    start = States(level, slope, (indices if is_multiplicative else indices / unit[:, None]).T[:, None])
    history = ((scaled.history - centre[:, None]) / unit[:, None]).astype(np.float32)
    states, squares = smoothed(history, start, grid, seasonality, scaled.weights)

    sizes = 3 + 2 * (grid.phi > 0) + (grid.beta > 0) + (grid.gamma > 0)
    criteria = _aicc(squares * unit**2, scaled.counts, sizes[:, None] + seasonal_parameters)
    weights = _akaike_weights(criteria)
    states = States(*(np.nan_to_num(each) for each in (states.level, states.trend, states.season)))
    damped = np.cumsum(grid.phi[:, None] ** np.arange(1, steps + 1), axis=1)
    line = (weights * states.level).sum(axis=0)[:, None] + (weights * states.trend).T @ damped
    phases = (history.shape[1] + np.arange(steps)) % len(states.season)
    season = np.einsum("vs,pvs->sp", weights, states.season)[:, phases]
    forecasts = centre[:, None] + unit[:, None] * (line * season if is_multiplicative else line + season)
    best = criteria.min(axis=0)
    mixture = best - 2 * _TEMPERATURE * np.log(np.exp((best - criteria) / (2 * _TEMPERATURE)).mean(axis=0))
    return forecasts, np.where(is_multiplicative & ~scaled.is_positive, np.inf, mixture)


def theta(history: np.ndarray, cycle: int, steps: int, drift: float = 0.5) -> np.ndarray:
    """Return the Theta method's forecasts: simple smoothing with half the slope of the series' straight line.

    That form is Hyndman and Billah's (2003). The season is taken out first, and put back afterwards.
    """
    scaled = _Scaled(history, cycle)
    factors, terms = np.ones((len(history), 1)), np.zeros((len(history), 1))
    if cycle > 1:
        factors = scaled.season("multiplicative")[0]
        terms = scaled.season("additive")[0] * ~scaled.is_positive[:, None]
    phases = np.arange(history.shape[1] + steps) % factors.shape[1]
    past, future = np.split(phases, [history.shape[1]])
    adjusted = history / factors[:, past] - terms[:, past] - scaled.mean[:, None]
    alphas = np.array(_ALPHAS)
    zeros = np.zeros_like(alphas)
    start = States(_first_mean(adjusted), np.zeros(len(history)), np.zeros((1, 1, 1)))
    states, squares = smoothed(adjusted, start, Parameters(alphas, zeros, zeros, zeros), "none", scaled.weights)
    weights = _akaike_weights(_aicc(squares, scaled.counts, 3))
    # A smoothed level lags behind a trend by so many periods.
    behind = (1 - (1 - alphas[:, None]) ** scaled.counts) / alphas[:, None] - 1
    ahead = (weights * behind).sum(axis=0)[:, None] + np.arange(1, steps + 1)
    level = scaled.mean + (weights * states.level).sum(axis=0)
    line = level[:, None] + drift * _slope(adjusted)[:, None] * ahead
    return line * factors[:, future] + terms[:, future]


def intermittent(history: np.ndarray, steps: int, is_median: bool = False) -> np.ndarray:
    """Return the forecasts of Teunter, Syntetos and Babai (2011): the chance of a demand times its size.

    With `is_median`, the forecast is zero unless a demand is more likely than not.
    """
    chance_rate, size_rate = np.array(list(product(_TSB_RATES, _TSB_RATES[1::2]))).T[:, :, None]
    is_known = ~np.isnan(history)
    has_demand = is_known & (history != 0)
    chance = np.tile(has_demand.sum(axis=1) / np.maximum(is_known.sum(axis=1), 1), (len(chance_rate), 1))
    size = np.tile(known_mean(np.where(has_demand, history, np.nan)), (len(chance_rate), 1))
    squares = np.zeros(size.shape)
    for values, known, demanded in zip(np.nan_to_num(history).T, is_known.T, has_demand.T, strict=True):
        squares += known * (values - chance * size) ** 2
        chance += chance_rate * known * (demanded - chance)
        size += size_rate * demanded * (values - size)
    weights = _akaike_weights(_aicc(squares, is_known.sum(axis=1), 3))
    forecasts = (weights * chance * size).sum(axis=0)
    if is_median:
        forecasts *= (weights * chance).sum(axis=0) > 0.5
    return np.tile(forecasts[:, None], steps)


def _aicc(squares: np.ndarray, counts: np.ndarray, parameters: np.ndarray | int) -> np.ndarray:
    """Return the corrected Akaike criterion. It stays finite, so that short series get an answer."""
    correction = 2 * parameters * (parameters + 1) / np.maximum(counts - parameters - 1, 0.5)
    variances = np.clip(np.nan_to_num(squares / np.maximum(counts, 1), nan=np.inf), 1e-300, 1e300)
    return counts * np.log(variances) + 2 * parameters + correction


def _akaike_weights(criteria: np.ndarray) -> np.ndarray:
    likelihoods = np.exp((criteria.min(axis=0) - criteria) / (2 * _TEMPERATURE))
    return likelihoods / likelihoods.sum(axis=0)


def known_mean(values: np.ndarray) -> np.ndarray:
    """Return the means over the second axis without the missing values, or zero where all are missing."""
    return np.nansum(values, axis=1) / np.maximum((~np.isnan(values)).sum(axis=1), 1)


def _or_one(scales: np.ndarray) -> np.ndarray:
    return np.where(scales > 0, scales, 1)


def _first_mean(history: np.ndarray) -> np.ndarray:
    return known_mean(np.where((~np.isnan(history)).cumsum(axis=1) <= _START_PERIODS, history, np.nan))


def _slope(history: np.ndarray) -> np.ndarray:
    """Return the slope of each series' least-squares line."""
    columns = np.where(np.isnan(history), np.nan, np.arange(history.shape[1]))
    columns -= known_mean(columns)[:, None]
    return known_mean(columns * (history - known_mean(history)[:, None])) / _or_one(known_mean(columns**2))


def _centred_mean(history: np.ndarray, length: int) -> np.ndarray:
    """Return the moving mean of `length` periods around each one. Near either end, the window stays inside."""
    grid = Grid(history)
    series, columns = grid.everywhere
    means = []
    for reach in (length // 2, (length - 1) // 2):  # An even length has two middles.
        ends = np.minimum(np.maximum(columns + reach, grid.starts[:, None] + length - 1), history.shape[1] - 1)
        means.append(grid.mean(Origins(series, ends), length))
    return (means[0] + means[1]) / 2
