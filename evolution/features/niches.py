"""What populations of expressions are bred for."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Niche:
    """A niche says how its members are priced and kept diverse."""

    name: str
    generations: int
    size: int
    price: float
    """Each part of an expression costs so many nats."""
    discount: float
    """Each part also costs this share of the gain."""
    most_alike: int
    """At most so many members read the same set of columns."""
    most_share: float
    """About this share of the members, at most, have one column in common."""
    ways: frozenset[str] | None = None
    """These are the kinds of expression and the operators that it uses, if not all."""


RESIDUALS = Niche("errors", generations=6, size=80, price=0.5, discount=0.04, most_alike=2, most_share=0.3)
"""These explain what a model gets wrong."""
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
"""These explain the whole target. Networks come near a smooth formula, but cannot name it."""
