"""The scheduler, which says what a free worker does next.

The method is asynchronous successive halving, or ASHA (Li et al., "A System for Massively Parallel
Hyperparameter Tuning", 2020, https://arxiv.org/abs/1810.05934). A trial climbs through stages of more and more
data, and pauses in a queue after each. A free worker takes the most promising trial that its pruner promotes,
and starts a new trial if there is none. So no worker waits for another.

A timed run opens with a survey, in which only cheap promotions are taken and the rest of the time goes to new
trials. So each kind of learner in the portfolio is seen before an expensive one takes the time.
"""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence

from automl.ensemble.ensemble import Ensemble
from automl.execution.fit_task import FitTask
from automl.execution.round_task import RoundTask
from automl.execution.tasks import Outcome, Task
from automl.execution.threads import one_thread_seconds, useful_threads
from automl.runs.journal import Journal
from automl.search.budget import Budget
from automl.search.extra_fits import ExtraFits
from automl.search.guarded import GuardedPruner, guarded
from automl.search.promotions import PromotionQueue
from automl.search.rounds import Rounds
from automl.search.workload import Workload
from evolution.pruners import PortfolioPruner, SuccessiveHalving, new_pruners
from evolution.sources import Source
from evolution.trial import Pruner, RunState, Status, Trial
from game.template import Template

_TRIALS_SHARE = 0.5
"""Under `max_trials`, a source is charged this share of the run per `max_trials` trials, besides their time."""


