"""One round of the feature search, as a worker runs it.

A round uses three disjoint sets of rows. Expressions are evolved on the breeding rows, the best are selected on
the choosing rows, and a booster tests the selected ones on the confirming rows.
"""

import math
import random
import time
from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass, field, replace
from itertools import islice

import numpy as np

from evolution.features.confirming import PROXY_ROUNDS, Tested, constant_test, tested, with_features
from evolution.features.grammar import Grammar
from evolution.features.inventory import Terminal, inventory_of
from evolution.features.language import FeatureLanguage, simpler
from evolution.features.niches import FORMULAS, RESIDUALS, Niche
from evolution.features.population import Gains, Population, Record
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import Residuals, fit_proxy
from game.evaluation.evaluator import Evaluator
from game.evaluation.formulas import MOST_ROWS, RankScreen, curve_through
from game.evaluation.screening import Screen
from game.expressions.algebra import bare
from game.expressions.expression import Expression

_MANY_ROWS = 8000
"""Above this number of rows, the proxy model is cross-validated in two folds and not three."""
_SIMPLIFIED = 15
"""The number of best members whose simplified variants are also candidates for selection."""
_MOST_CHOSEN = 10
"""The largest number of new features that one round selects for the held-out test."""
_CHOSEN_CERTAINTY = 1.5
"""The effect, in standard errors, that a feature needs on the choosing rows to be selected."""
_CONFIRMED_CERTAINTY = 0.5
"""The gain over the last confirmed set, in standard errors, that a new set of features needs."""
_CLEAR_CERTAINTY = 2.5
"""The standard errors by which a model with new features must beat a constant for them to be confirmed.

An expression that predicts the whole target by itself must improve on the proxy model by as much.
"""
_STALE = 0.05
"""The proxy model is refitted once the features confirmed since its last fit have cut the loss by
this share."""


@dataclass(frozen=True, eq=False)
class Findings:
    """The state of the feature search that one round hands to the next. The journal stores only its
    expressions.
    """

    confirmed: tuple[Expression, ...] = ()
    """The features that have passed the held-out test."""
    undecided: tuple[Expression, ...] = ()
    """Features that lowered the held-out loss, but not significantly. They are tested again with the next
    candidates.
    """
    refused: tuple[Expression, ...] = ()
    """Features that failed the held-out test, and are not selected again."""
    members: tuple[Expression, ...] = ()
    """The population that is being evolved to explain residuals."""
    formulas: tuple[Expression, ...] = ()
    """The best formula for the whole target, followed by the population of formulas that is still being
    evolved.
    """
    terminals: tuple[Terminal, ...] = ()
    records: dict[str, Record] = field(default_factory=dict)
    proxy_predictions: np.ndarray | None = None
    """The out-of-fold predictions of the proxy model, a small booster whose residuals new features should
    explain.
    """
    merits: np.ndarray | None = None
    """The importance of each column of the table, summed over the fits of the proxy model."""
    test: Tested | None = None
    """The held-out losses of a booster with the features that are confirmed now."""
    test_at_proxy_fit: Tested | None = None
    """The held-out losses of a booster with the features that the proxy model had when it was last fitted."""


@dataclass(frozen=True)
class RoundResult:
    """What one round of the feature search returns: the updated findings, and figures on its work and gain."""

    findings: Findings
    screened: int
    gain: float = 0.0
    """The relative drop in the booster's held-out loss that the newly confirmed features brought."""
    tests: int = 0
    """The number of feature sets that were tested on the held-out rows."""
    unexplained: tuple[float, float] = (1.0, 1.0)
    """The share of the variance of the target's ranks left unexplained by the best formula, and by the proxy
    model.
    """


