"""More models for the ensemble's members, on splits that score nothing.

With a holdout, a member is one model that has missed some rows, so it gets more on other folds. In time order,
no fold has learned the latest rows, which matter most, so it gets one on all rows.
"""

from collections import Counter
from collections.abc import Callable, Mapping

from automl.ensemble.library import Library
from automl.execution.fit_task import FitTask
from automl.execution.tasks import Outcome
from evolution.trial import Trial

_MARGIN = 1.25
_CUT_SHORT = 0.85
"""A learner that took this share of its allowance was probably stopped by it."""


class ExtraFits:
    """A source of tasks for the members that `weights` gives, while `seconds_left` allows."""

    def __init__(
        self,
        splits: range,
        library: Library,
        weights: Callable[[], Mapping[Trial, float]],
        seconds_left: Callable[[], float],
    ) -> None:
        self.splits = splits
        self._library = library
        self._weights = weights
        self._seconds_left = seconds_left
        self._started: Counter[Trial] = Counter()
        self._out: dict[FitTask, Trial] = {}

    def next_task(self, is_idle: bool) -> FitTask | None:
        left, weights, started = self._seconds_left(), self._weights(), self._started

        def worth(trial: Trial) -> float:
            """The variance of a mean of n falls by 1 / n(n + 1) with one more."""
            return weights[trial] / ((started[trial] + 1) * (started[trial] + 2)) / (trial.cost + 0.01) ** 0.5

        members = [each for each in weights if started[each] < len(self.splits) and _MARGIN * each.cost < left]
        if not members:
            return None
        trial = max(members, key=worth)
        task = FitTask(trial.number, self.splits[started[trial]], trial.template, left)
        started[trial], self._out[task] = started[trial] + 1, trial
        return task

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
