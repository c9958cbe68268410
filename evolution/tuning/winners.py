"""The last part of a search: tuning the hyperparameters of the templates with most weight in the ensemble."""

from collections import deque
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from evolution.schemata import with_open_parameters
from evolution.space import ANYTHING, Space
from evolution.trial import RunState, Trial
from evolution.tuning.acquisition import ModelBased
from evolution.tuning.domain import Domain
from evolution.tuning.surrogates import GaussianProcess
from evolution.tuning.tuner import Tuner
from game.template import Template

LAST_PART = 0.12
"""The share of the search's time or trials, at its end, in which the best members are tuned."""
_REFITTING = 0.12
"""The approximate share of a time limit that is spent on refitting models after the last trial."""
_WINNERS = 3
_ATTEMPTS = 40
"""If there is no time for this many neighbours of a member, there is hardly time for any."""
_MOST_TRIALS = 500
"""A new tuner learns from the ensemble's members and from this many of the latest trials."""
_MOST_WAITING = 1
"""A suggestion takes ten times as long as a mutation, so none is made while more workers than this wait."""


class WinnerTuning:
    """Near the end of a search, tunes the parameters of the ensemble's highest-weighted members with a Gaussian
    process.
    """

    def __init__(self, space: Space, rng: np.random.Generator) -> None:
        self._space = space
        self._rng = rng
        self._trials: deque[Trial] = deque(maxlen=_MOST_TRIALS)
        self._tuners: dict[Template, Tuner] = {}

    def ask(self, run: RunState) -> Trial | None:
        if max(run.trials_spent, run.time_spent + _REFITTING) < 1 - LAST_PART:
            return None
        if run.waiting_workers > _MOST_WAITING:
            return None
        winners = sorted(run.weights, key=lambda each: -run.weights[each])[:_WINNERS]
        # A draw by weight, without replacement.
        for winner in sorted(winners, key=lambda each: self._rng.exponential() / run.weights[each]):
            tuner = self._tuner_for(winner, run.weights)
            trial = tuner.ask(run, winner) if tuner else None
            if trial:
                return trial
        return None

    def tell(self, trial: Trial) -> None:
        self._trials.append(trial)
        for tuner in self._tuners.values():
            tuner.tell(trial)

    def _tuner_for(self, winner: Trial, members: Iterable[Trial]) -> Tuner | None:
        """Return the tuner for the parameters of templates with the winner's structure, or None if there are
        none to tune.

        If the user gave a template, only its wildcards are tuned.
        """
        pattern = self._space.pattern
        pattern = with_open_parameters(winner.template) if pattern == ANYTHING else pattern
        if pattern not in self._tuners and pattern.has_wildcards:
            domain = Domain(replace(self._space, pattern=pattern))
            sampler = ModelBased(domain.box, GaussianProcess(), self._rng, local=True)
            self._tuners[pattern] = Tuner(domain, sampler, self._rng, attempts=_ATTEMPTS)
            for trial in dict.fromkeys([*self._trials, *members]):
                self._tuners[pattern].tell(trial)
        return self._tuners.get(pattern)
