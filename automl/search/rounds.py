"""The feature search's rounds as tasks: one at a time, each charged to its source and noted in the journal."""

import math

from automl.execution.round_task import RoundTask
from automl.execution.tasks import Outcome
from automl.faults import report_fault, surviving
from automl.notes import warn
from automl.runs.journal import Journal
from automl.search.budget import Budget
from automl.search.guarded import guarded
from evolution.features.search import FeatureSearch, MeasuringRound
from evolution.sources import Source
from evolution.trial import RunState
from game.context import derived_seed

_PROMISE = 0.06
"""The default share of the loss that searched features are expected to remove.

The scheduler's first expectation is the mean of this default and the gain measured on similar known tables.
"""
_TRUSTED = 0.5
"""The share of the features' gain on the proxy model that the whole ensemble is expected to get."""
_BREEDING_SHARE = 0.025
"""The share of the run's time for which one round of the feature search generates candidates."""
_LONGEST_BREEDING = 20.0
"""The most seconds for which one round of the feature search generates candidates."""
_ROOM = 2.5
"""A feature search round starts only if this many times the last round's seconds are left to use its result."""
_MOST_SHARE = 0.2
"""The feature search is skipped if one round would take more than this share of the run's time."""
_PART = "the feature search"


class Rounds:
    """The feature search as the scheduler sees it. `source` offers the trials that use its features."""

    def __init__(
        self, search: FeatureSearch, split: int, seed: int, budget: Budget, journal: Journal | None
    ) -> None:
        self._search = search
        self._split = split
        self._seed = seed
        self._budget = budget
        self._journal = journal
        self._may_start, self._latest_seconds = True, 0.0
        self._modelled = 0.3 + len(search.rows.searched) * (2e-5 + 1e-6 * budget.shape.columns)
        self._seconds = min(_LONGEST_BREEDING, _BREEDING_SHARE * budget.left) if budget.timed else math.inf
        promise = (_PROMISE + (sum(search.breeder.payoffs.values()) or _PROMISE)) / 2
        self.source = guarded(Source([search], promise, max(0.03, self._modelled / budget.core_seconds)))
        search.allot(budget.core_seconds, budget.timed)
        if journal and "features" in journal.facts:
            with surviving(_PART):
                search.breeder.restore(journal.facts["features"])

    def next_task(self, run: RunState) -> RoundTask | None:
        if not self._may_start or self._modelled > _MOST_SHARE * self._budget.core_seconds:
            return None
        if self._budget.left < _ROOM * self._latest_seconds:
            return None
        own = None
        with surviving(_PART):
            own = self._search.ask_round(run, self._seconds)
        if not own:
            return None
        self._may_start = False
        return RoundTask(
            own, self._split, derived_seed(self._seed, self._search.breeder.rounds), self._budget.left / 2
        )

    def take(self, task: RoundTask, outcome: Outcome) -> None:
        """Give a round's result to the feature search, account for its time and gain, and save the state."""
        # A measurement says nothing of the next round's length, and must not rule that round out.
        if not isinstance(task.round, MeasuringRound):
            self._latest_seconds = outcome.seconds
        state = None
        with surviving(_PART):
            self._search.tell_round(task.round, outcome.value)
            state = self._search.breeder.state()
            # After an error no round follows, since a breeder that cannot be told would ask for ever.
            self._may_start = True
        if outcome.fault:
            report_fault(_PART, outcome.fault)
        elif outcome.status == "failed":
            warn(f"A round of the search for features failed ({outcome.cause}), so features may be missing.")
        self.source.charge(
            (outcome.seconds if self._budget.timed else self._modelled) / self._budget.core_seconds
        )
        self.source.credit(_TRUSTED * outcome.value.gain if outcome.value else 0)
        if self._journal and state:
            self._journal.note(features=state)
