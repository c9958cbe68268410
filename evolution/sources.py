"""Time goes to the source of trials that has lately brought the most gain for its seconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evolution.trial import Proposer, RunState, Trial

_MOST_GAIN = 0.15
"""The cap on a source's expected gain, as a share of the loss. The first models gain much whatever they are."""
_LEAST_PROMISE = 0.002
"""A share of the loss that is added to every source's expected gain, so that each gets some time."""


@dataclass(eq=False)
class Source:
    """One or more proposers, asked first to last, that share one account of time spent and loss gained.

    The sources are the arms of a bandit. The scheduler asks the one with the highest `claim` first, so each
    gets time in proportion to its promise. Time is counted in shares of the run.
    """

    proposers: Sequence[Proposer]
    promise: float = _MOST_GAIN
    """The share of the loss that the source is expected to gain: a prior at first, and then its recent gains.
    """
    spent: float = 0.02
    _MEMORY = 0.1
    """A source's expected gain decays by a factor of e while it spends this share of the run."""

    @property
    def claim(self) -> float:
        """The source's priority for the next trial: its expected gain divided by the time that it has spent."""
        return (min(self.promise, _MOST_GAIN) + _LEAST_PROMISE) / self.spent

    def charge(self, share: float) -> None:
        self.spent += share
        self.promise *= math.exp(-share / self._MEMORY)

    def credit(self, gain: float) -> None:
        self.promise = min(self.promise + max(0.0, gain), 2 * _MOST_GAIN)

    def ask(self, run: RunState) -> Trial | None:
        return next(filter(None, (proposer.ask(run) for proposer in self.proposers)), None)

    def tell(self, trial: Trial) -> None:
        for proposer in self.proposers:
            proposer.tell(trial)
