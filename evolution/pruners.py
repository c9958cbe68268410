"""The pruning policies of a search. Tuners bring their own."""

from collections import defaultdict, deque

import numpy as np

from evolution.trial import Demand, Pruner, RaceState, Trial, Verdict

_PROMOTED = 0.4
_MEMORY = 30


class Racing(Pruner):
    """A trial goes on if it would add more to the ensemble than most recent ones at the same stage.

    A gain counts for as much of it as its standard error leaves credible.
    """

    def __init__(self) -> None:
        self._recent: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_MEMORY))

    def verdict(self, trial: Trial, race: RaceState) -> Verdict:
        if not (gain := race.later_gain(trial) or race.gain(trial)):
            return "promote"
        recent = self._recent[trial.next_stage]
        recent.append(gain.credible)
        bar = np.quantile(recent, 1 - _PROMOTED, method="lower")
        return "promote" if gain.mean > 0 and gain.credible >= bar else "stop"


class Screening(Pruner):
    """Each of a portfolio's entries gets its first fold, and then the most useful is finished first.

    An entry goes on unless it is clearly useless. The dearer it is, the surer its gain must be.
    """

    name = "screening"
    is_capped = False

    def __init__(self) -> None:
        self._is_open = True

    def verdict(self, trial: Trial, race: RaceState) -> Verdict:
        if race.costs.is_cheap(trial):
            return "promote"  # The second layer has a use for weak models too.
        if race.costs.is_screened(trial) and not self._has_turn(trial, race):
            return "wait"
        return "promote" if self.is_useful(trial, race) else "stop"

    def is_useful(self, trial: Trial, race: RaceState) -> bool:
        gain = race.gain(trial)
        return not gain or gain.mean + race.costs.lenience(trial) * gain.error > 0

    def _has_turn(self, trial: Trial, race: RaceState) -> bool:
        def is_ours(each: Trial) -> bool:
            return isinstance(each.pruner, Screening)

        def merit(each: Trial) -> float:
            return gain.mean if (gain := race.gain(each)) else -each.result.stage_losses[-1]

        if race.demand == Demand.NONE:
            return False
        waiting = list(filter(is_ours, race.waiting))
        entries_come = race.demand < Demand.NO_NEW_TRIAL and (race.newest is None or is_ours(race.newest))
        self._is_open &= entries_come and race.costs.affords_waiting(waiting)
        return not self._is_open and trial is max(waiting, key=merit)


class NoPruning(Pruner):
    """A trial goes on while there is time, whatever it adds."""

    name = "none"

    def verdict(self, trial: Trial, race: RaceState) -> Verdict:
        return "promote"


class Prescribed(NoPruning):
    """The user has said what the model is, so the trial gets every fold."""

    name = "prescribed"
    is_capped = is_optional = False


def new_pruners() -> dict[str, Pruner]:
    """Return one of each policy, by its name."""
    return {kind.name: kind() for kind in (Racing, Screening, NoPruning, Prescribed)}
