"""The engine's intervals and sets, beside split-conformal ones around default LightGBM."""

from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor

from automl import load
from benchmarks.peers.runner import as_lightgbm_needs
from benchmarks.tables import Table

LEVEL = 0.9
_CALIBRATION_SHARE = 0.25


def coverages(table: Table, path: Path) -> dict[str, float]:
    train, test = table.split()
    truth = test.pop(table.target).to_numpy()
    model = load(path)
    ours = (model.predict_interval if table.task == "regression" else model.predict_set)(test, LEVEL)
    theirs = _split_conformal(table.task, train.pop(table.target).to_numpy(), *as_lightgbm_needs(train, test))
    return _figures("", ours, truth) | _figures("LightGBM's ", theirs, truth)


def _figures(prefix: str, found: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    if found.dtype == bool:
        covered = found[np.arange(len(truth)), truth]
        widths = found.sum(axis=1)
    else:
        covered = (found[:, 0] <= truth) & (truth <= found[:, 1])
        widths = found[:, 1] - found[:, 0]
    return {f"{prefix}coverage": float(covered.mean()), f"{prefix}width": float(widths.mean())}


def _split_conformal(task: str, y: np.ndarray, train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    """Return split-conformal intervals or prediction sets around default LightGBM, for the test rows.

    The first quarter of the already shuffled training rows calibrates them. Unlike the engine's sets, these may
    be empty.
    """
    held = round(_CALIBRATION_SHARE * len(y))
    place = min(held, int(np.ceil(LEVEL * (held + 1)))) - 1
    if task == "regression":
        line = LGBMRegressor(verbose=-1).fit(train[held:], y[held:])
        reach = np.sort(np.abs(line.predict(train[:held]) - y[:held]))[place]
        return np.asarray(line.predict(test))[:, None] + [-reach, reach]
    model = LGBMClassifier(verbose=-1).fit(train[held:], y[held:])
    probabilities = np.asarray(model.predict_proba(train[:held]))[np.arange(held), y[:held]]
    return np.asarray(model.predict_proba(test)) >= -np.sort(-probabilities)[place]
