"""Learners under a deviance: their predictions are positive, and their totals balance."""

from functools import partial

import numpy as np
import pytest
from generated import fitted, numeric
from sklearn.metrics import mean_poisson_deviance

from ensemble_selection import caruana_weights
from ensemble_selection.second_layer import fit_layer
from ensemble_selection.shrunk import shrunk_weights
from game.losses import TweedieDeviance

POISSON = TweedieDeviance(1)
RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 8))
RATES = 0.1 * np.exp(0.8 * X[:, 0] + 0.5 * np.abs(X[:, 1]))
CLAIMS = RNG.poisson(RATES).astype(float)
COSTS = RNG.gamma(0.7 * CLAIMS, 500)
NEW = RNG.normal(size=(2000, 8))
NEW_RATES = 0.1 * np.exp(0.8 * NEW[:, 0] + 0.5 * np.abs(NEW[:, 1]))


@pytest.mark.parametrize(
    "text",
    ["GLM", "Additive", "Effects(order=1)", "TwoPart{GLM, GLM}", "Residual{GLM, GBM}", "GBM", "NN(width=8)"],
)
def test_a_tweedie_fit_balances_its_training_rows(text):
    data = numeric(X, COSTS, objective=TweedieDeviance(1.5), eval_set=numeric(X[:500] + 0.1, COSTS[:500]))
    assert fitted(text, data).predict(X).sum() == pytest.approx(COSTS.sum(), rel=1e-4)


@pytest.mark.parametrize(
    "text",
    ["GLM(family=gaussian)", "GBM(loss=squared)", "SVM(landmarks=30)", "KNN", "DecisionTree", "LogTarget{GLM}"],
)
def test_a_learner_without_a_log_link_stays_above_zero(text):
    model = fitted(text, numeric(X[:600], CLAIMS[:600], objective=POISSON))
    assert model.predict(3 * NEW[:300]).min() > 0.01 * CLAIMS.mean()


def test_learned_penalties_beat_a_fixed_one_where_most_columns_are_noise():
    data = numeric(X, CLAIMS, objective=POISSON)
    learned, fixed = (
        mean_poisson_deviance(NEW_RATES, fitted(text, data).predict(NEW)[:, 0]) for text in ("Additive", "GAM")
    )
    assert learned < 0.75 * fixed


def test_the_second_layer_multiplies_towards_the_truth_and_keeps_the_total():
    rng = np.random.default_rng(1)
    seen, missed = 0.5 * rng.normal(size=(2, 6000, 1))
    truth = np.exp(seen + missed)
    library = [np.exp(seen + share * missed + (1 - share**2) / 8) for share in (2 / 3, 0)]
    target = rng.poisson(truth[:, 0])
    layer = fit_layer(library, np.array([1.0, 0]), np.ones(2, bool), target, np.ones(6000), 0, POISSON)
    corrected = layer.applied(library[0], library)
    assert mean_poisson_deviance(truth, corrected) < 0.2 * mean_poisson_deviance(truth, library[0])
    assert corrected.sum() == pytest.approx(library[0].sum())
    np.testing.assert_allclose(layer.applied(7 * library[0], [7 * each for each in library]), 7 * corrected)


def weights_of(library, target):
    constant_loss = mean_poisson_deviance(target, np.full(len(target), target.mean()))
    return shrunk_weights(
        library, target, np.ones(len(target)), POISSON, constant_loss, partial(caruana_weights, size=30)
    )


def test_models_that_the_rows_cannot_tell_apart_share_the_weight():
    library = RATES * np.exp(0.05 * np.random.default_rng(2).normal(size=(6, len(RATES))))
    assert weights_of(library, CLAIMS).min() > 0.1


def test_a_clearly_better_model_keeps_the_weight():
    rng = np.random.default_rng(2)
    library = np.vstack([100 * RATES, 100 * RATES * np.exp(0.5 * rng.normal(size=(5, len(RATES))))])
    assert weights_of(library, rng.poisson(100 * RATES))[0] > 0.9


def test_codes_in_no_useful_order_get_an_effect_each():
    rng = np.random.default_rng(0)
    zones = rng.integers(20, size=4000)
    rates = np.exp(rng.normal(0, 0.7, 20))[zones]
    values = zones[:, None].astype(float)
    data = numeric(values, rng.poisson(rates).astype(float), objective=POISSON)
    with_codes, as_a_curve = (
        mean_poisson_deviance(rates, fitted(text, data).predict(values)[:, 0])
        for text in ("Additive", "Additive(codes=0)")
    )
    assert with_codes < 0.2 * as_a_curve
