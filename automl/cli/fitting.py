"""`automl fit` and `automl refit`."""

import sys
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from automl.cli.running import check_output
from automl.cli.summary import show_model
from automl.fitting.fit import fit_model, refit_model
from automl.fitting.settings import Settings
from automl.model.file import load_model, save_model
from automl.model.model import Model
from automl.progress import progress_display
from automl.tables.examples import Examples, Prepared, examples_of
from automl.tables.target import inferred_task
from game.errors import InputError, advice
from game.metrics import all_metrics
from game.shape import CLASSIFICATION, REGRESSION

_TASKS = dict.fromkeys(("binary", "multiclass", "classification"), CLASSIFICATION) | {"regression": REGRESSION}


def fit_file(
    train: Path,
    target: str,
    out: Path,
    settings: Settings,
    task: str | None,
    ignore: Sequence[str],
    weight: str | None,
    group: str | None,
    start: float,
    quiet: bool,
) -> None:
    if task is not None and task not in _TASKS:
        raise InputError(f"There is no task {task!r}; {advice(task, _TASKS)}")
    check_output(out, train)
    settings.parsed_template()
    # Imports count against the time, but they may not take most of a short one.
    start = max(start, time.monotonic() - settings.seconds / 4)
    examples = examples_of(train, None, target, weight, group, ignore)
    prepared = _prepared(examples, task, settings.metric)
    with progress_display(not quiet, _opening(prepared, task is None)) as report:
        model = fit_model(examples, prepared, settings, start, report)
    _finish(model, out)


def refit_file(
    path: Path,
    data: Path,
    out: Path,
    weight: str | None,
    group: str | None,
    jobs: int,
    quiet: bool,
    trust: bool,
) -> None:
    check_output(out, data)
    model = load_model(path, trust)
    examples = examples_of(data, None, model.target.name, weight, group, as_text=model.schema.text_names)
    with progress_display(not quiet) as report:
        model = refit_model(model, examples, replace(Settings(**model.settings), n_jobs=jobs), report)
    _finish(model, out)


def _prepared(examples: Examples, task: str | None, metric: str | None) -> Prepared:
    if task is None:
        named = all_metrics().get(metric or "")
        inferred = inferred_task(examples.answers)
        # A metric settles what a few whole numbers are, but cannot make numbers of text.
        return examples.prepared(named.task if named and examples.answers.dtype.kind in "iuf" else inferred)
    prepared = examples.prepared(_TASKS[task])
    if task == "binary" and prepared.target.classes > 2:
        found = f"{prepared.target.name!r} has {prepared.target.classes} classes"
        raise InputError(f"The target {found}, so it is not binary; use --task multiclass.")
    return prepared


def _opening(prepared: Prepared, inferred: bool) -> str:
    schema, target = prepared.schema, prepared.target
    kinds = ", ".join(
        f"{count} {kind}" for kind, count in Counter(field.kind for field in schema.fields).items()
    )
    lines = [
        f"Task: {target.description} of {target.name!r}{' (inferred; --task overrides it)' * inferred}",
        f"Table: {len(prepared.data):,} rows; columns: {kinds or 'none that varies'}",
    ]
    used = {field.name for field in schema.fields}
    if unused := [repr(name) for name in schema.names if name not in used]:
        listed = ", ".join(unused[:8]) + (f" and {len(unused) - 8} more" if len(unused) > 8 else "")
        lines.append(f"Left out, as constant or as text that never repeats: {listed}")
    return "\n".join(lines)


def _finish(model: Model, out: Path) -> None:
    notes = save_model(model, out)
    for note in notes:
        print(f"Note: {note}", file=sys.stderr)
    show_model(model, out)
