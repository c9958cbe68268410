"""Default models in service: their speed beside LightGBM's, their reasons, ONNX, and the server."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.deployment import serving, using
from benchmarks.deployment.models import by_table, model_file, sixteen_tables
from benchmarks.markdown import markdown
from benchmarks.study import Study
from benchmarks.tables import Table

_REASONED_ROWS = 25_000


def run(study: Study) -> str:
    with warnings.catch_warnings(action="ignore"):
        parts = {"speed": _speed, "reasons": _reasons, "export": _export, "serve": _serve, "report": _report}
        return study.findings_of("Service", parts)


def _measured(
    study: Study, what: str, measure: Callable[[Table, Path], dict[str, float]], most: int | None = None
) -> pd.DataFrame:
    return by_table(study, what, sixteen_tables(study)[:most], lambda own: measure(own, model_file(study, own)))


def _summed_up(rows: pd.DataFrame) -> str:
    return markdown(pd.concat([rows, rows.agg(["min", "median", "max"])]).reset_index(names="table"), 4)


def _speed(study: Study) -> str:
    rows = _measured(study, "speed", using.speeds)
    ratios = {
        f"{what} ratio": rows[own] / rows[f"LightGBM's {own}"]
        for what, own in (("row", "row, ms"), ("batch", "batch, µs"))
    }
    return _summed_up(rows.assign(**ratios))


def _reasons(study: Study) -> str:
    rows = _measured(study, "reasons", partial(using.reasoned, rows=200 if study.quick else _REASONED_ROWS))
    method = f"The time is that of {_REASONED_ROWS:,} rows, and the ranks among `contributions` those of 300."
    return f"{method}\n\n{_summed_up(rows)}"


def _export(study: Study) -> str:
    return _summed_up(_measured(study, "export", using.exported))


def _serve(study: Study) -> str:
    rows = _measured(study, "serve", partial(serving.served, seconds=0.5 if study.quick else 60), 1)
    return f"{serving.CLIENTS} clients at once.\n\n{markdown(rows.reset_index(), 4)}"


def _report(study: Study) -> str:
    return _summed_up(_measured(study, "report", using.reported, 1 if study.quick else None))
