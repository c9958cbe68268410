"""featuretools' deep feature synthesis at depth 2, with LightGBM behind it.

This script runs in an environment of its own, and so imports nothing from the project. Its arguments are a task
as JSON, the .npy file for the predictions of the test rows, and a limit in seconds of CPU time. It uses one
core, and CPU time gives it the same allowance on a busy machine as on an idle one.
"""

import json
import signal
import sys
import time
from pathlib import Path
from typing import Any

import featuretools
import lightgbm
import numpy as np
import pandas as pd

_STOPPING_SHARE = 0.2
_SECONDS_TO_JUDGE_THE_PACE = 20.0
_HOPELESS = 2.5
"""A task is given up early if, at its pace so far, it needs this many times the limit.

The margin is wide, since later cut-offs may have more examples, and so cost less for each.
"""


def give_up(*_: object) -> None:
    sys.exit("out of time")


class Pace:
    """A progress callback for featuretools, which gives up on a task that cannot end within the limit."""

    def __init__(self, limit: float) -> None:
        self._limit = limit
        self._start: float | None = None

    def __call__(self, update: float, percent: float, elapsed: float) -> None:
        if self._start is None:
            self._start = time.process_time()
        spent = time.process_time() - self._start
        if spent > _SECONDS_TO_JUDGE_THE_PACE and spent > _HOPELESS * self._limit * percent / 100:
            give_up()


def entity_set(folder: Path) -> tuple[Any, dict[str, pd.Index]]:
    """Return the database, and each table's keys. featuretools wants one type, so keys become positions."""
    schema = json.loads((folder / "schema.json").read_text(encoding="utf-8"))["tables"]
    frames = {name: pd.read_parquet(folder / f"{name}.parquet") for name in schema}
    keys = {name: pd.Index(frames[name][table["key"]]) for name, table in schema.items() if table["key"]}
    entities = featuretools.EntitySet()
    for name, table in schema.items():
        frame, key = frames[name], table["key"] or "row"
        frame[key] = np.arange(len(frame))
        for link, parent in table["links"].items():
            frame[link] = keys[parent].get_indexer(frame[link])
        types = dict.fromkeys([key, *table["links"]], "Integer")
        entities.add_dataframe(frame, name, index=key, time_index=table["time"], logical_types=types)
    for name, table in schema.items():
        for link, parent in table["links"].items():
            entities.add_relationship(parent, schema[parent]["key"], name, link)
    return entities, keys


def features_of(task: dict[str, Any], rows: pd.DataFrame, limit: float) -> pd.DataFrame:
    """Return the features of the rows, in order. A row at the cut-off itself counts, as is the default."""
    entities, keys = entity_set(Path(task["folder"]))
    instances = keys[task["entity_table"]].get_indexer(rows[task["key"]])
    times = rows[task["cutoff"]].to_numpy("datetime64[ns]") if task["cutoff"] else pd.Timestamp("2200-01-01")
    cutoffs = pd.DataFrame({"instance_id": instances, "time": times})
    matrix, _ = featuretools.dfs(
        entityset=entities,
        target_dataframe_name=task["entity_table"],
        cutoff_time=cutoffs.drop_duplicates(),
        cutoff_time_in_index=True,
        max_depth=2,
        progress_callback=Pace(limit),
    )
    matrix = matrix.reindex(pd.MultiIndex.from_frame(cutoffs))
    columns = [
        each.astype(float) if pd.api.types.is_numeric_dtype(each) else each.astype(str).astype("category")
        for _, each in matrix.items()
    ]
    return pd.DataFrame({f"f{place}": each.array for place, each in enumerate(columns)})


def predictions_of(task: dict[str, Any], limit: float) -> np.ndarray:
    """Stop LightGBM early on the latest training rows, train it again on all, and predict the test rows."""
    rows = pd.read_parquet(Path(task["folder"]) / "tasks" / f"{task['name']}.parquet")
    rows = rows[rows["split"].isin(["train", "test"])].reset_index(drop=True)
    features, target = features_of(task, rows, limit), rows[task["target"]]
    train = rows[rows["split"] == "train"].sample(frac=1, random_state=0)
    train = (train.sort_values(task["cutoff"], kind="stable") if task["cutoff"] else train).index
    early, late = np.split(train.to_numpy(), [round((1 - _STOPPING_SHARE) * len(train))])
    learner = lightgbm.LGBMRegressor if task["kind"] == "regression" else lightgbm.LGBMClassifier
    model = learner(n_estimators=2000, learning_rate=0.03, colsample_bytree=0.5, n_jobs=1, verbose=-1)
    model.fit(
        features.loc[early],
        target[early],
        eval_set=[(features.loc[late], target[late])],
        callbacks=[lightgbm.early_stopping(50, verbose=False)],
    )
    model.set_params(n_estimators=model.best_iteration_).fit(features.loc[train], target[train])
    test = features[rows["split"] == "test"]
    return np.asarray(
        model.predict_proba(test) if isinstance(model, lightgbm.LGBMClassifier) else model.predict(test)
    )


if __name__ == "__main__":
    seconds = float(sys.argv[3])
    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)
    np.save(sys.argv[2], predictions_of(json.loads(sys.argv[1]), seconds))
    print(time.process_time())
