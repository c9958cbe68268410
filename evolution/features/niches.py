"""The two goals that expressions are evolved for, explaining residuals or the whole target, and
their settings."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Niche:
    """The settings of one population of expressions: its size, its complexity penalty and its limits for
    diversity.
    """

    name: str
    generations: int
    size: int
    price: float
    """The penalty, in nats, that is subtracted from an expression's fitness for each unit of its size."""
    discount: float
    """The share by which an expression's gain is reduced for each unit of its size."""
    most_alike: int
    """The largest number of members that may read exactly the same set of columns."""
    most_share: float
    """The approximate largest share of the population that may read any one column."""
    ways: frozenset[str] | None = None
    """The names of the kinds of random expression and of the variation operators that may be used; None allows
    all.
    """
    children: int = 250
    """The number of candidate expressions that are made in each generation."""


RESIDUALS = Niche("errors", generations=6, size=80, price=0.5, discount=0.04, most_alike=2, most_share=0.3)
"""The settings for evolving features that explain the residuals of the current model."""
_ARITHMETIC = frozenset(
    {
        "pair",
        "tree",
        "extend",
        "column",
        "operation",
        "constant",
        "regraft",
        "bend",
        "join",
        "cross",
        "shrink",
        "regrow",
    }
)
FORMULAS = Niche(
    "formulas", generations=12, size=30, price=3, discount=0.012, most_alike=6, most_share=1, ways=_ARITHMETIC
)
"""The settings for symbolic regression: evolving one arithmetic formula that explains the whole target."""
