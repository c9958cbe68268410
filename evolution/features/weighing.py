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


@dataclass(frozen=True, eq=False)
class FeatureWeighing:
    """A round that reduces the confirmed features to those that trials may use. It takes about `seconds`."""

    findings: Findings
    seconds: float

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        findings = self.findings
        # What an earlier weighing has dropped or simplified does not come back.
        new = [each for each in findings.confirmed if each not in findings.weighed]
        features = list(dict.fromkeys([*findings.useful, *new]))
        merits = np.ones(len(data.columns)) if findings.merits is None else findings.merits
        with np.errstate(all="ignore"):
            savings = Elimination(Evaluator(data, context), features, merits, self.seconds, context).savings()
        findings = replace(findings, weighed=findings.weighed | {*new})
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
