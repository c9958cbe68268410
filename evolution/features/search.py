"""The feature search: it asks for rounds, and for trials behind what they have confirmed."""

from dataclasses import replace

import numpy as np

from evolution.features.downstream import downstream_learners, downstream_of
from evolution.features.round import Round
from evolution.features.rounds import Breeder
from evolution.features.rows import FeatureRows
from evolution.space import Space
from evolution.trial import Proposer, Pruner, RunState, Trial
from game.expressions.expression import Expression
from game.template import Template

_PATIENCE = 2
_EARLY, _LAST_ROUND = 0.22, 0.7
"""These are shares of the run."""
_WORTH_WAITING = 0.03
"""Early in a run, while rounds gain this much, no trial is spent on features that will soon be outdone."""
_WORTH_OFFERING, _PRICE = 0.01, 0.15
_CARRYING = 0.6
"""When featured members hold this weight, the rest of the portfolio is put behind the features too."""
_STRIKING = 0.5
"""Features that leave less than this share of a booster's loss are expected to."""
_LEAST_COVERED = 0.7


class FeatureSearch:
    """Unless it `breeds`, it draws every candidate at random. Its trials go to `pruner`."""

    def __init__(self, rows: FeatureRows, space: Space, breeds: bool, pruner: Pruner) -> None:
        self.rows = rows
        self.breeder = Breeder(rows, space.shape, breeds, _PATIENCE)
        self._space = space
        self._pruner = pruner
        self._has_seen_ensemble = False
        self._offered: tuple[Expression, ...] = ()
        self._left_when_offered = 1.0
        self._told: list[Trial] = []
        self._latest: Trial | None = None

    def ask_round(self, run: RunState, seconds: float) -> Round | None:
        if run.spent > _LAST_ROUND or (self._has_seen_ensemble and self.breeder.is_done):
            return None
        # The first members are weaker than the proxy model.
        predictions = run.out_of_fold(self.rows.searched) if run.spent > _EARLY else None
        if predictions is None or np.mean(~np.isnan(predictions[:, 0])) < _LEAST_COVERED:
            return self.breeder.ask(seconds)
        if not self._has_seen_ensemble:
            self._has_seen_ensemble = True
            self.breeder.try_again()
        return self.breeder.ask(seconds, predictions)

    def ask(self, run: RunState) -> Trial | None:
        breeder = self.breeder
        # New trials have to be worth what the last ones cost.
        least = _WORTH_OFFERING + _PRICE * run.share_of(self._latest) if self._offered else 0
        if breeder.left < (1 - least) * self._left_when_offered:
            if breeder.last_gain > _WORTH_WAITING and run.spent < _EARLY and not breeder.is_done:
                return None
            self._offered, self._left_when_offered = breeder.findings.confirmed, breeder.left
        if not self._offered:
            return None
        members = run.weights if self._is_tried else {}
        for learner, parent in downstream_learners(
            [*self._told, *run.live], members, self._offered, self._space
        ):
            if run.admits(template := downstream_of(self._offered, learner), self._pruner, parent):
                self._latest = Trial(template, "evolved" if breeder.breeds else "random", self._pruner, parent)
                self._latest.start_where_the_parent_ended()
                return self._latest
        return None

    def tell(self, trial: Trial) -> None:
        self._told.append(trial)

    @property
    def _is_tried(self) -> bool:
        return any(trial.template.features for trial in self._told)

    def with_useful_features(self, template: Template, run: RunState) -> Template:
        """Return the template behind the features, if those carry the ensemble or look as if they will."""
        held = sum(weight for trial, weight in run.weights.items() if trial.template.features)
        carry = held > _CARRYING if self._is_tried else self.breeder.left < _STRIKING
        return downstream_of(self._offered or self.breeder.findings.confirmed, template) if carry else template


class FeatureAddingProposer:
    """This offers another proposer's templates behind the features, once those carry the ensemble."""

    def __init__(self, proposer: Proposer, features: FeatureSearch) -> None:
        self._proposer = proposer
        self._features = features

    def ask(self, run: RunState) -> Trial | None:
        def admits(template: Template, pruner: Pruner | None, parent: Trial | None = None) -> bool:
            return run.admits(self._features.with_useful_features(template, run), pruner, parent)

        if trial := self._proposer.ask(replace(run, admits=admits)):
            trial.template = self._features.with_useful_features(trial.template, run)
        return trial

    def tell(self, trial: Trial) -> None:
        self._proposer.tell(trial)
