"""One small model that has learned to answer like a large one."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.execution.store import file_bytes
from automl.execution.timing import row_microseconds
from automl.model.fit_history import FitHistory
from automl.model.held_out import HeldOut
from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.model.profile import Profile
from automl.model.rows import Rows
from automl.validation.metrics import metric_for
from evolution.features.hosts import behind
from evolution.space import Space, chosen_nodes
from game.context import FitContext
from game.dataset import Dataset
from game.errors import InputError
from game.expressions.expression import Expression
from game.metrics import Metric
from game.template import FEATURES, Template
from game.templates.notation import parse

MOST_ROWS = 20_000
_STUDENTS = ("GBM(rate=0.12, rounds=250, columns=1)", "NN(bins=12, dropout=0, rate=0.006, epochs=30)")
_HELD_SHARE, _FEWEST_ROWS = 0.2, 20
_MADE_UP, _MOST_MADE_UP = 5, 10_000
_SWAPPED = 0.25
_LIKELIEST = 3


def distilled(teacher: Model, rows: Rows, unflattered: np.ndarray | None, template: Template | None) -> Model:
    """`unflattered` are the teacher's held-out predictions, if it has learned from these rows."""
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"{len(rows)} rows are too few to distil from; give {_FEWEST_ROWS} or more.")
    start, rng = time.monotonic(), np.random.default_rng(0)
    held = rows.first(round(_HELD_SHARE * len(rows)))
    lessons = _lessons(teacher, rows.values[len(held) :], rng)
    taught = teacher.predicted(held.values)
    space = Space(lessons.shape, chosen_nodes(None, lessons.shape))
    patterns: Sequence[Template] = (
        [template] if template else [behind(_features(teacher), parse(each)) for each in _STUDENTS]
    )
    students = []
    for each in (replace(space, pattern=pattern).any_template(rng) for pattern in patterns):
        with one_thread():
            fitted = FitContext(keep_rows=template is not None).fit_child(each, lessons)
        students.append(replace(teacher, fitted=fitted, members={str(each): 1.0}))
    student = min(students, key=lambda each: _gap(each.predicted(held.values), taught))
    learned, [text] = student.predicted(held.values), student.members
    report = {"template": text, "rows": len(held), "gap": _gap(learned, taught)}
    report |= _costs("", student, rows) | _costs("teacher_", teacher, rows)
    loss = lost = math.nan
    if held.truth is not None:
        metric = _metric(
            teacher, Dataset(held.values, lessons.columns, held.truth, lessons.classes, held.weights)
        )
        loss, before = (
            metric.loss(held.truth, teacher.weighed(each) if metric.of_labels else each, held.row_weights)
            for each in (learned, taught if unflattered is None else unflattered[: len(held)])
        )
        report |= {"loss_name": metric.loss_name, "loss": loss, "teacher_loss": before}
        lost = max(0, loss - before) if metric.loss_name == teacher.loss_name else math.nan
    entry = Entry(text, "user", "ok", len(rows) - len(held), loss, time.monotonic() - start, 1.0, "")
    return replace(
        student,
        leaderboard=(entry,),
        estimated_loss=teacher.estimated_loss + lost,
        finish="all rows",
        folds=0,
        chunks=0,
        out_of_fold=None,
        general=None,
        outlook=None,
        slices=None,
        profile=teacher.profile or Profile.of(rows.values),
        held_out=None if held.truth is None else HeldOut(held.truth, learned, held.row_weights),
        held_values=None,
        fit_history=replace(teacher.fit_history or FitHistory(), history=[], parents={}, distillation=report),
    )


def _features(teacher: Model) -> tuple[Expression, ...]:
    """Return the features of the heaviest member that has any, which a student could hardly form by itself."""
    featured = [text for text in teacher.members if text.startswith(f"{FEATURES}(")]
    return parse(max(featured, key=teacher.members.__getitem__)).features if featured else ()


def _lessons(teacher: Model, real: np.ndarray, rng: np.random.Generator) -> Dataset:
    """Return the rows, and variants of them with some cells from other rows, under the teacher's answers.

    A row is repeated for each of its likeliest classes, with the probability as its weight.
    """
    origins = rng.integers(len(real), size=min(_MADE_UP * len(real), _MOST_MADE_UP))
    variants = real[origins]
    for place in teacher.schema.places.values():
        swapped = np.flatnonzero(rng.random(len(variants)) < _SWAPPED)
        variants[swapped, place] = real[rng.integers(len(real), size=len(swapped)), place]
    values, groups = np.vstack([real, variants]), np.append(np.arange(len(real)), origins)
    values = teacher.bounds.inputs(values) if teacher.bounds else values  # The student keeps the bounds.
    answers, columns = teacher.predicted(values), teacher.columns
    if not (classes := teacher.target.classes):
        return Dataset(values, columns, answers[:, 0], groups=groups)
    likeliest = np.argsort(-answers, axis=1)[:, :_LIKELIEST]
    rows, weights = np.arange(len(values)).repeat(likeliest.shape[1]), np.take_along_axis(answers, likeliest, 1)
    return Dataset(values[rows], columns, likeliest.ravel(), classes, weights.ravel(), groups[rows])


def _gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return the mean difference in the prediction, or the mean probability that goes to other classes."""
    return float(np.abs(ours - theirs).sum(axis=1).mean() / min(2, ours.shape[1]))


def _costs(prefix: str, model: Model, rows: Rows) -> dict[str, float]:
    with one_thread():
        row_us = row_microseconds(model.sharing, rows.values, 50)
    return {f"{prefix}row_us": row_us, f"{prefix}megabytes": file_bytes(model.fitted) / 1e6}


def _metric(model: Model, data: Dataset) -> Metric:
    return metric_for(model.settings.get("metric"), model.positive, model.target, data)
