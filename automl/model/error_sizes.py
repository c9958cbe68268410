"""A model of how large a forecast's error will be, by series, by step ahead and by the size of the forecast.

The logarithm of the error's size is linear in a few figures of the series' past. The coefficients maximise the
likelihood of Laplace errors, under a prior that decides where few rows were held out.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from automl.validation.origins import RollingOrigins
from game.history.statistics import SeriesStatistics

LOG_SIZE, STEP_POWER, FLOOR, LEVEL = range(4)
"""The columns of a table of error sizes, which has a row for each series."""
_PRIOR = {
    "constant": 0.0,
    "noise": 1.0,
    "recent noise": 0.0,
    "roughness": 0.0,
    "level over noise": 0.0,
    "step": 0.25,
    "step and roughness": 0.0,
    "forecast over level": 0.4,
}
"""The terms of the model, each with the coefficient that it has without evidence."""
_OF_THE_SERIES = 5
"""How many of the first terms are the same for all forecasts of a series."""
_PRIOR_STRENGTH = 25.0
_ROWS_THAT_COUNT, _LEAST_ROW_WEIGHT = 6, 1 / 15
"""The errors of one series in one fold count as this many independent ones, or this share of them."""
_LARGEST_RATIO = 6.0
"""No error counts as more than this many times its expected size, so that outliers do not bend the model."""
_LEAST_NOISE = 0.1
"""This share of a series' usual noise is added to its recent noise, which may be zero."""
_PRIOR_POINTS = 3
"""A series' noise is shrunk towards that of series of its size, with the weight of so many points."""
_ITERATIONS = 12
_MOST_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class ErrorFit:
    rows: np.ndarray
    """The held-out rows of the table."""
    errors: np.ndarray
    """Their targets less their forecasts."""
    coefficients: np.ndarray
    series_effects: np.ndarray
    """For each series, the logarithm of how much larger its errors were than the coefficients explain."""
    sizes: np.ndarray
    """The expected size of each held-out error, from what was known at the start of its fold."""


def table_of(past: SeriesStatistics, coefficients: np.ndarray) -> np.ndarray:
    """Return each series' log error one step ahead, its power of the steps, its floor and its level."""
    terms, floors, levels = _series_terms(past)
    named = dict(zip(_PRIOR, coefficients, strict=True))
    powers = np.maximum(named["step"] + named["step and roughness"] * terms["roughness"], 0)
    log_sizes = np.column_stack(list(terms.values())) @ coefficients[:_OF_THE_SERIES]
    return np.column_stack([log_sizes, powers, floors, levels])


def sizes_from(rows: Any, size_power: float, steps: Any, forecasts: Any) -> Any:
    """Return a column of expected absolute errors, given each row's entry of a table. All may be traced."""
    floor = rows[:, [FLOOR]]
    relative = (np.maximum(forecasts, -forecasts) + floor) / (rows[:, [LEVEL]] + floor)
    return np.exp(rows[:, [LOG_SIZE]] + rows[:, [STEP_POWER]] * np.log(steps) + size_power * np.log(relative))


def _series_terms(past: SeriesStatistics) -> tuple[Mapping[str, np.ndarray], np.ndarray, np.ndarray]:
    """Return the terms that depend only on a series' past, a floor for its forecasts' size, and its level."""
    levels = np.nan_to_num(past.levels, nan=np.nanmean(past.levels))
    trust = past.lengths / (past.lengths + _PRIOR_POINTS)
    usual = trust * past.scales + (1 - trust) * np.where(levels > 0, past.relative_scale * levels, past.scales)
    recent, changes = (
        np.where(np.isnan(each), usual, trust * each + (1 - trust) * usual) + _LEAST_NOISE * usual
        for each in (past.recent_scales, past.recent_changes)
    )
    if past.has_events:  # The changes of a period's mean say little about single rows.
        usual = recent = changes = past.spreads
    noise = np.cbrt(usual) * np.cbrt(recent) * np.cbrt(changes)
    terms = {
        "constant": np.ones(past.panel.count),
        "noise": np.log(noise),
        "recent noise": np.log(recent / usual),
        "roughness": np.log(changes / recent),
        "level over noise": np.log1p(levels / noise),
    }
    return terms, noise, levels


