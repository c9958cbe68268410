"""Renders a model's HTML report from its sections, and the short version that notebooks show."""

import base64
import hashlib
import math
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

import jinja2
import numpy as np

from automl.explaining.formula import formula_of
from automl.model.disclosure import disclosures
from automl.model.drift import DriftDetector
from automl.model.evaluation import BatchEvaluator
from automl.model.features import note_on_aggregates
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from automl.model.rows import Rows, sampled_rows
from automl.model.slices import Slice, worst_slices
from automl.model.summarising import held_out_summary, summarised
from automl.report import charts, facts, over_time
from automl.report.amounts import AmountCollector
from automl.report.effects import discoveries, effects
from automl.report.formulas import formula_section
from automl.report.quality import Quality
from automl.saving import replacing
from automl.version import __version__
from game.dataset import Dataset
from game.errors import InputError

_MOST_ROWS = 3000
_MOST_GIVEN_ROWS = 10_000
_MOST_CELLS = 2_000_000
_FOLDER = Path(__file__).with_name("templates")


def _figure(value: float | None, digits: int = 4) -> str:
    if value is None or not math.isfinite(value):
        return "\N{EN DASH}"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{round(value, 12) + 0:.{digits}g}"


def _percent(share: float | None) -> str:
    if share is None:
        return "\N{EN DASH}"
    return f"{share:.2%}" if 0 < share < 0.001 else f"{share:.1%}"


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_FOLDER), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"figure": _figure, "count": "{:,}".format, "percent": _percent}
    environment.filters["shortened"] = facts.shortened
    environment.globals |= {"box": charts, "facts": facts, "over_time": over_time}
    environment.globals["note_on_aggregates"] = note_on_aggregates
    return environment


def write_report(model: Model, path: Path, batches: Iterable[Rows] | None = None, source: str = "X") -> None:
    """Write the model's report as one HTML page.

    Scores and drift warnings cover all rows of `batches`, while importance and partial dependence use a sample
    of them. Without `batches`, the scores are those of the fit's held-out rows, and the charts use synthetic
    rows.
    """
    script = (_FOLDER / "sorting.js").read_text("utf-8")
    drift = DriftDetector(model)
    evaluator = BatchEvaluator(model, source)
    collector = AmountCollector(model)
    shown = None
    formula = None
    with suppress(InputError):
        formula = formula_of(model)

    def observed(batch: Rows) -> Rows:
        drift.add(batch.values)
        evaluator.add(batch)
        collector.add(batch)
        return batch

    most_rows = _MOST_CELLS // (len(model.schema.columns) or 1)
    if batches is not None:
        shown = sampled_rows(
            model, map(observed, batches), int(np.clip(most_rows, _MOST_ROWS, _MOST_GIVEN_ROWS))
        )
    elif model.profile:
        shown = Rows(model.made_up(min(_MOST_ROWS, most_rows)))
    amounts = collector.section()
    page = _templates().get_template("report.html")
    text = page.render(
        model=model,
        quality=_quality(model, evaluator),
        amounts=amounts,
        effects=effects(model, shown) if shown and model.schema.fields else None,
        discoveries=discoveries(model, shown) if shown else None,
        slices=_slices(model, shown) if shown and shown.truth is not None else model.slices,
        disclosures=disclosures(model, "The model"),
        has_rows=batches is not None,
        moved=drift.message(),
        formula=formula,
        formulas=formula_section(model),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        release=__version__,
    )
    with replacing(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))


def notebook_html(model: Model) -> str:
    return _templates().get_template("notebook.html").render(model=model, formula=PrintedFormula.of(model))


def _slices(model: Model, rows: Rows) -> tuple[Slice, ...]:
    assert rows.truth is not None
    data = Dataset(rows.values, model.schema.columns, rows.truth, model.target.classes, rows.weights)
    return worst_slices(model.schema, data, model.predicted(rows.values), model.positive)


def _quality(model: Model, evaluator: BatchEvaluator) -> Quality | None:
    if evaluator.has_targets:
        return Quality(model, summarised(evaluator.evaluation(), shows_rows=True), is_new=True)
    summary = held_out_summary(model)
    return Quality(model, summary, is_new=False) if summary else None
