"""The rounds that measure the held-out loss that features and aggregates save."""

from dataclasses import dataclass, replace

import numpy as np

from evolution.features.confirming import tested
from evolution.features.elimination import Elimination
from evolution.features.findings import Findings, RoundResult
from evolution.features.savings import column_savings
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression

_MOST_AGGREGATES = 15
_MOST_OVERRUN = 4.0
_ALWAYS_AFFORDABLE = 2.0
"""Features are not measured if that takes `_MOST_OVERRUN` times the round's seconds, and over this many.

Many features for many classes would take most of a short fit, even on the fewest rows.
"""
_MISSED_SHARE, _MISSED_CERTAINTY = 0.01, 1.5
"""Dropped features are missed if they take this share off the loss on all rows, by so many standard errors."""


@dataclass(frozen=True, eq=False)
class FeatureWeighing:
    """A round that reduces the confirmed features to those that trials may use. It takes about `seconds`."""

    findings: Findings
    seconds: float

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        findings = self.findings.taken_on_trust()
        merits = np.ones(len(data.columns)) if findings.merits is None else findings.merits
        with np.errstate(all="ignore"):
            evaluator = Evaluator(data, context)
            elimination = Elimination(evaluator, findings.useful, merits, self.seconds, context)
            if elimination.seconds > max(_MOST_OVERRUN * self.seconds, _ALWAYS_AFFORDABLE):
                return RoundResult(findings)
            savings = elimination.savings()
            useful = tuple(sorted(savings, key=lambda each: -savings[each].share))
            if not elimination.has_all_rows and _misses_features(useful, findings, evaluator, context):
                useful = findings.useful
        if context.out_of_time:  # A fit that was cut short shows nothing.
            return RoundResult(findings)
        by_text = {each.text: saving for each, saving in savings.items()}
        return RoundResult(replace(findings, useful=useful, savings={**findings.savings, **by_text}))


def _misses_features(
    kept: tuple[Expression, ...], findings: Findings, evaluator: Evaluator, context: FitContext
) -> bool:
    """Return whether a booster on all rows clearly misses the features that a sample of the rows has dropped.

    Many small savings can be invisible on a thousand rows, and add up to much on ten thousand.
    """
    if findings.test is None or {*kept} == {*findings.useful}:
        return False
    share, certainty = findings.test.gain_over(tested(evaluator, sorted(kept), replace(context, seed=0)))
    return share > _MISSED_SHARE and certainty > _MISSED_CERTAINTY


@dataclass(frozen=True, eq=False)
class AggregateWeighing:
    """A round that measures the most used of the named columns, which are aggregates of related tables."""

    findings: Findings
    seconds: float
    names: tuple[str, ...]
    rows: np.ndarray
    """The positions, among the confirming rows, of those that had no part in choosing the aggregates."""

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        assert data.eval_set
        data = replace(data, eval_set=data.eval_set.take(self.rows))
        savings = column_savings(data, self.names, _MOST_AGGREGATES, self.seconds, context)
        if context.out_of_time:
            return RoundResult(self.findings)
        return RoundResult(replace(self.findings, savings={**self.findings.savings, **savings}))
