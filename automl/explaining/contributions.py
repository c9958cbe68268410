"""Shapley values, by sampling orders of the columns (Štrumbelj and Kononenko, 2014)."""

from typing import Any

import numpy as np
import pandas as pd

from automl.model.model import Model

BASELINE = "(baseline)"
_PREDICTIONS_A_ROW = 800
"""About how many predictions are spent on explaining one row."""
_MOST_STARTS = 16
_CELLS_AT_ONCE = 4_000_000


def contributions(model: Model, values: np.ndarray, label: Any = None) -> pd.DataFrame:
    """Return each column's estimated Shapley value for each row, and the baseline prediction.

    A synthetic background row is turned into the explained row one column at a time, in a random order and in
    its reverse. Each column is credited with the change in prediction that it causes, averaged over several
    background rows. So a row's values and the baseline add up exactly to its prediction.
    """
    names = list(model.schema.places)
    starts, orders = sampled_paths(model)
    owners = owners_in(model)
    outputs = model.predicted(values)
    explained = explained_outputs(model, outputs, label)
    credits = np.zeros((len(values), len(names)))
    steps = np.arange(len(names) + 1)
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
    """Return the background rows for sampling Shapley values, and a random order of the columns for each.

    An order gives, for each column, the step at which that column takes the explained row's value.
    """
    count = len(model.schema.fields)
    rng = np.random.default_rng(0)
    starts = model.made_up(int(np.clip(_PREDICTIONS_A_ROW // (2 * count or 1), 1, _MOST_STARTS)))
    return starts, [rng.permutation(count) for _ in starts]


def owners_in(model: Model) -> np.ndarray:
    """Return for each encoded column the position of the user's column that it comes from."""
    return np.array([number for number, own in enumerate(model.schema.fields) for _ in own.columns], dtype=int)


def explained_outputs(model: Model, outputs: np.ndarray, label: Any = None) -> np.ndarray:
    """Return for each row the index of the output to explain: `label`'s, the main one, or its top class."""
    fixed = fixed_output(model, label)
    return model.weighed(outputs).argmax(axis=1) if fixed is None else np.full(len(outputs), fixed)


def fixed_output(model: Model, label: Any) -> int | None:
    """Return the output that is explained in every row, or None if that is each row's predicted class."""
    return model.target.main_output(model.positive) if label is None else model.target.code_of(label)
