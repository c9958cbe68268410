"""One run, from a dataset to a fitted ensemble and its leaderboard."""

import math
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from automl.cores import one_thread, quick_turns
from automl.interrupts import Stop
from automl.notes import warn
from automl.runs.journal import Journal
from automl.search.budget import Budget
from automl.search.finish import Ensemble, chosen_ensemble
from automl.search.latency import Latency
from automl.search.library import Library
from automl.search.loop import Search
from automl.search.refitting import REFITTING_SHARE, refitted_parts
from automl.search.spares import Spares
from automl.search.store import temporary_store
from automl.search.venue import Venue
from automl.search.work import Folds, Workbench
from automl.validation.choice import Choice, Chooser
from automl.validation.estimate import Estimate, Outset, estimated
from automl.validation.selection import Selection
from evolution.portfolio import core_cost
from evolution.schedule import Schedule
from evolution.trial import Proposer, Trial
from game.dataset import Dataset
from game.errors import InputError
from game.forms.base import Fitted
from game.forms.linear import Constant
from game.metrics import Metric
from game.splitting import Split
from game.templates.concrete import brief, modelled_cost
from game.templates.tree import Template

BASELINE = Template("Constant")
_LAST_SECONDS = 0.05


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
    layers: bool = False
    capped: bool = True
    """Whether costly templates are passed over; not if the user has said what to try."""
    insight: dict[str, Any] | None = None
    refits: bool = False
    """Whether the members are fitted again on all rows."""
    journal: Journal | None = None
    stop: Stop = field(default_factory=Stop)
    max_latency_us: float | None = None
    keep_rows: bool = False
    spare_folds: Sequence[Split] = ()
    """Beside a holdout, for further models of the members."""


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
    estimate: Estimate
    out_of_fold: np.ndarray
    """NaN for rows that were never judged."""
    decision: np.ndarray | None = None


def run(data: Dataset, plan: Plan, report: Report) -> Result:
    seconds, splits = max(plan.deadline - time.monotonic(), 1e-3), plan.schedule.splits
    timed = seconds < math.inf
    reserve = min(0.25 * seconds, 0.1 + 0.026 * seconds**0.9 + 3e-7 * len(data)) if timed else 0.0
    refitting = REFITTING_SHARE * seconds if timed and plan.refits else 0.0
    last_moment = plan.deadline - reserve - refitting
    with one_thread(), ExitStack() as stack:
        store = plan.journal.store if plan.journal else stack.enter_context(temporary_store())
        latency = Latency(plan.max_latency_us, data, store) if plan.max_latency_us else None
        library = Library(data, plan.schedule, plan.metric, store, latency)
        budget = Budget(data.shape, plan.schedule, plan.venue.cores, last_moment - reserve / 2, plan.capped)
        spares = Spares(range(len(splits) + 1, len(splits) + 1 + len(plan.spare_folds)), library, budget)
        search = Search(plan.proposers, library, budget, spares, plan.max_trials, plan.journal)
        all_rows = (np.arange(len(data) * plan.refits), np.arange(0))
        workbench = Workbench(
            Folds(data, (*splits, all_rows, *plan.spare_folds)), store, plan.seed, plan.keep_rows
        )

        def tell_progress() -> None:
            left, count = plan.deadline - time.monotonic(), len(search.trials)
            done = max(count / (plan.max_trials or math.inf), 1 - left / seconds if timed else 0)
            report(Progress(count, library.loss, plan.metric.loss_name, left, done))

        tell_progress()
        expected = min(seconds, _modelled_seconds(data, plan))
        with closing(plan.venue.executor(workbench, budget.end + refitting, expected)) as executor:
            search.run(executor, last_moment, plan.stop, tell_progress)
            stack.enter_context(quick_turns())  # An abandoned thread may still be winding down.
            if plan.stop.requested:
                warn("The search was interrupted; this is the best model so far.")
            if not plan.refits:
                executor.close()
            ensemble = _ensemble(library, search.trials, plan, last_moment + reserve / 2)
            parts: Mapping[Trial, Sequence[int]] = ensemble.parts if ensemble else {}
            if ensemble and plan.refits:
                until = 0 if plan.stop.requested else plan.deadline - reserve / 2
                parts = refitted_parts(ensemble, executor, len(splits), until)
            elif ensemble and latency:
                parts = latency.thinned(parts, ensemble.members)
            elif ensemble:
                parts = spares.joined({trial: ensemble.parts[trial] for trial in ensemble.members})
        fitted = ensemble.fitted(store, parts) if ensemble else None
        if plan.journal:
            plan.journal.note(finished=fitted is not None and not plan.stop.requested)
        return _result(data, plan, library, search.trials, ensemble, fitted)