class Scheduler:
    """The source of a search's tasks: the trials' fits, the feature search's rounds, and the refits."""

    def __init__(
        self,
        sources: Sequence[Source],
        ensemble: Ensemble,
        budget: Budget,
        extra: ExtraFits,
        max_trials: int | None = None,
        journal: Journal | None = None,
        time_spent: Callable[[], float] = lambda: 0.0,
        rounds: Rounds | None = None,
        seconds_to_keep: Callable[[int, float], float] | None = None,
    ) -> None:
        """`seconds_to_keep` is the time that trials leave for refits, by default for those of `extra`."""
        self._seconds_to_keep = seconds_to_keep or extra.seconds_needed
        self._refits_run_beside_trials = seconds_to_keep is None
        self.trials: dict[int, Trial] = {}
        self._sources = [guarded(source) for source in sources]
        if rounds:
            self._sources.append(rounds.source)
        self._source_of: dict[Trial, Source] = {}
        self._rounds = rounds
        self._ensemble = ensemble
        self._library = ensemble.library
        self._schedule = ensemble.library.schedule
        self._budget = budget
        self._extra = extra
        self._max_trials = max_trials or math.inf
        self._journal = journal
        self._time_spent = time_spent
        self._pruners = new_pruners()
        self._seen: set[str] = set()
        self._live: dict[Trial, Pruner] = {}
        """The trials that have not ended."""
        self._ready: deque[tuple[Trial, int]] = deque()
        """The fits that trials have been promoted to, and that no worker has yet."""
        self._paused = PromotionQueue(ensemble, budget)
        self._workload = Workload(budget)
        self._pauses_after: dict[Trial, int] = {}
        """For the trials that were given several stages at once, the last of those stages."""
        self._last_number = 0
        self._is_surveying = True
        self._dry: set[Source] = set()
        """The sources that had no trial to offer. They are asked again only after the next result."""
        self._is_ending = False
        """Whether the members' refits may start. With no time limit, they wait until the trials have run out.
        """
        if journal:
            self._resume(journal)

    @property
    def has_model(self) -> bool:
        return bool(self._ensemble.candidates or self._ensemble.reserve or self._paused)

    def next_task(self, is_idle: bool) -> Task | None:
        """Return the task for a free worker. `is_idle` means that no task is out, so no result will come."""
        task = self._next_fit() if self._ready else self._decide(is_idle)
        if task:
            self._workload.tasks_out += 1
        return task

    def _next_fit(self) -> FitTask:
        trial, split = self._ready.popleft()
        allowance = self._budget.allowance(
            trial, split, self._live[trial].is_optional, trial in self._pauses_after
        )
        threads = useful_threads(self._schedule.training_size(split) * self._budget.shape.columns)
        return FitTask(trial.number, split, trial.template, allowance, most_threads=threads)

    def _decide(self, is_idle: bool) -> Task | None:
        """Return a task when no fit is ready: a promoted or new trial's, the feature search's, or a refit."""
        self._budget.reserve(self._seconds_to_keep, self._refits_run_beside_trials)
        if self._is_surveying and not self._budget.affords_survey(self._paused):
            self._is_surveying = False
        self._promote(self._is_cheap_and_due)
        if not self._ready:
            refit = self._extra.next_task(is_idle) if self._budget.is_late else None
            if task := refit or self._promote_or_start():
                return task
        if not self._ready:  # No source has a new trial, so holding a paused one back would only waste time.
            self._is_surveying = False
            self._promote(self._is_due, insists=is_idle)
        if self._ready:
            return self._next_fit()
        if is_idle or self._budget.timed:
            self._is_ending = True
        return self._extra.next_task(is_idle) if self._is_ending else None

    def _promote_or_start(self) -> RoundTask | None:
        """Make the fits of a promoted or a new trial ready; or return a round of the feature search.

        Sources are asked in the order of their claims. Promotions come before a source's new trials, but not
        before the feature search, whose finds change what is worth finishing. That only gives way to an
        expensive trial, which would otherwise run out of time.
        """
        for source in sorted(self._sources, key=lambda each: -each.claim):
            rounds = self._rounds if self._rounds and source is self._rounds.source else None
            if rounds is None:
                self._promote(self._is_due)
            elif any(map(self._budget.is_expensive, self._paused)):
                continue
            if not self._ready:
                self._start_trial(source)
            if self._ready:
                return None
            run = self._run_state() if rounds else None
            if rounds and run and (task := rounds.next_task(run)):
                return task
        return None

    def _is_due(self, trial: Trial) -> bool:
        """Return whether a paused trial may be promoted or stopped now."""
        if self._is_surveying and not self._paused.is_cheap_step(trial):
            return False
        return GuardedPruner(self._live[trial]).can_decide(trial)

    def _is_cheap_and_due(self, trial: Trial) -> bool:
        return self._paused.is_cheap_step(trial) and self._is_due(trial)

    def _promote(self, is_eligible: Callable[[Trial], bool], insists: bool = False) -> None:
        """Take eligible trials from the queue, and end those that are not promoted, until a fit is ready.

        If it `insists`, the other trials are taken too once no eligible one is left.
        """
        while not self._ready:
            trial = self._paused.pop(is_eligible)
            if trial is None and insists:
                trial = self._paused.pop(lambda trial: True)
            if trial is None:
                return
            if not self._is_promising(trial):
                self._end(trial, is_pruned=True)
            elif not self._budget.affords_next_stage(trial):
                self._end(trial, cause="no time for more rows")
            else:
                self._make_ready(trial)

    def _is_promising(self, trial: Trial) -> bool:
        return GuardedPruner(self._live[trial]).promotes(trial, self._paused.prospect(trial))

    def take(self, task: FitTask | RoundTask, outcome: Outcome) -> None:
        """Record a task's outcome. If it completes a trial's stage, the trial is paused or ends."""
        self._dry.clear()
        self._workload.tasks_out -= 1
        if isinstance(task, RoundTask):
            assert self._rounds
            self._rounds.take(task, outcome)
            return
        trial = self.trials[task.trial]
        if task.split in self._extra.splits:
            self._extra.take(task, outcome)
            return
        trial.seconds += outcome.seconds
        if source := self._source_of.get(trial):
            source.charge(self._budget.share_of_run(trial, task.split, outcome.seconds))
        if trial in self._live and outcome.status != "ok":
            self._end(trial, outcome.status, outcome.cause)
        elif trial in self._live:
            self._budget.observe(trial, task.split, one_thread_seconds(outcome))
            if self._journal:
                self._journal.record_fit(trial, task.split, outcome.value)
            self._library.record(trial, task.split, outcome.value)
            self._close_stages(trial)

    def close(self, out: Mapping[Task, float]) -> None:
        """End the live trials, given the tasks that were still out and their seconds."""
        unfinished = {task: seconds for task, seconds in out.items() if isinstance(task, FitTask)}
        for task, seconds in unfinished.items():
            self.trials[task.trial].seconds += seconds
        for trial in list(self._live):
            if any(task.trial == trial.number for task in unfinished):
                self._end(trial, "timeout", "the run ended first")
            else:
                self._end(trial, cause="the run ended first")

    def _admits(self, template: Template, pruner: Pruner | None, parent: Trial | None = None) -> bool:
        pruner = pruner or self._pruners[SuccessiveHalving.name]
        template = self._as_tried(template, pruner)
        if str(template) in self._seen:
            return False
        has_model = self.has_model or bool(self._live)
        return not pruner.is_optional or self._budget.affords_start(template, pruner, has_model, parent)

    def _as_tried(self, template: Template, pruner: Pruner) -> Template:
        """Return the template cut down to the limit on the model's size, unless the user has prescribed it."""
        return self._ensemble.latency.cut_down(template) if pruner.is_optional else template

    def _run_state(self) -> RunState | None:
        """Return what proposers are shown, or None if the run has no room for another trial."""
        ensemble, spent = self._ensemble, len(self.trials) / self._max_trials
        if spent >= 1 or self._budget.left <= 0:
            return None
        return RunState(
            self._admits,
            ensemble.weights,
            self._time_spent(),
            spent,
            self._live,
            ensemble.out_of_fold,
            self._budget.share_of,
            self._workload.waiting_workers,
        )

    def _start_trial(self, source: Source) -> None:
        """Make the first fits of the source's next trial ready, if it has one."""
        if source in self._dry or self._workload.is_resting(source):
            return
        run, asked_at = self._run_state(), self._budget.clock()
        trial = source.ask(run) if run else None
        if trial is None:
            self._dry.add(source)
            self._workload.let_rest(source, asked_at)
            return
        trial.number = self._last_number + 1
        trial.pruner = self._live[trial] = trial.pruner or self._pruners[SuccessiveHalving.name]
        trial.template = self._as_tried(trial.template, trial.pruner)
        trial.cost = self._budget.fold_cost(trial.template, trial.parent)
        if trial.parent:
            trial.first_stage = min(trial.first_stage, self._schedule.samples)
        if not trial.pruner.is_surveyed:
            self._is_surveying = False
        self._source_of[trial] = source
        source.charge(_TRIALS_SHARE / self._max_trials)
        self._add(trial)
        self._make_ready(trial)

    def _add(self, trial: Trial) -> None:
        self.trials[trial.number] = trial
        self._last_number = max(self._last_number, trial.number)
        self._seen.add(str(trial.template))

    def _make_ready(self, trial: Trial) -> None:
        """Queue the fits of a trial's next stage, and of later ones too where many workers call for that."""
        pruner, schedule, stage = self._live[trial], self._schedule, trial.next_stage
        splits = schedule.new_splits(stage) if pruner.is_optional else schedule.folds
        # The tuners' own pruners have to see every stage, as in their papers.
        if isinstance(pruner, SuccessiveHalving | PortfolioPruner) and stage >= schedule.samples:
            last = min(stage + self._workload.further_stages(trial), len(schedule.stages) - 1)
            if last > stage:
                self._pauses_after[trial] = last
                splits = range(splits.start, schedule.stages[last].stop)
        self._ready.extend((trial, split) for split in splits if split not in self._library.fits[trial])

    def _close_stages(self, trial: Trial) -> None:
        """Score each stage whose fits are all in. The trial then ends, pauses, or still has fits out."""
        is_optional, stages_before = self._live[trial].is_optional, trial.stages_done
        while self._library.has_stage(trial, trial.next_stage):
            self._library.close_stage(trial)
            excess = self._ensemble.excess(trial) if is_optional else ""
            if excess or self._library.is_finished(trial):
                # A trial that has passed over its pruner faces it now, so no more of them reach the selection.
                is_pruned = bool(excess) or (trial in self._pauses_after and not self._is_promising(trial))
                self._end(trial, cause=excess, is_pruned=is_pruned)
                return
        if is_optional and trial.stages_done > max(stages_before, self._pauses_after.get(trial, 0)):
            self._pauses_after.pop(trial, None)
            self._paused.push(trial)

    def _end(self, trial: Trial, status: Status = "ok", cause: str = "", is_pruned: bool = False) -> None:
        """Record how a trial has ended, offer it to the ensemble unless it was pruned, and tell the sources."""
        pruner, ensemble = self._live.pop(trial), self._ensemble
        self._pauses_after.pop(trial, None)
        self._ready = deque(pair for pair in self._ready if pair[0] is not trial)
        gain = self._paused.gain(trial) if trial.stages_done else None
        if gain and trial in self._source_of and self._library.is_finished(trial):
            self._source_of[trial].credit(gain.mean - gain.error)
        trial.record(status=status, cause=cause, gain=gain.mean if gain else math.nan)
        if trial.stages_done and status != "failed" and not is_pruned:
            ensemble.admit(trial)
        else:
            self._library.drop(trial)
        # A trial that has to finish stays live in the journal, so that a later run goes on with it.
        if self._journal and (pruner.is_optional or self._library.is_finished(trial)):
            self._journal.record_end(trial, [*ensemble.candidates, *ensemble.reserve])
        self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        for source in self._sources:
            source.tell(trial)

    def _resume(self, journal: Journal) -> None:
        """Take the journal's ended trials, and go on with the others from their last finished fold."""
        for trial, fits, pruner in journal.trials(self._budget.shape):
            self._add(trial)
            self._library.restore(trial, fits)
            if pruner:
                trial.pruner = self._live[trial] = self._pruners[pruner]
                trial.record(stage_losses=trial.result.stage_losses[: self._library.stages_kept(trial)])
                continue
            if fits and self._library.has_stage(trial, trial.stages_done - 1):
                self._ensemble.admit(trial)
            self._tell(trial)
        for trial in list(self._live):
            self._make_ready(trial)
            self._close_stages(trial)
