"""The run's folds: ours, or those of the user's splitter."""

from typing import Any

import numpy as np

from automl.tables.examples import Examples, Prepared
from game.dataset import Dataset
from game.errors import InputError
from game.splitting import Split

_HOLDOUT_ROWS = 3000


def own_folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """A count of 1 is a holdout, of a fifth to a tenth of the rows."""
    parts = count if count > 1 else int(np.clip(len(data) // _HOLDOUT_ROWS, 5, 10))
    folds = data.folds(parts, np.random.default_rng(seed))[:count]
    if not folds:
        raise InputError("All rows are in one group, so none can be held out; give at least two groups.")
    return folds


def splitter_folds(cv: Any, examples: Examples, prepared: Prepared) -> list[Split]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(f"cv cannot be {cv!r}; give a number of folds, a splitter or a list of splits.")
    kept = prepared.kept
    if hasattr(cv, "split"):
        target = np.zeros(len(kept), dtype=prepared.data.target.dtype)
        target[kept] = prepared.data.target
        cv = cv.split(examples.frame, target, None if examples.groups is None else examples.keys)
    position = np.cumsum(kept) - 1
    rows = np.arange(len(kept))
    folds = [(position[rows[train][kept[train]]], position[rows[test][kept[test]]]) for train, test in cv]
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds or any(np.isin(test, train).any() for train, test in folds):
        raise InputError("cv must give splits whose two parts have rows and share none; use another splitter.")
    return folds
