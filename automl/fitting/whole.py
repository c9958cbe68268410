"""A model of a table that is whole in memory."""

import math
import time
from dataclasses import replace

import numpy as np

from automl.cores import one_thread
from automl.fitting.job import Job, best_general
from automl.model.bounding import bounded
from automl.model.forward import forward_of
from automl.model.held_out import held_out_sample
from automl.model.leaderboard import Entry, entries_of
from automl.model.model import Model
from automl.model.profile import Profile
from automl.model.story import Story, parents_of
from automl.runs.request import REQUEST
from automl.runs.table import TABLE, keep_table
from automl.search.run import run
from automl.tables.examples import Prepared, TargetFor
from automl.tables.given import Given
from automl.validation.checks import warn_of_leaks
from automl.validation.folds import Divided, divided, spare_folds, without_validation_copies
from automl.validation.forward_check import drift_in
from automl.validation.screening import screened
from game.context import FitContext


def fit_whole(given: Given, target_for: TargetFor, job: Job) -> Model:
    examples = given.whole()
    prepared, originals = examples.prepared(target_for), None
    if not job.released:
        prepared, originals = screened(examples, prepared, given.like)
    job.announce(prepared.schema, prepared.target, len(prepared.data))
    if not job.validates:
        return fit_on_all_rows(prepared, job)
    table = divided(examples, prepared, originals, job.settings.cv, given.held_out(prepared.schema))
    table = table if job.released else without_validation_copies(table)
    warn_of_leaks(prepared.data, prepared.schema)
    del examples, prepared  # A file's frame is as large as the dataset.
    return fit_on_folds(table, job)


def fit_on_folds(table: Divided, job: Job) -> Model:
    prepared, data = table.prepared, table.prepared.data
    job = job.knowing(prepared.target, data)
    plan = job.plan(data, prepared.schema, prepared.target, job.deadline, table.folds)
    if journal := job.journal:
        journal.note(in_chunks=False)
        if not any((journal.folder / name).exists() for name in (REQUEST, TABLE)):
            keep_table(journal.folder, table)
    profile = Profile.of(data.values[: (rows := len(data) - table.validation_rows)])
    if data.times is not None:
        plan = replace(plan, refits=not table.validation_rows)
    elif len(plan.schedule.folds) == 1 and not (table.folds or plan.recipe or plan.max_latency_us):
        plan = replace(plan, spare_folds=spare_folds(data, plan.seed))
    drift = drift_in(data, prepared.schema, plan.recipe, plan.seed)
    result = run(data, plan, job.report)
    held_out, held_values = held_out_sample(data, result.out_of_fold)
    out_of_fold = np.full((len(prepared.kept), data.classes or 1), np.nan)
    out_of_fold[prepared.kept] = result.out_of_fold[:rows]
    model = Model(
        prepared.schema,
        prepared.target,
        result.fitted,
        {str(template): weight for template, weight in result.members.items()},
        entries_of(result.trials, plan.schedule, rows),
        loss_name=plan.metric.loss_name,
        estimated_loss=result.estimate.loss,
        estimated_loss_error=result.estimate.error,
        setup=job.setup(data, result.decision),
        folds=len(plan.schedule.folds),
        out_of_fold=None if table.validation_rows else out_of_fold,
        general=best_general(plan),
        insight=plan.insight,
        profile=profile,
        held_out=held_out,
        held_values=held_values,
        forward=forward_of(drift, data, result.out_of_fold, plan.metric, result.decision),
        story=Story(rows, parents=parents_of(result.trials)),
    )
    return bounded(model, data, job.deadline) if job.is_searched(data.shape) else model


def fit_on_all_rows(prepared: Prepared, job: Job) -> Model:
    data, start = prepared.data, time.monotonic()
    [template] = job.recipe(data.shape) or {}
    # Only LightGBM gets the threads, since its result does not depend on their number, and BLAS's does.
    with one_thread():
        fitted = FitContext(job.seed, threads=job.venue.cores).fit_child(template, data)
    entry = Entry(str(template), "user", "ok", len(data), math.nan, time.monotonic() - start, 1.0, "")
    model = Model(prepared.schema, prepared.target, fitted, {str(template): 1.0}, (entry,))
    setup = job.knowing(prepared.target, data).setup(data)
    return replace(model, setup=setup, profile=Profile.of(data.values), story=Story(len(data)))
