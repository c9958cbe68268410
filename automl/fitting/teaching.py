"""Fitting a small student model to a teacher's predictions."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.model.model import Model
from evolution.features.hosts import behind
from evolution.space import Space, chosen_nodes
from game.context import FitContext
from game.dataset import Dataset
from game.expressions.expression import Expression
from game.template import FEATURES, Template
from game.templates.notation import parse

_STUDENTS = ("GBM(rate=0.12, rounds=250, columns=1)", "NN(bins=12, dropout=0, rate=0.006, epochs=30)")
_VARIANTS_A_ROW, _MOST_VARIANTS = 5, 10_000
_SWAPPED_SHARE = 0.25
_LIKELIEST_CLASSES = 3


def default_students(teacher: Model) -> list[Template]:
    return [behind(_features(teacher), parse(text)) for text in _STUDENTS]


def taught(teacher: Model, values: np.ndarray, patterns: Sequence[Template], keep_rows: bool) -> list[Model]:
    """Return a student of each pattern, fitted to the teacher's predictions on these rows and on variants."""
    rng = np.random.default_rng(0)
    lessons = _lessons(teacher, values, rng)
    space = Space(lessons.shape, chosen_nodes(None, lessons.shape))
    students = []
    for pattern in patterns:
        template = replace(space, pattern=pattern).any_template(rng)
        with one_thread():
            fitted = FitContext(keep_rows=keep_rows).fit_child(template, lessons)
        students.append(replace(teacher, fitted=fitted, members={str(template): 1.0}))
    return students


def _features(teacher: Model) -> tuple[Expression, ...]:
    """Return the features of the heaviest member that has any, which a student could hardly form by itself."""
    featured = [text for text in teacher.members if text.startswith(f"{FEATURES}(")]
    return parse(max(featured, key=teacher.members.__getitem__)).features if featured else ()


def _lessons(teacher: Model, real: np.ndarray, rng: np.random.Generator) -> Dataset:
    """Return the rows, and variants of them with some cells from other rows, under the teacher's answers.

    A row is repeated for each of its likeliest classes, with the probability as its weight.
    """
    origins = rng.integers(len(real), size=min(_VARIANTS_A_ROW * len(real), _MOST_VARIANTS))
    variants = real[origins]
    for place in teacher.schema.places.values():
        swapped = np.flatnonzero(rng.random(len(variants)) < _SWAPPED_SHARE)
        variants[swapped, place] = real[rng.integers(len(real), size=len(swapped)), place]
    values, groups = np.vstack([real, variants]), np.append(np.arange(len(real)), origins)
    values = teacher.bounds.inputs(values) if teacher.bounds else values  # The student keeps the bounds.
    answers, columns = teacher.predicted(values), teacher.columns
    if not (classes := teacher.target.classes):
        return Dataset(values, columns, answers[:, 0], groups=groups)
    likeliest = np.argsort(-answers, axis=1)[:, :_LIKELIEST_CLASSES]
    rows, weights = np.arange(len(values)).repeat(likeliest.shape[1]), np.take_along_axis(answers, likeliest, 1)
    return Dataset(values[rows], columns, likeliest.ravel(), classes, weights.ravel(), groups[rows])
