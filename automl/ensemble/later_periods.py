"""Carries the estimated loss from the held-out periods over to the period after the table.

Growing series make larger errors than they did in the folds, and so do some times of the year. And the next
period is one more draw from periods that differ, so its loss is far less certain than its rows suggest.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from automl.ensemble.estimate import Estimate
from automl.validation.drift import MOST_GROWTH
from automl.validation.origins import RollingOrigins, fold_numbers
from automl.validation.scorer import Scorer
from game.dataset import Dataset
from game.history.calendar import DAYS_A_YEAR
from game.history.statistics import SeriesStatistics
from game.losses import AbsoluteError, SquaredError
from game.splitting import Split, period_starts

_FEWEST_PERIODS = 4
"""Unless they are a forecast's, fewer folds than this are cut into shorter periods."""
_PRIOR_PERIODS, _PRIOR_PERIODS_OF_SERIES = 2, 4
"""A few periods can agree by chance, so the usual variation counts as much as this many further periods."""
_SAMPLING_SHARE_OF_SERIES = 0.5
"""The usual variation of series has some of their sampling variance in it, so only this share is added."""
_USUAL_VARIATION = 0.08
"""The usual standard deviation of the loss between periods, as a share of the loss."""
_VARIATION_OF_ONE_SERIES = 0.3
"""That of a single series' loss, beyond it. Over many series it averages out."""
_NAIVE_SHARE = 0.3
"""A model's loss varies about this share as much as that of the naive forecast did over earlier horizons."""
_MOST_HORIZONS = 12
_DOUBTED_GROWTH = 0.5
"""This share of the allowance for growth is added to the standard error."""
_MOST_YEARS = 4
_SEASONAL_SHARE = 0.7
"""A model foresees some of a hard season, so its loss moves as this power of the naive forecast's."""
_POWER_OF_A_RANDOM_WALK = 0.5


@dataclass(frozen=True, eq=False)
class HeldOutPeriods:
    """A model's held-out rows in time order, divided into periods."""

    rows: np.ndarray
    """The rows of the table that were held out."""
    periods: np.ndarray
    """For each of them, its period, numbered from the latest. For a forecast, that is its fold."""
    scorer: Scorer
    predictions: np.ndarray
    origins: RollingOrigins | None

    @staticmethod
    def of(
        data: Dataset,
        scorer: Scorer,
        predictions: np.ndarray,
        folds: Sequence[Split],
        origins: RollingOrigins | None,
    ) -> "HeldOutPeriods":
        """`scorer` and `predictions` are of all rows of `data`, with NaN for a row that was never held out."""
        assert data.times is not None
        rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
        periods = fold_numbers(folds, len(data))[rows]
        if not origins and len(np.unique(periods)) < _FEWEST_PERIODS:
            times = data.times[rows]
            later = period_starts(times, _FEWEST_PERIODS).searchsorted(times, side="right")
            periods = later.max() - later
        return HeldOutPeriods(rows, periods, scorer.of(rows), predictions[rows], origins)

    @property
    def are_series(self) -> bool:
        """Whether the rows are those of a forecast with one row for a series and a period, and not events."""
        return self.origins is not None and self.origins.panel.has_one_row_a_period

    def places_by_period(self) -> list[np.ndarray]:
        """Return the positions among the held-out rows of each period's rows, the latest period first."""
        return [np.flatnonzero(self.periods == period) for period in np.unique(self.periods)]


def for_the_next_period(estimate: Estimate, held: HeldOutPeriods, knows_horizon: bool) -> Estimate:
    """Return the estimate for the period after the table, given the one for rows like the held-out ones."""
    scorer, predictions = held.scorer, held.predictions
    growth = 1.0
    if held.origins and not scorer.metric.is_scaled:
        factors = _growth_since_each_fold(held.origins)[held.periods]
        before = scorer.loss(predictions)
        scorer, predictions = replace(scorer, target=scorer.target * factors), predictions * factors[:, None]
        after = scorer.loss(predictions)
        growth = after / before if before > 0 and after > 0 else 1.0
    season = _factor_for_the_time_of_year(held)
    growth *= season
    loss = estimate.loss * growth

    places = held.places_by_period()
    losses = season * np.array([scorer.of(own).loss(predictions[own]) for own in places])
    masses = np.array([scorer.weights_in_metric[own].sum() for own in places])
    is_known = np.isfinite(losses)
    losses, shares = losses[is_known], masses[is_known] / masses[is_known].sum()
    usual = _usual_variation(held) * loss
    squares = float(np.sum((losses - losses.mean()) ** 2)) if len(losses) else 0.0
    prior = _PRIOR_PERIODS_OF_SERIES if held.are_series else _PRIOR_PERIODS
    between = (squares + prior * usual**2) / (max(len(losses) - 1, 0) + prior)
    # The next period varies by itself, and so does the mean of the held-out ones.
    variance = between * (1 + shares @ shares)
    sampling = np.nan_to_num(estimate.error * growth) ** 2
    variance += _SAMPLING_SHARE_OF_SERIES * sampling if held.are_series else sampling
    variance += (_DOUBTED_GROWTH * math.log(growth) * loss) ** 2
    if not knows_horizon:
        variance += (_doubt_of_the_horizon(held) * loss) ** 2
    return Estimate(loss, math.sqrt(variance), estimate.margin * growth, estimate.constant_loss * growth)


