"""Gives the features that a round has confirmed, and the aggregates of related tables, their savings."""

from dataclasses import dataclass, replace

import numpy as np

from evolution.features.elimination import Elimination
from evolution.features.findings import Findings, RoundResult
from evolution.features.savings import Saving, SavingsMeter, plain_predictions
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.expression import Expression, column


def weighed(findings: Findings, data: Dataset, context: FitContext) -> Findings:
    """Return the findings with the confirmed features reduced to those that save loss, which trials get."""
    if not findings.has_unweighed:
        return findings
    merits = np.ones(len(data.columns)) if findings.merits is None else findings.merits
    with np.errstate(all="ignore"):
        plain = _plain_predictions(findings, data, context)
        savings = Elimination(Evaluator(data, context), findings.confirmed, merits, plain).savings()
    restored = tuple(each for each in findings.restored if each in findings.confirmed)
    savings = {each: saving for each, saving in savings.items() if each not in restored}
    useful = (*savings, *restored)
    return replace(
        findings,
        weighed=frozenset(findings.confirmed),
        useful=useful,
        unchecked=tuple(each for each in findings.confirmed if each not in useful),
        restored=restored,
        savings={**findings.savings, **{each.text: saving for each, saving in savings.items()}},
        plain_predictions=plain,
    )


def _plain_predictions(findings: Findings, data: Dataset, context: FitContext) -> np.ndarray:
    """Return a booster's predictions without features. Except after a resume, the rounds have made them."""
    if findings.plain_predictions is not None:
        return findings.plain_predictions
    test = findings.test_at_proxy_fit
    if findings.proxy_predictions is None or test is None or test.predictions is None or test.features:
        return plain_predictions(data, context)
    return np.vstack([findings.proxy_predictions, test.predictions])


@dataclass(frozen=True, eq=False)
class AggregateWeighing:
    """A round that measures the savings of the named columns, which are aggregates of related tables.

    Each is measured without the others. Most have close relatives, beside which even the best adds little.
    """

    findings: Findings
    names: tuple[str, ...]
    rows: np.ndarray
    """The positions, among the confirming rows, of those that had no part in choosing the aggregates."""

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        assert data.eval_set
        data = replace(data, eval_set=data.eval_set.take(self.rows))
        places = [place for place, each in enumerate(data.columns) if each.name in self.names]
        inputs = {
            each.name: Expression("target", column(each.name)) if each.levels else column(each.name)
            for each in data.columns
            if each.name in self.names
        }
        with np.errstate(all="ignore"):
            plain = plain_predictions(data, context, hidden=places)
            evaluator = Evaluator(data, context)
            savings: dict[str, Saving] = {}
            for name, each in inputs.items():
                if context.out_of_time:
                    break
                savings[name] = SavingsMeter(evaluator, [each], plain).saving([each])
        return RoundResult(replace(self.findings, savings={**self.findings.savings, **savings}))
