"""Summarises a model's held-out predictions in time order, so that a saved model needs none of them."""

from dataclasses import replace

import numpy as np

from automl.ensemble.later_periods import HeldOutPeriods
from automl.model.backtest import CONSTANT, Backtest, RecentTargets
from automl.model.rounding import significant
from automl.validation.origins import RollingOrigins
from game.anonymity import LEAST_ROWS
from game.dataset import Dataset
from game.fitted.base import Fitted, parts_within
from game.history.statistics import SIMPLE_RULES

_MOST_STEPS = 48
_MOST_SPANS = 120
_MOST_EXAMPLES = 6
_SHOWN_HORIZONS = 3
_FEWEST_POINTS = 24
_MOST_POINTS = 400
_HEIGHTS = 200
"""An example's targets are rounded to about this many different values."""
_DIGITS = 6


def backtest_of(
    held: HeldOutPeriods, data: Dataset, fitted: Fitted, is_date: bool, limits: np.ndarray
) -> Backtest:
    """Return the backtest. The simple rules are kept within the same `limits` as the model's predictions."""
    assert data.times is not None
    scorer, origins = held.scorer, held.origins
    name, baseline = CONSTANT, None
    if origins:
        forecasts = np.clip(origins.simple_forecasts(held.rows), *limits)
        best = int(np.nan_to_num([scorer.loss(each[:, None]) for each in forecasts.T], nan=np.inf).argmin())
        name, baseline = SIMPLE_RULES[best], forecasts[:, [best]]

    constant = data.per_exposure.prior

    def losses(places: np.ndarray) -> list[float]:
        own = scorer.of(places)
        theirs = own.loss_of_constant(constant) if baseline is None else own.loss(baseline[places])
        return [own.loss(held.predictions[places]), theirs]

    def table(keys: np.ndarray, along: np.ndarray) -> np.ndarray:
        """Return for each group of rows its range along an axis, its size, and the two losses."""
        groups = _groups(keys)
        return np.array([[along[own].min(), along[own].max(), len(own), *losses(own)] for own in groups])

    times = data.times[held.rows]
    overall = np.array(losses(np.arange(len(times))))
    backtest = Backtest(name, overall, is_date, table(-held.periods, times))
    if not origins:
        return backtest
    steps = np.minimum(origins.steps_ahead[held.rows], 2 * origins.calendar.horizon)
    by_step = table((steps - 1) // np.ceil(steps.max() / _MOST_STEPS), steps)
    spans = _groups(np.sort(times).searchsorted(times) * _MOST_SPANS // len(times))
    means = [[each[own].mean() for own in spans] for each in (times, scorer.target, held.predictions[:, 0])]
    course = np.vstack([means[0], significant(np.array(means[1:]), _DIGITS)])
    holds_targets = any(getattr(part, "holds_levels", False) for part in parts_within(fitted))
    return replace(
        backtest, by_step=by_step, course=course, examples=_examples(origins) if holds_targets else ()
    )


def _groups(keys: np.ndarray) -> list[np.ndarray]:
    """Return the positions of each key's rows, in the keys' order. Neighbours with few rows are joined."""
    order = np.argsort(keys, kind="stable")
    cuts = [0]
    for start in (np.flatnonzero(np.diff(keys[order])) + 1).tolist():
        if min(start - cuts[-1], len(keys) - start) >= LEAST_ROWS:
            cuts.append(start)
    return np.split(order, cuts[1:])


def _examples(origins: RollingOrigins) -> tuple[RecentTargets, ...]:
    """Return the latest targets of a few current series, from the largest to the smallest."""
    panel, past, data = origins.panel, origins.present, origins.data
    calendar = origins.calendar
    if not (calendar.is_regular and panel.has_one_row_a_period):
        return ()
    current = np.flatnonzero(past.last_periods > past.points.periods.max() - calendar.horizon)
    by_level = current[np.argsort(-past.levels[current], kind="stable")]
    count = min(_MOST_EXAMPLES, len(current))
    # The very smallest series is often all zeros, so the last example lies a step before it.
    chosen = by_level[np.arange(count) * len(current) // count]
    shown = np.clip(_SHOWN_HORIZONS * calendar.horizon, _FEWEST_POINTS, _MOST_POINTS)
    examples = []
    for series in chosen:
        points = (past.points.series == series) & (past.ages < shown)
        targets = past.points.values[points]
        unit = float(significant(np.ptp(targets) / _HEIGHTS, 1)) or 1.0
        rounded = np.round(targets / unit) * unit if np.ptp(targets) else significant(targets, 3)
        names = data.values[np.argmax(panel.series == series), data.series_places]
        examples.append(RecentTargets(names, calendar.time_of(past.points.periods[points]), rounded))
    return tuple(examples)