def _result(
    data: Dataset,
    plan: Plan,
    library: Library,
    trials: list[Trial],
    ensemble: Ensemble | None,
    fitted: Fitted | None,
) -> Result:
    baseline, constant = _baseline(data, library)
    for trial in trials:
        trial.weight = 0.0

    def estimate_of(stage: int, predictions: list[np.ndarray], chooser: Chooser, choice: Choice) -> Estimate:
        late = plan.deadline - _LAST_SECONDS
        went_on = len(predictions) > len(library.earliest) and library.judges[stage] is library.judges[-1]
        outset = Outset(library.earliest, len(trials)) if went_on and library.earliest else None
        return estimated(
            library.judges[stage],
            predictions,
            chooser,
            choice,
            data.prior,
            lambda: time.monotonic() > late,
            outset,
        )

    if ensemble and fitted:
        estimate = estimate_of(ensemble.stage, ensemble.library, ensemble.chooser, ensemble.choice)
        if not estimate.beats_constant:
            told = f"on {plan.metric.name} by more than chance, because {_why_not(trials)}"
            warn(f"Nothing beats a constant {told}.")
        if plan.recipe or _is_worth_keeping(ensemble, library, constant):
            for trial, weight in ensemble.members.items():
                trial.weight = weight
            members = {trial.template: weight for trial, weight in ensemble.members.items()}
            out_of_fold = _by_row(data, plan.schedule, ensemble.stage, ensemble.predictions)
            return Result(fitted, members, [baseline, *trials], estimate, out_of_fold, ensemble.choice.decision)
    baseline.weight = 1.0
    estimate = estimate_of(
        -1, [constant], Chooser(plan.selection, plan.seed, prescribed=np.ones(1)), Choice(np.ones(1))
    )
    out_of_fold = _by_row(data, plan.schedule, -1, constant)
    return Result(Constant(data.prior), {BASELINE: 1.0}, [baseline, *trials], estimate, out_of_fold)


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


def _ensemble(library: Library, trials: list[Trial], plan: Plan, until: float) -> Ensemble | None:
    if plan.recipe and (failed := next((trial for trial in trials if trial.status == "failed"), None)):
        raise InputError(
            f"{brief(failed.template)} failed on this table ({failed.cause}); choose another template."
        )
    chooser = Chooser(plan.selection, plan.seed, plan.calibrate, layers=plan.layers)
    if not (ensemble := chosen_ensemble(library, chooser, plan.recipe, lambda: time.monotonic() > until)):
        warn(f"The model is a constant, because {_why_not(trials)}.")
    return ensemble


def _is_worth_keeping(ensemble: Ensemble, library: Library, baseline: np.ndarray) -> bool:
    """A tie on a metric such as accuracy is no reason to give up better probabilities."""
    judge, constant = library.judges[ensemble.stage], baseline[: len(ensemble.predictions)]
    if judge.loss(ensemble.choice.as_judged(ensemble.library)) < judge.loss(constant):
        return True
    return judge.guide_loss(ensemble.predictions) < judge.guide_loss(constant)


def _why_not(trials: list[Trial]) -> str:
    if not trials:
        return "no trial could finish in the time; give it more"
    counts = Counter("slow" if trial.cause.startswith("too slow") else trial.status for trial in trials)
    words = {
        "failed": "failed",
        "timeout": "ran out of time",
        "ok": "did no better",
        "slow": "predicted too slowly",
    }
    causes = [trial.cause for trial in trials if trial.status == "failed"]
    told = " and ".join(
        f"{count} trial{'s' * (count > 1)} {words[status]}" for status, count in counts.most_common()
    )
    return told + (f" (first failure: {causes[0]})" if causes else "")


def _by_row(data: Dataset, schedule: Schedule, stage: int, predictions: np.ndarray) -> np.ndarray:
    """A row that a splitter judges several times gets the mean."""
    rows = schedule.judged_rows(schedule.stages[stage])
    counts = np.bincount(rows, minlength=len(data))[:, None]
    sums = np.column_stack([np.bincount(rows, column, len(data)) for column in predictions.T])
    return np.where(counts > 0, sums / np.maximum(counts, 1), np.nan)
