"""Knowledge distillation: training a small student model to imitate a teacher, and measuring the loss."""

import math
import time
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from automl.combinations import Trait, refuse_conflicts
from automl.cores import one_thread
from automl.execution.store import file_bytes
from automl.execution.timing import row_microseconds
from automl.fitting.reference import summary_of
from automl.fitting.stand_in import HELD_SHARE, may_have_learned, split_of, stand_in_for, training_rows_of
from automl.fitting.teaching import default_students, taught
from automl.model.conformal import ConformalScores
from automl.model.fit_history import FitHistory
from automl.model.held_out import HeldOut
from automl.model.leaderboard import Entry
from automl.model.model import Model
from automl.model.profile import Profile
from automl.model.rows import Rows
from automl.notes import warn
from automl.validation.metrics import metric_for
from game.dataset import Dataset
from game.errors import InputError
from game.fitted.base import parts_within
from game.metrics import Metric
from game.template import Template
from game.templates.notation import parse

MOST_TAUGHT_ROWS = 20_000
_FEWEST_ROWS = 20
_RESAMPLES = 30
_CLEAR_GAP = 3
"""A student's own loss replaces its teacher's estimate if it is this many standard errors lower, or this many
times as precise.
"""


@dataclass(frozen=True, eq=False)
class _Comparison:
    """The student's and the teacher's predictions for rows that neither was trained on."""

    data: Dataset
    student: np.ndarray
    teacher: np.ndarray


def distilled(teacher: Model, rows: Rows, template: Template | None, n_jobs: int | None) -> Model:
    """Distil the teacher on `rows`, which must be shuffled, and return the student with its estimated loss.

    The student is `template`, or else the default student that imitates the teacher best on held-out rows.
    """
    if _is_forecast(teacher):
        refuse_conflicts({Trait.FORECAST, Trait.DISTILL})
    if len(rows) < _FEWEST_ROWS:
        raise InputError(f"{len(rows)} rows are too few to distil from; give {_FEWEST_ROWS} or more.")
    start = time.monotonic()
    used = rows.first(MOST_TAUGHT_ROWS)
    held = used.first(round(HELD_SHARE * len(used)))
    lessons = used.values[len(held) :]
    keep_rows = template is not None
    students = taught(teacher, lessons, [template] if template else default_students(teacher), keep_rows)
    answers = teacher.predicted(held.values)
    student = min(students, key=lambda each: _disagreement(each.predicted(held.values), answers))
    imitations = student.predicted(held.values)
    [text] = student.members

    comparison = None
    if held.truth is not None:
        if may_have_learned(teacher, rows, partial(_gain_over_estimate, teacher, used)):
            comparison = _compared_by_stand_ins(teacher, rows, parse(text), lessons, keep_rows, n_jobs)
        else:
            comparison = _Comparison(_as_dataset(teacher, held), imitations, answers)

    report = {"template": text, "rows": len(held), "gap": _disagreement(imitations, answers)}
    report |= _costs("", student, used) | _costs("teacher_", teacher, used)
    student = replace(
        student,
        leaderboard=(Entry(text, "user", "ok", len(lessons), math.nan, time.monotonic() - start, 1.0, ""),),
        estimated_loss=math.nan,
        estimated_loss_error=math.nan,
        folds=0,
        chunks=0,
        profile=teacher.profile or Profile.of(used.values),
        fit_history=replace(
            teacher.fit_history or FitHistory(), history=[], parents={}, distillation=report, last_gain=None
        ),
        general=None,
        outlook=None,
        backtest=None,
        slices=None,
        amounts=None,
        glm=None,
        front=None,
        forward=None,
        conformal_scores=None,
        summary=None,
        out_of_fold=None,
        held_out=None,
    )
    return _scored(student, teacher, comparison) if comparison else student


def _is_forecast(model: Model) -> bool:
    """Return whether the model was asked to forecast numbers, or has chosen to do so from their history."""
    timeline = model.schema.timeline
    if timeline is None or model.target.classes:
        return False
    if model.settings.get("series") or model.settings.get("horizon"):
        return True
    reads_history = any(getattr(part, "holds_levels", False) for part in parts_within(model.fitted))
    return reads_history and (timeline.is_series or bool(timeline.series))


def _compared_by_stand_ins(
    teacher: Model, given: Rows, template: Template, lessons: np.ndarray, keep_rows: bool, n_jobs: int | None
) -> _Comparison | None:
    """Compare student and teacher fairly when the teacher was trained on the given rows.

    The teacher is refitted without a holdout, a student is distilled from that stand-in, and both predict the
    holdout. If no fair holdout can be made, this warns and returns None.
    """
    rows = training_rows_of(teacher, given)
    split = split_of(rows) if rows else None
    if not (rows and split):
        warn(
            "The teacher has learned from these rows, so the student has no estimated loss and no intervals; "
            "for those, distil on other rows, or before saving the teacher."
        )
        return None
    data = replace(rows.data, columns=teacher.columns)
    training_rows, held_out_rows = split
    train = data.take(training_rows)
    held = data.take(held_out_rows)
    stand_in = stand_in_for(teacher, train, n_jobs)
    # A part of the training rows may be unlike the rest, and then the student is the worse for it.
    if len(given) >= len(data):
        lessons = np.random.default_rng(0).permutation(train.values)[: len(lessons)]
    [student] = taught(stand_in, lessons, [template], keep_rows)
    return _Comparison(held, student.predicted(held.values), stand_in.predicted(held.values))