def _doubt_of_the_horizon(held: HeldOutPeriods) -> float:
    """Return by what share a forecast's loss is uncertain because the user has not said how far it will go.

    That may be half or twice the default horizon. The loss is taken to grow as a power of the steps ahead.
    """
    origins = held.origins
    if not (origins and held.are_series):
        return 0.0
    steps = origins.steps_ahead[held.rows]
    halves = np.flatnonzero(steps <= steps.mean()), np.flatnonzero(steps > steps.mean())
    power = float(np.nan_to_num(origins.present.wandering, nan=_POWER_OF_A_RANDOM_WALK))
    if len(halves[1]):
        near, far = (held.scorer.of(half).loss(held.predictions[half]) for half in halves)
        if not 0 < near < far:
            return 0.0
        power = min(math.log(far / near) / math.log(steps[halves[1]].mean() / steps[halves[0]].mean()), 1.0)
    return (2**power - 0.5**power) / 2


def _growth_since_each_fold(origins: RollingOrigins) -> np.ndarray:
    """Return for each fold how many times larger its series' errors would be now.

    Errors grow with a series' level if its noise is a share of it, and otherwise do not. Its recent changes
    show which, but are noisier than the level. So the factor is the geometric mean of the growth of both.
    """
    now, panel = origins.present, origins.panel
    factors = []
    for (_, scored), then in zip(origins.folds, origins.pasts, strict=True):
        series = np.unique(panel.series[scored])
        of_level = _ratio_of_sizes(now.levels[series], then.levels[series])
        noises = (each.spreads if each.has_events else each.recent_changes for each in (now, then))
        of_noise = _ratio_of_sizes(*(each[series] for each in noises))
        if now.has_events and origins.data.shape.lowest_target < 0:  # Their mean may be near zero.
            of_level = 1.0
        factors.append(math.sqrt(of_level * of_noise))
    return np.clip(factors, 1 / MOST_GROWTH, MOST_GROWTH)


def _ratio_of_sizes(now: np.ndarray, then: np.ndarray) -> float:
    is_known = np.isfinite(now + then)
    new, old = np.linalg.norm(now[is_known]), np.linalg.norm(then[is_known])
    return float(new / old) if new and old else 1.0


def _usual_variation(held: HeldOutPeriods) -> float:
    """Return by what share the loss would be expected to vary between periods, before the folds are seen."""
    origins = held.origins
    if not (origins and held.are_series):
        return _USUAL_VARIATION
    naive = _variation_of_the_naive_forecast(origins.present, held.scorer)
    single = _VARIATION_OF_ONE_SERIES / math.sqrt(_effective_series(origins, held))
    return math.hypot(_USUAL_VARIATION, single, _NAIVE_SHARE * naive)


def _effective_series(origins: RollingOrigins, held: HeldOutPeriods) -> float:
    """Return how many equal series the held-out loss rests on, which is few if the largest decide it."""
    scorer = held.scorer
    losses = scorer.metric.surrogate.per_row(scorer.target, held.predictions) * scorer.weights_in_metric
    if scorer.scales is not None:
        losses = losses / scorer.scales
    totals = np.bincount(origins.panel.series[held.rows], losses)
    if not 0 < totals.sum() < math.inf:
        return origins.panel.count
    return float(1 / np.sum((totals / totals.sum()) ** 2))


def _variation_of_the_naive_forecast(past: SeriesStatistics, scorer: Scorer) -> float:
    """Return the standard deviation of the naive forecast's log loss between successive horizons.

    It needs no fit, so it can reach much further back than the folds.
    """
    ends = past.points.periods.max() - past.calendar.horizon * np.arange(_MOST_HORIZONS)
    losses = _naive_losses(past, scorer, ends - past.calendar.horizon, ends)
    losses = losses[losses > 0]
    if len(losses) < 3:
        return 0.0
    return min(float(np.std(np.diff(np.log(losses)))) / math.sqrt(2), 1.0)


def _factor_for_the_time_of_year(held: HeldOutPeriods) -> float:
    """Return how much harder the next horizon is than the held-out periods, as the weeks around Christmas are.

    The naive forecast shows that for the same dates of earlier years. The factor is shrunk towards 1 as far as
    the usual variation between horizons explains it.
    """
    origins = held.origins
    if not (origins and held.are_series and origins.calendar.is_date):
        return 1.0
    past, calendar = origins.present, origins.calendar
    year = DAYS_A_YEAR / calendar.period_length
    if 2 * calendar.horizon > year:
        return 1.0
    shifts = np.round(year * np.arange(1, _MOST_YEARS + 1))
    end, periods = past.points.periods.max(), origins.panel.periods[held.rows]
    ahead = _naive_losses(past, held.scorer, end - shifts, end + calendar.horizon - shifts)
    before = _naive_losses(past, held.scorer, periods.min() - 1 - shifts, periods.max() - shifts)
    is_known = (ahead > 0) & (before > 0)
    logs = np.log(ahead[is_known] / before[is_known])
    if not logs.any():
        return 1.0
    noise = _variation_of_the_naive_forecast(past, held.scorer) ** 2 + _USUAL_VARIATION**2
    variance = (np.sum((logs - logs.mean()) ** 2) + noise) / len(logs) ** 2
    return math.exp(_SEASONAL_SHARE * logs.mean() ** 3 / (logs.mean() ** 2 + variance))


def _naive_losses(past: SeriesStatistics, scorer: Scorer, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return the naive forecast's loss after each start and up to its end, or 0 if it is unknown."""
    errors, periods = past.naive_errors, past.points.periods
    if scorer.metric.surrogate not in (SquaredError(), AbsoluteError()):  # It allows for a series' size.
        errors = errors / past.scales[past.points.series]
    degree = 2 if scorer.metric.surrogate == SquaredError() else 1
    periods = np.where(np.isnan(errors), np.nan, periods)
    spans = (errors[(periods > start) & (periods <= end)] for start, end in zip(starts, ends, strict=True))
    return np.array([np.mean(span**degree) ** (1 / degree) if len(span) else 0.0 for span in spans])
