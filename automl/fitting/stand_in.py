"""A stand-in for a teacher: its members fitted again, without the rows on which it is then scored.

A teacher has learned from all its training rows, and passes what it remembers of them on to its student. So
neither can be scored on those rows. As in cross-validation, the same steps are repeated on four fifths of them.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from automl.cores import cores_for, one_thread
from automl.model.model import Model
from automl.model.rows import Rows
from automl.model.training_rows import TrainingRows
from game.anonymity import first_copies, row_hashes
from game.context import FitContext
from game.dataset import Dataset, without_values
from game.fitted.base import Fitted
from game.fitted.composite import Average, Layered, Tempered
from game.splitting import Split
from game.templates.notation import parse

HELD_SHARE = 0.2
_LEAST_OVERLAP = 0.02
_ENOUGH_ROWS = 0.75
"""With this share of the teacher's number of rows, a stand-in is nearly as good as the teacher."""
_CLEAR_GAP = 2
"""In standard errors."""


def may_have_learned(teacher: Model, rows: Rows, gain_over_estimate: Callable[[], float]) -> bool:
    """Tell whether to treat these rows as the teacher's training rows.

    A loaded model does not record its rows. It is suspected if it does clearly better on them than its
    estimate, or if they are so many that a stand-in costs no accuracy.
    """
    assert rows.truth is not None
    if teacher.training_rows:
        own = teacher.training_rows.data
        plain = [place for place, column in enumerate(own.columns) if not column.part]
        ours = row_hashes([*own.values[:, plain].T, own.target])
        theirs = row_hashes([*rows.values[:, plain].T, rows.truth])
        return bool(np.isin(theirs, ours).mean() > _LEAST_OVERLAP)
    if not (teacher.validated and teacher.fit_history):
        return True
    share = len(rows) / teacher.fit_history.rows
    if share >= _ENOUGH_ROWS and not _needs_the_fit(teacher):
        return True
    error = teacher.estimated_loss_error * np.sqrt(1 + 1 / share)
    return not gain_over_estimate() <= _CLEAR_GAP * error  # Where that is NaN, the rows are suspected too.


def training_rows_of(teacher: Model, given: Rows) -> TrainingRows | None:
    """Return the rows for a stand-in: those that the fit has left in memory, or else the given ones."""
    if teacher.training_rows:
        return teacher.training_rows
    if _needs_the_fit(teacher):
        return None
    assert given.truth is not None
    columns = teacher.columns
    firsts = first_copies(given.values, given.truth, [column.source for column in columns])
    groups = firsts if len(np.unique(firsts)) < len(firsts) else None
    timeline = teacher.schema.timeline
    times = given.values[:, teacher.schema.places[timeline.column].start] if timeline else None
    data = Dataset(given.values, columns, given.truth, teacher.target.classes, given.weights, groups, times)
    return TrainingRows.of(data)


def split_of(rows: TrainingRows) -> Split | None:
    """Return the rows that a stand-in learns from, and those that score it; None if there are too few."""
    data, rng = without_values(rows.data), np.random.default_rng(0)
    if data.times is not None or rows.is_untouched.all():
        return data.holdout(HELD_SHARE, rng)
    untouched = np.flatnonzero(rows.is_untouched)
    held = untouched[data.take(untouched).subsample(round(HELD_SHARE * len(data)), rng)]
    return (np.delete(np.arange(len(data)), held), held) if len(held) else None


def stand_in_for(teacher: Model, data: Dataset, n_jobs: int | None) -> Model:
    """Return the teacher's members fitted on these rows, under its weights, second layer and temperature."""
    keep_rows = bool(teacher.settings.get("keep_rows")) or teacher.bounds is None

    def fitted(text: str) -> Fitted:
        return FitContext(keep_rows=keep_rows).fit_child(parse(text), data)

    with one_thread(), ThreadPoolExecutor(cores_for(n_jobs)) as threads:
        members = tuple(threads.map(fitted, teacher.members))
    top = teacher.fitted.model if isinstance(teacher.fitted, Tempered) else teacher.fitted
    model: Fitted = Average.of(members, list(teacher.members.values()))
    if isinstance(top, Layered):
        model = replace(top, members=members)
    if isinstance(teacher.fitted, Tempered):
        model = replace(teacher.fitted, model=model)
    return replace(teacher, fitted=model)


def _needs_the_fit(teacher: Model) -> bool:
    """Tell whether rows that are read again cannot be split fairly.

    They come without their groups; and the scores of texts and of sparse columns have learned their targets.
    """
    has_scores = teacher.schema.condenser or any(field.scores for field in teacher.schema.fields)
    return bool(teacher.roles.group or has_scores)
