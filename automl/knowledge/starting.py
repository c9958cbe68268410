"""What a search starts from, as the tables most like its own have it."""

from collections.abc import Mapping
from dataclasses import dataclass

from evolution.forecasts import in_time
from evolution.portfolio import narrowed, portfolio, within
from evolution.space import Space
from game.template import Template
from metafeatures.knowledge import Knowledge


@dataclass(frozen=True)
class Start:
    portfolio: list[Template]
    space: Space
    """Further templates are searched for in this."""
    payoffs: dict[str, float]
    """Features of each kind are expected to take away this share of a booster's loss."""


def start_of(
    knowledge: Knowledge, metafeatures: Mapping[str, float], space: Space, narrows: bool = True
) -> Start:
    """Unless it `narrows`, the search keeps the leaves that earn nothing on alike tables."""
    alike = knowledge.alike(metafeatures, space.shape)
    texts = alike.portfolio(lambda text: bool(within([text], space)))
    searched = narrowed(space, texts) if narrows else space
    return Start(in_time(portfolio(texts, space, searched), space), searched, alike.payoffs)
