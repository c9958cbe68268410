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

from evolution.features.confirming import PROXY_ROUNDS, constant_test, proxy_folds, tested, with_features
from evolution.features.findings import Findings, RoundResult
from evolution.features.grammar import Grammar
from evolution.features.inventory import inventory_of
from evolution.features.language import FeatureLanguage, simpler
from evolution.features.niches import RESIDUALS
from evolution.features.population import Population
from evolution.features.weights import with_fitted_weights
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import Residuals, fit_proxy
from game.evaluation.evaluator import Evaluator
from game.evaluation.screening import Screen
from game.expressions.algebra import bare
from game.expressions.expression import Expression

_SIMPLIFIED = 15
"""The number of best members whose simplified variants are also candidates for selection."""
_MOST_CHOSEN = 10
"""The largest number of new features that one round selects for the held-out test."""
_CHOSEN_CERTAINTY = 1.5
"""The effect, in standard errors, that a feature needs on the choosing rows to be selected."""
_CONFIRMED_CERTAINTY = 0.5
"""The gain over the last confirmed set, in standard errors, that a new set of features needs."""
_CLEAR_CERTAINTY = 2.5
"""The standard errors by which a model with new features must beat a constant for them to be confirmed."""
_STALE = 0.05
"""The proxy model is refitted once the features confirmed since its last fit have cut the loss by
this share."""


@dataclass(frozen=True, eq=False)
class Round:
    """The inputs of one round of the feature search, which evolves, selects and then tests new features."""

    findings: Findings
    breeding: int
    """The number of leading rows on which expressions are evolved. The remaining rows select among them."""
    breeds: bool
    """True to evolve candidates from parents, and False to draw every candidate at random."""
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
            residuals = Residuals.of(data, data.prior + self.trust * (predictions - data.prior))
            result, chosen = self._features(findings, evaluator, residuals, context)
            if chosen:
                result = confirmed(result, chosen, evaluator, replace(context, seed=0))
        return result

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
            proxy_predictions, uses = fit_proxy(rows, proxy_folds(data, context), PROXY_ROUNDS, context)
            merits = uses[: len(data.columns)] / (uses.sum() or 1) + (
                0 if findings.merits is None else findings.merits
            )
            findings = replace(
                findings, proxy_predictions=proxy_predictions, merits=merits, test_at_proxy_fit=now
            )
        return replace(
            findings, terminals=findings.terminals or inventory_of(data), record=deepcopy(findings.record)
        )

    def _features(
        self, findings: Findings, evaluator: Evaluator, residuals: Residuals, context: FitContext
    ) -> tuple[RoundResult, list[Expression]]:
        """Evolve features that explain the residuals, and return the result so far and the features selected
        for testing.
        """
        assert findings.merits is not None
        known = [*findings.confirmed, *findings.undecided, *findings.refused]
        screen = Screen(evaluator, residuals, self.breeding, context.rng)
        screen.discount(known)
        grammar = Grammar(findings.terminals, findings.merits, evaluator, random.Random(context.seed))
        grammar.lean_to(self.payoffs)
        language = FeatureLanguage(grammar)
        population = Population(RESIDUALS, language, screen.gains, findings.record, self.breeds, context.rng)
        population.admit(findings.members)
        until = min(context.deadline, time.monotonic() + self.seconds)
        for _ in range(RESIDUALS.generations):
            population.advance(findings.confirmed)
            if time.monotonic() > until:
                break
        members = population.members
        # A member may overfit the breeding rows, so its simpler variants compete on the choosing rows too.
        plainer = (bare(own) for each in members[:_SIMPLIFIED] for own in simpler(each))
        offered = [
            each for each in dict.fromkeys([*members, *plainer]) if language.allows(each) and each not in known
        ]
        # Choosing takes each feature's effect out of its screen, so the weights are fitted on another.
        on_all_rows = Screen(evaluator, residuals, len(evaluator.data), context.rng)
        on_all_rows.discount(known)
        chosen: list[Expression] = []
        for feature in islice(screen.chosen(offered, _CHOSEN_CERTAINTY, RESIDUALS.discount), _MOST_CHOSEN):
            fitted = with_fitted_weights(feature, on_all_rows.gains, evaluator.spread, language.allows)
            if fitted not in (*known, *chosen):
                chosen.append(fitted)
                on_all_rows.discount([fitted])
        return RoundResult(replace(findings, members=tuple(members)), len(population.fitness)), chosen


def confirmed(
    result: RoundResult, chosen: list[Expression], evaluator: Evaluator, context: FitContext
) -> RoundResult:
    """Test the chosen features together with the confirmed ones on held-out rows, and return the updated
    result.

    If the set fails, it is tested once more without its new target encodings.
    """
    findings = result.findings
    before = findings.test or tested(evaluator, findings.confirmed, context)
    findings = replace(findings, test=before, test_at_proxy_fit=findings.test_at_proxy_fit or before)
    like = evaluator.data.prior[None] if findings.proxy_predictions is None else findings.proxy_predictions
    constant = constant_test(evaluator.data, like)
    new = [*findings.undecided, *chosen]
    plain = [each for each in new if each.name != "target"]
    offers = [new, plain] if 0 < len(plain) < len(new) else [new]
    undecided: list[Expression] = []
    for count, offer in enumerate(offers, 1):
        after = tested(evaluator, sorted({*findings.confirmed, *offer}), context)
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
