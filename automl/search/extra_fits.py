"""More models for the ensemble's members, on splits that score nothing.

A fold model has not seen the rows that it was scored on. So a member is refitted on all rows, and stops where
its folds stopped early. A member with much weight is refitted under several seeds. On a table too long for one
model, a member gets further models on the rows that its first one left out.
"""

import math
from collections import Counter
from collections.abc import Callable, Mapping
from functools import cache
from statistics import fmean

from automl.ensemble.allocation import gain_of_one_more, model_counts
from automl.ensemble.library import Library
from automl.execution.fit_task import FitTask
from automl.execution.tasks import Outcome
from evolution.trial import Trial

REFIT_MARGIN = 1.25
"""A fit on all rows is expected to take this many times as long as one on a fold."""
_CUT_SHORT = 0.9
"""A learner that took this share of its allowed seconds was probably stopped by that limit."""
_PRICE = 0.01
"""The least gain for which a member gets a further refit, taking its squared weight as its variance.

At this price a member gets a second model from a weight of 0.14, and a third from 0.24.
"""
_PRICE_IN_SPARE_TIME = 0.001
"""The least gain for which a member gets a further refit when no trial can use the time that is left."""
_FIRST_SHARE = 0.3
"""The largest share of a run's time that is reserved for each ensemble member's first refit, in total."""
_FURTHER_SHARE = 0.05
"""The largest share of a run's time that is reserved for the ensemble members' second and later refits."""


class ExtraFits:
    """A source of tasks for the members that `weights` gives, while `seconds_left` allows.

    With `needs_stops`, a member is refitted only if its fold models have recorded where they stopped early.
    """

    def __init__(
        self,
        splits: range,
        library: Library,
        weights: Callable[[], Mapping[Trial, float]],
        seconds_left: Callable[[], float],
        needs_stops: bool = True,
        most_threads: int = 1,
    ) -> None:
        self.splits = splits
        self._library = library
        self._weights = weights
        self._seconds_left = seconds_left
        self._needs_stops = needs_stops
        self._most_threads = most_threads
        self._started: Counter[Trial] = Counter()
        self._out: dict[FitTask, Trial] = {}
        self._stops = cache(self._mean_stops)

    def _wanted(self, price: float = _PRICE) -> dict[Trial, int]:
        """Return how many refits on further splits are still to be started for each member of the ensemble.

        A refit is wanted if it lowers the ensemble's variance by at least `price`. A member is left out if
        there is no time for one more of its fits.
        """
        if not self.splits:
            return {}
        variances = {trial: weight**2 for trial, weight in self._weights().items()}
        counts = model_counts(variances, dict.fromkeys(variances, [1.0] * len(self.splits)), price)
        left = self._seconds_left()
        return {
            trial: count - self._started[trial]
            for trial, count in counts.items()
            if count > self._started[trial] and REFIT_MARGIN * trial.cost < left
        }

    def seconds_needed(self, cores: int, run_seconds: float) -> float:
        """Return the seconds that trials must leave free for the refits of the ensemble's members."""
        wanted = self._wanted()
        firsts = [trial.cost for trial in wanted if not self._started[trial]]
        further = sum(trial.cost * count for trial, count in wanted.items()) - sum(firsts)
        first = REFIT_MARGIN * max(sum(firsts) / cores, 1.2 * max(firsts, default=0))
        return min(first, _FIRST_SHARE * run_seconds) + min(further / cores, _FURTHER_SHARE * run_seconds)

    def _urgency(self, trial: Trial) -> float:
        """Return a refit's benefit for its cost. The first adds rows; later ones only lower variance."""
        weight, started = self._weights()[trial], self._started[trial]
        gain = gain_of_one_more(weight**2, started) if started else weight
        return gain / math.sqrt(trial.cost + 0.01)

    def next_task(self, is_idle: bool) -> FitTask | None:
        started = self._started
        wanted = self._wanted()
        if not wanted and math.isfinite(self._seconds_left()):  # No trial can use the time that is left.
            wanted = self._wanted(_PRICE_IN_SPARE_TIME)
        for trial in sorted(wanted, key=self._urgency, reverse=True):
            stops = self._stops(trial)
            if stops is None and self._needs_stops:
                started[trial] = len(self.splits)
                continue
            split = self.splits[started[trial]]
            task = FitTask(
                trial.number,
                split,
                trial.template,
                self._seconds_left(),
                stops or {},
                most_threads=self._most_threads,
            )
            started[trial] += 1
            self._out[task] = trial
            return task
        return None

    def _mean_stops(self, trial: Trial) -> dict[str, float] | None:
        """Return each learner's mean early-stopping point over a trial's folds, or None if one is missing."""
        noted = [self._library.store.stops(trial.number, split) for split in self._library.last_splits(trial)]
        known = [each for each in noted if each is not None]
        if len(known) < len(noted):
            return None
        learners = {learner for each in known for learner in each}
        return {learner: fmean(each[learner] for each in known if learner in each) for learner in learners}

    def take(self, task: FitTask, outcome: Outcome) -> None:
        trial = self._out.pop(task)
        trial.seconds += outcome.seconds
        if self._is_usable(task, outcome) and trial in self._library.fits:
            self._library.record(trial, task.split, outcome.value)

    def _is_usable(self, task: FitTask, outcome: Outcome) -> bool:
        return outcome.status == "ok" and outcome.seconds < _CUT_SHORT * task.allowance

    def finished(self, trial: Trial) -> list[int]:
        """Return the splits on which a member has its extra models."""
        return [split for split in self.splits if split in self._library.fits[trial]]