def fit_error_sizes(origins: RollingOrigins, predictions: np.ndarray) -> ErrorFit:
    """Fit the model to the held-out `predictions`, which are NaN for the other rows of the table."""
    data = origins.data
    rows = np.flatnonzero(~np.isnan(predictions[:, 0]))
    forecasts = predictions[rows, 0]
    series, folds = origins.panel.series[rows], origins.fold_of_row[rows]
    residuals = data.target[rows] - forecasts
    errors = np.abs(residuals)
    by_fold = [_series_terms(past) for past in origins.pasts]
    terms = {name: np.array([own[name] for own, _, _ in by_fold])[folds, series] for name in by_fold[0][0]}
    floors, levels = (np.array([own[place] for own in by_fold])[folds, series] for place in (1, 2))
    terms["step"] = np.log(origins.steps_ahead[rows])
    terms["step and roughness"] = terms["step"] * terms["roughness"]
    terms["forecast over level"] = np.log((np.abs(forecasts) + floors) / (levels + floors))

    prior = dict(_PRIOR)
    if not np.isnan(origins.present.wandering):  # Folds of a step or two say little about further steps.
        prior["step"] = origins.present.wandering
    if data.shape.is_monotone:  # A low quantile would fall as the forecast rises.
        prior["forecast over level"] = 0.0
        terms["forecast over level"] = np.zeros(len(rows))
    units = np.unique(series * len(origins.folds) + folds, return_inverse=True)[1]
    weights = np.clip(_ROWS_THAT_COUNT / np.bincount(units), _LEAST_ROW_WEIGHT, 1)[units]
    design = np.column_stack([terms[name] for name in prior])
    coefficients = _likeliest(design, errors, weights, np.array(list(prior.values())))
    coefficients[-1] = np.clip(coefficients[-1], 0, 1)

    tables = np.array([table_of(past, coefficients) for past in origins.pasts])
    steps = origins.steps_ahead[rows, None]
    sizes = sizes_from(tables[folds, series], coefficients[-1], steps, forecasts[:, None])[:, 0]
    effects, of_other_folds = _series_effects(errors / sizes, series, folds, origins)
    return ErrorFit(rows, residuals, coefficients, effects, sizes * np.exp(of_other_folds))


def _likeliest(design: np.ndarray, errors: np.ndarray, weights: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return the coefficients of the errors' log size, by Fisher scoring. The first column is the constant."""
    step = len(errors) // _MOST_ROWS + 1
    sample = np.random.default_rng(0).permutation(len(errors))[::step]
    design, errors, weights = design[sample], errors[sample], weights[sample]
    centres = np.append(0, np.average(design[:, 1:], axis=0, weights=weights))
    design = design - centres
    penalties = np.append(1e-9, np.full(len(prior) - 1, _PRIOR_STRENGTH))
    information = design.T @ (design * weights[:, None]) + np.diag(penalties)
    coefficients = prior.copy()
    if errors.any():
        ratios = errors * np.exp(-design @ prior)
        coefficients[0] = np.log(np.median(ratios[ratios > 0]))
        for _ in range(_ITERATIONS):
            ratios = np.minimum(errors * np.exp(-design @ coefficients), _LARGEST_RATIO)
            gradient = design.T @ (weights * (ratios - 1)) - penalties * (coefficients - prior)
            coefficients += np.linalg.solve(information, gradient)
    coefficients[0] -= centres @ coefficients
    return coefficients


def _series_effects(
    ratios: np.ndarray, series: np.ndarray, folds: np.ndarray, origins: RollingOrigins
) -> tuple[np.ndarray, np.ndarray]:
    """Return each series' random effect on its log error, and each row's from its series' other folds.

    A series that is harder to forecast than its past suggests is so in every fold. The effects are shrunk by
    how far the folds agree.
    """
    shape = (origins.panel.count, len(origins.folds))
    cells = np.ravel_multi_index((series, folds), shape)
    counts = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    sums = np.bincount(cells, np.minimum(ratios, _LARGEST_RATIO), np.prod(shape)).reshape(shape)
    is_scored = counts > 0
    logs = np.log(sums / np.maximum(counts, 1) + _LEAST_NOISE) * is_scored
    logs = (logs - logs.sum(axis=0) / np.maximum(is_scored.sum(axis=0), 1)) * is_scored
    totals, numbers = logs.sum(axis=1), is_scored.sum(axis=1)
    pairs = np.sum(numbers * (numbers - 1))
    between = (totals @ totals - np.sum(logs**2)) / max(pairs, 1)
    if not (pairs and between > 1e-9):
        return np.zeros(shape[0]), np.zeros(len(series))
    prior_folds = max(np.sum(logs**2) / numbers.sum() / between - 1, 0.1)
    of_other_folds = (totals[series] - logs[series, folds]) / (numbers[series] - 1 + prior_folds)
    return totals / (numbers + prior_folds), of_other_folds
