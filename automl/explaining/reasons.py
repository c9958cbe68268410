"""For each row, the columns that moved its prediction most."""

from typing import Any

import numpy as np
import pandas as pd

from automl.explaining.contributions import contributions
from automl.model.model import Model
from game.errors import InputError


def ranked_reasons(
    model: Model, values: np.ndarray, count: int, label: Any = None, n_jobs: int | None = -1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the columns' names and their effects, with a row for each of `values` and the largest first."""
    if isinstance(count, bool) or not isinstance(count, int | np.integer) or count < 1:
        raise InputError(f"The number of reasons is {count!r}; give a whole number of 1 or more.")
    effects = contributions(model, values, label).to_numpy()[:, :-1]
    order = np.argsort(-np.abs(effects), axis=1, kind="stable")[:, :count]
    return np.array(list(model.schema.places), dtype=object)[order], np.take_along_axis(effects, order, axis=1)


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
