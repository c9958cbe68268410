"""What it takes to ship a model: uncertainty, ONNX, speed, and a limit on latency.

Given the --out of `study peers`, it takes that study's models and peers' runs as they are.
"""

import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl import load
from automl.export.file import check_exportable
from benchmarks.deployment import uncertainty, using
from benchmarks.markdown import markdown
from benchmarks.plots.style import figure, legend, log_scale, look_of
from benchmarks.study import Study, compared, frame_of
from benchmarks.tables import Table
from game.errors import InputError

_LIMIT_US = 10
Measure = Callable[[Table, Path], dict[str, float]]


def run(study: Study) -> str:
    with warnings.catch_warnings(action="ignore"):
        parts = {"uncertainty": _uncertainty, "export": _export, "speed": _speed, "latency": _latency}
        return study.findings_of("Deployment", parts)


def _budget(study: Study) -> float:
    return study.seconds or (1.0 if study.quick else 30.0)


def _model(study: Study, table: Table, **options: Any) -> Path:
    variant = " ".join(["engine", *(f"{name} {value}" for name, value in options.items())])
    study.measured(table, "engine", _budget(study), variant, **options)
    return study.predictions_file(table, variant, _budget(study)).with_suffix(".automl")


def _by_table(study: Study, what: str, measure: Measure, **options: Any) -> pd.DataFrame:
    def row(table: Table) -> dict[str, Any]:
        key = {"measure": what, "of": table.name, "after": _budget(study)}
        found = study.remembered(key, lambda: measure(table, _model(study, table, **options)))
        return {"table": table.name} | {name: value for name, value in found.items() if name not in key}

    return pd.DataFrame(map(row, study.tables("bench"))).set_index("table")


def _peer(study: Study, system: str) -> pd.DataFrame:
    system = "lightgbm" if study.quick and system != "engine" else system
    rows = frame_of([study.measured(table, system, _budget(study)) for table in study.tables("bench")])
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


def _export(study: Study) -> str:
    def exported(table: Table, path: Path) -> dict[str, float]:
        try:
            check_exportable(load(path)._model)
        except InputError:
            path = _model(study, table, exportable=True)
        return using.exported(table, path)

    return markdown(_by_table(study, "export", exported).reset_index(), 4)


def _speed(study: Study) -> str:
    rows = _by_table(study, "one row", using.one_row).join(_by_table(study, "report", using.reported))
    ours, theirs = (_peer(study, system)["row_us"] for system in ("engine", "autogluon"))
    rows = rows.assign(**{"batch, µs a row": ours, "AutoGluon's": theirs, "over AutoGluon's": ours / theirs})
    return markdown(pd.concat([rows, rows.agg(["median", "max"])]).reset_index(names="table"), 3)


def _latency(study: Study) -> str:
    def as_it_is(table: Table, path: Path) -> dict[str, float]:
        return using.in_batch(table, load(path))

    runs = {
        "no limit": _by_table(study, "batch", as_it_is),
        (limited := f"max_latency_us={_LIMIT_US}"): _by_table(
            study, "limited", as_it_is, max_latency_us=_LIMIT_US
        ),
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
