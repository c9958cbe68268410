"""Hyperband (Li, Jamieson, DeSalvo, Rostamizadeh and Talwalkar, 2018), with rows as the resource."""

from dataclasses import dataclass, field
from itertools import cycle

import numpy as np

from evolution.trial import Prospect, Pruner, RunState, Trial
from evolution.tuning.axes import at_random
from evolution.tuning.domain import Domain
from evolution.tuning.tuner import Tuner

ETA = 3
MOST_RUNGS = 5


def brackets(rungs: int) -> list[list[int]]:
    """Return, for each bracket of Hyperband, the number of trials that it runs at each of its rungs.

    These are the figures of the paper's table, which rounds down where its pseudocode rounds up.
    """
    return [
        [rungs // (halvings + 1) * ETA ** (halvings - step) for step in range(halvings + 1)]
        for halvings in reversed(range(rungs))
    ]


@dataclass(eq=False)
class _Bracket(Pruner):
    """One bracket of successive halving: when all of its trials have reached a rung, the best third go on to
    the next.
    """

    places: int
    """How many more trials may enter."""
    rung: int
    top: int
    closes_at: float
    """The share of the run's time after which no new trial joins the bracket, so that its best can reach the
    top rung.
    """
    entrants: list[Trial] = field(default_factory=list)
    ended: set[Trial] = field(default_factory=set)

    def can_decide(self, trial: Trial) -> bool:
        if not self._is_at_the_open_rung(trial):
            return True
        return not self.places and all(each.stages_done > self.rung for each in self._living())

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        if self._is_at_the_open_rung(trial):  # The first decision at a rung settles it for all entrants.
            ranked = sorted(self._living(), key=lambda each: each.result.stage_losses[self.rung])
            self.entrants = ranked[: max(1, len(self.entrants) // ETA)]
            self.places, self.rung = 0, self.rung + 1
        return trial in self.entrants

    def _is_at_the_open_rung(self, trial: Trial) -> bool:
        return trial.stages_done - 1 == self.rung < self.top

    def _living(self) -> list[Trial]:
        return [each for each in self.entrants if each not in self.ended]


class Hyperband:
    """Proposes random templates and prunes them by Hyperband, with the number of training rows as the resource.

    The rungs are growing subsamples and then the whole first fold. Trials that reach the top rung are run on
    all folds. While one bracket waits for its last results the next one starts, so that no core is idle.
    """

    def __init__(self, domain: Domain, rungs: int, rng: np.random.Generator) -> None:
        self._draws = Tuner(domain, at_random(domain.box, rng), rng)
        self._rungs = rungs
        self._coming = cycle(brackets(rungs))
        self._open: _Bracket | None = None
        self._bracket_of: dict[Trial, _Bracket] = {}

    def ask(self, run: RunState) -> Trial | None:
        spent, bracket = run.time_spent, self._open
        if bracket and spent > bracket.closes_at:
            bracket.places = 0
        if (trial := self._draws.ask(run)) is None:
            return None
        if not (bracket and bracket.places):
            sizes = next(self._coming)
            bracket = _Bracket(sizes[0], self._rungs - len(sizes), self._rungs - 1, spent + (1 - spent) / 3)
        self._open = self._bracket_of[trial] = bracket
        bracket.places -= 1
        bracket.entrants.append(trial)
        trial.first_stage, trial.pruner = bracket.rung, bracket
        return trial

    def tell(self, trial: Trial) -> None:
        if bracket := self._bracket_of.pop(trial, None):
            bracket.ended.add(trial)
