"""What a fit has found, and whether that is better than a constant."""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from automl.ensemble.choice import Chooser, Combination
from automl.ensemble.ensemble import Ensemble
from automl.ensemble.estimate import EarlyTrials, Estimate, estimated
from automl.ensemble.final import FinalEnsemble
from automl.execution.tasks import Clock
from automl.faults import faults_among
from automl.model.fit_history import parents_of
from automl.model.leaderboard import Entry, entries_of
from automl.model.model import Finish
from automl.notes import notes_so_far, warn
from automl.search.learning_curves import LearningCurve, learning_curves
from automl.search.plan import SearchPlan
from automl.validation.scorer import Scorer
from evolution.trial import Trial, TrialResult
from game.amounts import constant_model
from game.dataset import Dataset
from game.errors import InputError
from game.fitted.base import Fitted
from game.template import Template
from game.templates.concrete import brief

_LAST_SECONDS = 0.12
"""The loss estimate stops this many seconds before the deadline, which leaves time to build the model."""
FEWEST_UNTOUCHED = 30
_OUTCOMES = {
    "failed": "failed",
    "timeout": "ran out of time",
    "ok": "did no better",
    "slow": "predicted too slowly",
}


@dataclass(frozen=True)
class Validation:
    """How a model did on rows that it had not learned from."""

    estimate: Estimate
    data: Dataset
    predictions: np.ndarray
    """The out-of-fold prediction for each row of `data`, or NaN for a row that was never held out."""
    decision: np.ndarray | None = None
    untouched: np.ndarray | None = None
    """The rows that the feature search never saw, if the model uses searched features; otherwise None."""
    naive_loss: float | None = None
    """The loss on the rows that chose the model, if `predictions` are of other rows, as a formula's are."""


@dataclass(frozen=True)
class Result:
    fitted: Fitted
    finish: Finish
    members: dict[str, float]
    leaderboard: tuple[Entry, ...]
    validation: Validation | None = None
    parents: dict[str, str] = field(default_factory=dict)
    last_gain: float | None = None
    """The clock's reading when a timed search last improved this ensemble by more than chance."""
    curves: tuple[LearningCurve, ...] = field(default=(), kw_only=True)


def search_result(
    plan: SearchPlan,
    ensemble: Ensemble,
    trials: list[Trial],
    final: FinalEnsemble | None,
    fitted: Fitted,
    finish: Finish,
    clock: Clock,
    last_gain: float | None,
) -> Result:
    """Return the final ensemble with its estimated loss, or a constant if that is no worse."""
    data, scorers = plan.data, ensemble.library.scorers
    failed = next((each for each in trials if each.result.status == "failed"), None)
    if plan.recipe and failed:
        failure = f"{brief(failed.template)} failed on this table ({failed.result.cause})"
        raise InputError(f"{failure}; choose another template.")
    constant = scorers[-1].predictions_of_constant(data.per_exposure.prior)
    result = TrialResult(stage_losses=(math.nan,) * len(scorers), loss=scorers[-1].loss(constant))
    baseline = Trial(Template("Constant"), "baseline", result=result)

    def estimate_of(chosen: FinalEnsemble) -> Estimate:
        rows, late = _unbiased_rows(plan, chosen), plan.deadline - _LAST_SECONDS - plan.closing_seconds
        earliest = [each[rows] for each in ensemble.earliest] if chosen.stage == len(scorers) - 1 else []
        attempts = len(trials) + (plan.features.breeder.tests if plan.features else 0)
        early_trials = EarlyTrials(earliest, attempts) if len(chosen.library) > len(earliest) > 0 else None
        scorer, library = scorers[chosen.stage].of(rows), [each[rows] for each in chosen.library]
        return estimated(
            scorer,
            library,
            chosen.chooser,
            chosen.choice,
            data.per_exposure.prior,
            lambda: clock() > late,
            early_trials,
        )

    if not final:
        warn(f"The model is a constant, because {_why_not(trials)}.")
    else:
        estimate = estimate_of(final)
        if not (estimate.beats_constant or plan.expects_a_constant):
            reason = _why_not(trials)
            warn(f"Nothing beats a constant on {plan.metric.name} by more than chance, because {reason}.")
    if not (final and (plan.recipe or _is_worth_keeping(final, scorers[final.stage], constant))):
        chooser = Chooser(plan.chooser.how, plan.seed, prescribed=np.ones(1))
        final = FinalEnsemble(
            {baseline: range(0)}, len(scorers) - 1, [constant], chooser, Combination(np.ones(1))
        )
        fitted, finish, estimate = constant_model(data), "all rows", estimate_of(final)
    untouched = plan.features.rows.untouched if plan.features and final.choice.untouched is not None else None
    if plan.untouched is not None:
        untouched = np.unique(_scored_rows(plan, final)[_unbiased_rows(plan, final)])
    return Result(
        fitted,
        finish,
        {str(trial.template): weight for trial, weight in final.weights.items()},
        entries_of([baseline, *trials], final.weights, plan.schedule, plan.training_rows),
        Validation(estimate, data, _by_row(plan, final), final.choice.decision, untouched),
        parents_of(final.weights),
        # The gains were those of the finished trials, so they say nothing of a model that is made of others.
        last_gain if set(final.weights) <= set(ensemble.candidates) else None,
        curves=learning_curves(trials, final.weights, plan.schedule),
    )


