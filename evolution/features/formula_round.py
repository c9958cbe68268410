"""The search for a formula within an ordinary fit.

It sees only the rows that the feature search sees. So its formula can join the ensemble as learners with
searched features do, and the same held-out rows say how close it comes to the model.
"""

import time
from dataclasses import dataclass, replace

import numpy as np

from evolution.features.confirming import constant_test, held_out_losses, tested
from evolution.features.findings import Findings, FoundFormula, RoundResult
from evolution.features.language import is_allowed
from evolution.features.round import confirmed
from evolution.formulas.front import Member
from evolution.formulas.search import Limits, search_formulas
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.expressions.algebra import applied, bare, product_of, terms_of
from game.expressions.expression import Expression
from game.expressions.size import EXPOSURE_SIZE
from game.formulas.template import formula_template
from game.formulas.writing import written
from game.ranks import mean_ranks

_PATIENCE = 1.3
"""With a time limit, the search is stopped at this multiple of its modelled seconds."""
_LAW_LIKE = 0.25
"""A table may follow a law if a formula leaves less than this share of a constant's loss."""
_NEAR = 1.5
"""A formula serves as a feature if its loss is less than this multiple of the proxy model's."""
_AS_GOOD = 1.03
"""A part of a formula stands for the whole if it leaves at most this multiple of the variance of the ranks."""


@dataclass(frozen=True, eq=False)
class FormulaRound:
    """A round that searches for one formula, and hands its parts to the feature search."""

    findings: Findings
    limits: Limits
    is_timed: bool
    makes_features: bool

    def run(self, data: Dataset, context: FitContext) -> RoundResult:
        """Run the round. `data` holds the rows to search on, and its eval set those that judge the formula."""
        deadline = context.deadline
        if self.is_timed:
            deadline = min(deadline, time.monotonic() + _PATIENCE * self.limits.seconds)
        limits = self.limits
        if data.divisors is not None:
            limits = replace(limits, max_size=max(1, limits.max_size - EXPOSURE_SIZE))
        with np.errstate(all="ignore"):
            member = search_formulas(replace(data, eval_set=None), limits, context.seed, deadline).chosen
            found = _judged(member, data, context) if member.reads_columns else None
            earlier = self.findings.formula
            if found is None or (earlier and earlier.unexplained <= found.unexplained):
                return RoundResult(self.findings)
            findings = replace(self.findings, formula=found)
            if not self.makes_features or len(member.scores) > 1:
                return RoundResult(findings)
            return _as_feature(member.scores[0], findings, Evaluator(data, context), replace(context, seed=0))


def _judged(member: Member, data: Dataset, context: FitContext) -> FoundFormula | None:
    """Return a formula with its predictions for the eval set, or None if some of them are not finite."""
    assert data.eval_set
    template = formula_template(written(member.scores, member.link, data.columns))
    fitted = context.fit_child(template.with_parameters(fit=False), data)
    predictions = fitted.predict(data.eval_set.values)
    if not np.isfinite(predictions).all():
        return None
    constant_loss = constant_test(data, predictions).losses.sum() or 1.0
    found = FoundFormula(
        template, predictions, held_out_losses(data.eval_set, predictions).sum() / constant_loss
    )
    if found.unexplained > _LAW_LIKE:
        return found
    by_proxy = tested(Evaluator(data, context), (), context).losses.sum()
    return replace(found, unexplained_by_proxy=by_proxy / constant_loss)


def _as_feature(
    score: Expression, findings: Findings, evaluator: Evaluator, context: FitContext
) -> RoundResult:
    """Seed the feature search with a formula's parts. If the formula is good, test its core as a feature."""
    formula = findings.formula
    assert formula
    parts = sorted({each for part in score.walk() if (each := _feature_of(part, evaluator))})
    findings = replace(findings, members=(*findings.members, *parts))
    is_near = formula.unexplained < _NEAR * formula.unexplained_by_proxy
    core = _core(parts, evaluator) if parts and is_near else None
    if core is None or core in (*findings.confirmed, *findings.refused):
        return RoundResult(findings)
    return confirmed(RoundResult(findings), [core], evaluator, context)


def _feature_of(part: Expression, evaluator: Evaluator) -> Expression | None:
    """Return a part of a formula as a feature, or None if it cannot be one, as a test of a category."""
    if not (part.operands and evaluator.columns.admits(part)):
        return None
    feature = _without_logarithms(bare(_canonical(part)))
    return feature if is_allowed(feature) and evaluator.columns.admits(feature) else None


def _canonical(part: Expression) -> Expression:
    return applied(part.name, *map(_canonical, part.operands)) if part.operands else part


def _without_logarithms(feature: Expression) -> Expression:
    """Return `log(a) - log(b)` and the like as `a / b`, which orders the rows in the same way."""
    terms = terms_of([(1, feature)])
    if all(term.name == "log" and abs(factor) == 1 for factor, term in terms):
        return bare(product_of([(term.operands[0], int(factor)) for factor, term in terms]))
    return feature


def _core(parts: list[Expression], evaluator: Evaluator) -> Expression:
    """Return the first of the parts that orders the rows about as well as any does.

    A learner fits any monotone curve by itself, so a feature needs only what is inside that curve.
    """
    target = mean_ranks(evaluator.data.target)
    ranks = (mean_ranks(np.fmin(evaluator.values(each), np.inf)) for each in parts)
    left = 1 - np.nan_to_num([np.corrcoef(own, target)[0, 1] for own in ranks]) ** 2
    return parts[int(np.argmax(left <= _AS_GOOD * left.min()))]
