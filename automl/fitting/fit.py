"""From the user's table and settings to a model, whole in memory or across chunks."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from automl.chunks.sizing import cells_that_fit, cores_that_fit
from automl.cores import one_thread
from automl.fitting.chunked import fit_in_chunks
from automl.fitting.job import Announce, Job
from automl.fitting.settings import Settings
from automl.fitting.whole import fit_on_folds, fit_whole
from automl.interrupts import Stop, deferred_interrupts
from automl.model.model import Model
from automl.model.setup import Roles
from automl.model.story import Story
from automl.notes import taking_notes, warn
from automl.progress import recording
from automl.runs.journal import opened_journal
from automl.runs.table import kept_table
from automl.search.latency import row_microseconds
from automl.search.run import Report
from automl.search.venue import opened_venue
from automl.tables.examples import TargetFor
from automl.tables.given import Given
from game.errors import InputError

_LATENCY_SLACK = 1.3


def fit_model(
    given: Given,
    target_for: TargetFor,
    settings: Settings,
    start: float,
    report: Report,
    announce: Announce = lambda schema, target, rows: None,
    validates: bool = True,
    members: Mapping[str, float] | None = None,
    positive: Any = None,
) -> Model:
    """A search returns within the settings' seconds from `start`, a reading of `time.monotonic()`."""
    if settings.parsed_template is None and not (validates or members):
        raise InputError("The template is None; give its text, such as 'GBM'.")
    if validates and not members:
        settings.knowledge_base  # noqa: B018  A bad file is refused before the table is read.
    deadline = start + settings.seconds if validates and not members else math.inf

    def fit(opened: Job) -> Model:
        job = replace(
            opened,
            announce=announce,
            validates=validates,
            members=members,
            roles=_roles(given),
            earlier_positive=positive,
        )
        return (fit_in_chunks if _needs_chunks(given, job) else fit_whole)(given, target_for, job)

    return _told(fit, settings, start, deadline, report, given.cells)


def resume_model(settings: Settings, start: float, report: Report) -> Model:
    """On the run folder's own copy of its table."""

    def fit(job: Job) -> Model:
        assert job.journal
        return fit_on_folds(
            kept_table(job.journal.folder),
            replace(job, own_copy=True, roles=Roles(**job.journal.facts.get("roles", {}))),
        )

    return _told(fit, settings, start, start + settings.seconds, report, 0)


def _roles(given: Given) -> Roles:
    weight, group = (
        each if isinstance(each, str) else each is not None for each in (given.weights, given.groups)
    )
    return Roles(weight, group, tuple(given.ignore), given.validation is not None)


def _told(
    fit: Callable[[Job], Model],
    settings: Settings,
    start: float,
    deadline: float,
    report: Report,
    cells: float,
) -> Model:
    """The model, with its settings and the rest of its story."""
    history: list[list[float]] = []
    with (
        taking_notes() as notes,
        _opened_job(settings, deadline, recording(report, start, history), cells) as job,
    ):
        model = fit(job)
        if settings.max_latency_us and model.held_values is not None:
            _check_latency(model, model.held_values, settings.max_latency_us)
    facts: dict[str, Any] = {
        "seed": job.seed,
        "seconds": round(time.monotonic() - start, 2),
        "history": history,
    }
    story = replace(model.story or Story(), **facts, warnings=notes)
    return replace(model, story=story)


def _check_latency(model: Model, values: np.ndarray, most: float) -> None:
    with one_thread():
        if (row_us := row_microseconds(model.sharing, values, most)) > _LATENCY_SLACK * most:
            warn(f"The model takes {row_us:.3g} microseconds a row, not {most:g}; distil it, or simplify it.")


@contextmanager
def _opened_job(settings: Settings, deadline: float, report: Report, cells: float) -> Iterator[Job]:
    with ExitStack() as stack:
        journal = (
            None if settings.run_dir is None else stack.enter_context(opened_journal(Path(settings.run_dir)))
        )
        cores = cores_that_fit(settings.memory_limit, settings.cores, cells)
        venue = stack.enter_context(opened_venue(cores, settings.cluster, settings.memory_bytes))
        seed = journal.facts["seed"] if journal and "seed" in journal.facts else settings.drawn_seed()
        yield Job(
            settings,
            seed,
            deadline,
            venue,
            report,
            journal=journal,
            stop=stack.enter_context(deferred_interrupts(Stop())),
        )


def _needs_chunks(given: Given, job: Job) -> bool:
    """One template on all rows is never divided unasked, since that would be another model."""
    settings = job.settings
    if not job.validates:
        return settings.chunks is not None or settings.cluster is not None
    if job.journal and "in_chunks" in job.journal.facts:
        return bool(job.journal.facts["in_chunks"])
    if settings.chunks is None:
        return given.cells > cells_that_fit(settings.memory_limit, 1)
    return settings.chunks != 1
