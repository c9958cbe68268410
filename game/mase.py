"""The mean absolute scaled error (MASE), as weights on the rows of an absolute error."""

from dataclasses import dataclass, replace

import numpy as np

from game.dataset import Dataset
from game.fitted.series import indexed_history
from game.history.statistics import SeriesStatistics
from game.losses import AbsoluteError


@dataclass(frozen=True)
class ScaledAbsoluteError(AbsoluteError):
    """Absolute error that asks for `with_series_weights` before training, so that it becomes the MASE."""


def averaging_by_series(scales: np.ndarray, series: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the rows' scales, changed so that a mean over rows is a mean over series of each one's mean."""
    rows = np.bincount(series)[series]
    return scales * rows * np.average(1 / rows, weights=weights)


def with_series_weights(data: Dataset) -> Dataset:
    """Return training rows weighted by the inverse of their series' scales, if their loss asks for that.

    The scales come from these rows alone, so a fold's weights know nothing of its held-out period.
    """
    if not (isinstance(data.objective, ScaledAbsoluteError) and data.calendar and len(data)):
        return data
    _, panel = indexed_history(Dataset.joined([data, data.eval_set]) if data.eval_set else data)
    past = SeriesStatistics(panel.known_from(np.arange(len(data))), data.calendar)
    factors = 1 / np.append(past.scales, past.usual_scale)[panel.series]
    if data.eval_set:
        data = replace(
            data, eval_set=data.eval_set.reweighted(data.eval_set.row_weights * factors[len(data) :])
        )
    return data.reweighted(data.row_weights * factors[: len(data)]).with_loss(AbsoluteError())
