"""Predicted hyperparameters on tables whose family the knowledge base has not seen."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from automl.knowledge.cache import Cache
from automl.knowledge.file import SHIPPED, load_knowledge, shipped_knowledge
from automl.knowledge.index import ListedTable, listed_tables
from automl.knowledge.inspection import consulted
from automl.knowledge.sampling import capped_sample
from automl.knowledge.tuning import SampleTuner
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from benchmarks.left_out import fold_of, knowledge_without
from benchmarks.markdown import markdown
from benchmarks.study import Study, compared
from benchmarks.tables import DEVELOPMENT_TABLES
from evolution.portfolio import suited
from game.dataset import Dataset, number_columns
from game.template import Template
from metafeatures.extraction import metafeatures
from metafeatures.knowledge import DEFAULT_LEVEL, Knowledge
from metafeatures.predictors import TUNED, declared


def run(study: Study) -> str:
    known = {table.name for table in shipped_knowledge().tables}
    tables = [
        table
        for table in listed_tables(study.folder)
        if (table.role == "bench" or table.name in known) and table.name in (study.table_names or [table.name])
    ]
    missing = [table for table in tables if not study.journal.find({"table": table.name})]
    cache = study.out / "cache"
    cache.mkdir(exist_ok=True)
    jobs = (
        joblib.delayed(_scored)(
            table, knowledge_without(fold_of(table.family)), cache, 3 if study.quick else 20
        )
        for table in missing
    )
    for row in study.in_parallel(jobs):
        study.journal.add(row)
    rows = [row for table in tables if (row := study.journal.find({"table": table.name}))]
    parts = ["# Predicted hyperparameters\n"]
    for role in sorted({row["role"] for row in rows}, reverse=True):
        own = [row for row in rows if row["role"] == role]
        parts += [
            f"## {len(own)} {role} tables, of which {sum(row['outlier'] for row in own)} are outliers\n",
            "90% intervals. A scale parameter is in log10. Blind intervals use no meta-features.\n",
            markdown(_intervals(own)),
            f"Held-out loss with the predicted values on {sum(bool(row['losses']) for row in own)} tables, "
            "as a geometric mean of ratios clipped to 0.8-1.25.\n",
            markdown(_losses(own)),
        ]
    return "\n".join([*parts, _speed(study, [table for table in tables if table.role == "bench"])])


def _scored(table: ListedTable, knowledge: Knowledge, cache: Path, trials: int) -> dict[str, Any]:
    """Return a table's predicted hyperparameters beside their tuned optima, and the losses that they give.

    The optima come from the shipped knowledge base if it has the table, and are otherwise found by the same
    tuning.
    """
    with threadpool_limits(1):
        known = next((each for each in shipped_knowledge().tables if each.name == table.name), None)
        fits = not known or table.name in DEVELOPMENT_TABLES
        probe = SampleTuner(capped_sample(table), Cache(cache)) if fits else None
        features = known.metafeatures if known else metafeatures(capped_sample(table))
        advice = knowledge.advice(features, DEFAULT_LEVEL)
        parameters = []
        losses = []
        for node in TUNED:
            optimum: Any = None
            if known:
                optimum = known.optima.get(node)
            elif probe:
                optimum = probe.optimum(node, trials)
            if not optimum:
                continue
            own = [asdict(each) for each in advice.predictions if each.node == node]
            for each in own:
                others = [
                    other.optima[node][each["parameter"]] for other in knowledge.tables if node in other.optima
                ]
                low, median, high = np.quantile(others, [0.05, 0.5, 0.95], method="nearest").tolist()
                each |= {"optimum": optimum[each["parameter"]], "blind": [low, high], "median": median}
            parameters += own
            if not probe:
                continue
            settings: dict[str, dict[str, Any]] = {
                key: {each["parameter"]: each[key] for each in own} for key in ("value", "median")
            }
            found: dict[str, Any] = {"node": node}
            settings["default"] = {}
            for key, values in settings.items():
                [template] = suited([str(Template(node).with_parameters(**values))], probe.data.shape)
                found[key] = probe.loss_of(template)
            losses.append(found)
    outlier = advice.readiness.outlier
    return {
        "table": table.name,
        "role": table.role,
        "outlier": outlier,
        "parameters": parameters,
        "losses": losses,
    }


def _intervals(rows: list[dict[str, Any]]) -> pd.DataFrame:
    def summary(node: str, parameter: str, own: pd.DataFrame) -> dict[str, Any]:
        scale = np.log10 if declared(node, parameter).log else np.asarray
        optimum, value, median, low, high = scale(
            own[["optimum", "value", "median", "low", "high"]].to_numpy().T
        )
        blind_low, blind_high = scale(np.array(own["blind"].tolist()).T)
        figures = {
            "coverage": np.mean((low <= optimum) & (optimum <= high)),
            "width": np.mean(high - low),
            "blind coverage": np.mean((blind_low <= optimum) & (optimum <= blind_high)),
            "blind width": np.mean(blind_high - blind_low),
            "RMSE": np.sqrt(np.mean((value - optimum) ** 2)),
            "RMSE of the median": np.sqrt(np.mean((median - optimum) ** 2)),
        }
        return {"predictor": f"{node} {parameter}"} | {
            name: round(float(each), 3) for name, each in figures.items()
        }

    frame = pd.DataFrame([each for row in rows for each in row["parameters"]])
    return pd.DataFrame(
        summary(node, name, own) for (node, name), own in frame.groupby(["node", "parameter"], sort=False)
    )


def _losses(rows: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame([each for row in rows for each in row["losses"]])
    return pd.DataFrame(
        {
            "learner": node,
            "over the defaults": compared(own["value"], own["default"])["loss ratio"],
            "over the median optimum": compared(own["value"], own["median"])["loss ratio"],
        }
        for node, own in [*frame.groupby("node", sort=False), ("all", frame)]
    )


def _speed(study: Study, tables: list[ListedTable]) -> str:
    def seconds(data: Dataset) -> float:
        start = time.perf_counter()
        consulted(load_knowledge(SHIPPED), data, DEFAULT_LEVEL)
        return round(time.perf_counter() - start, 3)

    rows = 10_000 if study.quick else 1_000_000

    def measure() -> dict[str, float]:
        read = (
            FitInputs(each.path, target=each.target).whole().prepared(target_for(each.task)) for each in tables
        )
        slowest = max((seconds(each.data) for each in read), default=0.0)
        values = np.random.default_rng(0).normal(size=(rows, 30))
        large = seconds(Dataset(values, number_columns("x", 30), (values[:, 0] > 0).astype(int), 2))
        return {"their seconds": large, "seconds on the slowest bench table": slowest}

    found = pd.DataFrame([study.remembered({"generated rows": rows}, measure)])
    return f"## Meta-features, predictions and loading the knowledge base\n\n{markdown(found)}"
