"""Measuring one panel of series for the knowledge base: how each template forecasts its last horizon."""

import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from automl.cores import one_thread
from automl.knowledge.cache import Cache
from automl.knowledge.index import ListedTable
from automl.knowledge.sampling import FOR_THE_POOL, digest_of
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from automl.validation.preparing import checked_rows
from evolution.portfolio import suited
from game.context import FitContext
from game.dataset import Dataset
from game.errors import InputError
from game.fitted.series import indexed_history
from game.history.statistics import SeriesStatistics
from game.losses import SquaredError
from game.mase import ScaledAbsoluteError, with_series_weights
from game.templates.notation import parse
from metafeatures.blends import error_products
from metafeatures.panels import BASELINE, PanelExperience, PanelTraits

_TEXT_SECONDS = 10.0
_SERIES_FOR_HALVES = 8
"""The held-out rows are halved by series if there are this many, and otherwise by time."""
_LEAST_TYPICAL_ERROR = 0.2
"""A row's typical error counts as at least this share of the mean one, so that no row gets a vast weight."""


def panel_experience_of(table: ListedTable, pool: tuple[str, ...], cache: Cache) -> PanelExperience:
    """Fit each template without the panel's last horizon, for MASE and for RMSE, and compare their errors."""
    data = _rows_of(table)
    assert data.calendar
    _, rows = indexed_history(data)
    is_held_out = rows.periods > rows.periods.max() - data.calendar.horizon
    train, held_out = (data.take(np.flatnonzero(each)) for each in (~is_held_out, is_held_out))
    series, periods = rows.series[is_held_out], rows.periods[is_held_out]
    is_first_half = series % 2 == 0 if rows.count >= _SERIES_FOR_HALVES else periods <= np.median(periods)
    if not len(train) or is_first_half.all() or not is_first_half.any():
        raise InputError("It has too few rows before its last horizon, or within it; give another horizon.")
    scales = SeriesStatistics(rows.known_from(np.flatnonzero(~is_held_out)), data.calendar).scales[series]
    digest = digest_of(table, FOR_THE_POOL), table.series, table.horizon
    products, seconds = [], []
    for loss in (ScaledAbsoluteError(), SquaredError()):
        taught = with_series_weights(train.with_loss(loss))
        with one_thread():
            fits = [
                cache.through(parse(text), (digest, loss.name), partial(_forecast, text, taught, held_out))
                for text in (BASELINE, *pool)
            ]
        errors = np.array([(fit or fits[0])["forecasts"] - held_out.target for fit in fits])
        errors = _as_absolute(errors / scales) if loss.degree == 1 else errors / np.sqrt(scales)
        products.append([error_products(errors[:, half]) for half in (is_first_half, ~is_first_half)])
        seconds.append([fit.get("seconds", np.nan) for fit in fits[1:]])
    traits = PanelTraits.of(data)
    return PanelExperience(table.name, table.family, traits, np.mean(seconds, axis=0), np.array(products))


def _rows_of(table: ListedTable) -> Dataset:
    given = FitInputs(
        table.path,
        target=table.target,
        ignore=table.dropped,
        time_column=table.time_column,
        series=table.series or None,
        horizon=table.horizon,
        target_for=target_for("regression"),
    )
    with warnings.catch_warnings(action="ignore"):
        examples, prepared, _ = checked_rows(given, _TEXT_SECONDS, finds_series=True)
    timeline, places = examples.timeline, prepared.schema.places
    if timeline is None or timeline.column not in places:
        raise InputError(f"{table.time_column!r} has no times that vary; give another time column.")
    # A column that names the only series is constant, and so is no input.
    timeline = replace(timeline, series=tuple(name for name in timeline.series if name in places))
    return replace(prepared.data, columns=replace(prepared.schema, timeline=timeline).columns, groups=None)


def _forecast(text: str, train: Dataset, held_out: Dataset) -> dict[str, Any]:
    """Return a template's forecasts and the CPU time of its fit, or nothing if it does not suit the panel."""
    for template in suited([text], train.shape):
        start = time.process_time()
        forecasts = FitContext(keep_rows=False).fit_child(template, train).predict(held_out.values)[:, 0]
        if np.isfinite(forecasts).all():
            return {"forecasts": forecasts, "seconds": time.process_time() - start}
    return {}


def _as_absolute(errors: np.ndarray) -> np.ndarray:
    """Return the errors scaled so that their squares are about their sizes, as in reweighted least squares."""
    typical = np.median(np.abs(errors), axis=0)
    return errors / np.sqrt(np.maximum(typical, _LEAST_TYPICAL_ERROR * typical.mean() or 1))
