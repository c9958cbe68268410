"""The pruners of a search, which decide whether a trial gets its next stage. Tuners bring their own."""

from collections import defaultdict, deque

import numpy as np

from evolution.trial import Prospect, Pruner, Trial

_PROMOTED_SHARE = 0.4
_MEMORY = 30
"""A trial is compared with this many of the latest ones, since gains shrink as the ensemble improves."""


class SuccessiveHalving(Pruner):
    """Promote the best 40% of the trials that reach a stage, by what they would add to the ensemble.

    This is the stopping rule of asynchronous successive halving (Li et al., "A System for Massively Parallel
    Hyperparameter Tuning", 2020): a trial is compared with those that came before it, and waits for no other.
    Each gain is first shrunk by its standard error.
    """

    def __init__(self) -> None:
        self._recent: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_MEMORY))

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        gain = prospect.later_gain
        if gain is None:
            return True
        recent = self._recent[trial.next_stage]
        recent.append(gain.credible)
        threshold = np.quantile(recent, 1 - _PROMOTED_SHARE, method="lower")
        return bool(gain.mean > 0 and gain.credible >= threshold)


class PortfolioPruner(Pruner):
    """Promote a trial unless it is clearly useless, since templates like it have done well before.

    A trial may be up to one standard error short of a gain, and less if it is expensive. A very cheap one is
    always promoted, because the second layer has a use for weak models too.
    """

    name = "screening"
    is_capped = False
    is_surveyed = True

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        gain = prospect.gain
        if gain is None or prospect.is_cheap:
            return True
        return gain.mean + prospect.benefit_of_doubt * gain.error > 0


class ClearGain(Pruner):
    """Promote a trial only while it would improve the ensemble by more than a standard error.

    This is for a formula. Once it is a member, only the rows that its search never saw can fit the second layer
    and estimate the loss. So it must not get in by chance.
    """

    name = "clear gain"

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        return prospect.gain is None or prospect.gain.mean > prospect.gain.error


class NoPruning(Pruner):
    """Promote every trial for which there is time, whatever it adds."""

    name = "none"

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        return True


class Prescribed(NoPruning):
    """The pruner for a template that the user has fixed, which gets every fold at once and is never stopped."""

    name = "prescribed"
    is_capped = is_optional = False


def new_pruners() -> dict[str, Pruner]:
    """Return one pruner of each kind, by the name that a journal stores."""
    return {
        kind.name: kind() for kind in (SuccessiveHalving, PortfolioPruner, ClearGain, NoPruning, Prescribed)
    }
