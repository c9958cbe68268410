"""A forecast's prediction intervals, which scale with the series and widen with the steps ahead."""

from dataclasses import replace
from typing import Any

import numpy as np

from automl.model.conformal import ConformalScores
from automl.model.error_sizes import (
    LEVEL,
    LOG_SIZE,
    STEP_POWER,
    ErrorFit,
    fit_error_sizes,
    sizes_from,
    table_of,
)
from automl.model.held_out import HeldOut
from automl.model.rounding import significant
from automl.validation.origins import RollingOrigins
from game.dataset import Dataset
from game.fitted.base import form
from game.fitted.series import SeriesIndex, indexed_history
from game.history.statistics import SeriesStatistics
from game.program.operations import take

_LEVEL_DIGITS = 2
"""A short series' level would be the target of a single row, so it is stored only roughly."""
_WIDENING = 1.05
"""The calibrating errors also chose the model and fitted the error sizes, so they are a little small."""
_WIDENING_FOR_FEW = 0.5
"""With n pairs of a series and a fold, intervals are wider by this over n, much as Student's t is."""


@form("error_sizes")
class ErrorSizes:
    """The expected absolute error of any forecast; see `automl.model.error_sizes`."""

    index: SeriesIndex
    coefficients: np.ndarray
    table: np.ndarray
    """A row for each series, and a last one for new series."""

    @staticmethod
    def of(origins: RollingOrigins, fit: ErrorFit) -> "ErrorSizes":
        table = _stored_table(origins.present, fit.coefficients, fit.series_effects)
        known = origins.present.lengths > 0  # A series may occur in the validation rows alone.
        return ErrorSizes(origins.index, fit.coefficients, table[np.append(known, True)])

    def with_history(self, data: Dataset) -> "ErrorSizes":
        """Return the same model for the series in `data`."""
        index, panel = indexed_history(data)
        table = _stored_table(SeriesStatistics(panel, index.calendar), self.coefficients, 0.0)
        return replace(self, index=index, table=table)

    def of_rows(self, values: Any, forecasts: Any) -> Any:
        """Return a column of sizes. A row within its series' training period counts as a horizon ahead."""
        series, steps = self.index.locate(values)
        steps = np.where(steps < 1, float(self.index.calendar.horizon), steps)
        return sizes_from(take(series, self.table), float(self.coefficients[-1]), steps, forecasts)


def _stored_table(past: SeriesStatistics, coefficients: np.ndarray, effects: np.ndarray | float) -> np.ndarray:
    """Return the series' table with a row for a new series, which may lie anywhere among the others."""
    table = table_of(past, coefficients)
    table[:, LOG_SIZE] += effects
    table[:, LEVEL] = significant(table[:, LEVEL], _LEVEL_DIGITS)
    new = table.mean(axis=0)
    at_the_horizon = np.exp(table[:, LOG_SIZE]) * past.calendar.horizon ** table[:, STEP_POWER]
    new[LOG_SIZE] = np.log(at_the_horizon.mean() + np.abs(table[:, LEVEL] - new[LEVEL]).mean())
    new[STEP_POWER] = 0
    return np.vstack([table, new])


@form("series_errors")
class SeriesErrors:
    """Conformal intervals whose scores are held-out errors, each divided by its expected size."""

    sizes: ErrorSizes
    conformal_scores: ConformalScores
    is_never_negative: bool

    @staticmethod
    def of(origins: RollingOrigins, predictions: np.ndarray, untouched: np.ndarray | None) -> "SeriesErrors":
        """Calibrate on the held-out `predictions`, which are NaN for the other rows of the table.

        If `untouched` gives the rows that the feature search never saw, only their scores count.
        """
        fit = fit_error_sizes(origins, predictions)
        is_calibrating = np.isin(fit.rows, fit.rows if untouched is None else untouched)
        rows = fit.rows[is_calibrating]
        units = len(np.unique(origins.panel.series[rows] * len(origins.folds) + origins.fold_of_row[rows]))
        widening = _WIDENING
        if origins.panel.has_one_row_a_period:
            widening *= 1 + _WIDENING_FOR_FEW / units
        scores = widening * (fit.errors / fit.sizes)[is_calibrating]
        held_out = HeldOut(scores, np.zeros((len(rows), 1)), origins.weights[rows])
        calibration = ConformalScores.of(held_out, bands=1)
        return SeriesErrors(ErrorSizes.of(origins, fit), calibration, origins.data.shape.lowest_target >= 0)

    def interval(self, values: np.ndarray, outputs: np.ndarray, level: float) -> np.ndarray:
        found = outputs + self.sizes.of_rows(values, outputs) * self.conformal_scores.region(0 * outputs, level)
        return np.maximum(found, np.minimum(outputs, 0)) if self.is_never_negative else found
