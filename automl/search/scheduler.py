"""The scheduler: the source of a search's tasks. Trials that are under way come before new ones."""

import math
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from automl.ensemble.ensemble import Ensemble
from automl.execution.fit_task import FitTask
from automl.execution.round_task import RoundTask
from automl.execution.tasks import Outcome, Task
from automl.faults import surviving
from automl.runs.journal import Journal
from automl.search.budget import Budget
from automl.search.extra_fits import ExtraFits
from automl.search.guarded import guarded, guarded_verdict
from automl.search.rounds import Rounds
from evolution.pruners import Racing, new_pruners
from evolution.sources import Source
from evolution.trial import Demand, Pruner, RaceState, RunState, Status, Trial
from game.template import Template

_TRIALS_SHARE = 0.5
"""Under a limit on trials, their number counts for this share of the run, beside their seconds."""


class Scheduler:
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
    ) -> None:
        self.trials: dict[int, Trial] = {}
        self._sources = [*map(guarded, sources), *([rounds.source] if rounds else [])]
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
        """The splits that live trials have been promoted to."""
        self._waiting: list[Trial] = []
        """The live trials on which their pruners have not decided."""
        self._dry: set[Source] = set()
        """These sources had no trial. They are asked again after the next result, not at every tick."""
        self._is_ending = False
        """With no time limit, extra fits wait until the trials have run out."""
        if journal:
            self._resume(journal)

    @property
    def has_model(self) -> bool:
        return bool(self._ensemble.candidates or self._ensemble.reserve or self._waiting)

    def next_task(self, is_idle: bool) -> Task | None:
        self._budget.reserve(self._extra.seconds_needed)
        if self._budget.is_late and not self._ready and (task := self._extra.next_task(is_idle)):
            return task
        for source in sorted(self._sources, key=lambda each: -each.claim):
            if self._rounds and source is self._rounds.source:
                # Features wait for no trial, but for one that is about to run out of time.
                if (
                    self._ready
                    or any(map(self._budget.is_pressing, self._waiting))
                    or self._start_trial(source)
                ):
                    continue
                if own := (run := self._run_state()) and self._rounds.next_task(run):
                    return own
            elif self._promote(Demand.FREE_WORKER) or self._start_trial(source):
                break
        if not self._promote(Demand.NOTHING_RUNNING if is_idle else Demand.NO_NEW_TRIAL):
            self._is_ending |= is_idle or self._budget.timed
            return self._extra.next_task(is_idle) if self._is_ending else None
        trial, split = self._ready.popleft()
        allowance = self._budget.allowance(trial, split, self._live[trial].is_optional)
        return FitTask(trial.number, split, trial.template, allowance)

    def take(self, task: FitTask | RoundTask, outcome: Outcome) -> None:
        self._dry.clear()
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
            self._budget.observe(trial, task.split, outcome.seconds)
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
            was_running = any(task.trial == trial.number for task in unfinished)
            self._end(trial, "timeout" if was_running else "ok", "the run ended first" * was_running)

    def _admits(self, template: Template, pruner: Pruner | None, parent: Trial | None = None) -> bool:
        pruner, has_model = pruner or self._pruners[Racing.name], self.has_model or bool(self._live)
        return str(template) not in self._seen and (
            not pruner.is_optional or self._budget.affords_start(template, pruner, has_model, parent)
        )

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
        )

    def _start_trial(self, source: Source) -> bool:
        if source in self._dry or not (trial := (run := self._run_state()) and source.ask(run)):
            self._dry.add(source)
            return False
        trial.number = max(self.trials, default=0) + 1
        trial.cost = self._budget.fold_cost(trial.template, trial.parent)
        trial.pruner = self._live[trial] = trial.pruner or self._pruners[Racing.name]
        trial.first_stage = (
            min(trial.first_stage, self._schedule.samples) if trial.parent else trial.first_stage
        )
        self._source_of[trial] = source
        source.charge(_TRIALS_SHARE / self._max_trials)
        self._add(trial)
        self._enqueue(trial)
        return True

    def _add(self, trial: Trial) -> None:
        self.trials[trial.number] = trial
        self._seen.add(str(trial.template))

    def _enqueue(self, trial: Trial) -> None:
        is_optional = self._live[trial].is_optional
        splits = self._schedule.new_splits(trial.next_stage) if is_optional else self._schedule.folds
        self._ready.extend((trial, split) for split in splits if split not in self._library.fits[trial])

    def _close_stages(self, trial: Trial) -> None:
        is_optional = self._live[trial].is_optional
        while trial in self._live and self._library.has_stage(trial, trial.next_stage):
            self._library.close_stage(trial)
            if is_optional and (excess := self._ensemble.excess(trial)):
                self._end(trial, cause=excess, is_pruned=True)
            elif self._library.is_finished(trial):
                self._end(trial)
            elif is_optional:
                self._waiting.append(trial)
                self._decide(trial, Demand.NONE)

    def _promote(self, demand: Demand) -> bool:
        """Ask the waiting trials' pruners until a split is ready, and return whether one is."""
        while not self._ready and any(self._decide(trial, demand) for trial in list(self._waiting)):
            pass
        return bool(self._ready)

    def _decide(self, trial: Trial, demand: Demand) -> bool:
        """Carry out the verdict of a trial's pruner, and return whether it has decided."""
        newest = self.trials[max(self.trials)]
        gain = self._ensemble.gain
        race = RaceState(demand, self._waiting, newest, gain, self._budget, partial(gain, past_first_fold=True))
        if (verdict := guarded_verdict(self._live[trial], trial, race)) == "wait":
            return False
        self._waiting.remove(trial)
        if verdict == "stop":
            self._end(trial, is_pruned=True)
        elif self._budget.affords_split(trial, self._schedule.new_splits(trial.next_stage)[0]):
            self._enqueue(trial)
        else:
            self._end(trial, cause="no time for more rows")
        return True

    def _end(self, trial: Trial, status: Status = "ok", cause: str = "", is_pruned: bool = False) -> None:
        pruner, ensemble = self._live.pop(trial), self._ensemble
        self._ready = deque(pair for pair in self._ready if pair[0] is not trial)
        gain = None
        if trial.stages_done:
            with surviving("the estimate of a trial's gain"):
                gain = ensemble.gain(trial)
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
            self._enqueue(trial)
            self._close_stages(trial)
