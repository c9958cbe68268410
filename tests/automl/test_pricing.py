"""A member, a helper and a fold model each have to earn their microseconds."""

from itertools import product

import numpy as np
import pytest
from generated import dataset, fitted, numeric

from automl.ensemble.allocation import model_counts
from automl.ensemble.pricing import profitable_weights
from automl.validation.scorer import Scorer
from ensemble_selection.second_layer import fit_layer
from game.fitted.row_cost import row_cost
from game.metrics import all_metrics

RNG = np.random.default_rng(0)
TRUTH = RNG.normal(size=20_000)
LIBRARY = [(TRUTH + RNG.normal(size=len(TRUTH)))[:, None] for _ in range(2)]
SCORER = Scorer.on(numeric(TRUTH[:, None], TRUTH), all_metrics()["rmse"])


@pytest.mark.parametrize(("price", "expected"), [(0.9, [0.5, 0.5]), (1.1, [1, 0])])
def test_a_member_that_halves_the_squared_error_is_worth_all_that_is_left(price, expected):
    assert profitable_weights(SCORER, LIBRARY, np.array([0.5, 0.5]), np.array([0, price])).tolist() == expected


def test_a_member_is_not_dropped_because_another_was_lucky_on_the_held_out_rows():
    library = [TRUTH[:, None] + (LIBRARY[0] - TRUTH[:, None]) * 0.55, LIBRARY[1]]
    assert SCORER.surrogate_loss(library[0]) < SCORER.surrogate_loss(np.mean(library, axis=0))
    assert profitable_weights(SCORER, library, np.array([0.5, 0.5]), np.array([0, 0.01])).tolist() == [0.5, 0.5]


def test_a_model_four_times_as_expensive_is_kept_half_as_often():
    counts = model_counts({"cheap": 1, "costly": 1}, {"cheap": [1] * 200, "costly": [4] * 200}, price=1e-4)
    assert counts == {"cheap": 100, "costly": 50}


@pytest.mark.parametrize("seed", range(5))
def test_the_counts_are_the_best_trade_of_variance_for_cost(seed):
    variances, costs = np.random.default_rng(seed).uniform(0.1, 1, size=(2, 3))
    best = min(
        product(range(1, 7), repeat=3), key=lambda counts: sum(variances / counts + 0.05 * costs * counts)
    )
    offered = {member: [cost] * 6 for member, cost in enumerate(costs)}
    assert tuple(model_counts(dict(enumerate(variances)), offered, price=0.05).values()) == best


@pytest.mark.parametrize(("limit", "expected"), [(1, (1, 1)), (6, (1, 2)), (9, (2, 1)), (99, (3, 3))])
def test_a_limit_is_spent_where_it_helps_most_and_every_member_has_a_model(limit, expected):
    counts = model_counts({"heavy": 1, "light": 0.01}, {"heavy": [4] * 3, "light": [1] * 3}, 0, limit)
    assert tuple(counts.values()) == expected


@pytest.mark.parametrize(("price", "is_taken"), [(0.13, True), (0.2, False)])
def test_a_helper_that_takes_away_a_sixth_of_the_loss_is_worth_no_more(price, is_taken):
    """Shrinking alone leaves a half, and with the second model a third."""
    shares, offered, prices = np.array([1.0, 0]), np.ones(2, bool), np.array([0, price])
    layer = fit_layer(LIBRARY, shares, offered, TRUTH, np.ones(len(TRUTH)), prices)
    assert bool(layer and layer.coefficients[1]) == is_taken


@pytest.mark.parametrize("template", ["RandomForest(trees={})", "NN(width={}, epochs=2)", "Bagging{{{}x GLM}}"])
def test_a_larger_model_costs_more(template):
    small, large = (row_cost(fitted(template.format(size), dataset("binary"))) for size in (8, 64))
    assert 0 < small < large
