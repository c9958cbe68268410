"""What features bring on one table, for the knowledge base: in all, and by kind of expression."""

import math
from collections import Counter
from collections.abc import Sequence

from evolution.features.rounds import Breeder
from evolution.features.rows import FeatureRows
from game.context import FitContext
from game.dataset import Dataset
from game.expressions.expression import COLUMN, Expression

_ROUNDS = 6
_KINDS = {
    "target": "target",
    **dict.fromkeys(("mean", "std", "rank"), "within"),
    **{name: name for name in ("count", "distinct", "distance", "gaps", "equal")},
    "mod": "digits",
}
"""The grammar's kind of draw that brings in each primitive. The others come with arithmetic."""


def bred(data: Dataset, rows: FeatureRows) -> tuple[tuple[Expression, ...], float]:
    """Return the features that a few rounds confirm, and the share of a booster's loss that they take away.

    `data` has the searched rows, and the confirming ones as its eval set.
    """
    breeder = Breeder(rows, data.shape, breeds=True, patience=1)
    while breeder.rounds < _ROUNDS and (own := breeder.ask(math.inf)):
        breeder.tell(own.run(data, FitContext(seed=breeder.rounds, keep_rows=False)))
    return breeder.findings.confirmed, 1 - breeder.left


def kind_of(expression: Expression) -> str:
    """Return the kind of draw that an expression most likely descends from."""
    if kind := next((_KINDS[part.name] for part in expression.walk() if part.name in _KINDS), None):
        return kind
    if (count := len(expression.columns)) <= 2:
        return "pair"
    return "set" if sum(each.name == COLUMN for each in expression.operands) == count else "tree"


def by_kind(features: Sequence[Expression], gain: float) -> dict[str, float]:
    """Return the gain, shared among the kinds of the features that brought it."""
    return {kind: gain * count / len(features) for kind, count in Counter(map(kind_of, features)).items()}
