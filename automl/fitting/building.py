"""Assembling the final `Model` from a fit's predictor, its held-out results and its settings."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.cores import one_thread
from automl.ensemble.estimate import Estimate
from automl.ensemble.later_periods import HeldOutPeriods, for_the_next_period
from automl.faults import surviving
from automl.fitting.backtesting import backtest_of
from automl.fitting.calibrating import calibration
from automl.fitting.plan import Plan
from automl.fitting.run import Run
from automl.model.bounding import bounded
from automl.model.bounds import prediction_limits
from automl.model.fit_history import FitHistory
from automl.model.forward import forward_of
from automl.model.held_out import HeldOut, scored_sample
from automl.model.leaderboard import GeneralTemplate
from automl.model.model import Model
from automl.model.selection_bias import SelectionBias
from automl.model.series_errors import SeriesErrors
from automl.model.series_scales import SeriesScales
from automl.model.setup import Setup
from automl.model.slices import worst_slices
from automl.model.training_rows import TrainingRows
from automl.notes import warn
from automl.related.formats import PLAIN_DAYS, clock_of
from automl.search.result import Result, Validation
from automl.validation.scorer import Scorer
from evolution.proposers import RandomSearch
from game.losses import TweedieDeviance
from game.splitting import Split

NO_LIMITS = np.array([-np.inf, np.inf])
_LATENCY_SLACK = 1.3
"""The user is warned if the model's measured latency is over this multiple of `max_latency_us`."""


def build_model(result: Result, plan: Plan, run: Run) -> Model:
    table = plan.table
    found = result.validation
    is_scaled = plan.metric is not None and plan.metric.is_scaled
    if run.stop.requested:
        warn(f"{run.stop.cause.rstrip('.')}; this is the best model so far.")
    last_gain = None if result.last_gain is None else round(result.last_gain - run.start, 2)
    model = Model(
        table.schema,
        table.target,
        result.fitted,
        result.members,
        result.leaderboard,
        result.finish,
        setup_of(plan, found.decision if found else None),
        folds=len(plan.search.schedule.folds) if plan.search and table.whole else 0,
        chunks=len(table.chunks.buckets) if table.chunks else 0,
        general=_best_general(plan),
        insight=plan.search.insight if plan.search else None,
        profile=plan.profile,
        series_scales=SeriesScales.of(plan.origins) if plan.origins and is_scaled else None,
        fit_history=FitHistory(
            table.shape.rows, run.seed, 0, run.history, result.parents, run.warnings, last_gain=last_gain
        ),
        training_rows=TrainingRows.of(table.data, found.untouched if found and table.whole else None),
    )
    limits = NO_LIMITS
    if plan.is_bounded and not table.target.classes and len(table.data):
        limits = prediction_limits(table.data, table.target_range)
    if found:
        model = validated(model, found, plan, limits)
    if plan.is_bounded:
        model = bounded(model, table.data, limits)
    most = plan.settings.max_latency_us
    if found and most:
        _check_latency(model, found.data.values[scored_sample(found.predictions)], most, run)
    seconds = round(run.backend.clock() - run.start, 2)
    return replace(model, fit_history=replace(model.fit_history or FitHistory(), seconds=seconds))


def _check_latency(model: Model, values: np.ndarray, most_us: float, run: Run) -> None:
    with one_thread():
        row_us = run.backend.timer(model.fitted, values, most_us)
    if row_us > _LATENCY_SLACK * most_us:
        warn(f"The model takes {row_us:.3g} microseconds a row, not {most_us:g}; distil it, or simplify it.")


def validated(
    model: Model, found: Validation, plan: Plan, limits: np.ndarray, finds_slices: bool = True
) -> Model:
    """Return the model with the results that are computed from its held-out predictions.

    These include the estimated loss, the conformal scores and the worst slices. The predictions are first
    clipped to `limits`, a lower and an upper bound.
    """
    assert plan.metric
    data = found.data
    predictions = np.clip(found.predictions, *limits)
    rows = scored_sample(predictions, found.untouched)
    held_out = HeldOut.of(data, predictions, rows)
    out_of_fold = None
    whole = plan.table.whole
    if whole and not whole.validation_rows:
        out_of_fold = np.full((len(whole.prepared.kept), predictions.shape[1]), np.nan)
        out_of_fold[whole.prepared.kept] = predictions
    estimate, bias = _estimate(found, plan)
    most_bias = bias.bias if bias else 0.0
    scores = calibration(model, held_out, data.values, rows, plan.metric, estimate.loss, most_bias)
    origins = plan.origins
    backtest = None
    if data.times is not None:
        held = _held_out_periods(found, predictions, plan)
        estimate = for_the_next_period(estimate, held, knows_horizon=plan.settings.horizon is not None)
        backtest = backtest_of(held, data, model.fitted, _has_dates(plan), limits)
    return replace(
        model,
        outlook=SeriesErrors.of(origins, predictions, found.untouched) if origins else None,
        backtest=backtest,
        loss_name=plan.metric.loss_name,
        estimated_loss=estimate.loss,
        estimated_loss_error=estimate.error,
        constant_loss=estimate.constant_loss,
        selection_bias=bias,
        out_of_fold=out_of_fold,
        held_out=held_out,
        conformal_scores=scores,
        slices=worst_slices(model.schema, data.take(rows), held_out.outputs, model.positive)
        if finds_slices
        else None,
        forward=forward_of(
            plan.drift, data, found.predictions, plan.metric, model.decision, model.predicted, limits
        ),
    )


