"""The commands `automl fit` and `automl refit`, which train a model on a file and save it."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from automl.cli.related import database_for, described, examples_again, new_database, tell
from automl.cli.running import check_output, files_of
from automl.cli.summary import show_model
from automl.fitting.fit import fit
from automl.fitting.reading import TrainingTable
from automl.fitting.refit import refit
from automl.interrupts import Stop, deferred_interrupts
from automl.model.aggregates import whole_best_template
from automl.model.file import load_model, save_model
from automl.model.model import Model
from automl.printing import listed, printable
from automl.progress import progress_display
from automl.related.questions import TARGET
from automl.runs.request import Request
from automl.saving import replacing
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.schema import Schema
from automl.tables.target import Target
from automl.tables.target_inference import target_for

_CLOSING_SECONDS = 0.2
"""The approximate time, in seconds, that saving the model and exiting Python take after a fit."""


def counted_from(start: float, settings: Settings) -> float:
    """Return the `time.monotonic()` reading from which a command's time limit is counted.

    The command's start-up, which began at `start`, and the saving of the model count against the limit.
    Together they are charged at most half of it.
    """
    return max(start - _CLOSING_SECONDS, time.monotonic() - max(0, settings.seconds) / 2)


def fit_file(
    request: Request, out: Path, template_out: Path | None, start: float, quiet: bool, details: bool
) -> None:
    settings = request.settings
    task = request.task
    if task is None and settings.exposure is not None:
        task = "regression"  # A few claims in a row would otherwise be taken for classes.
    inputs = [Path(each) for each in (request.table, request.validation, settings.knowledge) if each]
    inputs += files_of(request.related)
    check_output(out, *inputs)
    if template_out:
        check_output(template_out, *inputs, out, flag="--save-template")
    start = counted_from(start, settings)
    table: Any = request.table
    target = request.target
    database = None
    if request.related:
        options = settings.read_options
        database, types = new_database(Path(request.related), options, settings.column_types, bool(table))
        settings = replace(settings, column_types=types)
        if not quiet:
            tell(*str(database).splitlines())
    if database is not None and request.entity:
        table = database.examples(request.entity, request.target, request.where)
        target = TARGET
        if task is None and _asks_how_much(table):
            task = "regression"  # A small count would otherwise be taken for classes.
        if not quiet:
            tell(described(table, request.entity))
    given = FitInputs.of(
        settings,
        table,
        target=target,
        related=database,
        weights=request.weights,
        groups=request.groups,
        ignore=request.ignore,
        validation=request.validation,
        numeric_target=task == "regression",
        target_for=target_for(task, settings.metric),
        forecast_target_for=target_for(task, settings.metric, is_forecast=True),
    )
    opening: list[str] = []

    def announce(table: TrainingTable) -> None:
        opening.extend(_opening(table.schema, table.target, table.rows, task is None))

    if database is not None and not quiet:
        tell("Finding aggregates of the related tables; the search for models follows.")
    with progress_display(not quiet, opening) as report:
        model = fit(given, settings, None, start, report, announce)
    finish(model, out, details, request.related)
    if template_out:
        with replacing(template_out) as temporary:
            temporary.write_text(f"{whole_best_template(model)}\n", encoding="utf-8")


def _asks_how_much(examples: pd.DataFrame) -> bool:
    """Return whether a question's target is a number to come, and not a column or an answer of yes or no."""
    target = examples[TARGET]
    looks_ahead = examples.attrs["question"]["horizon"] > 0
    return looks_ahead and target.dtype.kind == "f" and not target.isin([0, 1]).all()


def refit_file(
    path: Path,
    data: Path | None,
    related: Path | None,
    out: Path,
    columns: dict[str, Any],
    changes: dict[str, Any],
    quiet: bool,
    details: bool,
    trust: bool,
) -> None:
    """Retrain the model saved at `path` on the table at `data`, and save the result to `out`.

    `columns` names the weight and group columns. Values in `changes` that are not None replace the saved
    settings. Without `data`, the examples are made again from the model's question and the `related` tables.
    """
    check_output(out, *filter(None, [data]), *files_of(related))
    model = load_model(path, trust)
    settings = Settings(
        **model.settings | {name: value for name, value in changes.items() if value is not None}
    )
    database = database_for(model, related, settings.read_options)
    table: Any = data
    target = model.target.name
    if data is None:
        table = examples_again(model, database)
        target = TARGET
    given = FitInputs.of(settings, table, target=target, related=database, **columns)
    with progress_display(not quiet) as report:
        model = refit(model, given, settings, report)
    finish(model, out, details, related)


def _opening(schema: Schema, target: Target, rows: int, inferred: bool) -> Iterator[str]:
    """Yield the lines that describe the task and the table to the user before a search starts."""
    kinds = ", ".join(
        f"{count} {kind}" for kind, count in Counter(field.kind for field in schema.fields).items()
    )
    remark = " (inferred; --task overrides it)" if inferred else ""
    yield f"Task: {target.description} of {target.name!r}{remark}"
    yield f"Table: {rows:,} rows; columns: {kinds or 'none that varies'}"
    if schema.timeline:
        yield f"Time: {schema.timeline.description}"
    used = {field.name for field in schema.fields}
    if related := schema.related:
        yield f"Related: {related.description}"
        used |= related.keys.keys() | related.supplied
    if unused := [name for name in schema.names if name not in used]:
        yield f"Left out, as constant, an identifier or text that never repeats: {listed(unused, most=8)}"


def finish(model: Model, out: Path, details: bool = False, related: Path | str | None = None) -> None:
    with deferred_interrupts(Stop(has_model=True)):
        notes = save_model(model, out)
    for note in notes:
        print(printable(f"Note: {note}"), file=sys.stderr)
    show_model(model, out, details, related)
