"""Measuring for the knowledge base how much evolved features help on one table, in all and by kind of
expression.
"""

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
    **dict.fromkeys(("lag", "recent", "seasonal", "trend"), "past"),
}
"""For each primitive, the kind of random expression in the grammar that introduces it. Primitives that are not
listed come from arithmetic.
"""


def bred(data: Dataset, rows: FeatureRows) -> tuple[tuple[Expression, ...], float]:
    """Run a short feature search, and return the confirmed features and the relative drop in a booster's loss.

    `data` holds the rows to search on, and its eval set holds the rows on which features are confirmed.
    """
    breeder = Breeder(rows, data.shape, breeds=True, patience=1)
    while breeder.rounds < _ROUNDS and (own := breeder.ask(math.inf)):
        breeder.tell(own.run(data, FitContext(seed=breeder.rounds, keep_rows=False)))
    return breeder.findings.confirmed, 1 - breeder.left


def kind_of(expression: Expression) -> str:
    """Return the name of the grammar's kind of random expression that `expression` most likely evolved from."""
    if kind := next((_KINDS[part.name] for part in expression.walk() if part.name in _KINDS), None):
        return kind
    if (count := len(expression.columns)) <= 2:
        return "pair"
    return "set" if sum(each.name == COLUMN for each in expression.operands) == count else "tree"


def by_kind(features: Sequence[Expression], gain: float) -> dict[str, float]:
    """Split `gain` equally among the features, and return the sum for each kind of expression."""
    return {kind: gain * count / len(features) for kind, count in Counter(map(kind_of, features)).items()}