@dataclass(frozen=True, eq=False)
class Round:
    """The inputs of one round of the feature search, which evolves, selects and then tests new features."""

    findings: Findings
    breeding: int
    """The number of leading rows on which expressions are evolved. The remaining rows select among them."""
    breeds: bool
    """True to evolve candidates from parents, and False to draw every candidate at random."""
    niche: Niche = RESIDUALS
    predictions: np.ndarray | None = None
    """The ensemble's out-of-fold predictions for the rows, or None to use the proxy model's."""
    seconds: float = math.inf
    """The time, in seconds, after which no further generation is started."""
    payoffs: Mapping[str, float] = field(default_factory=dict)
    """The relative drop in loss that each kind of expression has brought on similar tables."""
    trust: float = 0.85
    """The factor by which predictions are shrunk towards the best constant before residuals are taken.

    Out of fold, each row's noise is part of the predictions for the other rows. Without shrinking, the
    residuals within a category would therefore cancel.
    """

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        """Run the round. `data` holds the rows that evolve and select features, and its eval set the rows that
        test them.
        """
        with np.errstate(all="ignore"):
            evaluator = Evaluator(data, context)
            findings = self._prepared(evaluator, context)
            assert findings.proxy_predictions is not None
            predictions = findings.proxy_predictions if self.predictions is None else self.predictions
            is_formula = self.niche == FORMULAS
            trusted = predictions if is_formula else data.prior + self.trust * (predictions - data.prior)
            screen = Screen(evaluator, Residuals.of(data, trusted), self.breeding, context.rng)
            if is_formula:
                result, chosen = self._formula(findings, evaluator, screen, predictions, context)
            else:
                result, chosen = self._features(findings, evaluator, screen, context)
            if not chosen:
                return result
            outdone = findings.formulas[:1] if is_formula else ()
            return _confirmed(result, chosen, outdone, evaluator, replace(context, seed=0))

    def _prepared(self, evaluator: Evaluator, context: FitContext) -> Findings:
        """Return the findings with the table's terminals and up-to-date predictions of the proxy model filled
        in.
        """
        findings = self.findings
        data = evaluator.data
        then, now = findings.test_at_proxy_fit, findings.test
        is_stale = self.predictions is None and now and then and now.gain_over(then)[0] > _STALE
        if findings.proxy_predictions is None or is_stale:
            rows = with_features(evaluator, findings.confirmed)
            folds = data.folds(2 if len(data) > _MANY_ROWS and data.times is None else 3, context.rng)
            proxy_predictions, uses = fit_proxy(rows, folds, PROXY_ROUNDS, context)
            merits = uses[: len(data.columns)] / (uses.sum() or 1) + (
                0 if findings.merits is None else findings.merits
            )
            findings = replace(
                findings, proxy_predictions=proxy_predictions, merits=merits, test_at_proxy_fit=now
            )
        return replace(
            findings, terminals=findings.terminals or inventory_of(data), records=deepcopy(findings.records)
        )

    def _population(
        self, findings: Findings, evaluator: Evaluator, gains: Gains, context: FitContext
    ) -> Population:
        assert findings.merits is not None
        grammar = Grammar(findings.terminals, findings.merits, evaluator, random.Random(context.seed))
        grammar.lean_to(self.payoffs)
        return Population(
            self.niche,
            FeatureLanguage(grammar),
            gains,
            findings.records.setdefault(self.niche.name, Record()),
            self.breeds,
            context.rng,
        )

    def _advance(self, population: Population, mates: list[Expression], context: FitContext) -> None:
        until = min(context.deadline, time.monotonic() + self.seconds)
        for _ in range(self.niche.generations):
            population.advance(mates)
            if time.monotonic() > until:
                break

    def _features(
        self, findings: Findings, evaluator: Evaluator, screen: Screen, context: FitContext
    ) -> tuple[RoundResult, list[Expression]]:
        """Evolve features that explain the residuals, and return the result so far and the features selected
        for testing.
        """
        known = [*findings.confirmed, *findings.undecided, *findings.refused]
        screen.discount(known)
        population = self._population(findings, evaluator, screen.gains, context)
        population.admit(
            [*findings.members, *(part for each in findings.formulas[:1] for part in _parts(each))]
        )
        self._advance(population, [*findings.confirmed], context)
        members = population.members
        # A member may overfit the breeding rows, so its simpler variants compete on the choosing rows too.
        plainer = (bare(own) for each in members[:_SIMPLIFIED] for own in simpler(each))
        offered = [
            each
            for each in dict.fromkeys([*members, *plainer])
            if population.language.allows(each) and each not in known
        ]
        chosen = islice(screen.chosen(offered, _CHOSEN_CERTAINTY, self.niche.discount), _MOST_CHOSEN)
        return RoundResult(replace(findings, members=tuple(members)), len(population.fitness)), list(chosen)

    def _formula(
        self,
        findings: Findings,
        evaluator: Evaluator,
        screen: Screen,
        predictions: np.ndarray,
        context: FitContext,
    ) -> tuple[RoundResult, list[Expression]]:
        """Evolve a formula for the whole target, and return the result so far and a list of the formulas to
        test.

        The list holds the best formula if it is new, nearly as accurate as the proxy model, and clearly
        improves the current predictions. Otherwise it is empty.
        """
        assert findings.proxy_predictions is not None
        data = evaluator.data
        rows = np.arange(min(self.breeding, MOST_ROWS))
        sample = Evaluator(data.take(rows), context)
        ranks = RankScreen(sample)
        population = self._population(findings, sample, ranks.gains, context)
        population.admit(findings.formulas[1:])
        start = population.members[:1]
        self._advance(population, [], context)
        # A population that has settled is given up, since a new one often finds a better shape.
        members = population.members if not start or population.has_outgrown(start[0]) else []
        population.admit(findings.formulas[:1])
        if not population.members:
            return RoundResult(findings, len(population.fitness)), []
        best = population.members[0]
        unexplained = (
            ranks.unexplained(sample.values(best)),
            ranks.unexplained(findings.proxy_predictions[rows, -1]),
        )
        result = RoundResult(
            replace(findings, formulas=(best, *members)), len(population.fitness), unexplained=unexplained
        )
        steps = curve_through(evaluator.values(best), data.target, self.breeding) - predictions[:, -1]
        is_new = best not in (*findings.formulas[:1], *findings.confirmed)
        left_by_formula, left_by_proxy = unexplained
        is_near = left_by_formula < 1.5 * left_by_proxy
        if is_new and is_near and screen.certainty(np.nan_to_num(steps)) > _CLEAR_CERTAINTY:
            return result, [best]
        return result, []


