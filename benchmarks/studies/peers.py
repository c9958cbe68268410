"""The engine beside other systems, on the same rows and cores, one at a time.

The findings cover all that the folder holds, so systems and budgets can be added run by run.
"""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.peers.runner import SYSTEMS
from benchmarks.plots.style import figure, legend, log_scale, look_of
from benchmarks.studies.paired import PairedErrors
from benchmarks.study import RATIO_LIMITS, Study, chosen_among, compared, frame_of
from benchmarks.tables import Table

ENGINE = "engine"
Run = tuple[str, float]
"""A system's name and its time budget in seconds."""


def run(study: Study) -> str:
    default_systems = [ENGINE, "lightgbm"] if study.quick else list(SYSTEMS)
    systems = chosen_among(study.systems or default_systems, SYSTEMS, "system")
    tables = study.tables("bench")
    errors = PairedErrors(study)
    for budget, system, table in product(study.budgets or [1.0 if study.quick else 30.0], systems, tables):
        for seed in range(study.seeds if system == ENGINE else 1):
            row = study.measured(table, system, budget, seed=seed)
            if "loss" in row:
                errors.resampled(table, row)  # At once: a stopped study may go on from its journals alone.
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
    finished = rows[rows["error"].isna()]
    if pairs := [(ours, theirs) for ours, theirs in product(losses, losses) if _is_of_interest(ours, theirs)]:
        differences = {pair: _differences(errors, tables, finished, *pair) for pair in pairs}
        parts += _verdicts(losses, differences)
    if len(failed := rows.dropna(subset="error")):
        parts.append(markdown(failed[["table", "system", "budget", "error"]]))
    return "\n".join(parts)


def _label(run: Run) -> str:
    system, budget = run
    return system if system == "lightgbm" else f"{system} {budget:g} s"


def _is_of_interest(ours: Run, theirs: Run) -> bool:
    """Return whether to report a comparison of two runs, of which the first must be the engine's.

    The engine is compared with itself at a shorter budget (down to a quarter), and with peers that had at
    least as much time.
    """
    our_system, our_budget = ours
    their_system, their_budget = theirs
    if our_system != ENGINE:
        return False
    if their_system == ENGINE:
        return their_budget < our_budget <= 4 * their_budget
    return our_budget <= their_budget


def _costs(run: Run, rows: pd.DataFrame) -> dict[str, Any]:
    learning = (rows["learner_seconds"] + rows["feature_seconds"].fillna(0)) / rows["seconds"] / rows["cores"]
    return {
        "system": _label(run),
        "failures": int(rows["error"].notna().sum()),
        "median seconds": rows["seconds"].median(),
        "most seconds": rows["seconds"].max(),
        "most MB": round(rows["peak_mb"].max()),
        "median evolved weight": rows["evolved_weight"].median() if run[0] == ENGINE else "",
        "median share of the cores in learners and features": learning.median() if run[0] == ENGINE else "",
        "median share of the cores busy": rows["busy"].median() if run[0] == ENGINE else "",
    }


def _differences(
    errors: PairedErrors, tables: list[Table], rows: pd.DataFrame, ours: Run, theirs: Run
) -> pd.Series:
    """Return our loss minus theirs for each table, in paired standard errors, where those are known."""
    differences = {}
    for table in tables:
        own = rows[rows["table"] == table.name]
        first, second = (own[(own["system"] == run[0]) & (own["budget"] == run[1])] for run in (ours, theirs))
        error = errors.of_difference(table, first.to_dict("records"), second.to_dict("records"))
        if error is not None:
            differences[table.name] = (first["loss"].mean() - second["loss"].mean()) / (error or np.inf)
    return pd.Series(differences, dtype=float)


def _verdicts(losses: pd.DataFrame, differences: dict[tuple[Run, Run], pd.Series]) -> list[str]:
    verdicts = [
        {"ours": _label(ours), "against": _label(theirs), **compared(losses[ours], losses[theirs])}
        | {"behind by over 2 errors": _far_behind(losses[ours] > losses[theirs], own)}
        for (ours, theirs), own in differences.items()
    ]
    parts = [
        "## Verdicts\n\nA ratio is a geometric mean of ratios clipped to 0.8-1.25. A failure loses.\n",
        markdown(pd.DataFrame(verdicts + _against_the_best(losses)).fillna(""), 3),
    ]
    if known := {" less ".join(map(_label, pair)): own for pair, own in differences.items() if len(own)}:
        cells = pd.DataFrame(known, losses.index).round(1).astype(object).fillna("")
        parts += [
            "Differences in loss, in paired standard errors over test rows:\n",
            markdown(cells.reset_index()),
        ]
    return parts


def _far_behind(is_behind: pd.Series, differences: pd.Series) -> str:
    """Return, as text, the number of tables on which we lose by over two standard errors.

    It is a range if some lost tables have no standard error.
    """
    sure, unknown = int((differences > 2).sum()), int(is_behind.drop(differences.index).sum())
    return f"{sure} to {sure + unknown}" if unknown else str(sure)


def _against_the_best(losses: pd.DataFrame) -> list[dict[str, Any]]:
    verdicts = []
    for ours in [each for each in losses if each[0] == ENGINE]:
        if peers := [each for each in losses if each[1] == ours[1] and each[0] not in (ENGINE, "lightgbm")]:
            best = losses[peers].min(axis=1)
            verdicts.append({"ours": _label(ours), "against": "the best peer", **compared(losses[ours], best)})
    return verdicts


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
