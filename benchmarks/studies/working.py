"""The engine against the best of its rivals, on tables with text, identifiers, time and groups."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.left_out import fold_of, knowledge_file_for
from benchmarks.markdown import markdown
from benchmarks.peers.runner import RULES
from benchmarks.series import generated, series_keys
from benchmarks.studies.paired import PairedErrors
from benchmarks.study import Study, chosen_among, compared, frame_of
from benchmarks.tables import Table, working_tables

ENGINE = "engine"
RIVALS = {"autogluon": 300.0, "catboost": None, "linear": None, **dict.fromkeys(RULES)}
"""Each rival system's time limit in seconds, or None if it takes no limit."""


def tables_of(study: Study) -> list[Table]:
    if study.data is None:
        path = study.generated("series", "regression", lambda: pd.concat(generated("season", 0))).path
        return [Table("series", "regression", "y", path, time_column="month")]
    tables = {table.name: table for table in working_tables(study.data)}
    return [tables[name] for name in chosen_among(study.table_names, tables, "table")]


def applies(system: str, table: Table) -> bool:
    """Return whether a system can run on a table. The simple forecasting rules need a time series."""
    if system not in RULES:
        return True
    if table.task != "regression" or not table.time_column:
        return False
    return series_keys(table.split()[0], table.time_column) is not None


def _against_the_best(errors: PairedErrors, table: Table, rows: list[dict[str, Any]]) -> dict[str, Any]:
    losses = frame_of(rows).groupby("system", sort=False)["loss"].mean()
    figures = {"table": table.name, **losses.to_dict()}
    finished = [row for row in rows if "loss" in row]
    for row in finished:  # Now, since the predictions may have gone by the next run.
        errors.resampled(table, row)
    ours, rivals = ([row for row in finished if (row["system"] == ENGINE) == side] for side in (True, False))
    if not ours or not rivals:
        return figures
    best = min(rivals, key=lambda row: row["loss"])
    difference = (losses[ENGINE] - best["loss"]) / (errors.of_difference(table, ours, [best]) or np.inf)
    return figures | {"best rival": best["loss"], "ratio": losses[ENGINE] / best["loss"], "errors": difference}


def run(study: Study) -> str:
    budgets = {ENGINE: study.seconds or (0.5 if study.quick else 30.0)} | RIVALS
    default_systems = [ENGINE, "linear", *RULES] if study.quick else list(budgets)
    systems = chosen_among(study.systems or default_systems, budgets, "system")
    errors = PairedErrors(study)
    found = []
    every = []
    for table in tables_of(study):
        for system in filter(lambda each: applies(each, table), systems):
            for seed in range(study.seeds if system == ENGINE else 1):
                is_known = system == ENGINE and fold_of(table.family) is not None
                options = {"knowledge": knowledge_file_for(table.family, study.out)} if is_known else {}
                study.measured(table, system, budgets[system], "", seed, **options)
        own = [
            row
            for system, budget in budgets.items()
            for row in study.journal.rows
            if (row["table"], row["system"], row["budget"]) == (table.name, system, budget)
        ]
        found.append(_against_the_best(errors, table, own))
        every += own
    losses = pd.DataFrame(found)
    rows = frame_of(every)
    shown = [name for name in ("table", *budgets, "ratio", "errors") if name in losses]
    parts = [
        "# Working tables\n",
        "Test loss: 1 - AUC or RMSE. `errors` is ours less the best rival's, in standard errors.\n",
        markdown(pd.DataFrame([{name: each.get(name, "") for name in shown} for each in found]), 4),
        markdown(
            rows.dropna(subset="budget")
            .groupby("system", sort=False)["seconds"]
            .agg(["median", "max"])
            .add_suffix(" seconds")
            .reset_index()
        ),
    ]
    if "ratio" in losses:
        verdict = compared(losses[ENGINE], losses["best rival"])
        verdict["without clipping"] = np.exp(np.log(losses["ratio"]).mean())
        verdict["worse by over 1%"] = ", ".join(losses["table"][losses["ratio"] > 1.01])
        verdict["worse by over two errors"] = ", ".join(losses["table"][losses["errors"] > 2])
        parts.append(markdown(pd.DataFrame([verdict]), 3))
    if len(failed := rows.dropna(subset="error")):
        parts.append(markdown(failed[["table", "system", "error"]]))
    return "\n".join(parts)
