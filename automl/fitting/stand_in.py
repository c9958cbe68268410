"""Evaluating a distilled model fairly, with a stand-in: the teacher refitted without some held-out rows.

A teacher was trained on all its training rows, and passes what it has memorised on to its student, so neither
can be scored on those rows. As in cross-validation, the training and the distillation are therefore repeated on
four fifths of the rows, and scored on the rest.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np

from automl.cores import cores_for, one_thread
from automl.model.model import Model
from automl.model.rows import Rows
from automl.model.training_rows import TrainingRows
from automl.validation.copies import merged_groups, originals_in
from game.anonymity import first_copies, row_hashes
from game.context import FitContext
from game.dataset import Dataset, without_values
from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted, parts_within
from game.fitted.choosing import HardVote
from game.fitted.composite import Average, Layered, Tempered
from game.splitting import Split
from game.templates.concrete import concrete
from game.templates.notation import parse

HELD_SHARE = 0.2
_LEAST_OVERLAP = 0.02
"""Rows count as the teacher's training rows if over this fraction of them occur in its training data."""
_ENOUGH_ROWS = 0.75
"""The fraction of the teacher's training rows with which a refitted teacher is nearly as good as the original.
"""
_SUSPICIOUS_STANDARD_ERRORS = 2
"""A loss that is this many standard errors below the teacher's estimate suggests rows that it was trained on.
"""


def may_have_learned(teacher: Model, rows: Rows, gain_over_estimate: Callable[[], float]) -> bool:
    """Return whether the teacher may have been trained on these rows, so that its loss on them is biased.

    If the teacher's training rows are still in memory, they are compared with `rows`. A loaded model has no
    record of them. The answer is then True if its loss on `rows` is clearly below its estimated loss, or if
    there are so many rows that refitting it on them costs no accuracy.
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
    return (
        not gain_over_estimate() <= _SUSPICIOUS_STANDARD_ERRORS * error
    )  # Where that is NaN, the rows are suspected too.


def training_rows_of(teacher: Model, given: Rows) -> TrainingRows | None:
    """Return the rows on which to refit the teacher for a fair evaluation, or None if there are none.

    They are the teacher's own training rows if those are still in memory, and otherwise the given rows,
    provided that these can be split without leakage.
    """
    if rows := teacher.training_rows:
        # A fit that holds out no rows may not have looked for duplicates, which a holdout has to keep together.
        originals = None if teacher.validated else originals_in(rows.data, teacher.schema)
        if originals is None:
            return rows
        return replace(rows, data=replace(rows.data, groups=merged_groups(rows.data.groups, originals)))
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
    """Split the rows into a training set and a holdout for a refitted teacher; None if they are too few.

    Unless the rows are in time order, the holdout is drawn from rows that the feature search never saw.
    """
    data = without_values(rows.data)
    rng = np.random.default_rng(0)
    if data.times is not None or rows.is_untouched.all():
        return data.holdout(HELD_SHARE, rng)
    untouched = np.flatnonzero(rows.is_untouched)
    held = untouched[data.take(untouched).subsample(round(HELD_SHARE * len(data)), rng)]
    return (np.delete(np.arange(len(data)), held), held) if len(held) else None


def stand_in_for(teacher: Model, data: Dataset, n_jobs: int | None) -> Model:
    """Return a copy of the teacher with its members refitted on `data`.

    The ensemble weights, any stacking layer and the calibration temperature stay as they are.
    """
    keep_rows = bool(teacher.settings.get("keep_rows")) or teacher.bounds is None
    if teacher.setup.deviance:
        data = data.with_loss(teacher.setup.deviance)
    votes = any(isinstance(part, HardVote) for part in parts_within(teacher.fitted)) and teacher.chunks > 0

    def fitted(text: str) -> Fitted:
        context = FitContext(keep_rows=keep_rows)
        # The members of an earlier release's model lack the parameters that their nodes have gained since.
        template = concrete(parse(text), data.per_exposure.shape, np.random.default_rng(0))
        if not votes:
            return context.fit_child(template, data)
        # A vote's shares are far more extreme than probabilities, and a student learns that too.
        parts = [rows for _, rows in data.folds(teacher.chunks, np.random.default_rng(0))]
        return HardVote(
            tuple(context.fit_child(template, data.take(rows)) for rows in parts or [np.arange(len(data))])
        )

    with one_thread(), ThreadPoolExecutor(cores_for(n_jobs)) as threads:
        members = tuple(threads.map(fitted, teacher.members))
    top = teacher.fitted.model if isinstance(teacher.fitted, Tempered | Rescaled) else teacher.fitted
    model: Fitted = Average.of(members, list(teacher.members.values()))
    if isinstance(top, Layered):
        model = replace(top, members=members)
    if isinstance(teacher.fitted, Tempered | Rescaled):
        model = replace(teacher.fitted, model=model)
    return replace(teacher, fitted=model)


def _needs_the_fit(teacher: Model) -> bool:
    """Return whether a leak-free split needs the teacher's original training data, and not rows read again.

    Rows that are read again lack their groups. And the columns from text models and sparse models, when
    computed again, have already seen the rows' targets.
    """
    has_scores = teacher.schema.condenser or any(field.scores for field in teacher.schema.fields)
    return bool(teacher.roles.group or has_scores)