def _scored(student: Model, teacher: Model, comparison: _Comparison) -> Model:
    """Return the student with its estimated loss, and with intervals and quantiles calibrated for it."""
    data = comparison.data
    metric = _metric(teacher, data)

    def losses(rows: np.ndarray) -> list[float]:
        both = comparison.student[rows], comparison.teacher[rows]
        return [_loss(teacher, metric, data.take(rows), each) for each in both]

    loss, teacher_loss = losses(np.arange(len(data)))
    held_out = HeldOut(data.target, comparison.student, data.row_weights, data.exposure)
    scores = ConformalScores.of(held_out).carried_over(comparison.student, student.predicted(data.values))
    assert student.fit_history and student.fit_history.distillation
    report = {"rows": len(data), "loss_name": metric.loss_name, "loss": loss, "teacher_loss": teacher_loss}
    student = replace(
        student,
        leaderboard=(replace(student.leaderboard[0], loss=loss),),
        held_out=held_out,
        conformal_scores=scores,
        fit_history=replace(student.fit_history, distillation=student.fit_history.distillation | report),
    )
    if student.setup.deviance:
        student = replace(student, amounts=summary_of(student, data, comparison.student, None))
    if student.quantiles:
        old, new = (
            student.quantiles_of(data.values, each) for each in (comparison.teacher, comparison.student)
        )
        student = replace(student, quantiles=student.quantiles.carried_over(data, old, new))
    if metric.loss_name != teacher.loss_name:
        return student

    # The teacher's estimate rests on more rows, so these rows only measure how much worse the student is.
    # A student that seems better than its teacher gets the teacher's estimate, to be safe.
    resampled = np.array([losses(rows) for rows in _resamples(data)])
    lost = loss - teacher_loss
    error = float(np.nanstd(resampled[:, 0] - resampled[:, 1]))
    if forward := teacher.forward:
        before = ConformalScores.of(replace(held_out, outputs=comparison.teacher))
        later = forward.conformal_scores.widened(before, scores)
        forward = replace(forward, loss=forward.loss + max(lost, 0), conformal_scores=later)
    estimate = teacher.estimated_loss + max(lost, 0)
    error = math.hypot(teacher.estimated_loss_error, error)
    own_error = float(np.nanstd(resampled[:, 0]))
    if estimate - loss > _CLEAR_GAP * math.hypot(error, own_error) or error > _CLEAR_GAP * own_error:
        # The teacher's estimate is plainly too high or too vague to build on, as after a hard vote of chunks.
        estimate, error = loss, own_error
    return replace(student, estimated_loss=estimate, estimated_loss_error=error, forward=forward)


def _resamples(data: Dataset) -> list[np.ndarray]:
    """Return bootstrap resamples as arrays of row positions. Grouped rows are drawn in whole groups."""
    rng = np.random.default_rng(0)
    rows = np.arange(len(data))
    units = rows if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
    size = units.max() + 1
    draws = rng.multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    return [np.repeat(rows, counts[units]) for counts in draws]


def _as_dataset(model: Model, rows: Rows) -> Dataset:
    assert rows.truth is not None
    return Dataset(rows.values, model.columns, rows.truth, model.target.classes, rows.weights)


def _gain_over_estimate(model: Model, rows: Rows) -> float:
    """Return the model's estimated loss minus its loss on these rows, or NaN if their metrics differ.

    A large positive value suggests that the model was trained on the rows.
    """
    data = _as_dataset(model, rows)
    metric = _metric(model, data)
    if metric.loss_name != model.loss_name:
        return math.nan
    outputs = model.predicted(data.values)
    return model.estimated_loss - _loss(model, metric, data, outputs)


def _loss(model: Model, metric: Metric, data: Dataset, outputs: np.ndarray) -> float:
    scales = model.scales_of(model.series_names(data.values), data.target, data.row_weights)
    return metric.scaled_loss(data.target, model.scored_by(metric, outputs), data.row_weights, scales)


def _disagreement(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return how far two models' predictions are apart, on average over the rows.

    That is the absolute difference for regression, and the total variation distance for class probabilities.
    """
    return float(np.abs(ours - theirs).sum(axis=1).mean() / min(2, ours.shape[1]))


def _costs(prefix: str, model: Model, rows: Rows) -> dict[str, float]:
    with one_thread():
        row_us = row_microseconds(model.fitted, rows.values, 50)
    return {f"{prefix}row_us": row_us, f"{prefix}megabytes": file_bytes(model.fitted) / 1e6}


def _metric(model: Model, data: Dataset) -> Metric:
    return metric_for(
        model.settings.get("metric"), model.positive, model.target, data, model.setup.tweedie_power
    )
