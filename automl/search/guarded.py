"""Proposers and pruners as the scheduler calls them, so that an error in one loses no trial."""

from dataclasses import replace

from automl.faults import surviving
from evolution.sources import Source
from evolution.trial import Proposer, Prospect, Pruner, RunState, Trial

_MOST_FAILURES = 3
"""One unlucky draw should not end a search, so a proposer is given up only after this many errors."""


class _GuardedProposer:
    def __init__(self, proposer: Proposer) -> None:
        self._proposer = proposer
        self._name = f"the proposer {type(proposer).__name__}"
        self._failures = 0

    def ask(self, run: RunState) -> Trial | None:
        while self._failures < _MOST_FAILURES:
            with surviving(self._name):
                return self._proposer.ask(run)
            self._failures += 1
        return None

    def tell(self, trial: Trial) -> None:
        """Pass an ended trial on, even to a proposer that was given up, whose pruners may be waiting for it."""
        with surviving(self._name):
            self._proposer.tell(trial)


def guarded(source: Source) -> Source:
    """Return a copy of the source, in which the other proposers go on if one fails."""
    return replace(source, proposers=[_GuardedProposer(each) for each in source.proposers])


class GuardedPruner:
    """Wraps a pruner so that an error in it promotes the trial, which costs time but loses no model."""

    def __init__(self, pruner: Pruner) -> None:
        self._pruner = pruner
        self._name = f"the pruner {type(pruner).__name__}"

    def can_decide(self, trial: Trial) -> bool:
        with surviving(self._name):
            return self._pruner.can_decide(trial)
        return True

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        with surviving(self._name):
            return self._pruner.promotes(trial, prospect)
        return True
