import numpy as np
import pytest

from evolution.credit import Credit
from evolution.trial import Trial
from evolution.variation import _grafted
from game import parse


@pytest.mark.parametrize(
    ("tree", "partner", "child"),
    [
        ("NN", "Arithmetic{GBM}", "Arithmetic{NN}"),
        ("Crosses{NN}", "LogTarget{Crosses(depth=1){GBM}}", "LogTarget{Crosses{NN}}"),
        ("Arithmetic(depth=3){NN}", "GBM", "Arithmetic(depth=3){GBM}"),
    ],
)
def test_a_graft_carries_feature_steps_over(tree, partner, child):
    assert _grafted(parse(tree), parse(partner)) == parse(child)


def test_an_operator_is_drawn_for_what_it_earns_per_cost():
    credit, rng = Credit(), np.random.default_rng(0)
    for operator, weight, cost in [("paying", 0.05, 1), ("costly", 0.05, 4), ("barren", 0, 1)] * 10:
        credit.add(operator, Trial(parse("GLM"), "evolved", weight=weight, cost=cost))
    drawn = [credit.drawn(dict.fromkeys(("paying", "costly", "barren"), 1), rng) for _ in range(400)]
    assert drawn.count("paying") > 1.5 * drawn.count("costly") > 1.5 * drawn.count("barren") > 0
    assert credit.factor("untried") == 1
