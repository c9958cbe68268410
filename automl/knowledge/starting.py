"""The warm start of a search, taken from the most similar tables in the knowledge base."""

from collections.abc import Mapping
from dataclasses import dataclass

from evolution.forecasts import in_time
from evolution.portfolio import narrowed, portfolio, within
from evolution.space import Space
from game.template import Template
from metafeatures.knowledge import Knowledge


@dataclass(frozen=True)
class WarmStart:
    portfolio: list[Template]
    space: Space
    """The search space in which templates beyond the portfolio are proposed."""
    payoffs: dict[str, float]
    """For each kind of evolved feature, the fraction of a boosted model's loss that it is expected to remove.
    """


def start_of(
    knowledge: Knowledge, metafeatures: Mapping[str, float], space: Space, narrows: bool = True
) -> WarmStart:
    """Return the warm start for a table: a portfolio of templates, a search space and the features' payoffs.

    With `narrows`, learners that the leading templates for similar tables do not use are removed from the
    space.
    """
    alike = knowledge.alike(metafeatures, space.shape)
    texts = alike.portfolio(lambda text: bool(within([text], space)))
    searched = narrowed(space, texts) if narrows else space
    return WarmStart(in_time(portfolio(texts, space, searched), space), searched, alike.payoffs)
