"""The feature search as a proposer: it asks for rounds, for trials of learners with the useful
features, and for a trial of its formula."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evolution.features.downstream import downstream_learners, downstream_of
from evolution.features.findings import RoundResult
from evolution.features.formula_round import FormulaRound
from evolution.features.restoring import Restoring
from evolution.features.round import Round
from evolution.features.rounds import Breeder, FormulaBudget
from evolution.features.rows import FeatureRows
from evolution.features.weighing import AggregateWeighing
from evolution.pruners import ClearGain
from evolution.space import Space
from evolution.trial import Proposer, Pruner, RunState, Trial
from game.expressions.expression import Expression
from game.losses.base import TINY
from game.template import FEATURES, Template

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
_FORMULA_TRIAL = 0.45
"""The share of the run after which the formula is tried, so that it is judged against a strong ensemble."""
_FEWEST_FOR_AGGREGATES = 30
"""The least number of held-out rows on which the savings of aggregates are measured."""
MeasuringRound = AggregateWeighing | Restoring
"""A round that searches for nothing, but measures what has been found."""
AnyRound = Round | FormulaRound | MeasuringRound


class FeatureSearch:
    """Proposes rounds that look for features, and trials that train learners on the confirmed features.

    If `breeds` is false, candidate features are drawn at random and not evolved. `pruner` decides how far the
    trials with features run. With a `formula_size`, a formula of at most that size is tried too.
    """

    def __init__(
        self, rows: FeatureRows, space: Space, breeds: bool, pruner: Pruner, formula_size: int = 0
    ) -> None:
        self.rows = rows
        makes_features = any(node.name == FEATURES for node in space.nodes)
        self.breeder = Breeder(rows, space.shape, breeds, _PATIENCE if makes_features else 0)
        self._space = space
        self._pruner = pruner
        self._formula_size = formula_size
        self._has_seen_ensemble = False
        self._offered: tuple[Expression, ...] = ()
        self._left_when_offered = 1.0
        self._told: list[Trial] = []
        self._latest: Trial | None = None
        self._aggregates: tuple[tuple[str, ...], np.ndarray] | None = None
        """The aggregates that are still to be measured, and the confirming rows that can measure them."""

    def allot(self, core_seconds: float, is_timed: bool) -> None:
        """Set the seconds of all cores together that the run is expected to have."""
        if self._formula_size:
            self.breeder.plan_formulas(FormulaBudget(core_seconds, is_timed, self._formula_size))

    def weigh_aggregates(self, names: Sequence[str], untouched: np.ndarray) -> None:
        """Plan to measure the savings of these columns, given the rows that had no part in choosing them."""
        rows = np.flatnonzero(np.isin(self.rows.confirming, untouched))
        if names and len(rows) >= _FEWEST_FOR_AGGREGATES:
            self._aggregates = tuple(names), rows

    def ask_round(self, run: RunState, seconds: float) -> AnyRound | None:
        """Return the next round of the search, or None if it is too late in the run or rounds have stopped
        paying.
        """
        if self._aggregates:
            (names, rows), self._aggregates = self._aggregates, None
            return AggregateWeighing(self.breeder.findings, names, rows)
        if (dropped := self.breeder.findings.unchecked) and not self._waits_for_more(run):
            self.breeder.findings = replace(self.breeder.findings, unchecked=())
            return Restoring(self.breeder.findings, dropped)
        if run.spent > _LAST_ROUND or (self._has_seen_ensemble and self.breeder.is_done):
            return None
        # The first members are weaker than the proxy model.
        predictions = run.out_of_fold(self.rows.searched) if run.spent > _EARLY else None
        if predictions is not None and np.mean(~np.isnan(predictions[:, 0])) < _LEAST_COVERED:
            predictions = None
        if predictions is not None and not self._has_seen_ensemble:
            self._has_seen_ensemble = True
            self.breeder.try_again()
        return self.breeder.ask(seconds, predictions)

    def tell_round(self, asked: AnyRound, result: RoundResult | None) -> None:
        """Record the result of the round that was asked for. None means that it failed."""
        if not isinstance(asked, MeasuringRound):
            self.breeder.tell(result)
        elif result:
            self.breeder.findings = result.findings
            # The offered features left more loss than was thought, so restored ones may be worth new trials.
            self._left_when_offered /= max(1 - result.gain, TINY)

    def _waits_for_more(self, run: RunState) -> bool:
        """Return whether it is early, and the next round may well improve much on the confirmed features."""
        return self.breeder.last_gain > _WORTH_WAITING and run.spent < _EARLY and not self.breeder.is_done

    def _is_worth_offering(self, run: RunState) -> bool:
        """Return whether the confirmed features should get trials now, in place of those offered before."""
        if self._waits_for_more(run):
            return False
        # New trials have to be worth what the last ones cost.
        least = _WORTH_OFFERING + _PRICE * run.share_of(self._latest) if self._offered else 0
        return self.breeder.left < (1 - least) * self._left_when_offered

    def ask(self, run: RunState) -> Trial | None:
        """Return a trial with features or of the formula, or None if no such trial is worth running now."""
        return self._trial_with_features(run) or self._trial_of_formula(run)

    def _trial_with_features(self, run: RunState) -> Trial | None:
        breeder = self.breeder
        if self._is_worth_offering(run) and not breeder.findings.has_unweighed:
            self._offered, self._left_when_offered = breeder.findings.useful, breeder.left
        if not self._offered:
            return None
        members = {trial: weight for trial, weight in run.weights.items() if not trial.template.formula}
        for learner, parent in downstream_learners(
            [*self._told, *run.live], members if self._is_tried else {}, self._offered, self._space
        ):
            template = downstream_of(self._offered, learner)
            if run.admits(template, self._pruner, parent):
                self._latest = Trial(template, "evolved" if breeder.breeds else "random", self._pruner, parent)
                self._latest.start_where_the_parent_ended()
                return self._latest
        return None

    def _trial_of_formula(self, run: RunState) -> Trial | None:
        formula, pruner = self.breeder.findings.formula, ClearGain()
        if formula and run.spent > _FORMULA_TRIAL and run.admits(formula.template, pruner):
            return Trial(formula.template, "evolved" if self.breeder.breeds else "random", pruner)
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
        return downstream_of(self._offered or self.breeder.findings.useful, template) if carry else template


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
