"""One search, from its plan to a fitted ensemble."""

import math
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial

import numpy as np

from automl.cores import frequent_thread_switches, one_thread
from automl.ensemble.ensemble import Ensemble
from automl.ensemble.last_gain import LastGain
from automl.ensemble.latency import Latency, members_limit
from automl.ensemble.library import Library
from automl.ensemble.sql_budget import SqlLatency
from automl.execution.backend import Backend
from automl.execution.fit_task import FitWorkspace, Folds
from automl.execution.loop import run_tasks
from automl.execution.store import temporary_store
from automl.interrupts import Stop
from automl.model.model import Finish
from automl.progress import Progress, Report
from automl.runs.journal import Journal
from automl.search.budget import Budget
from automl.search.extra_fits import ExtraFits
from automl.search.final_selector import FinalSelector
from automl.search.members import members_splits
from automl.search.plan import SearchPlan
from automl.search.result import Result, search_result
from automl.search.rounds import Rounds
from automl.search.scheduler import Scheduler
from automl.search.series_refits import refitting_seconds
from game.amounts import constant_model
from game.expressions.notation import is_aggregate

_REFITTING_SHARE = 0.18
"""The share of the time that is kept for refitting the selected members, if the data is time-ordered."""
_SECONDS_AFTER_A_STOP = 2.0
"""The time that an interrupted search of series still takes, to refit its members on the latest rows."""


@dataclass(frozen=True)
class Runtime:
    """What a fit runs on, what can stop it, and where it reports and records its progress."""

    backend: Backend
    stop: Stop
    report: Report = lambda progress: None
    journal: Journal | None = None


def _selection_seconds(plan: SearchPlan, seconds: float) -> float:
    """Return the time to keep for the final selection and the estimate, which pass over every prediction."""
    predicted_cells = len(plan.data) * plan.data.shape.scores
    return min(0.25 * seconds, 0.12 + 0.017 * seconds**0.9 + 3e-7 * predicted_cells + plan.closing_seconds)


def _latency(plan: SearchPlan, library: Library, backend: Backend) -> Latency:
    latency = Latency(library)
    if plan.max_latency_us:
        limit = members_limit(plan.max_latency_us, plan.data.shape)
        latency = Latency(library, limit, lambda model: backend.timer(model, plan.data.values, limit))
    return SqlLatency(library, plan.data, plan.sql_bytes, latency) if plan.sql_bytes else latency


def search(plan: SearchPlan, runtime: Runtime) -> Result:
    """Run the trials, select among them, refit the members if the plan says so, and return by its deadline."""
    backend, stop, journal, clock = runtime.backend, runtime.stop, runtime.journal, runtime.backend.clock
    data, splits, seconds = plan.data, plan.schedule.splits, max(plan.deadline - clock(), 1e-3)
    timed = seconds < math.inf
    # The time goes to trials until `last_moment`, then to the selection, and in time order to refits.
    reserve = _selection_seconds(plan, seconds) if timed else 0.0
    refitting = _REFITTING_SHARE * seconds if timed and plan.refits else 0.0
    last_moment = plan.deadline - reserve - refitting
    extra_splits = plan.extra_splits if plan.refitted is None else [(plan.refitted, np.arange(0))]
    extra = range(len(splits), len(splits) + len(extra_splits))

    # Workers know splits by number: the schedule's, those of the extra fits, and the feature search's.
    features, all_splits = plan.features, (*splits, *extra_splits)
    if features:
        all_splits += ((features.rows.searched, features.rows.confirming),)
    if features and plan.untouched is not None:
        features.weigh_aggregates(
            [each.name for each in data.columns if is_aggregate(each.name)], plan.untouched
        )

    def time_spent() -> float:
        return 1 - (plan.deadline - clock()) / seconds if timed else 0.0

    with one_thread(), ExitStack() as stack:
        store = journal.store if journal else stack.enter_context(temporary_store())
        library = Library(
            data, plan.schedule, plan.metric, store, features.rows.untouched if features else None, plan.origins
        )
        ensemble = Ensemble(library, _latency(plan, library, backend))
        end, work = last_moment - reserve / 2, min(seconds * backend.cores, plan.modelled_seconds)
        budget = Budget(data.shape, plan.schedule, backend.cores, clock, end, plan.capped, work)
        fits = ExtraFits(
            range(0) if plan.refits else extra,
            library,
            lambda: ensemble.weights,
            lambda: end - clock(),
            most_threads=plan.refit_threads,
        )
        rounds = Rounds(features, len(all_splits) - 1, plan.seed, budget, journal) if features else None

        def beyond_the_share(cores: int, run_seconds: float) -> float:
            """Return the time that a forecast's refits need beyond the share that is always kept for them."""
            return max(0.0, refitting_seconds(ensemble, cores, run_seconds) - refitting)

        is_forecast = plan.refits and data.shape.has_series

        def refits_are_due() -> bool:
            """Return whether a trial that is still running would take the time of a forecast's refits."""
            return is_forecast and timed and clock() > last_moment - beyond_the_share(backend.cores, seconds)

        seconds_to_keep = beyond_the_share if is_forecast else None
        scheduler = Scheduler(
            plan.sources, ensemble, budget, fits, plan.max_trials, journal, time_spent, rounds, seconds_to_keep
        )

        constant_loss = library.scorers[-1].loss_of_constant(data.per_exposure.prior)

        last_gain = LastGain(ensemble)

        def report() -> None:
            stop.has_model = scheduler.has_model
            if timed and not plan.recipe:
                last_gain.observe(clock())
            left, count = plan.deadline - clock(), len(scheduler.trials)
            done = max(count / (plan.max_trials or math.inf), time_spent())
            runtime.report(
                Progress(count, ensemble.loss, plan.metric.loss_name, left, done, constant_loss=constant_loss)
            )

        report()
        workspace = FitWorkspace(Folds(data, all_splits), store, plan.seed, plan.keep_rows)
        with backend.executor(workspace, budget.end + refitting, work / backend.cores) as executor:
            unfinished = run_tasks(
                scheduler, executor, clock, last_moment, stop, not timed, report, refits_are_due
            )
            scheduler.close(unfinished)
            if is_forecast:
                for task in list(executor.running):  # The refits need their workers.
                    executor.cancel(task)
            stack.enter_context(frequent_thread_switches())  # An abandoned thread may still be winding down.
            selector = FinalSelector(plan, ensemble, lambda: clock() > last_moment + reserve / 2)
            if plan.refits:
                until, refit_stop = plan.deadline - reserve / 2, stop
                if stop.requested and data.shape.has_series:
                    # A fold's model holds the targets at its fold's end, and would forecast from those.
                    until, refit_stop = min(until, clock() + _SECONDS_AFTER_A_STOP), Stop(has_model=True)
                run = partial(run_tasks, executor=executor, clock=clock, until=until, stop=refit_stop)
                final, fits = selector.refitted(extra, lambda: until - clock(), run)
            else:
                executor.close()
                final = selector.selected()
        fitted = constant_model(data)
        finish: Finish = "all rows"
        if final:
            finish, own = members_splits(final, ensemble, fits, plan)
            fitted = final.fitted(store, own)
        if journal:
            journal.note(finished=bool(final) and not stop.requested)
        trials = list(scheduler.trials.values())
        return search_result(plan, ensemble, trials, final, fitted, finish, clock, last_gain.moment)