def _parts(formula: Expression) -> list[Expression]:
    return [bare(part) for part in formula.walk() if part.operands]


def _confirmed(
    result: RoundResult,
    chosen: list[Expression],
    outdone: tuple[Expression, ...],
    evaluator: Evaluator,
    context: FitContext,
) -> RoundResult:
    """Test the chosen features together with the confirmed ones on held-out rows, and return the updated
    result.

    If the set fails, it is tested once more without its new target encodings. `outdone` lists confirmed
    features that the chosen ones would replace.
    """
    findings = result.findings
    before = findings.test or tested(evaluator, findings.confirmed, context)
    findings = replace(findings, test=before, test_at_proxy_fit=findings.test_at_proxy_fit or before)
    assert findings.proxy_predictions is not None
    constant = constant_test(evaluator.data, findings.proxy_predictions)
    kept = {*findings.confirmed} - {*outdone}
    new = [*findings.undecided, *chosen]
    plain = [each for each in new if each.name != "target"]
    offers = [new, plain] if 0 < len(plain) < len(new) else [new]
    undecided: list[Expression] = []
    for count, offer in enumerate(offers, 1):
        after = tested(evaluator, sorted({*kept, *offer}), context)
        gain, certainty = after.gain_over(before)
        if context.out_of_time:  # A fit that was cut short shows nothing.
            return result
        if certainty >= _CONFIRMED_CERTAINTY and after.gain_over(constant)[1] >= _CLEAR_CERTAINTY:
            refused = (*findings.refused, *(each for each in new if each not in after.features))
            findings = replace(findings, confirmed=after.features, undecided=(), refused=refused, test=after)
            return replace(result, findings=findings, gain=gain, tests=count)
        undecided = undecided or [each for each in offer if gain > 0 and each in after.features]
    refused = (*findings.refused, *(each for each in new if each not in undecided))
    return replace(
        result, findings=replace(findings, undecided=tuple(undecided), refused=refused), tests=len(offers)
    )
