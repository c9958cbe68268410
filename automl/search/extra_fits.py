"""More models for the ensemble's members, on splits that score nothing.

A fold's model has missed some rows. So a member is refitted on all of them, stopping where its folds did, and
a heavy one under several seeds. On a table too long for one model, it gets more on the rows that were left.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from statistics import fmean

from automl.ensemble.library import Library
from automl.execution.fit_task import FitTask
from automl.execution.tasks import Outcome
from evolution.trial import Trial

_MARGIN = 1.25
_CUT_SHORT = 0.9
"""A learner that took this share of its allowance was probably stopped by it."""
_WEIGHTS_FOR_MORE = (0.12, 0.3, 0.5)
"""A member is worth one more model for each of these that its weight reaches."""
_SPARE_FACTOR = 2
"""In time that no trial can use, a weight counts so many times more."""
_FIRST_SHARE, _FURTHER_SHARE = 0.3, 0.05
"""At most these shares of a run are reserved for the members' first models, and for their further ones."""


class ExtraFits:
    """A source of tasks for the members that `weights` gives, while `seconds_left` allows."""

    def __init__(
        self,
        splits: range,
        library: Library,
        weights: Callable[[], Mapping[Trial, float]],
        seconds_left: Callable[[], float],
        needs_stops: bool = True,
    ) -> None:
        self.splits = splits
        self._library = library
        self._weights = weights
        self._seconds_left = seconds_left
        self._needs_stops = needs_stops
        self._started: Counter[Trial] = Counter()
        self._out: dict[FitTask, Trial] = {}
        self._stops = cache(self._mean_stops)

    def _wanted(self, is_spare: bool = False) -> dict[Trial, int]:
        """Return how many more models are wanted of each member that there is time for, or that is spare."""
        left, wanted = self._seconds_left(), {}
        for trial, weight in self._weights().items():
            count = min(
                len(self.splits),
                1 + sum(weight * (1 + _SPARE_FACTOR * is_spare) >= each for each in _WEIGHTS_FOR_MORE),
            )
            if count > self._started[trial] and _MARGIN * trial.cost < left:
                wanted[trial] = count - self._started[trial]
        return wanted

    def seconds_needed(self, cores: int, run_seconds: float) -> float:
        """Return the time that trials should leave for these fits."""
        wanted = self._wanted()
        firsts = [trial.cost for trial in wanted if not self._started[trial]]
        further = sum(trial.cost * count for trial, count in wanted.items()) - sum(firsts)
        first = _MARGIN * max(sum(firsts) / cores, 1.2 * max(firsts, default=0))
        return min(first, _FIRST_SHARE * run_seconds) + min(further / cores, _FURTHER_SHARE * run_seconds)

    def next_task(self, is_idle: bool) -> FitTask | None:
        weights, started = self._weights(), self._started

        def worth(trial: Trial) -> float:
            """The first model brings new rows. Later ones lower the variance of a mean of n by 1 / n(n + 1)."""
            done, weight = started[trial], weights[trial]
            return (weight**2 / (done * (done + 1)) if done else weight) / (trial.cost + 0.01) ** 0.5

        for trial in sorted(
            self._wanted() or self._wanted(math.isfinite(self._seconds_left())), key=worth, reverse=True
        ):
            if (stops := self._stops(trial)) is None and self._needs_stops:
                started[trial] = len(self.splits)
                continue
            split, allowance = self.splits[started[trial]], self._seconds_left()
            task = FitTask(trial.number, split, trial.template, allowance, stops or {})
            started[trial], self._out[task] = started[trial] + 1, trial
            return task
        return None

    def _mean_stops(self, trial: Trial) -> dict[str, float] | None:
        """Return the mean stops of a trial's folds, or None if one has kept none."""
        noted = [self._library.store.stops(trial.number, split) for split in self._library.last_splits(trial)]
        if len(known := [each for each in noted if each is not None]) < len(noted):
            return None
        learners = {learner for each in known for learner in each}
        return {learner: fmean(each[learner] for each in known if learner in each) for learner in learners}

    def take(self, task: FitTask, outcome: Outcome) -> None:
        trial = self._out.pop(task)
        trial.seconds += outcome.seconds
        if (
            outcome.status == "ok"
            and outcome.seconds < _CUT_SHORT * task.allowance
            and trial in self._library.fits
        ):
            self._library.record(trial, task.split, outcome.value)

    def finished(self, trial: Trial) -> list[int]:
        """Return the splits on which a member has its extra models."""
        return [split for split in self.splits if split in self._library.fits[trial]]
