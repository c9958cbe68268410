"""Fitting a small student model to a teacher's predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.model.model import Model
from evolution.features.downstream import downstream_of
from evolution.space import Space, chosen_nodes
from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset
from game.expressions.expression import Expression
from game.fitted.amounts import Rescaled, rate_model_of
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.forest import Forest
from game.losses import TweedieDeviance
from game.template import FEATURES, FORMULA, Template
from game.templates.notation import parse

_STUDENTS = ("GBM(rate=0.12, rounds=250, columns=1)", "NN(bins=12, dropout=0, rate=0.006, epochs=30)")
_VARIANTS_A_ROW = 5
"""The number of synthetic rows that are generated for each real row, to augment a student's training data."""
_MOST_VARIANTS = 10_000
_SWAPPED_SHARE = 0.25
"""The probability that a cell of a synthetic row is replaced by the same column's value in a random row."""
_LIKELIEST_CLASSES = 3


def default_students(teacher: Model) -> list[Template]:
    return [downstream_of(_features(teacher), parse(text)) for text in _STUDENTS]


def taught(teacher: Model, values: np.ndarray, patterns: Sequence[Template], keep_rows: bool) -> list[Model]:
    """Return one student for each template pattern, trained on the teacher's predictions.

    The training rows are `values` and synthetic variants of them.
    """
    rng = np.random.default_rng(0)
    lessons = _student_data(teacher, values, rng)
    space = Space(lessons.shape, chosen_nodes(None, lessons.shape))
    students = []
    for pattern in patterns:
        template = replace(space, pattern=pattern).any_template(rng)
        with one_thread():
            fitted = FitContext(keep_rows=keep_rows).fit_child(template, lessons)
        student = replace(teacher, fitted=fitted, members={str(template): 1.0}, finish="all rows")
        if template.name == FORMULA:  # Its text has to be all of it.
            student = replace(student, bounds=None, finish="formula")
        elif lessons.loss.link == "log":
            student = replace(student, fitted=_in_balance(fitted, teacher, values))
        students.append(student)
    return students


def _in_balance(student: Fitted, teacher: Model, real: np.ndarray) -> Fitted:
    """Return the student with its teacher's total on the real rows, from which synthetic ones lead it away."""
    rates = rate_model_of(student)
    if isinstance(rates, Piped) and isinstance(rates.model, Forest):
        return student  # Its leaves are means already, and as it is it can be written as rules.
    values = teacher.bounds.inputs(real) if teacher.bounds else real
    answers = Dataset(values, teacher.columns, teacher.predicted(real)[:, 0])
    least = teacher.fitted.least if isinstance(teacher.fitted, Rescaled) else 0.0
    return Rescaled(student, balancing_factor(answers, student.predict(values)), least, answers.exposure_place)


def _features(teacher: Model) -> tuple[Expression, ...]:
    """Return the evolved features of the teacher's highest-weighted member that has any.

    A student is given these features, since a small model could hardly learn them by itself.
    """
    featured = [text for text in teacher.members if text.startswith(f"{FEATURES}(")]
    return parse(max(featured, key=teacher.members.__getitem__)).features if featured else ()


def _student_data(teacher: Model, real: np.ndarray, rng: np.random.Generator) -> Dataset:
    """Return a student's training data: real and synthetic rows, labelled with the teacher's predictions.

    A synthetic row is a real row with some cells taken from other rows. For classification, each row is
    repeated for each of its most probable classes, with the teacher's probability as its weight.
    """
    origins = rng.integers(len(real), size=min(_VARIANTS_A_ROW * len(real), _MOST_VARIANTS))
    variants = real[origins]
    for place in teacher.schema.places.values():
        swapped = np.flatnonzero(rng.random(len(variants)) < _SWAPPED_SHARE)
        variants[swapped, place] = real[rng.integers(len(real), size=len(swapped)), place]
    values = np.vstack([real, variants])
    groups = np.append(np.arange(len(real)), origins)
    values = teacher.bounds.inputs(values) if teacher.bounds else values  # The student keeps the bounds.
    answers = teacher.predicted(values)
    columns = teacher.columns
    classes = teacher.target.classes
    if not classes:
        lessons = Dataset(values, columns, answers[:, 0], groups=groups)
        if lessons.exposure is not None:
            lessons = lessons.take(np.flatnonzero(lessons.exposure > 0))
        return lessons.with_loss(TweedieDeviance(1)) if teacher.setup.deviance else lessons
    likeliest = np.argsort(-answers, axis=1)[:, :_LIKELIEST_CLASSES]
    rows = np.arange(len(values)).repeat(likeliest.shape[1])
    weights = np.take_along_axis(answers, likeliest, 1)
    return Dataset(values[rows], columns, likeliest.ravel(), classes, weights.ravel(), groups[rows])
