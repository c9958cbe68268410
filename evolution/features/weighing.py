"""The rounds that measure the held-out loss that features and aggregates save."""

from dataclasses import dataclass, replace

import numpy as np

from evolution.features.elimination import Elimination
from evolution.features.findings import Findings, RoundResult
from evolution.features.savings import column_savings
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator

_MOST_AGGREGATES = 15
_MOST_OVERRUN = 4.0
_ALWAYS_AFFORDABLE = 2.0
"""Features are not measured if that takes `_MOST_OVERRUN` times the round's seconds, and over this many.

Many features for many classes would take most of a short fit, even on the fewest rows.
"""


@dataclass(frozen=True, eq=False)
class FeatureWeighing:
    """A round that reduces the confirmed features to those that trials may use. It takes about `seconds`."""

    findings: Findings
    seconds: float

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        findings = self.findings.taken_on_trust()
        merits = np.ones(len(data.columns)) if findings.merits is None else findings.merits
        with np.errstate(all="ignore"):
            elimination = Elimination(Evaluator(data, context), findings.useful, merits, self.seconds, context)
            if elimination.seconds > max(_MOST_OVERRUN * self.seconds, _ALWAYS_AFFORDABLE):
                return RoundResult(findings)
            savings = elimination.savings()
        if context.out_of_time:  # A fit that was cut short shows nothing.
            return RoundResult(findings)
        useful = sorted(savings, key=lambda each: -savings[each].share)
        by_text = {each.text: saving for each, saving in savings.items()}
        return RoundResult(replace(findings, useful=tuple(useful), savings={**findings.savings, **by_text}))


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
