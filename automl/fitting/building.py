"""The one place where a fit's result becomes a model."""

from dataclasses import replace

import numpy as np
import pandas as pd

from automl.cores import one_thread
from automl.faults import surviving
from automl.fitting.plan import Plan
from automl.fitting.run import Run
from automl.model.bounding import bounded
from automl.model.fit_history import FitHistory
from automl.model.forward import forward_of
from automl.model.held_out import held_out_sample
from automl.model.leaderboard import General
from automl.model.model import Model
from automl.model.outlook import outlook_of
from automl.model.setup import Setup
from automl.model.slices import worst_slices
from automl.notes import warn
from automl.search.result import Result, Validation
from evolution.proposers import RandomSearch
from game.dataset import Dataset

_LATENCY_SLACK = 1.3


def build_model(result: Result, plan: Plan, run: Run) -> Model:
    table, found = plan.table, result.validation
    if run.stop.requested:
        warn(f"{run.stop.cause.rstrip('.')}; this is the best model so far.")
    model = Model(
        table.schema,
        table.target,
        result.fitted,
        result.members,
        result.leaderboard,
        result.finish,
        _setup(plan, found.decision if found else None),
        folds=len(plan.search.schedule.folds) if plan.search and table.whole else 0,
        chunks=len(table.chunks.buckets) if table.chunks else 0,
        general=_best_general(plan),
        insight=plan.search.insight if plan.search else None,
        profile=plan.profile,
        fit_history=FitHistory(table.shape.rows, run.seed, 0, run.history, result.parents, run.warnings),
    )
    model = _validated(model, found, plan) if found else model
    model = bounded(model, table.data, table.target_range) if plan.is_searched else model
    if (most := plan.settings.max_latency_us) and model.held_values is not None:
        with one_thread():
            if (row_us := run.backend.timer(model.sharing, model.held_values, most)) > _LATENCY_SLACK * most:
                warn(
                    f"The model takes {row_us:.3g} microseconds a row, not {most:g}; distil it, or simplify it."
                )
    seconds = round(run.backend.clock() - run.start, 2)
    return replace(model, fit_history=replace(model.fit_history or FitHistory(), seconds=seconds))


def _validated(model: Model, found: Validation, plan: Plan) -> Model:
    assert plan.metric
    held_out, held_values = held_out_sample(found.data, found.predictions, found.fresh)
    held_rows = Dataset(held_values, found.data.columns, held_out.target, found.data.classes, held_out.weights)
    out_of_fold = None
    if (whole := plan.table.whole) and not whole.validation_rows:
        out_of_fold = np.full((len(whole.prepared.kept), found.predictions.shape[1]), np.nan)
        out_of_fold[whole.prepared.kept] = found.predictions
    outlook = None
    if plan.search and found.data.shape.has_series:
        outlook = outlook_of(
            found.data, found.predictions, plan.search.schedule, found.fresh, plan.table.shape.rows
        )
    return replace(
        model,
        outlook=outlook,
        loss_name=plan.metric.loss_name,
        estimated_loss=found.estimate.loss,
        estimated_loss_error=found.estimate.error,
        out_of_fold=out_of_fold,
        held_out=held_out,
        held_values=held_values,
        slices=worst_slices(model.schema, held_rows, held_out.outputs, model.positive),
        forward=forward_of(
            plan.drift, found.data, found.predictions, plan.metric, model.decision, model.predicted
        ),
    )


def _setup(plan: Plan, decision: np.ndarray | None) -> Setup:
    """A refit keeps the earlier settings, and a decision that was set or whose scorer no file could hold."""
    setup = Setup(plan.settings.plain(), plan.table.roles, plan.positive, decision)
    if not (earlier := plan.earlier):
        return setup
    setup = replace(setup, settings=earlier.settings, roles=replace(setup.roles, ignore=earlier.roles.ignore))
    is_tuned = (
        plan.metric and plan.metric.loss_name == earlier.loss_name and not earlier.setup.decision_is_given
    )
    if is_tuned or earlier.setup.decision is None:
        return setup
    # A class that the earlier model did not know gets the mean factor.
    codes = earlier.target.encode(pd.Series(plan.table.target.labels)).astype(int)
    return replace(
        setup,
        decision=np.append(earlier.setup.decision, earlier.setup.decision.mean())[codes],
        decision_is_given=True,
    )


def _best_general(plan: Plan) -> General | None:
    for searcher in plan.search.sources[-1].proposers if plan.search else ():
        with surviving("the choice of the general template"):
            if isinstance(searcher, RandomSearch) and (schema := searcher.schemata.best()):
                loss = schema.fitness(searcher.schemata.rule)
                return General(str(schema.template), loss, len(schema.draws)) if np.isfinite(loss) else None
    return None
