"""Claim frequency, pure premium and other counts, against a GLM with splines and a tuned LightGBM."""

import warnings
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import mean_tweedie_deviance
from sklearn.model_selection import train_test_split

from automl import AutoMLRegressor
from benchmarks.left_out import knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.peers.pricing import Policies, glm_predictions, lightgbm_predictions
from benchmarks.study import Study, chosen_among
from benchmarks.tables import Table, chosen_tables

ENGINE = "engine"
_PEERS = {"glm": glm_predictions, "lightgbm": lightgbm_predictions}
_EXPOSURE = "exposure"
_POISSON, _TWEEDIE = 1.0, 1.5
_CORPUS = {"bike-sharing": _POISSON, "strikes": _TWEEDIE, "socmob": _POISSON, "forest-fires": _TWEEDIE}
_SPLITS_OF_RARE_CLAIMS = 5
_MOST_RATIO = 1.005
_MOST_IMBALANCE = {_POISSON: 0.01, _TWEEDIE: 0.03}


@dataclass(frozen=True)
class Task:
    table: Table
    power: float
    splits: int

    def split(self, seed: int) -> list[pd.DataFrame]:
        """Return two thirds of the rows that have exposure to train on, and the rest to test on."""
        frame = pd.read_parquet(self.table.path).drop(columns=list(self.table.dropped))
        if _EXPOSURE in frame:
            frame = frame[frame[_EXPOSURE] > 0]
        return train_test_split(frame, test_size=1 / 3, random_state=seed)

    def policies(self, frame: pd.DataFrame) -> Policies:
        exposure = frame[_EXPOSURE].to_numpy(float) if _EXPOSURE in frame else np.ones(len(frame))
        inputs = frame.drop(columns=[self.table.target, _EXPOSURE], errors="ignore")
        return Policies(inputs, frame[self.table.target].to_numpy(float), exposure)


def _generated_claims() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = 2000
    frame = pd.DataFrame({"age": rng.uniform(18, 80, rows), "zone": rng.integers(1, 6, rows)})
    frame[_EXPOSURE] = rng.uniform(0.1, 1, rows)
    return frame.assign(y=rng.poisson(frame[_EXPOSURE] * np.exp(1 - frame["age"] / 30 - frame["zone"] % 2)))


def _tasks(study: Study) -> dict[str, Task]:
    """Return the tasks by name. The insurance tables are in the folder `amounts`, beside the data."""
    if study.data is None:
        return {"claims": Task(study.generated("claims", "regression", _generated_claims), _POISSON, 1)}
    tasks = {}
    for path in sorted(study.data.with_name("amounts").glob("*.parquet")):
        for target, other, power in (("claims", "cost", _POISSON), ("cost", "claims", _TWEEDIE)):
            table = Table(f"{path.stem}-{target}", "regression", target, path, dropped=(other,))
            tasks[table.name] = Task(table, power, _SPLITS_OF_RARE_CLAIMS)
    for table in chosen_tables(study.data, "corpus", list(_CORPUS)):
        tasks[table.name] = Task(table, _CORPUS[table.name], study.seeds)
    return tasks


def _scores(task: Task, test: Policies, predictions: np.ndarray) -> dict[str, Any]:
    deviance = mean_tweedie_deviance(test.target, predictions, power=task.power)
    return {"deviance": deviance, "predicted": float(predictions.sum()), "actual": float(test.target.sum())}


def _of_peer(task: Task, peer: str, seed: int) -> dict[str, Any]:
    train, test = map(task.policies, task.split(seed))
    with warnings.catch_warnings(action="ignore"):
        return _scores(task, test, _PEERS[peer](train, test, task.power))


def _of_engine(study: Study, task: Task, seed: int, seconds: float) -> dict[str, Any]:
    train, test = task.split(seed)
    table = task.table
    model = AutoMLRegressor(
        seconds,
        metric="poisson" if task.power == _POISSON else "tweedie",
        exposure=_EXPOSURE if _EXPOSURE in train else None,
        knowledge=knowledge_file_for(table.family, study.out) if table.family else "default",
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        model.fit(train, target=table.target)
        scores = _scores(task, task.policies(test), model.predict(test))
    is_scored = ~np.isnan(model.oof_predictions_)
    balance = model.oof_predictions_[is_scored].sum() / train[table.target][is_scored].sum()
    return scores | {"out_of_fold": float(balance)}


def _line(name: str, task: Task, rows: pd.DataFrame) -> dict[str, Any]:
    """Return a task's mean deviances, and each of the engine's figures beside its target."""
    means = rows.groupby("system", sort=False).mean(numeric_only=True)
    line = {"task": name, "splits": task.splits, **means["deviance"].to_dict()}
    peers = means[means.index != ENGINE]
    if ENGINE not in means.index or peers.empty:
        return line
    best = peers.loc[peers["deviance"].idxmin()]
    balances = rows["out_of_fold"].dropna().to_numpy()
    return line | {
        "ratio": line[ENGINE] / best["deviance"],
        "out-of-fold total": balances[np.abs(balances - 1).argmax()],
        "allowed": _MOST_IMBALANCE[task.power],
        "test total": means["predicted"][ENGINE] / means["actual"][ENGINE],
        "better peer's test total": best["predicted"] / best["actual"],
    }


def _verdicts(lines: pd.DataFrame) -> pd.DataFrame:
    count = len(lines)
    balanced = (lines["out-of-fold total"] - 1).abs() <= lines["allowed"]
    rows = [
        ("a lower deviance than the better peer", "6 of 8", f"{(lines['ratio'] < 1).sum()} of {count}"),
        ("the highest ratio", f"{_MOST_RATIO} at most", f"{lines['ratio'].max():.4f}"),
        ("out-of-fold totals within what is allowed", "all", f"{balanced.sum()} of {count}"),
    ]
    return pd.DataFrame(rows, columns=["what", "target", "measured"])


def run(study: Study) -> str:
    seconds = study.seconds or (0.5 if study.quick else 30.0)
    tasks = _tasks(study)
    systems = chosen_among(study.systems, [ENGINE, *_PEERS], "system")
    found = []
    for name in chosen_among(study.table_names, tasks, "table"):
        task = tasks[name]
        rows = []
        for seed in range(task.splits):
            for system in systems:
                key: dict[str, Any] = {"task": name, "system": system, "seed": seed}
                if system == ENGINE:
                    measure = partial(_of_engine, study, task, seed, seconds)
                    rows.append(study.remembered(key | {"budget": seconds}, measure))
                else:  # The peers have no time limit, so their results hold for every budget.
                    rows.append(study.remembered(key, partial(_of_peer, task, system, seed)))
        found.append(_line(name, task, pd.DataFrame(rows)))
    lines = pd.DataFrame(found)
    parts = [
        "# Counts and amounts\n",
        "Mean test deviance: Poisson for counts, and Tweedie at power 1.5 for amounts. `ratio` is the "
        "engine's over the better peer's. Totals are predicted over actual; the out-of-fold one is the worst "
        "split's.\n",
        markdown(lines),
    ]
    if "ratio" in lines:
        parts.append(markdown(_verdicts(lines)))
    return "\n".join(parts)
