"""The engine beside other systems, on the same rows and cores, one at a time.

The findings cover all that the folder holds, so systems and budgets can be added run by run.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.peers.measure import loss_of
from benchmarks.peers.runner import SYSTEMS
from benchmarks.plots.style import figure, legend, log_scale, look_of
from benchmarks.studies.study import RATIO_LIMITS, Study, chosen_among, compared, frame_of
from benchmarks.tables import Table

ENGINE = "engine"
_RESAMPLES = 60
Run = tuple[str, float]
"""A system and its budget."""


def run(study: Study) -> str:
    systems = chosen_among(study.systems or [ENGINE, "lightgbm"] * study.quick, SYSTEMS, "system")
    tables = study.tables("bench")
    for budget, system, table in product(study.budgets or [1.0 if study.quick else 30.0], systems, tables):
        for seed in range(study.seeds if system == ENGINE else 1):
            study.measured(table, system, budget, seed=seed)
    names = [table.name for table in tables]
    rows = frame_of(
        [row for row in study.journal.rows if row.get("system") in SYSTEMS and row["table"] in names]
    )
    rows = rows[rows.groupby(["system", "budget"])["table"].transform("nunique") == len(tables)]
    rows.reindex(
        columns=[
            "table",
            "system",
            "budget",
            "seed",
            "version",
            "loss",
            "seconds",
            "peak_mb",
            "row_us",
            "stolen",
        ]
    ).to_csv(study.out / "results.csv", index=False)
    losses = rows.groupby(["table", "system", "budget"])["loss"].mean().unstack(["system", "budget"]).loc[names]
    losses = losses[sorted(losses, key=lambda each: (list(SYSTEMS).index(each[0]), each[1]))]
    parts = [
        f"# Peers on {rows['cores'].max()} cores\n",
        "Test loss: 1 - AUC, log loss or RMSE; the mean of any seeds.\n",
        markdown(losses.set_axis(list(map(_label, losses)), axis=1).reset_index()),
        markdown(pd.DataFrame(_costs(each, own) for each, own in rows.groupby(["system", "budget"])), 4),
        _loss_against_time(study, losses, rows),
    ]
    if pairs := [(ours, theirs) for ours, theirs in product(losses, losses) if _is_of_interest(ours, theirs)]:
        predicted = _with_predictions(study, tables, rows)
        by_pair = {
            pair: [_gap(study, table, rows, *pair) for table in tables] for pair in pairs if set(pair) <= predicted
        }
        gaps = pd.DataFrame({" less ".join(map(_label, pair)): own for pair, own in by_pair.items()}, names)
        behind = {pair: str(sum(gap > 2 for gap in own)) for pair, own in by_pair.items()}
        verdicts = [
            {"ours": _label(ours), "against": _label(theirs), **compared(losses[ours], losses[theirs])}
            | {"behind by over 2 errors": behind.get((ours, theirs), "")}
            for ours, theirs in pairs
        ]
        parts += [
            "## Verdicts\n\nA ratio is a geometric mean of ratios clipped to 0.8-1.25. A failure loses.\n",
            markdown(pd.DataFrame(verdicts + _against_the_best(losses)).fillna(""), 3),
            "Differences in loss, in paired standard errors over test rows:\n",
            markdown(gaps.round(1).rename_axis("table").reset_index()),
        ]
    if len(failed := rows.dropna(subset="error")):
        parts.append(markdown(failed[["table", "system", "budget", "error"]]))
    return "\n".join(parts)


def _label(run: Run) -> str:
    return run[0] if run[0] == "lightgbm" else f"{run[0]} {run[1]:g} s"


def _is_of_interest(ours: Run, theirs: Run) -> bool:
    if ours[0] != ENGINE:
        return False
    return theirs[1] < ours[1] <= 4 * theirs[1] if theirs[0] == ENGINE else theirs[1] in (ours[1], 10 * ours[1])


def _costs(run: Run, rows: pd.DataFrame) -> dict[str, Any]:
    learning = rows["learner_seconds"] / rows["seconds"] / rows["cores"]
    return {
        "system": _label(run),
        "failures": int(rows["error"].notna().sum()),
        "median seconds": rows["seconds"].median(),
        "most seconds": rows["seconds"].max(),
        "most MB": round(rows["peak_mb"].max()),
        "median evolved weight": rows["evolved_weight"].median() if run[0] == ENGINE else "",
        "median share of the cores in learners": learning.median() if run[0] == ENGINE else "",
        "median share of the cores busy": rows["busy"].median() if run[0] == ENGINE else "",
    }


def _against_the_best(losses: pd.DataFrame) -> list[dict[str, Any]]:
    verdicts = []
    for ours in [each for each in losses if each[0] == ENGINE]:
        if peers := [each for each in losses if each[1] == ours[1] and each[0] not in (ENGINE, "lightgbm")]:
            best = losses[peers].min(axis=1)
            verdicts.append({"ours": _label(ours), "against": "the best peer", **compared(losses[ours], best)})
    return verdicts


def _with_predictions(study: Study, tables: list[Table], rows: pd.DataFrame) -> set[Run]:
    """A journal can outlive the predictions, which only paired errors need."""
    named, complete = {table.name: table for table in tables}, dict[Run, bool]()
    for row in rows[rows["error"].isna()].to_dict("records"):
        run = row["system"], row["budget"]
        is_there = study.predictions_file(named[row["table"]], *run, row["seed"]).exists()
        complete[run] = complete.get(run, True) and is_there
    return {run for run, whole in complete.items() if whole}


def _gap(study: Study, table: Table, rows: pd.DataFrame, ours: Run, theirs: Run) -> float:
    own = rows[(rows["table"] == table.name) & rows["error"].isna()]
    sides = [
        [
            np.load(study.predictions_file(table, *run, seed))
            for seed in own.loc[(own["system"] == run[0]) & (own["budget"] == run[1]), "seed"]
        ]
        for run in (ours, theirs)
    ]
    if not all(sides):
        return np.nan
    truth = table.split()[1][table.target]

    def difference(drawn: np.ndarray) -> float:
        first, second = (
            np.mean([loss_of(table.task, truth.iloc[drawn], p[drawn]) for p in side]) for side in sides
        )
        return float(first - second)

    draws = np.random.default_rng(0).integers(len(truth), size=(_RESAMPLES, len(truth)))
    return difference(np.arange(len(truth))) / (float(np.std(list(map(difference, draws)))) or np.inf)


def _loss_against_time(study: Study, losses: pd.DataFrame, rows: pd.DataFrame) -> str:
    ratios = losses.div(losses.min(axis=1), axis=0).fillna(np.inf).clip(upper=RATIO_LIMITS[1])
    points = pd.DataFrame(
        {
            "ratio": np.exp(np.log(ratios).mean()),
            "seconds": rows.groupby(["system", "budget"])["seconds"].median(),
        }
    )
    systems = list(dict.fromkeys(system for system, _ in losses))
    with figure(study.out / "loss-against-time", 7, 3.8) as drawn:
        axes = drawn.subplots()
        lines = [
            axes.plot(points.loc[system, "seconds"], points.loc[system, "ratio"], **look_of(number))[0]
            for number, system in enumerate(systems)
        ]
        axes.set(xlabel="Median seconds of fitting", ylabel=f"Loss over the best, on {len(losses)} tables")
        log_scale(axes, "x")
        legend(axes, lines, ["this engine" if system == ENGINE else system for system in systems])
    return "![Loss against time](loss-against-time.png)\n"
