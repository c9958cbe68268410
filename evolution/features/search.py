"""The feature search as a proposer: it asks for rounds, and for trials of learners with the
confirmed features."""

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
_EARLY = 0.22
"""The share of the run's budget after which rounds use the ensemble's residuals, not the proxy model's."""
_LAST_ROUND = 0.7
"""The share of the run's budget after which no round of the feature search starts."""
_WORTH_WAITING = 0.03
"""Early in a run, trials with new features are put off while a round still lowers the loss by more than this
share.
"""
_WORTH_OFFERING = 0.01
"""The least relative drop in loss for which a newer set of features gets trials of its own."""
_PRICE = 0.15
"""The further drop in loss that newer features need, per share of the run that their last trial cost."""
_CARRYING = 0.6
"""Once members with evolved features hold more than this weight in the ensemble, other templates get the
features too.
"""
_STRIKING = 0.5
"""Before any trial with features has ended, other templates get the features if these cut a booster's loss to
less than this share.
"""
_LEAST_COVERED = 0.7
"""The least share of the searched rows that need an out-of-fold prediction for the ensemble's residuals to be
used.
"""


class FeatureSearch:
    """Proposes rounds that look for features, and trials that train learners on the confirmed features.

    If `breeds` is false, candidate features are drawn at random and not evolved. `pruner` decides how far the
    trials run.
    """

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
        """Return the next round of the search, or None if it is too late in the run or rounds have stopped
        paying.
        """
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
        """Return a trial of a learner with the confirmed features, or None if no such trial is worth running
        now.
        """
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
            template = downstream_of(self._offered, learner)
            if run.admits(template, self._pruner, parent):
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
        """Return the template with the confirmed features added if they have proved useful, and otherwise
        unchanged.

        Features count as useful if members that use them hold most of the ensemble's weight. Before any such
        trial has ended, they count as useful if they halve a booster's loss.
        """
        held = sum(weight for trial, weight in run.weights.items() if trial.template.features)
        carry = held > _CARRYING if self._is_tried else self.breeder.left < _STRIKING
        return downstream_of(self._offered or self.breeder.findings.confirmed, template) if carry else template


class FeatureAddingProposer:
    """Wraps another proposer, and adds the confirmed features to its templates once the features have proved
    useful.
    """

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
