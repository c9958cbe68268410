"""One run, from a dataset to a fitted ensemble and its leaderboard."""

import math
import time
import warnings
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from automl.search import finish
from automl.search.budget import Budget
from automl.search.library import Library
from automl.search.loop import Search
from automl.search.selection import Selection
from automl.search.store import temporary_store
from automl.search.venue import Venue
from automl.search.work import Folds, Workbench
from evolution.portfolio import core_cost
from evolution.schedule import Schedule
from evolution.trial import Proposer, Trial
from game.dataset import Dataset
from game.errors import InputError
from game.forms.base import Fitted
from game.forms.linear import Constant
from game.metrics import Metric
from game.templates.concrete import brief, modelled_cost
from game.templates.tree import Template

BASELINE = Template("Constant")


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    metric: Metric
    proposers: Sequence[Proposer]
    deadline: float
    """The reading of `time.monotonic()` by which the run has returned."""
    max_trials: int | None
    venue: Venue
    seed: int
    selection: Selection
    recipe: Mapping[Template, float] | None = None
    """Templates with their weights, in place of a selection."""
    calibrate: bool = False
    capped: bool = True
    """Whether costly templates are passed over; not if the user has said what to try."""
    insight: dict[str, Any] | None = None


@dataclass(frozen=True)
class Progress:
    trials: int
    loss: float
    loss_name: str
    seconds_left: float
    share_done: float
    chunks: tuple[int, int] | None = None
    """How many are done, and of how many."""


Report = Callable[[Progress], None]


@dataclass(frozen=True)
class Result:
    fitted: Fitted
    members: dict[Template, float]
    trials: list[Trial]
    loss: float
    out_of_fold: np.ndarray
    """NaN for rows that were never judged."""


def run(data: Dataset, plan: Plan, report: Report) -> Result:
    seconds = plan.deadline - time.monotonic()
    reserve = 0.0 if seconds == math.inf else min(0.25 * seconds, 0.1 + 0.02 * seconds**0.9 + 3e-7 * len(data))
    last_moment = plan.deadline - reserve
    with threadpool_limits(1), temporary_store() as store:
        library = Library(data, plan.schedule, plan.metric, store)
        baseline, baseline_predictions = _baseline(data, library)
        budget = Budget(data.shape, plan.schedule, plan.venue.cores, last_moment - reserve / 2, plan.capped)
        search = Search(plan.proposers, library, budget, plan.max_trials)
        workbench = Workbench(Folds(data, plan.schedule.splits), store, plan.seed)

        def tell_progress() -> None:
            left, count = plan.deadline - time.monotonic(), len(search.trials)
            done = max(count / (plan.max_trials or math.inf), 1 - left / seconds if budget.timed else 0)
            report(Progress(count, library.loss, plan.metric.loss_name, left, done))

        tell_progress()
        expected = min(seconds, _modelled_seconds(data, plan))
        with closing(plan.venue.executor(workbench, budget.end, expected)) as executor:
            try:
                search.run(executor, last_moment, tell_progress)
            except KeyboardInterrupt:
                if not library.candidates or plan.recipe:
                    raise
                warnings.warn("The search was interrupted; this is the best model so far.", stacklevel=2)
        ensemble = _ensemble(library, search.trials, plan, plan.deadline - 0.4 * reserve)
        trials = [baseline, *search.trials]
        for trial in trials:
            trial.weight = 0.0
        if ensemble is None or not _is_worth_keeping(
            ensemble, library, baseline_predictions, search.trials, plan
        ):
            baseline.weight = 1.0
            out_of_fold = _by_row(data, plan.schedule, -1, baseline_predictions)
            return Result(Constant(data.prior), {BASELINE: 1.0}, trials, baseline.loss, out_of_fold)
        for trial, weight in zip(ensemble.parts, ensemble.weights, strict=True):
            trial.weight = float(weight)
        return Result(
            ensemble.fitted(store),
            {trial.template: trial.weight for trial in ensemble.parts},
            trials,
            library.judges[ensemble.stage].loss(ensemble.predictions),
            _by_row(data, plan.schedule, ensemble.stage, ensemble.predictions),
        )


def _modelled_seconds(data: Dataset, plan: Plan) -> float:
    if plan.recipe:
        return (
            sum(modelled_cost(each, data.shape) for each in plan.recipe)
            * len(plan.schedule.folds)
            / plan.venue.cores
        )
    return (plan.max_trials or math.inf) * core_cost(data.shape) / 3 / plan.venue.cores


def _baseline(data: Dataset, library: Library) -> tuple[Trial, np.ndarray]:
    judge = library.judges[-1]
    predictions = np.tile(data.prior, (len(judge.target), 1))
    losses = [math.nan] * len(library.judges)
    return Trial(BASELINE, "baseline", stage_losses=losses, loss=judge.loss(predictions)), predictions


def _ensemble(library: Library, trials: list[Trial], plan: Plan, until: float) -> finish.Ensemble | None:
    if plan.recipe and (failed := next((trial for trial in trials if trial.status == "failed"), None)):
        raise InputError(
            f"{brief(failed.template)} failed on this table ({failed.cause}); choose another template."
        )
    if plan.recipe and library.candidates:
        ensemble: finish.Ensemble | None = finish.prescribed(library, plan.recipe)
    else:
        ensemble = finish.selected(library, plan.selection, plan.seed, lambda: time.monotonic() > until)
    if ensemble is None:
        warnings.warn(f"The model is a constant, because {_why_not(trials)}.", stacklevel=2)
    return finish.calibrated(ensemble, library) if ensemble and plan.calibrate else ensemble


def _is_worth_keeping(
    ensemble: finish.Ensemble, library: Library, baseline: np.ndarray, trials: list[Trial], plan: Plan
) -> bool:
    """A tie on a metric such as accuracy is no reason to give up better probabilities."""
    judge, constant = library.judges[ensemble.stage], baseline[: len(ensemble.predictions)]
    if judge.loss(ensemble.predictions) < judge.loss(constant):
        return True
    warnings.warn(f"Nothing beats a constant on {plan.metric.name}, because {_why_not(trials)}.", stacklevel=2)
    return bool(plan.recipe) or judge.guide_loss(ensemble.predictions) < judge.guide_loss(constant)


def _why_not(trials: list[Trial]) -> str:
    if not trials:
        return "no trial could finish in the time; give it more"
    counts = Counter(trial.status for trial in trials)
    words = {"failed": "failed", "timeout": "ran out of time", "ok": "did no better"}
    causes = [trial.cause for trial in trials if trial.status == "failed"]
    told = " and ".join(f"{count} {words[status]}" for status, count in counts.most_common())
    return f"of the trials, {told}" + (f" (first failure: {causes[0]})" if causes else "")


def _by_row(data: Dataset, schedule: Schedule, stage: int, predictions: np.ndarray) -> np.ndarray:
    """A row that a splitter judges several times gets the mean."""
    rows = schedule.judged_rows(schedule.stages[stage])
    counts = np.bincount(rows, minlength=len(data))[:, None]
    sums = np.column_stack([np.bincount(rows, column, len(data)) for column in predictions.T])
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