def _scored_rows(plan: SearchPlan, final: FinalEnsemble) -> np.ndarray:
    return plan.schedule.scored_rows(plan.schedule.stages[final.stage])


def _unbiased_rows(plan: SearchPlan, final: FinalEnsemble) -> np.ndarray:
    """Return the positions of the held-out rows that had no part in choosing the features or the aggregates."""
    rows = final.untouched_rows
    if plan.untouched is None:
        return rows
    # If too few rows are left, the aggregates' bias counts for more, since every member reads them.
    without_aggregates = np.flatnonzero(np.isin(_scored_rows(plan, final), plan.untouched))
    for candidates in (np.intersect1d(rows, without_aggregates), without_aggregates):
        if len(candidates) >= FEWEST_UNTOUCHED:
            return candidates
    return rows


def _is_worth_keeping(final: FinalEnsemble, scorer: Scorer, constant: np.ndarray) -> bool:
    """Return whether the ensemble beats the constant prediction, on the metric or else on the surrogate loss.

    A tie on a metric such as accuracy is no reason to give up better probabilities.
    """
    # The rows that chose the aggregates count here: the few others could discard a good model by chance.
    rows = final.untouched_rows
    scorer, constant = scorer.of(rows), constant[rows]
    predictions, decision = final.predictions[rows], final.choice.decision
    if scorer.loss(predictions if decision is None else predictions * decision) < scorer.loss(constant):
        return True
    return scorer.surrogate_loss(predictions) < scorer.surrogate_loss(constant)


def _why_not(trials: list[Trial]) -> str:
    """Return the reason why no trial beat a constant, as a clause for a warning."""
    results = [trial.result for trial in trials]
    if not results:
        if faults_among(notes_so_far()):
            return "the search failed before its first trial"
        return "no trial could finish in the time; give it more"
    counts = Counter("slow" if each.cause.startswith("too slow") else each.status for each in results)
    causes = [each.cause for each in results if each.status == "failed"]
    told = []
    for status, count in counts.most_common():
        noun = "trial" if count == 1 else "trials"
        told.append(f"{count} {noun} {_OUTCOMES[status]}")
    return " and ".join(told) + (f" (first failure: {causes[0]})" if causes else "")


def _by_row(plan: SearchPlan, final: FinalEnsemble) -> np.ndarray:
    """Return the out-of-fold predictions in the table's order, averaged for rows held out several times."""
    rows, size = _scored_rows(plan, final), len(plan.data)
    counts = np.bincount(rows, minlength=size)[:, None]
    sums = np.column_stack([np.bincount(rows, column, size) for column in final.predictions.T])
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
