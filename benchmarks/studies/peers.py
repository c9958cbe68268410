"""The engine beside other systems, on the same rows, cores and budget, one at a time."""

from typing import Any

import pandas as pd

from benchmarks.peers.runner import SYSTEMS
from benchmarks.studies.study import Study, compared, frame_of, markdown
from game.errors import InputError, advice


def run(study: Study) -> str:
    systems = list(dict.fromkeys(study.systems)) or (["engine", "lightgbm"] if study.quick else list(SYSTEMS))
    if unknown := [name for name in systems if name not in SYSTEMS]:
        raise InputError(f"There is no system {unknown[0]!r}; {advice(unknown[0], SYSTEMS)}")
    budget = study.seconds or (1.0 if study.quick else 30.0)
    tables = study.tables("bench")
    rows = frame_of([study.measured(table, system, budget) for system in systems for table in tables])
    losses = rows.pivot(index="table", columns="system", values="loss")[systems]
    summary = pd.DataFrame(
        {
            "system": system,
            **_verdict(losses, system),
            "failures": int(runs["error"].notna().sum()),
            "median seconds": round(runs["seconds"].median(), 1),
            "most seconds": round(runs["seconds"].max(), 1),
            "most MB": round(runs["peak_mb"].max()),
        }
        for system, runs in rows.groupby("system", sort=False)
    )
    parts = [
        f"# Peers at {budget:g} s on {rows['cores'].max()} cores\n",
        "Test loss: 1 - AUC, log loss or RMSE.\n",
        markdown(losses.reset_index()),
        "The engine against each system. The ratio is a geometric mean of ratios clipped to 0.8-1.25.\n",
        markdown(summary),
    ]
    if len(engine := rows[rows["system"] == "engine"]):
        parts.append(
            f"Evolved templates carry {engine['evolved_weight'].median():.0%} of the weight, in the median. "
            f"The largest model file has {engine['model_mb'].max():.1f} MB.\n"
        )
    parts += (
        [markdown(failed[["table", "system", "error"]])] if len(failed := rows.dropna(subset="error")) else []
    )
    return "\n".join(parts)


def _verdict(losses: pd.DataFrame, system: str) -> dict[str, Any]:
    if "engine" not in losses:
        return {}
    verdict = compared(losses["engine"], losses[system])
    return dict.fromkeys(verdict, "") if system == "engine" else verdict
