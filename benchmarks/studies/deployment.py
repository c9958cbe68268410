"""The deployment study: the coverage of intervals and sets, and the loss under a latency limit.

Given the --out of `study peers`, it reuses that study's models and its runs of other systems.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl import load
from benchmarks.deployment import uncertainty, using
from benchmarks.deployment.models import budget_of, by_table, model_file
from benchmarks.markdown import markdown
from benchmarks.plots.style import figure, legend, log_scale, look_of
from benchmarks.study import Study, compared, frame_of
from benchmarks.tables import Table

_LIMIT_US = 10
Measure = Callable[[Table, Path], dict[str, float]]


def run(study: Study) -> str:
    with warnings.catch_warnings(action="ignore"):
        parts = {"uncertainty": _uncertainty, "latency": _latency}
        return study.findings_of("Deployment", parts)


def _by_table(study: Study, what: str, measure: Measure, **options: Any) -> pd.DataFrame:
    return by_table(
        study, what, study.tables("bench"), lambda own: measure(own, model_file(study, own, **options))
    )


def _peer(study: Study, system: str) -> pd.DataFrame:
    system = "lightgbm" if study.quick and system != "engine" else system
    rows = frame_of([study.measured(table, system, budget_of(study)) for table in study.tables("bench")])
    return rows.set_index("table")


def _uncertainty(study: Study) -> str:
    rows = _by_table(study, "coverage", uncertainty.coverages)
    ratios = np.log(rows["width"] / rows["LightGBM's width"])
    is_interval = np.array([table.task == "regression" for table in study.tables("bench")])
    kinds = [
        {
            "kind": kind,
            "least coverage": own.min(),
            "most": own.max(),
            "width over LightGBM's": np.exp(ratios[own.index].mean()),
        }
        for kind, own in rows["coverage"].groupby(np.where(is_interval, "intervals", "sets"))
    ]
    return (
        f"At {uncertainty.LEVEL:.0%}.\n\n{markdown(rows.reset_index(), 3)}\n{markdown(pd.DataFrame(kinds), 3)}"
    )


def _latency(study: Study) -> str:
    def as_it_is(table: Table, path: Path) -> dict[str, float]:
        return using.in_batch(table, load(path))

    limited = f"max_latency_us={_LIMIT_US}"
    runs = {
        "no limit": _by_table(study, "batch", as_it_is),
        limited: _by_table(study, "limited", as_it_is, max_latency_us=_LIMIT_US),
        "distilled": _by_table(study, "distilled", using.distilled),
        **{name: _peer(study, name.lower()) for name in ("FLAML", "AutoGluon", "LightGBM")},
    }
    points = pd.DataFrame(
        {"model": name, "median µs a row": own["row_us"].median(), "most": own["row_us"].max()}
        | compared(own["loss"], runs["FLAML"]["loss"])
        for name, own in runs.items()
    )
    with figure(study.out / "loss-against-latency", 7, 3.8) as drawn:
        axes = drawn.subplots()
        places = zip(points["median µs a row"], points["loss ratio"], strict=True)
        lines = [axes.plot(*place, **look_of(number))[0] for number, place in enumerate(places)]
        axes.set(xlabel="Median microseconds a row, in a batch", ylabel="Loss over FLAML's")
        log_scale(axes, "x")
        legend(axes, lines, list(runs))
    return "\n".join(
        [
            f"With {limited}:\n\n{markdown(runs[limited].reset_index(), 4)}",
            "Losses are against FLAML's. The engine predicts on one core, and the peers on all.\n",
            markdown(points, 3),
            "![Loss against latency](loss-against-latency.png)\n",
        ]
    )
