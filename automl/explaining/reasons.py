"""For each row, the columns that moved its prediction most.

The paths are those of `contributions`. Main effects are a first guess and a control variate, only the leading
columns are sampled, and a row stops once its first reason is clear.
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

_LEADING, _CELLS_AT_ONCE = 4, 500_000
_GUESS_WEIGHT = 2
"""A main effect counts as so many pairs of paths."""
_CLEAR_ERRORS = ((10, 35, 60), (3, 2.2, 1.6))
"""A row stops when its first column is so many standard errors ahead of its fourth, by a prediction's µs."""


def ranked_reasons(
    model: Model, values: np.ndarray, count: int, label: Any = None, n_jobs: int | None = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns' names and their effects, with a row for each of `values` and the largest first."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"The number of reasons is {count!r}; give a whole number of 1 or more.")
    names = np.array(list(model.schema.places), dtype=object)
    order = np.empty((len(values), min(count, len(names))), dtype=int)
    effects, step = np.empty(order.shape), max(16, _CELLS_AT_ONCE // (values.shape[1] or 1))
    explained = explained_outputs(model, _outputs(model, values, label, n_jobs), label)
    predict = partial(model.sketch.predicted, n_jobs=n_jobs)
    for first in range(0, len(values) if len(names) else 0, step):
        rows = slice(first, first + step)
        found = _effects(model, predict, values[rows], explained[rows], max(_LEADING, count))
        order[rows] = np.argsort(-np.abs(found), axis=1, kind="stable")[:, :count]
        effects[rows] = np.take_along_axis(found, order[rows], axis=1)
    return names[order], effects


def _outputs(model: Model, values: np.ndarray, label: Any, n_jobs: int | None) -> np.ndarray:
    """The model's own outputs are needed only to tell which of many classes it predicts."""
    is_needed = fixed_output(model, label) is None
    return model.predicted(values, n_jobs) if is_needed else np.zeros((len(values), 1))


def _effects(
    model: Model, predict: Predict, values: np.ndarray, explained: np.ndarray, leading: int
) -> np.ndarray:
    (starts, orders), owners, is_guessed = sampled_paths(model), owners_in(model), has_curve(model)
    mains = main_effects(model, predict, starts, values, explained)
    guess, own = mains.mean(axis=0), predict(values)[np.arange(len(values)), explained]
    effects, rows = guess.copy(), np.arange(len(values))
    clear = np.interp(row_cost(model.sketch.fitted), *_CLEAR_ERRORS)
    # The sums are of the samples' departures from the guess (y), and of their start's main effects' (x).
    counts, sum_x, sum_y = np.zeros((3, *guess.shape))
    xx, xy, yy = np.zeros((3, len(values)))
    for done, (start, order, main) in enumerate(zip(starts, orders, mains, strict=True), 1):
        ranks = np.argsort(np.argsort(-np.abs(effects[rows]), axis=1, kind="stable"), axis=1)
        is_asked = (ranks < leading) | (~is_guessed & (counts[rows] < _GUESS_WEIGHT))
        change = partial(_changes, predict, start, owners, values[rows], explained[rows], own[rows], is_asked)
        y = ((change(order) + change(len(order) - 1 - order)) / 2 - guess[rows]) * is_asked
        x = (main[rows] - guess[rows]) * is_asked
        terms = (is_asked, x, y, (x * x).sum(axis=1), (x * y).sum(axis=1), (y * y).sum(axis=1))
        for total, term in zip((counts, sum_x, sum_y, xx, xy, yy), terms, strict=True):
            total[rows] += term
        # In an additive model y equals x, so that a slope of 1 is exact. Elsewhere a half does best.
        slope = 1 - 0.5 * np.minimum(1, 10 * (yy - 2 * xy + xx) / np.maximum(xx, 1e-300))
        effects = guess + (sum_y - slope[:, None] * sum_x) / (counts + _GUESS_WEIGHT * is_guessed)
        variance = np.maximum(yy - 2 * slope * xy + slope**2 * xx, 0) / counts.sum(axis=1) / done
        sizes = -np.sort(-np.abs(effects[rows]), axis=1)[:, :_LEADING]
        is_open = sizes[:, 0] - sizes[:, -1] < clear * np.sqrt(variance[rows])
        if not len(rows := rows[is_open | (counts[rows] < _GUESS_WEIGHT * ~is_guessed).any(axis=1)]):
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
    """Return the change that each asked column makes on its turn, on the way from `start` to each row."""
    is_needed, path = np.zeros((len(values), len(turns) + 1), bool), np.zeros((len(values), len(turns) + 1))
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
    """Return each reason with its effect and its cell. `values` are the frame's rows, encoded."""
    names, effects = ranked_reasons(model, values, count, label, n_jobs)
    cells, frame = np.empty(names.shape, dtype=object), model.schema.matched(frame, True, "X")
    for name in model.schema.places:
        rows, ranks = np.nonzero(names == name)
        cells[rows, ranks] = frame[name].iloc[rows].to_numpy(dtype=object)
    parts = {"reason": names, "effect": effects, "value": cells}
    return pd.DataFrame(
        {f"{part}_{rank + 1}": own[:, rank] for rank in range(names.shape[1]) for part, own in parts.items()}
    )
