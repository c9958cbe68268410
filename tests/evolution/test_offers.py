"""Templates that join the portfolio by a rule."""

from evolution.offers import Offer, with_offers
from game.shape import Shape

NARROW = Shape(rows=200, numbers=5, categories=0, levels=0, classes=2, lowest_target=0)
WIDE = Shape(rows=200, numbers=5000, categories=0, levels=0, classes=2, lowest_target=0)
LEARNED = ["GBM", "NN", "SVM"]


def for_wide_tables(shape):
    if shape.columns < shape.rows:
        return []
    return [Offer("KNN", 99), Offer("GLM", 0), Offer("GAM", 0), Offer("SVM", 1)]


def test_offers_take_their_places_and_no_template_comes_twice():
    assert with_offers(LEARNED, WIDE, [for_wide_tables]) == ["GLM", "GAM", "GBM", "SVM", "NN", "KNN"]


def test_a_table_that_no_rule_suits_keeps_its_portfolio():
    assert with_offers(LEARNED, NARROW, [for_wide_tables]) == LEARNED
