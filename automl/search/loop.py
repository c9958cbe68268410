"""The search loop: keep every core busy with the next unit of the most advanced trial."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence

from automl.interrupts import Stop
from automl.runs.journal import Journal
from automl.search.budget import Budget
from automl.search.executor import Executor
from automl.search.library import Library
from automl.search.spares import Spares
from automl.search.work import Outcome, Unit
from evolution.racing import Gain, Race
from evolution.trial import Origin, Proposer, Status, Trial
from game.templates.tree import Template

_WINDOW = 12
"""With no time limit, this many units are out at once on any number of cores, and are told in order."""
_TICK = 0.1


class Search:
    def __init__(
        self,
        proposers: Sequence[Proposer],
        library: Library,
        budget: Budget,
        spares: Spares,
        max_trials: int | None,
        journal: Journal | None,
    ) -> None:
        self._trials: dict[int, Trial] = {}
        self._journal = journal
        self._proposers = proposers
        self._library = library
        self._schedule = library.schedule
        self._budget = budget
        self._spares = spares
        self._max_trials = max_trials
        self._race = Race()
        self._seen: set[str] = set()
        self._racing: dict[int, Trial] = {}
        self._waiting: deque[tuple[Trial, int]] = deque()
        self._held: list[Trial] = []
        self._scouted: list[Trial] = []
        """Portfolio entries that have their first fold. The most useful gets its other folds first."""
        self._scouting = True
        self._dry = False
        """No proposer had a trial. They are asked again after the next result, not at every tick."""
        self._out: dict[Unit, Outcome | None] = {}
        self._handed_out: dict[Unit, float] = {}
        for trial, outcomes in journal.trials(budget.shape) if journal else []:
            self._trials[trial.number] = trial
            self._seen.add(str(trial.template))
            library.restore(trial, outcomes)
            self._tell(trial)

    @property
    def trials(self) -> list[Trial]:
        return list(self._trials.values())

    def run(self, executor: Executor, last_moment: float, stop: Stop, report: Callable[[], None]) -> None:
        """Until nothing is left to try, or to `last_moment`. Trials that are still racing then are closed."""
        try:
            while time.monotonic() < last_moment and not stop.requested and self._hand_out(executor):
                for unit, outcome in executor.collect(min(_TICK, last_moment - time.monotonic())):
                    self._out[unit] = outcome
                self._take_results(executor)
                stop.has_model = bool(self._library.candidates or self._library.reserve or self._scouted)
                report()
        finally:
            for unit, since in self._handed_out.items() if self._budget.timed else ():
                self._trials[unit.trial].seconds += time.monotonic() - since
            for trial in list(self._racing.values()):
                if any(unit.trial == trial.number for unit in self._out):
                    trial.status, trial.cause = "timeout", "the run ended first"
                self._end(trial)

    def _hand_out(self, executor: Executor) -> bool:
        """Returns whether there is anything to wait for."""
        while executor.has_room if self._budget.timed else len(self._out) < _WINDOW:
            unit = self._next_unit()
            if unit is None:
                return bool(self._out)
            self._out[unit], self._handed_out[unit] = None, time.monotonic()
            executor.submit(unit)
        return bool(self._out or self._waiting or self._held or self._scouted) or self._may_start_trials()

    def _take_results(self, executor: Executor) -> None:
        for unit, outcome in list(self._out.items()):
            if outcome:
                del self._out[unit], self._handed_out[unit]
                self._take(unit, outcome)
            if not self._budget.timed:
                if not outcome:
                    return
                self._hand_out(executor)

    def _may_start_trials(self) -> bool:
        return self._budget.left > 0 and len(self._trials) < (self._max_trials or math.inf)

    def _next_unit(self) -> Unit | None:
        self._ask_referees(last_call=False)
        if self._budget.is_late and not self._waiting and (unit := self._spares.next_unit()):
            return unit
        self._scouting = self._scouting and self._budget.affords_scouting(self._scouted)
        while (
            self._waiting
            or (not self._scouting and self._resume_scouted())
            or self._start_trial()
            or self._resume_scouted()
            or self._release_held()
        ):
            trial, split = self._waiting.popleft()
            if trial.number in self._racing:
                return Unit(trial.number, split, trial.template, self._budget.allowance(trial, split))
        return self._spares.next_unit()

    def _admits(self, template: Template, origin: Origin) -> bool:
        has_model = bool(self._library.candidates or self._library.reserve or self._racing)
        return str(template) not in self._seen and self._budget.affords_start(template, origin, has_model)

    def _start_trial(self) -> bool:
        asked = (proposer.ask(self._admits) for proposer in self._proposers)
        trial = next(filter(None, asked), None) if self._may_start_trials() and not self._dry else None
        self._dry = trial is None
        self._scouting &= trial is not None and trial.origin == "portfolio"
        if trial:
            trial.number, trial.cost = max(self._trials, default=0) + 1, self._budget.fold_cost(trial.template)
            self._trials[trial.number] = trial
            self._seen.add(str(trial.template))
            self._racing[trial.number] = trial
            # The user's own template has no race to run, so all its folds can start at once.
            splits = (
                self._schedule.folds if trial.origin == "user" else self._schedule.new_splits(trial.first_stage)
            )
            self._waiting.extend((trial, split) for split in splits)
        return trial is not None

    def _take(self, unit: Unit, outcome: Outcome) -> None:
        trial = self._trials[unit.trial]
        trial.seconds += outcome.seconds
        self._dry = False
        if unit.split in self._spares.splits:
            self._spares.take(trial, unit, outcome)
        if trial.number not in self._racing:
            return
        if outcome.status != "ok":
            self._end(trial, outcome.status, outcome.cause)
            return
        self._budget.observe(trial, unit.split, outcome.seconds)
        self._library.record(trial, unit.split, outcome)
        while trial.number in self._racing and self._library.has_stage(trial, trial.next_stage):
            self._library.close_stage(trial)
            self._advance(trial)

    def _advance(self, trial: Trial) -> None:
        stage = len(trial.stage_losses)
        if trial.origin != "user" and (excess := self._library.excess(trial)):
            self._end(trial, cause=excess, promising=False)
        elif stage == len(self._schedule.stages):
            self._end(trial)
        elif trial.referee:
            self._held.append(trial)
        elif trial.origin == "portfolio" and self._budget.is_trifling(trial):
            self._decide(trial, goes_on=True)  # The second layer has a use for weak models too.
        elif trial.origin == "portfolio" and self._budget.timed and stage == self._schedule.samples + 1:
            self._scouted.append(trial)
        elif trial.origin != "user":
            self._judge(trial, self._library.gain(trial))

    def _judge(self, trial: Trial, gain: Gain | None) -> None:
        lenience = self._budget.lenience(trial)
        self._decide(trial, not gain or self._race.promotes(trial.origin, trial.next_stage, gain, lenience))

    def _resume_scouted(self) -> bool:
        gains = {trial: self._library.gain(trial) for trial in self._scouted}

        def merit(trial: Trial) -> float:
            return gain.mean if (gain := gains[trial]) else -trial.stage_losses[-1]

        for trial in sorted(self._scouted, key=merit, reverse=True):
            self._scouted.remove(trial)
            self._judge(trial, gains[trial])
            if self._waiting:
                break
        return bool(self._waiting)

    def _ask_referees(self, last_call: bool) -> None:
        for trial in list(self._held):
            assert trial.referee
            if (goes_on := trial.referee(trial, last_call)) is not None:
                self._held.remove(trial)
                self._decide(trial, goes_on)

    def _release_held(self) -> bool:
        """When nothing runs and nothing can start, those who wait for rivals would wait for ever."""
        if not self._out:
            self._ask_referees(last_call=True)
        return bool(self._waiting)

    def _decide(self, trial: Trial, goes_on: bool) -> None:
        splits = self._schedule.new_splits(trial.next_stage)
        if not goes_on:
            self._end(trial, promising=False)
        elif self._budget.affords_split(trial, splits[0]):
            self._waiting.extend((trial, split) for split in splits)
        else:
            self._end(trial, cause="no time for more rows")

    def _end(self, trial: Trial, status: Status | None = None, cause: str = "", promising: bool = True) -> None:
        del self._racing[trial.number]
        trial.status, trial.cause = status or trial.status, cause or trial.cause
        self._library.admit(trial, promising and trial.status != "failed")
        # The user's own template is all that a run has, so if it is unfinished, a later run fits it again.
        if self._journal and (trial.origin != "user" or len(trial.stage_losses) == len(self._schedule.stages)):
            kept = [each.number for each in self._library.candidates + self._library.reserve]
            self._journal.record(trial, self._library.outcomes(trial), kept, self._budget.left)
        self._tell(trial)

    def _tell(self, trial: Trial) -> None:
        for proposer in self._proposers:
            proposer.tell(trial)
