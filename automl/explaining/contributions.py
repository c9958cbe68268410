"""Shapley values, by sampling orders of the columns (Štrumbelj and Kononenko, 2014)."""

from typing import Any

import numpy as np
import pandas as pd

from automl.model.model import Model

BASELINE = "(baseline)"
_PREDICTIONS_A_ROW, _MOST_STARTS = 800, 16
_CELLS_AT_ONCE = 4_000_000


def contributions(model: Model, values: np.ndarray, label: Any = None) -> pd.DataFrame:
    """Return each column's Shapley value for each row, and the baseline.

    From each of some typical rows, the columns take a row's values one by one, in an order and in its
    reverse. A column is credited with each change that it makes, so the credits add up exactly."""
    names, (starts, orders), owners = list(model.schema.places), sampled_paths(model), owners_in(model)
    outputs = model.predicted(values)
    explained = explained_outputs(model, outputs, label)
    credits, steps = np.zeros((len(values), len(names))), np.arange(len(names) + 1)
    for start, order in zip(starts, orders, strict=True):
        for turns in (order, len(names) - 1 - order):
            path = np.empty((len(values), len(steps)))
            for cells in np.array_split(np.arange(path.size), path.size * len(owners) // _CELLS_AT_ONCE + 1):
                row, step = np.divmod(cells, len(steps))
                mixed = np.where(turns[owners] < step[:, None], values[row], start)
                path[row, step] = model.predicted(mixed)[np.arange(len(row)), explained[row]]
            credits += np.diff(path, axis=1)[:, turns] / (2 * len(starts))
    baseline = model.predicted(starts).mean(axis=0)[explained]
    return pd.DataFrame(np.column_stack([credits, baseline]), columns=[*names, BASELINE])


def sampled_paths(model: Model) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return the typical rows, and for each the turn at which each column takes the explained row's value."""
    count, rng = len(model.schema.fields), np.random.default_rng(0)
    starts = model.made_up(int(np.clip(_PREDICTIONS_A_ROW // (2 * count or 1), 1, _MOST_STARTS)))
    return starts, [rng.permutation(count) for _ in starts]


def owners_in(model: Model) -> np.ndarray:
    """Return for each encoded column the position of the user's column that it comes from."""
    return np.array([number for number, own in enumerate(model.schema.fields) for _ in own.columns], dtype=int)


def explained_outputs(model: Model, outputs: np.ndarray, label: Any = None) -> np.ndarray:
    """Return for each row which of its outputs the contributions add up to."""
    fixed = fixed_output(model, label)
    return model.weighed(outputs).argmax(axis=1) if fixed is None else np.full(len(outputs), fixed)


def fixed_output(model: Model, label: Any) -> int | None:
    """Return the output that is explained in every row, or None if that is each row's predicted class."""
    return model.target.main_output(model.positive) if label is None else model.target.code_of(label)
