"""LightGBM as an experienced user would set it for a long binary table and a time limit.

It has native categories, early stopping and a deadline. Its leaves grow with the rows. It times a few trees,
and sets its learning rate so that the trees that fit in the time go as far as boosting needs to. If that rate
would be too high, it learns from fewer rows.
"""

import json
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import pyarrow
from pyarrow import parquet

_MOST_HOLDOUT_ROWS = 50_000
_CELLS_A_CORE_SECOND = 1_200_000
"""It reads no more cells than this for each second of each core. Trees on more would be too few."""
_TOTAL_STEP = 40.0
"""The product of the learning rate and the number of trees that boosting is given room for."""
_RATES = (0.02, 0.25)
_TIMED_TREES = 3
_WORTH_FEWER_ROWS = 0.7
_FEWEST_ROWS = 100_000
_CLOSING_SECONDS = 0.2


def timed_lightgbm(
    path: Path, target: str, deadline: float, cores: int, seed: int = 0
) -> tuple[Callable[[pd.DataFrame], np.ndarray], dict[str, Any]]:
    """Read a Parquet file of rows in random order, and fit by the `time.monotonic()` reading `deadline`.

    Returns a function that gives new rows' probabilities of the second class, and the settings that it chose.
    """
    frame = _first_rows(path, _CELLS_A_CORE_SECOND * cores * (deadline - time.monotonic()))
    answers = frame.pop(target).to_numpy()
    held = min(len(frame) // 10, _MOST_HOLDOUT_ROWS)
    leaves = int(np.clip(31 * (len(frame) / 200_000) ** 0.5, 15, 255))
    settings = {
        "objective": "binary",
        "num_leaves": leaves,
        "learning_rate": 0.1,
        "min_data_in_leaf": 100,
        "feature_fraction": 0.8,
        "lambda_l2": 10,
        "cat_smooth": 50,
        "force_col_wise": True,
        "num_threads": cores,
        "seed": seed,
        "verbose": -1,
    }
    training = lightgbm.Dataset(frame.iloc[held:], answers[held:], params=settings)
    booster = lightgbm.Booster(settings, training)
    holdout = lightgbm.Dataset(frame.iloc[:held], answers[:held], reference=training).construct()
    rows = len(frame) - held
    del frame

    start = time.monotonic()
    for _ in range(_TIMED_TREES):
        booster.update()
    tree_seconds = (time.monotonic() - start) / _TIMED_TREES
    affordable = max(1.0, (deadline - time.monotonic()) / tree_seconds)
    rate = float(np.clip(_TOTAL_STEP / affordable, *_RATES))
    share = affordable * rate / _TOTAL_STEP
    if share < _WORTH_FEWER_ROWS:
        rows = max(int(share * rows), min(rows, _FEWEST_ROWS))
        booster = lightgbm.Booster(settings, training.subset(list(range(rows))))
        booster.pandas_categorical = training.pandas_categorical
    booster.add_valid(holdout, "holdout")
    booster.reset_parameter({"learning_rate": rate})

    best_loss, best_trees = np.inf, max(1, booster.current_iteration())
    while time.monotonic() + tree_seconds < deadline - _CLOSING_SECONDS:
        booster.update()
        [(_, _, loss, *_)] = booster.eval_valid()
        if loss < best_loss:
            best_loss, best_trees = loss, booster.current_iteration()
        elif booster.current_iteration() - best_trees > 5 / rate:
            break

    def predict(new: pd.DataFrame) -> np.ndarray:
        texts = dict.fromkeys(new.select_dtypes(exclude="number"), "category")
        return np.asarray(booster.predict(new.astype(texts), num_iteration=best_trees))

    return predict, {"rows_learned": rows, "leaves": leaves, "rate": rate, "trees": best_trees}


def _first_rows(path: Path, most_cells: float) -> pd.DataFrame:
    """Read the file's first row groups, up to about `most_cells`, with its texts as categories."""
    texts = [each.name for each in parquet.read_schema(path) if "string" in str(each.type)]
    with parquet.ParquetFile(path, read_dictionary=texts) as file:
        groups, cells = [], 0
        for number in range(file.num_row_groups):
            groups.append(file.read_row_group(number))
            cells += groups[-1].num_rows * groups[-1].num_columns
            if cells >= most_cells:
                break
    return pyarrow.concat_tables(groups).to_pandas()


def _main(train: str, test: str, predictions: str, started: str, budget: str, cores: str) -> None:
    predict, figures = timed_lightgbm(Path(train), "y", float(started) + float(budget), int(cores))
    figures["seconds"] = time.monotonic() - float(started)
    np.save(predictions, predict(pd.read_parquet(test)))
    Path("result.json").write_text(json.dumps(figures))


if __name__ == "__main__":
    _main(*sys.argv[1:])