def _has_dates(plan: Plan) -> bool:
    """Return whether the rows' times are dates. Cut-offs of related tables are, though they are no input."""
    schema = plan.table.schema
    if schema.timeline:
        return schema.timeline.calendar.is_date
    kinds = [field.kind for field in schema.fields if field.name == plan.settings.time_column]
    if schema.related and not kinds:
        return clock_of(schema.related.schema.tables).numeric_time != PLAIN_DAYS
    return kinds == ["date"]


def _held_out_periods(found: Validation, predictions: np.ndarray, plan: Plan) -> HeldOutPeriods:
    assert plan.metric
    folds: Sequence[Split] = ()
    if plan.search and plan.search.data is found.data:  # A fit in chunks is scored on a holdout instead.
        folds = plan.search.schedule.splits[plan.search.schedule.samples :]
    # The predictions are within the limits already, and may pass them once they are scaled up for growth.
    scorer = Scorer.on(found.data, replace(plan.metric, limits=None), origins=plan.origins)
    decided = predictions if found.decision is None else predictions * found.decision
    return HeldOutPeriods.of(found.data, scorer, decided, folds, plan.origins)


def _estimate(found: Validation, plan: Plan) -> tuple[Estimate, SelectionBias | None]:
    """Return the estimated loss on new rows, and the selection bias of the search that chose the model.

    A search records its selection bias. A refit of a searched model inherits that bias, and its loss estimate
    is raised to correct for it. A fixed template has such a bias too, if its aggregates were searched for.
    """
    assert plan.metric
    estimate = found.estimate
    rows = plan.table.shape.rows
    earlier = plan.earlier
    has_bias = earlier.selection_bias is not None if earlier else found.untouched is not None
    if not (plan.is_searched or has_bias):
        return estimate, None
    if not earlier and found.naive_loss is not None:
        return estimate, SelectionBias.of(rows, estimate.loss, estimate.error, found.naive_loss)
    if not earlier:
        scored = np.flatnonzero(~np.isnan(found.predictions[:, 0]))
        decided = found.predictions[scored] * (1 if found.decision is None else found.decision)
        scales = plan.origins.mase_scales[scored] if plan.origins and plan.metric.is_scaled else None
        naive = plan.metric.scaled_loss(
            found.data.target[scored], decided, found.data.row_weights[scored], scales
        )
        return estimate, SelectionBias.of(rows, estimate.loss, estimate.error, naive)
    if earlier.loss_name != plan.metric.loss_name:
        return estimate, None
    searched_rows = earlier.fit_history.rows if earlier.fit_history else rows
    bias = earlier.selection_bias or SelectionBias.unrecorded(
        searched_rows, earlier.estimated_loss, earlier.estimated_loss_error
    )
    correction = bias.correction(rows, estimate.loss)
    if not correction > 0:
        return estimate, bias
    corrected = estimate.raised_by(correction, bias.error_of_refit(rows, estimate.error))
    if estimate.beats_constant and not corrected.beats_constant:
        warn(f"Nothing beats a constant on {plan.metric.name} by more than the search's selection bias.")
    return corrected, bias


def setup_of(plan: Plan, decision: np.ndarray | None) -> Setup:
    """Return the settings, column roles, positive class and decision rule to store in the model.

    A refit keeps the earlier model's settings. It also keeps the earlier decision rule if the user set it, or
    if the rule was tuned for a scorer that is no longer available.
    """
    setup = Setup(plan.settings.plain(), plan.table.roles, plan.positive, decision)
    if isinstance(loss := plan.table.shape.loss, TweedieDeviance):
        setup = replace(setup, deviance_power=loss.power)
    earlier = plan.earlier
    if not earlier:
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


def _best_general(plan: Plan) -> GeneralTemplate | None:
    """Return the search's best template with wildcards, with its loss, or None if there is none."""
    if not plan.search:
        return None
    for searcher in plan.search.sources[-1].proposers:
        if not isinstance(searcher, RandomSearch):
            continue
        with surviving("the choice of the general template"):
            if schema := searcher.schemata.best():
                loss = schema.fitness(searcher.schemata.rule)
                return (
                    GeneralTemplate(str(schema.template), loss, len(schema.draws))
                    if np.isfinite(loss)
                    else None
                )
    return None
