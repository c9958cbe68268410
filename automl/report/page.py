"""The report's sections, put together."""

import base64
import hashlib
import math
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path

import jinja2
import numpy as np

from automl.explaining.formula import formula_of
from automl.model.drift import Drift
from automl.model.model import Model
from automl.model.rows import Rows
from automl.report import charts, facts
from automl.report.effects import effects, rows_a_second
from automl.report.quality import Quality
from automl.saving import replacing
from game.errors import InputError

MOST_ROWS = 3000
_MOST_CELLS = 2_000_000
_FEWEST_SCORED, _SCORING_SECONDS = 500, 1.5
_FOLDER = Path(__file__).with_name("templates")


def _figure(value: float) -> str:
    if not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{round(value, 12) + 0:.4g}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": _figure, "count": "{:,}".format, "percent": "{:.1%}".format}
    environment.filters["shortened"] = facts.shortened
    environment.globals |= {"box": charts, "facts": facts}
    return environment


def write_report(model: Model, path: Path, rows: Rows | None) -> None:
    script = (_FOLDER / "sorting.js").read_text("utf-8")
    formula, drift, shown = None, Drift(model), rows
    with suppress(InputError):
        formula = formula_of(model)
    if rows:
        drift.add(rows.values)
    elif model.profile:
        shown = Rows(model.made_up(min(MOST_ROWS, _MOST_CELLS // (len(model.schema.columns) or 1))))
    rate = rows_a_second(model, shown) if shown else 0
    page = _templates().get_template("report.html")
    text = page.render(
        model=model,
        quality=_quality(model, rows and rows.first(max(_FEWEST_SCORED, int(rate * _SCORING_SECONDS)))),
        effects=effects(model, shown, rate) if shown and model.schema.fields else None,
        has_rows=bool(rows),
        moved=drift.moved(),
        formula=formula,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        release=version("game-automl"),
    )
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))


def notebook_html(model: Model) -> str:
    return _templates().get_template("notebook.html").render(model=model)


def _quality(model: Model, rows: Rows | None) -> Quality | None:
    if rows and rows.truth is not None:
        return Quality(model, rows.truth, model.predicted(rows.values), np.ones(len(rows)), is_new=True)
    if not (held := model.held_out):
        return None
    return Quality(model, held.target, held.outputs, held.weights, is_new=False)
