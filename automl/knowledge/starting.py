"""The warm start of a search, taken from the most similar tables in the knowledge base."""

from collections.abc import Mapping
from dataclasses import dataclass

from automl.knowledge.file import shipped_knowledge
from evolution.forecasts import in_time
from evolution.offers import Offer, with_offers
from evolution.portfolio import narrowed, portfolio, within
from evolution.space import Space
from game.shape import Shape
from game.template import Template
from metafeatures.knowledge import Knowledge
from metafeatures.panels import PanelTraits, forecast_portfolio
from metafeatures.pool import FINE_BOOSTERS, PATIENT_NETWORKS, is_offered

_NETWORK_PLACES, _BOOSTER_PLACES = (8, 12), (10, 14)
_ROWS_FOR_FINE_BINS = 7000
"""On the folds of a smaller table, a booster uses few bins whatever its template says."""


@dataclass(frozen=True)
class WarmStart:
    portfolio: list[Template]
    space: Space
    """The search space in which templates beyond the portfolio are proposed."""
    payoffs: dict[str, float]
    """For each kind of evolved feature, the fraction of a boosted model's loss that it is expected to remove.
    """


def _offers_for_a_long_run(shape: Shape) -> list[Offer]:
    """Return templates that gain too little for their cost to lead a portfolio, but add to a good ensemble."""
    offers = list(map(Offer, PATIENT_NETWORKS, _NETWORK_PLACES))
    if shape.numbers and shape.rows >= _ROWS_FOR_FINE_BINS:
        offers += map(Offer, FINE_BOOSTERS, _BOOSTER_PLACES)
    return offers


def start_of(
    knowledge: Knowledge,
    metafeatures: Mapping[str, float],
    space: Space,
    narrows: bool = True,
    is_long: bool = False,
) -> WarmStart:
    """Return the warm start for a table: a portfolio of templates, a search space and the features' payoffs.

    With `narrows`, learners that the leading templates for similar tables do not use are removed from the
    space. With `is_long`, the portfolio also gets a few more expensive templates.
    """

    def allows(text: str) -> bool:
        return is_offered(text, is_long) and bool(within([text], space))

    alike = knowledge.alike(metafeatures, space.shape)
    texts = with_offers(alike.portfolio(allows), space.shape)
    searched = narrowed(space, texts) if narrows else space
    if is_long:
        texts = with_offers(texts, space.shape, [_offers_for_a_long_run])
    return WarmStart(in_time(portfolio(texts, space, searched), space), searched, alike.payoffs)


def forecasts_for(knowledge: Knowledge, traits: PanelTraits, space: Space) -> list[Template]:
    """Return the portfolio of forecasting templates for a table of series.

    A knowledge file that knows no panel, as none of an earlier release does, borrows the shipped ones.
    """
    known = knowledge if knowledge.panels else shipped_knowledge()
    is_absolute = space.shape.loss.degree == 1
    texts = forecast_portfolio(
        known.panels, known.forecast_pool, traits, is_absolute, lambda text: bool(within([text], space))
    )
    return within(texts, space)
