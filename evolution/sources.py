"""Time goes to the source of trials that has lately brought the most gain for its seconds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from evolution.trial import Proposer, RunState, Trial

_MOST_GAIN = 0.15
"""The first models gain much whatever they are, which says little of the next."""
_LEAST_PROMISE = 0.002


@dataclass(eq=False)
class Source:
    """A source is some proposers, asked first to last, that share an account.

    Seconds are counted in shares of the run. Each source gets them in proportion to its promise.
    """

    proposers: Sequence[Proposer]
    promise: float = _MOST_GAIN
    """It is expected to take away this share of the loss: its recent gains, and at first a guess."""
    spent: float = 0.02
    _MEMORY = 0.1

    @property
    def claim(self) -> float:
        """The gain to expect for the time spent, by which sources are asked."""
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
