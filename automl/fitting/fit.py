"""From the user's table and settings to a model, whole in memory or across chunks."""

import math
import tempfile
import time
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from automl.chunks.dealing import dealt
from automl.chunks.sizing import cells_that_fit, chunk_count
from automl.fitting.chunked import ChunkedFit
from automl.fitting.job import Announce, Job
from automl.fitting.settings import Settings
from automl.fitting.whole import fit_on_all_rows, fit_on_folds
from automl.model.model import Model
from automl.search.budget import DEFAULT_FOLDS
from automl.search.run import Report
from automl.search.venue import opened_venue
from automl.tables.examples import TargetFor
from automl.tables.given import Given
from automl.tables.target import infer_target
from game.errors import InputError

_READING_SHARE = 0.5


def fit_model(
    given: Given,
    target_for: TargetFor,
    settings: Settings,
    start: float,
    report: Report,
    announce: Announce = lambda schema, target, rows: None,
    validates: bool = True,
    members: Mapping[str, float] | None = None,
) -> Model:
    """A search returns within the settings' seconds from `start`, a reading of `time.monotonic()`."""
    if settings.parsed_template is None and not (validates or members):
        raise InputError("The template is None; give its text, such as 'GBM'.")
    if validates and not members:
        settings.knowledge_base  # noqa: B018  A bad file is refused before the table is read.
    deadline = start + settings.seconds if validates and not members else math.inf
    with opened_venue(settings.cores, settings.cluster) as venue:
        job = Job(settings, settings.drawn_seed(), deadline, venue, report, announce, validates, members)
        model = (
            _in_chunks(given, target_for, job) if _needs_chunks(given, job) else _whole(given, target_for, job)
        )
    return replace(model, settings=settings.plain())


def refit_model(model: Model, given: Given, settings: Settings, report: Report) -> Model:
    """The same templates and weights on new rows, however long that takes."""
    if not hasattr(settings.cv, "split"):
        settings = replace(settings, cv=model.folds if model.folds > 1 else DEFAULT_FOLDS)
    refitted = fit_model(
        replace(given, like=model.schema),
        lambda answers: infer_target(answers.rename(model.target.name), model.target.task),
        settings,
        time.monotonic(),
        report,
        validates=model.validated,
        members=model.members,
    )
    return replace(refitted, settings=model.settings)


def _needs_chunks(given: Given, job: Job) -> bool:
    """One template on all rows is never divided unasked, since that would be another model."""
    settings = job.settings
    if not job.validates:
        return settings.chunks is not None or settings.cluster is not None
    if settings.chunks is None:
        return given.cells > cells_that_fit(settings.memory_limit, settings.cores)
    return settings.chunks != 1


def _whole(given: Given, target_for: TargetFor, job: Job) -> Model:
    examples = given.whole()
    prepared = examples.prepared(target_for)
    job.announce(prepared.schema, prepared.target, len(prepared.data))
    return fit_on_folds(examples, prepared, job) if job.validates else fit_on_all_rows(prepared, job)


def _in_chunks(given: Given, target_for: TargetFor, job: Job) -> Model:
    settings, now = job.settings, time.monotonic()
    with tempfile.TemporaryDirectory(prefix="automl-", ignore_cleanup_errors=True) as folder:
        table = dealt(given, target_for, job.seed, Path(folder), now + _READING_SHARE * (job.deadline - now))
        job.announce(table.schema, table.target, table.shape.rows)
        cells = cells_that_fit(settings.memory_limit, settings.cores)
        chunks = settings.chunks or ("auto" if job.validates else 1)
        return ChunkedFit(
            table, chunk_count(table.shape, cells) if chunks == "auto" else int(chunks), cells, job
        ).model()
