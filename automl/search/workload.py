"""Keeping many workers busy with one scheduler.

The main process spends a millisecond or two on each decision. With dozens of workers and fits of a tenth of a
second, workers queue for it. Their time is then free and the scheduler's is scarce, so it takes fewer and
larger decisions. None of this applies to one or two workers, or to a search without a time limit, whose
choices may not depend on the number of workers.
"""

import sys

from automl.search.budget import Budget
from evolution.sources import Source
from evolution.trial import Trial

_FEW_WORKERS = 2
_ALL_STAGES = sys.maxsize
_WAITING_FOR_A_STAGE = 2
"""A trial of short fits gets one further stage at once for each so many workers that are waiting."""
_SHORT_SECONDS_A_WORKER = 0.008
"""A fit is short if it takes less than this times the number of workers, which is a few decisions for each."""
_LONGEST_REST = 20
"""A source that had no trial is not asked again for up to this many times as long as the asking took."""


class Workload:
    """Counts the tasks that are out, and says how to spare the scheduler while workers wait for it."""

    def __init__(self, budget: Budget) -> None:
        self.tasks_out = 0
        self._budget = budget
        self._rests_until: dict[Source, float] = {}

    @property
    def waiting_workers(self) -> int:
        """The workers that have no task, besides the one that the scheduler is serving."""
        return max(0, self._budget.cores - self.tasks_out - 1) if self._budget.timed else 0

    def further_stages(self, trial: Trial) -> int:
        """Return how many stages a trial gets beyond its next one, before its pruner is asked again."""
        if self._budget.cores > _FEW_WORKERS and self._budget.has_no_time_for_stages(trial):
            return _ALL_STAGES
        is_short = trial.cost < _SHORT_SECONDS_A_WORKER * self._budget.cores
        return self.waiting_workers // _WAITING_FOR_A_STAGE if is_short else 0

    def is_resting(self, source: Source) -> bool:
        """Return whether a source has only just failed to find a trial, which can take it many attempts."""
        until = self._rests_until.get(source)
        return until is not None and self.tasks_out > 0 and self._budget.clock() < until

    def let_rest(self, source: Source, asked_at: float) -> None:
        """Note that a source had no trial, when it was asked at this reading of the clock."""
        if self._budget.timed and self._budget.cores > _FEW_WORKERS:
            now = self._budget.clock()
            self._rests_until[source] = now + min(_LONGEST_REST, self._budget.cores) * (now - asked_at)
