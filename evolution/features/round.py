"""One round, as a worker runs it: breed on some rows, choose on others, and confirm on a third part."""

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
from evolution.features.niches import FORMULAS, RESIDUALS, Niche
from evolution.features.population import Gains, Population, Record, simpler
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import Errors, piloted
from game.evaluation.evaluator import Evaluator
from game.evaluation.formulas import MOST_ROWS, RankScreen, curve_through
from game.evaluation.screening import Screen
from game.expressions.algebra import bare
from game.expressions.expression import Expression

_MANY_ROWS = 8000
_SIMPLIFIED, _MOST_CHOSEN = 15, 10
_CHOSEN_CERTAINTY, _CONFIRMED_CERTAINTY, _CLEAR_CERTAINTY = 1.5, 0.5, 2.5
"""In standard errors: an effect on the choosing rows, and a gain over the last set and over a constant."""
_STALE = 0.05
"""The proxy model is fitted again when features have taken this share of its loss."""


@dataclass(frozen=True, eq=False)
class Findings:
    """What one round hands to the next. Only the expressions outlast a run that is killed."""

    confirmed: tuple[Expression, ...] = ()
    undecided: tuple[Expression, ...] = ()
    """These lowered the loss, but not beyond chance, so they are tested again beside the next ones."""
    refused: tuple[Expression, ...] = ()
    members: tuple[Expression, ...] = ()
    formulas: tuple[Expression, ...] = ()
    """The best formula comes first, and then the members that are still being bred."""
    terminals: tuple[Terminal, ...] = ()
    records: dict[str, Record] = field(default_factory=dict)
    proxy_predictions: np.ndarray | None = None
    """These are a quick booster's out-of-fold predictions."""
    merits: np.ndarray | None = None
    test: Tested | None = None
    test_at_proxy_fit: Tested | None = None
    """These two are the tests of the confirmed features, and of those that the proxy model had."""


@dataclass(frozen=True)
class RoundResult:
    findings: Findings
    screened: int
    gain: float = 0.0
    """The share of the booster's loss that newly confirmed features took away."""
    tests: int = 0
    """So many sets were tested on the confirming rows."""
    unexplained: tuple[float, float] = (1.0, 1.0)
    """The shares of the variance of the target's ranks that the best formula and the proxy model leave."""


@dataclass(frozen=True, eq=False)
class Round:
    findings: Findings
    breeding: int
    """So many of the first rows breed."""
    breeds: bool
    """If not, every candidate is drawn at random."""
    niche: Niche = RESIDUALS
    predictions: np.ndarray | None = None
    """These are the ensemble's out-of-fold predictions, if it has any for these rows."""
    seconds: float = math.inf
    """Breeding stops after so long."""
    payoffs: Mapping[str, float] = field(default_factory=dict)
    """Each kind of expression has brought this much on alike tables."""
    trust: float = 0.85
    """The predictions are shrunk to this share. Out of fold, each row's luck is in the predictions for the
    others, so that errors within a level would cancel."""

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        """`data` has the breeding and choosing rows, and the confirming ones as its eval set."""
        with np.errstate(all="ignore"):
            evaluator = Evaluator(data, context)
            findings = self._prepared(evaluator, context)
            assert findings.proxy_predictions is not None
            predictions = findings.proxy_predictions if self.predictions is None else self.predictions
            is_formula = self.niche == FORMULAS
            trusted = predictions if is_formula else data.prior + self.trust * (predictions - data.prior)
            screen = Screen(evaluator, Errors.of(data, trusted), self.breeding, context.rng)
            if is_formula:
                result, chosen = self._formula(findings, evaluator, screen, predictions, context)
            else:
                result, chosen = self._features(findings, evaluator, screen, context)
            if not chosen:
                return result
            outdone = findings.formulas[:1] if is_formula else ()
            return _confirmed(result, chosen, outdone, evaluator, replace(context, seed=0))

    def _prepared(self, evaluator: Evaluator, context: FitContext) -> Findings:
        findings, data = self.findings, evaluator.data
        then, now = findings.test_at_proxy_fit, findings.test
        is_stale = self.predictions is None and now and then and now.gain_over(then)[0] > _STALE
        if findings.proxy_predictions is None or is_stale:
            rows, folds = (
                with_features(evaluator, findings.confirmed),
                data.folds(2 if len(data) > _MANY_ROWS and data.times is None else 3, context.rng),
            )
            proxy_predictions, uses = piloted(rows, folds, PROXY_ROUNDS, context)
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
            grammar,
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
        screen.discount(known := [*findings.confirmed, *findings.undecided, *findings.refused])
        population = self._population(findings, evaluator, screen.gains, context)
        population.admit(
            [*findings.members, *(part for each in findings.formulas[:1] for part in _parts(each))]
        )
        self._advance(population, [*findings.confirmed], context)
        members = population.members
        # What only suited the breeding rows shows on the others, where a simpler form can then win.
        plainer = (bare(own) for each in members[:_SIMPLIFIED] for own in simpler(each))
        offered = [
            each
            for each in dict.fromkeys([*members, *plainer])
            if population.allows(each) and each not in known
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
        assert findings.proxy_predictions is not None
        data, rows = evaluator.data, np.arange(min(self.breeding, MOST_ROWS))
        ranks = RankScreen(sample := Evaluator(data.take(rows), context))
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
        is_near = unexplained[0] < 1.5 * unexplained[1]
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
    """Test the chosen features beside the confirmed ones; and if that fails, those that are no mean targets."""
    findings = result.findings
    before = findings.test or tested(evaluator, findings.confirmed, context)
    findings = replace(findings, test=before, test_at_proxy_fit=findings.test_at_proxy_fit or before)
    assert findings.proxy_predictions is not None
    constant, kept = (
        constant_test(evaluator.data, findings.proxy_predictions),
        {*findings.confirmed} - {*outdone},
    )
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
