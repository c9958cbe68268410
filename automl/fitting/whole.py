"""A model of a table that is whole in memory."""

import math
import time
from numbers import Integral

import numpy as np
from threadpoolctl import threadpool_limits

from automl.fitting.folds import splitter_folds
from automl.fitting.job import Job, best_general
from automl.model.leaderboard import Entry, entries_of
from automl.model.model import Model
from automl.search.run import run
from automl.tables.examples import Examples, Prepared
from game.context import FitContext


def fit_on_folds(examples: Examples, prepared: Prepared, job: Job) -> Model:
    data, cv = prepared.data, job.settings.cv
    folds = None if cv is None or isinstance(cv, Integral) else splitter_folds(cv, examples, prepared)
    plan = job.plan(data, prepared.target, job.deadline, folds)
    result = run(data, plan, job.report)
    out_of_fold = np.full((len(prepared.kept), data.classes or 1), np.nan)
    out_of_fold[prepared.kept] = result.out_of_fold
    return Model(
        prepared.schema,
        prepared.target,
        result.fitted,
        {str(template): weight for template, weight in result.members.items()},
        entries_of(result.trials, plan.schedule, len(data)),
        loss_name=plan.metric.loss_name,
        estimated_loss=result.loss,
        folds=len(plan.schedule.folds),
        out_of_fold=out_of_fold,
        general=best_general(plan),
        insight=plan.insight,
    )


def fit_on_all_rows(prepared: Prepared, job: Job) -> Model:
    data, start = prepared.data, time.monotonic()
    [template] = job.recipe(data.shape) or {}
    # Only LightGBM gets the threads, since its result does not depend on their number, and BLAS's does.
    with threadpool_limits(1):
        fitted = FitContext(job.seed, threads=job.venue.cores).fit_child(template, data)
    entry = Entry(str(template), "user", "ok", len(data), math.nan, time.monotonic() - start, 1.0, "")
    return Model(prepared.schema, prepared.target, fitted, {str(template): 1.0}, (entry,))
