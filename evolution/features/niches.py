"""The settings of a population of expressions."""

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
    children: int = 250
    """The number of candidate expressions that are made in each generation."""


RESIDUALS = Niche("errors", generations=6, size=80, price=0.5, discount=0.04, most_alike=2, most_share=0.3)
"""The settings for evolving features that explain the residuals of the current model."""
