"""Reason codes: for each row, the columns that moved its prediction most.

The effects are Shapley values, sampled along the same column orders as in `contributions`, but more cheaply.
Main effects serve as a first estimate and as a control variate. Only a row's leading columns are sampled, and
sampling stops for a row once its top reason is clear.
"""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from automl.explaining.contributions import explained_outputs, fixed_output, owners_in, sampled_paths
from automl.explaining.main_effects import Predict, has_curve, main_effects
from automl.model.model import Model
from game.errors import InputError
from game.fitted.row_cost import row_cost

_LEADING = 4
_CELLS_AT_ONCE = 500_000
_MAIN_EFFECT_WEIGHT = 2
"""In the estimate of a Shapley value, the column's main effect has the weight of this many samples."""
_PREDICTION_MICROSECONDS = (10, 35, 60)
_LEAD_TO_STOP = (3, 2.2, 1.6)
"""Sampling stops for a row when its top column leads its fourth by this many standard errors.

There is a figure for each cost in `_PREDICTION_MICROSECONDS`, so that slower models stop sooner.
"""


def ranked_reasons(
    model: Model, values: np.ndarray, count: int, label: Any = None, n_jobs: int | None = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the names and the effects of each row's `count` most influential columns, the largest first."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"The number of reasons is {count!r}; give a whole number of 1 or more.")
    names = np.array(list(model.schema.places), dtype=object)
    order = np.empty((len(values), min(count, len(names))), dtype=int)
    effects = np.empty(order.shape)
    step = max(16, _CELLS_AT_ONCE // (values.shape[1] or 1))
    explained = explained_outputs(model, _outputs(model, values, label, n_jobs), label)
    predict = partial(model.sketch.predicted, n_jobs=n_jobs)
    for first in range(0, len(values) if len(names) else 0, step):
        rows = slice(first, first + step)
        found = _effects(model, predict, values[rows], explained[rows], max(_LEADING, count))
        order[rows] = np.argsort(-np.abs(found), axis=1, kind="stable")[:, :count]
        effects[rows] = np.take_along_axis(found, order[rows], axis=1)
    return names[order], effects


def _outputs(model: Model, values: np.ndarray, label: Any, n_jobs: int | None) -> np.ndarray:
    """Return the model's outputs if they decide which class is explained, and otherwise a column of zeros."""
    is_needed = fixed_output(model, label) is None
    return model.predicted(values, n_jobs) if is_needed else np.zeros((len(values), 1))


def _effects(
    model: Model, predict: Predict, values: np.ndarray, explained: np.ndarray, leading: int
) -> np.ndarray:
    """Return estimated Shapley values by row and column, sampling only each row's `leading` largest ones."""
    starts, orders = sampled_paths(model)
    owners = owners_in(model)
    has_main = has_curve(model)
    mains = main_effects(model, predict, starts, values, explained)
    mean_main = mains.mean(axis=0)
    own = predict(values)[np.arange(len(values)), explained]
    effects = mean_main.copy()
    rows = np.arange(len(values))
    clear = np.interp(row_cost(model.sketch.fitted), _PREDICTION_MICROSECONDS, _LEAD_TO_STOP)
    # y is a sampled effect and x is the main effect at its background row, both less the mean main effect.
    counts, sum_x, sum_y = np.zeros((3, *mean_main.shape))
    xx, xy, yy = np.zeros((3, len(values)))
    for done, (start, order, main) in enumerate(zip(starts, orders, mains, strict=True), 1):
        ranks = np.argsort(np.argsort(-np.abs(effects[rows]), axis=1, kind="stable"), axis=1)
        is_asked = (ranks < leading) | (~has_main & (counts[rows] < _MAIN_EFFECT_WEIGHT))
        change = partial(_changes, predict, start, owners, values[rows], explained[rows], own[rows], is_asked)
        y = ((change(order) + change(len(order) - 1 - order)) / 2 - mean_main[rows]) * is_asked
        x = (main[rows] - mean_main[rows]) * is_asked
        terms = (is_asked, x, y, (x * x).sum(axis=1), (x * y).sum(axis=1), (y * y).sum(axis=1))
        for total, term in zip((counts, sum_x, sum_y, xx, xy, yy), terms, strict=True):
            total[rows] += term
        # In an additive model y equals x, so that a slope of 1 is exact. Elsewhere a half does best.
        slope = 1 - 0.5 * np.minimum(1, 10 * (yy - 2 * xy + xx) / np.maximum(xx, 1e-300))
        effects = mean_main + (sum_y - slope[:, None] * sum_x) / (counts + _MAIN_EFFECT_WEIGHT * has_main)
        variance = np.maximum(yy - 2 * slope * xy + slope**2 * xx, 0) / counts.sum(axis=1) / done
        sizes = -np.sort(-np.abs(effects[rows]), axis=1)[:, :_LEADING]
        is_open = sizes[:, 0] - sizes[:, -1] < clear * np.sqrt(variance[rows])
        needs_samples = (counts[rows] < _MAIN_EFFECT_WEIGHT * ~has_main).any(axis=1)
        rows = rows[is_open | needs_samples]
        if not len(rows):
            break
    return effects


def _changes(
    predict: Predict,
    start: np.ndarray,
    owners: np.ndarray,
    values: np.ndarray,
    explained: np.ndarray,
    own: np.ndarray,
    is_asked: np.ndarray,
    turns: np.ndarray,
) -> np.ndarray:
    """Return each column's change in the prediction, as the background row `start` is turned into each row.

    `turns` gives the step at which each column is switched, and `own` holds the rows' own predictions. Only the
    entries that `is_asked` marks are valid.
    """
    is_needed = np.zeros((len(values), len(turns) + 1), bool)
    path = np.zeros((len(values), len(turns) + 1))
    is_needed[:, turns] = is_asked
    is_needed[:, turns + 1] |= is_asked
    is_needed[:, [0, -1]] = False
    row, step = np.nonzero(is_needed)
    mixed = np.where(turns[owners] < step[:, None], values[row], start)
    path[row, step] = predict(mixed)[np.arange(len(row)), explained[row]]
    path[:, 0], path[:, -1] = predict(start[None])[0, explained], own
    return np.diff(path, axis=1)[:, turns]


def reasons_frame(
    model: Model,
    frame: pd.DataFrame,
    values: np.ndarray,
    count: int,
    label: Any = None,
    n_jobs: int | None = -1,
) -> pd.DataFrame:
    """Return a table of each row's top reasons: the column's name, its effect, and its value in `frame`.

    `values` holds the same rows as `frame`, encoded.
    """
    names, effects = ranked_reasons(model, values, count, label, n_jobs)
    cells = np.empty(names.shape, dtype=object)
    frame = model.schema.matched(frame, True, "X")
    for name in model.schema.places:
        rows, ranks = np.nonzero(names == name)
        cells[rows, ranks] = frame[name].iloc[rows].to_numpy(dtype=object)
    parts = {"reason": names, "effect": effects, "value": cells}
    return pd.DataFrame(
        {f"{part}_{rank + 1}": own[:, rank] for rank in range(names.shape[1]) for part, own in parts.items()}
    )
