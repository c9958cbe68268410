import numpy as np
import pytest
from generated import dataset, fitted

from evolution.credit import Credit
from evolution.space import Space, chosen_nodes, drawn_places
from evolution.trial import Trial, TrialResult
from evolution.variation import Variation, _with_more_effort, reseeded
from game import parse

SHAPE = dataset("regression").shape


def children(name, tree, partner):
    variation = Variation(Space(SHAPE, chosen_nodes(None, SHAPE)), np.random.default_rng(0))
    operators = variation.operators(parse(tree), parse(partner), SHAPE, 3)
    return {
        change()
        for own, (chance, change) in operators.items()
        if chance and name in (own, None)
        for _ in range(9)
    }


@pytest.mark.parametrize(
    ("tree", "partner", "expected"),
    [
        ("NN", "Features(a / b){GBM}", {"Features(a / b){NN}"}),
        ("Features(a / b){GBM}", "NN", {"Features(a / b){NN}"}),
        ("Features(a / b){NN}", "Features(a * c){GBM}", {"Features(a * c){NN}", "Features(a * c, a / b){NN}"}),
    ],
)
def test_feature_sets_and_learners_are_crossed(tree, partner, expected):
    assert children("features", tree, partner) == set(map(parse, expected))


def test_features_stay_outermost_whatever_changes():
    made = children(None, "Features(a / b){Residual{GLM, GBM}}", "Features(a / b){PCA{NN}}")
    assert len(made) > 20 and {sum(bool(part.features) for part in each.walk()) for each in made} == {1}
    assert {str(each.features) for each in made} == {"(a / b,)"}


def test_the_control_changes_the_seed_and_nothing_else():
    data, rng = dataset("regression"), np.random.default_rng(0)
    for text, is_seeded in ("Features(a / b){GLM}", False), ("Features(a / b){GBM(rounds=9)}", True):
        pair = parse(text), reseeded(reseeded(parse(text), rng), rng)
        one, other = (fitted(str(each), data).predict(data.values) for each in pair)
        assert np.allclose(one, other) != is_seeded and pair[1].depth == 3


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
    for operator, gain, cost in [("paying", 0.05, 1), ("costly", 0.05, 4), ("barren", 0, 1)] * 10:
        result = TrialResult(stage_losses=(1, 1), gain=gain)
        credit.add(operator, Trial(parse("GLM"), "evolved", cost=cost, result=result))
        credit.add("barren", Trial(parse("GLM"), "evolved", result=TrialResult(stage_losses=(1,), gain=0.5)))
    drawn = [credit.drawn(dict.fromkeys(("paying", "costly", "barren"), 1), rng) for _ in range(400)]
    assert drawn.count("paying") > 1.5 * drawn.count("costly") > 1.5 * drawn.count("barren") > 0
    assert set(credit.factors()) == {"paying", "costly", "barren"}
