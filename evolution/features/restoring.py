"""Brings back the dropped features that a booster misses.

Elimination judges by an additive model, which cannot see a feature that helps only in combination with a column
or with another feature. A booster can, but is slower. So this check is a round of its own, which runs beside
the features' first trial and does not delay it.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from evolution.features.confirming import Tested, tested
from evolution.features.findings import Findings, RoundResult
from evolution.features.savings import Saving
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression

_MISSED_SHARE, _MISSED_CERTAINTY = 0.01, 2.0
"""A booster misses the dropped features if they save this share of its loss, by so many standard errors."""
_LEAST_CERTAINTY = 1.0
"""The standard errors that a feature has to save in order to come back."""


@dataclass(frozen=True, eq=False)
class Restoring:
    """A round that compares a booster on the useful features with one on all the confirmed features.

    Its result's gain is the relative drop in loss that the restored features bring.
    """

    findings: Findings
    dropped: tuple[Expression, ...]
    """The confirmed features that are not among the useful ones, the most used by the booster first."""

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        with np.errstate(all="ignore"):
            boosters = _Boosters(Evaluator(data, context), self.findings.useful, context)
            with_all = self.findings.test or boosters.tested(self.dropped)
            savings = boosters.savings(boosters.fewest_like(with_all, self.dropped))
        if not savings or context.out_of_time:  # A fit that was cut short shows nothing.
            return RoundResult(self.findings)
        findings = replace(
            self.findings,
            useful=(*self.findings.useful, *savings),
            restored=(*self.findings.restored, *savings),
            savings={**self.findings.savings, **{each.text: saving for each, saving in savings.items()}},
        )
        gain, _ = boosters.tested(savings).gain_over(boosters.tested([]))
        return RoundResult(findings, gain=max(gain, 0.0))


class _Boosters:
    """Fits boosters on the kept features and some added ones, each set only once."""

    def __init__(self, evaluator: Evaluator, kept: Sequence[Expression], context: FitContext) -> None:
        self._evaluator = evaluator
        self._kept = kept
        # All boosters have the seed of the confirming test, so that they differ only in their features.
        self._context = replace(context, seed=0)
        self._tests: dict[frozenset[Expression], Tested] = {}

    def tested(self, added: Iterable[Expression]) -> Tested:
        features = frozenset([*self._kept, *added])
        if features not in self._tests:
            self._tests[features] = tested(self._evaluator, sorted(features), self._context)
        return self._tests[features]

    def fewest_like(self, with_all: Tested, dropped: Sequence[Expression]) -> Sequence[Expression]:
        """Return the first 0, 1, 2, 4, ... dropped features, as soon as a booster does not miss the rest."""
        count = 0
        while count < len(dropped) and not self._context.out_of_time:
            missed = self._saving(with_all, self.tested(dropped[:count]))
            if missed.share < _MISSED_SHARE or not missed.exceeds(_MISSED_CERTAINTY):
                break
            count = max(1, 2 * count)
        return dropped[:count]

    def savings(self, added: Sequence[Expression]) -> dict[Expression, Saving]:
        """Return those of the added features that save loss, with their savings.

        Each is left out in turn while the others stay, so two that need each other both show a saving.
        """
        savings: dict[Expression, Saving] = {}
        staying = set(added)
        for feature in reversed(added):
            if self._context.out_of_time:
                break
            saving = self._saving(self.tested(staying), self.tested(staying - {feature}))
            if saving.exceeds(_LEAST_CERTAINTY):
                savings[feature] = saving
            else:
                staying.remove(feature)
        return savings

    def _saving(self, with_them: Tested, without_them: Tested) -> Saving:
        return Saving.of(with_them.losses, without_them.losses, self._evaluator.data.loss)
