import numpy as np
import pytest

from evolution.credit import Credit
from evolution.space import drawn_places
from evolution.trial import Trial
from evolution.variation import _grafted, _with_more_effort, onward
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


def test_a_child_goes_on_the_way_that_its_parent_came():
    earlier, tree = (parse(f"PCA{{GBM(leaves={n}, columns={c}, l2=1)}}") for n, c in [(10, 0.5), (20, 0.8)])
    assert onward(tree, earlier) == parse("PCA{GBM(leaves=40, columns=1.0, l2=1)}")
    assert onward(tree, parse("PCA{NN}")) == tree


@pytest.mark.parametrize("seed", range(4))
def test_more_effort_reaches_every_leaf_and_only_adds(seed):
    booster, network, linear = _with_more_effort(
        parse("Bagging{GBM, NN, GLM}"), np.random.default_rng(seed)
    ).children
    assert booster["rate"] < 0.05
    assert network.get("width", 128) * network.get("layers", 2) > 256
    assert linear == parse("GLM")


def test_places_are_drawn_by_their_odds():
    rng = np.random.default_rng(0)
    draws = np.array([drawn_places([1, 3, 6], 2, rng) for _ in range(3000)])
    np.testing.assert_allclose(np.bincount(draws[:, 0]) / 3000, [0.1, 0.3, 0.6], atol=0.03)
    assert (draws[:, 0] != draws[:, 1]).all()


def test_an_operator_is_drawn_for_what_it_earns_per_cost():
    credit, rng = Credit(), np.random.default_rng(0)
    for operator, weight, cost in [("paying", 0.05, 1), ("costly", 0.05, 4), ("barren", 0, 1)] * 10:
        credit.add(operator, child := Trial(parse("GLM"), "evolved", cost=cost))
        credit.weights |= {child: weight} if weight else {}
    drawn = [credit.drawn(dict.fromkeys(("paying", "costly", "barren"), 1), rng) for _ in range(400)]
    assert drawn.count("paying") > 1.5 * drawn.count("costly") > 1.5 * drawn.count("barren") > 0
    assert credit.factor("untried") == 1
