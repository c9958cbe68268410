"""Templates that join the portfolio by a rule, and not by the knowledge base's measurements.

The knowledge base can only recommend what it has measured, on tables like those that it knows. A rule covers
the rest: a shape of table that the known ones lack, or a learner that a user's knowledge file has never seen.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from evolution.wide import WIDE_TEMPLATES
from game.shape import MANY_LEVELS, Shape

_FEW_COLUMNS = 12
_LATER_PLACE = 8


@dataclass(frozen=True)
class Offer:
    text: str
    """The template, in the usual notation."""
    place: int
    """How many of the knowledge base's templates come before it. With 0, a search tries it first."""


Rule = Callable[[Shape], Iterable[Offer]]
"""A function that returns its offers for a table of this shape, and none for a table that they do not suit."""


def wide_offers(shape: Shape) -> list[Offer]:
    """Offer the templates for wide tables: all first on a very wide one, and else in turns with the others."""
    if not shape.is_wide:
        return []
    return [Offer(text, 0 if shape.is_very_wide else turn) for turn, text in enumerate(WIDE_TEMPLATES)]


def crossed_key_offers(shape: Shape) -> list[Offer]:
    """Offer latent factors. If there are other columns, a booster on the residuals uses those.

    They come first on a table of little else than its keys. Beside many other columns they seldom win, and
    would take a short run's time from the learners that do.
    """
    if not shape.has_crossed_keys:
        return []
    first = 0 if shape.columns <= _FEW_COLUMNS else _LATER_PLACE
    offers = [Offer("Factors", place=first)]
    if shape.columns > 2:
        booster = f"TargetEncode(above={MANY_LEVELS}){{GBM(leaves=16, rate=0.15, min_leaf=40)}}"
        offers.append(Offer(f"Residual{{Factors(pairs=1), {booster}}}", place=first + 2))
    return offers


RULES: tuple[Rule, ...] = (wide_offers, crossed_key_offers)


def with_offers(texts: Sequence[str], shape: Shape, rules: Sequence[Rule] = RULES) -> list[str]:
    """Return the knowledge base's portfolio with the rules' offers put in at their places.

    Offers for the same place keep their order. A template that occurs twice keeps its earlier place.
    """
    offers = [offer for rule in rules for offer in rule(shape)]
    learned = [Offer(text, place) for place, text in enumerate(texts)]
    ordered = sorted([*offers, *learned], key=lambda offer: offer.place)
    return list(dict.fromkeys(offer.text for offer in ordered))
