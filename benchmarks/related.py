"""The tasks of the study of related tables, and a small generated database for quick runs."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from game.errors import InputError


@dataclass(frozen=True)
class RelatedTask:
    """One row of index.csv. Its database has a Parquet file for each table, schema.json and tasks/."""

    name: str
    folder: Path
    kind: str
    target: str
    entity_table: str
    key: str
    cutoff: str | None
    label_days: int | None
    baseline: float
    """The test loss of a small LightGBM on a few obvious aggregates."""

    def split(self) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the training examples and the test examples. Those for validation are left out."""
        rows = pd.read_parquet(self.folder / "tasks" / f"{self.name}.parquet")
        split = rows.pop("split")
        return rows[split == "train"], rows[split == "test"]

    def schema(self) -> dict[str, Any]:
        return json.loads((self.folder / "schema.json").read_text(encoding="utf-8"))["tables"]

    def tables_before(self, moment: pd.Timestamp) -> dict[str, pd.DataFrame]:
        """Return the tables as they were at a moment."""
        tables = {}
        for name, table in self.schema().items():
            frame = pd.read_parquet(self.folder / f"{name}.parquet")
            tables[name] = frame[frame[table["time"]] < moment] if table["time"] else frame
        return tables

    def loss(self, truth: pd.Series, predictions: np.ndarray) -> float:
        """Return 1 - AUC, the log loss or the RMSE. Classes have a column each, in sorted order."""
        if self.kind == "regression":
            return float(root_mean_squared_error(truth, predictions))
        if self.kind == "binary":
            return float(1 - roc_auc_score(truth, predictions[:, 1]))
        return float(log_loss(truth, predictions))


def related_tasks(folder: Path) -> dict[str, RelatedTask]:
    if not (folder / "index.csv").exists():
        raise InputError(f"{folder} has no index.csv; give the folder that holds the databases as --data.")
    tasks = {}
    for row in pd.read_csv(folder / "index.csv").itertuples():
        window = re.search(r"next (\d+)", row.label)
        tasks[row.task] = RelatedTask(
            row.task,
            folder / row.database,
            row.kind,
            row.target,
            row.entity_table,
            row.key_column,
            row.time_column if isinstance(row.time_column, str) else None,
            int(window[1]) if window else None,
            row.loss_few_aggregates,
        )
    return tasks


def generated_tasks(folder: Path) -> dict[str, RelatedTask]:
    """Write a shop whose customers order at their own rates, and return the task of predicting who pauses."""
    rng = np.random.default_rng(0)
    (folder / "tasks").mkdir(parents=True, exist_ok=True)
    customers = pd.DataFrame({"customer_id": np.arange(300)})
    buyers = np.repeat(customers["customer_id"].to_numpy(), rng.geometric(0.1, len(customers)))
    placed = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 300 * 24, len(buyers)), "h")
    orders = pd.DataFrame({"customer_id": buyers, "placed": placed, "amount": rng.gamma(2, 20, len(buyers))})
    examples = []
    for cutoff in pd.date_range("2024-05-01", periods=5, freq="28D"):
        active = buyers[(placed >= cutoff) & (placed < cutoff + pd.Timedelta(days=28))]
        examples.append(customers.assign(cutoff=cutoff, pauses=~customers["customer_id"].isin(active)))
    rows = pd.concat(examples).astype({"pauses": int})
    rows["split"] = np.where(rows["cutoff"] < rows["cutoff"].max(), "train", "test")
    tables = {
        "customers": {"key": "customer_id", "time": None, "links": {}},
        "orders": {"key": None, "time": "placed", "links": {"customer_id": "customers"}},
    }
    customers.to_parquet(folder / "customers.parquet")
    orders.to_parquet(folder / "orders.parquet")
    rows.to_parquet(folder / "tasks" / "pauses.parquet", index=False)
    (folder / "schema.json").write_text(json.dumps({"tables": tables}), encoding="utf-8")
    task = RelatedTask("pauses", folder, "binary", "pauses", "customers", "customer_id", "cutoff", 28, np.nan)
    return {task.name: task}
