"""The user's metric reaches the learners, early stopping and the feature search."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from automl import AutoMLRegressor
from evolution.features.confirming import constant_test
from evolution.features.confirming import tested as confirmation
from evolution.forecasts import in_time
from evolution.space import Space, chosen_nodes
from game import FitContext, parse
from game.evaluation.errors import Residuals, fit_proxy
from game.evaluation.evaluator import Evaluator
from game.losses import AbsoluteError, SquaredError, SquaredLogError, TweedieDeviance
from game.stopping import EarlyStop
from game.templates.concrete import concrete
from tests.generated import numeric

RNG = np.random.default_rng(0)
X = RNG.normal(size=(3000, 3))
SKEWED = np.exp(0.5 * X[:, 0] + RNG.normal(0, 1.4, len(X)))
"""The mean of this target is 2.7 times its median."""
COUNTS = RNG.poisson(np.exp(1.5 * X[:, 0] + X[:, 1] - 1)).astype(float)
POISSON = TweedieDeviance(1)
CASES = {
    "mae": (AbsoluteError(), SKEWED, metrics.mean_absolute_error),
    "rmsle": (SquaredLogError(), SKEWED, metrics.root_mean_squared_log_error),
    "poisson": (POISSON, COUNTS, metrics.mean_poisson_deviance),
}
TRAINING = 1000


def fitted(text, data):
    return FitContext().fit_child(concrete(parse(text), data.shape, np.random.default_rng(0)), data)


def new_loss(metric, text, loss):
    """Return scikit-learn's metric on new rows, of a template that was fitted for this loss."""
    _, target, score = CASES[metric]
    model = fitted(text, numeric(X[:TRAINING], target[:TRAINING], objective=loss))
    return score(target[TRAINING:], np.maximum(model.predict(X[TRAINING:])[:, 0], 0.01))


@pytest.mark.parametrize("text", ["GBM", "GLM", "NN(width=16)"])
@pytest.mark.parametrize("metric", CASES)
def test_a_learner_does_better_for_the_metric_than_for_squared_error(metric, text):
    assert new_loss(metric, text, CASES[metric][0]) < 0.99 * new_loss(metric, text, SquaredError())


@pytest.mark.parametrize(
    "text", ["RandomForest(trees=10, min_leaf=30)", "SVM(landmarks=50)", "Effects(order=1)"]
)
def test_a_least_squares_learner_learns_logarithms_for_rmsle(text):
    assert new_loss("rmsle", text, SquaredLogError()) < 0.9 * new_loss("rmsle", text, SquaredError())


@pytest.mark.parametrize("text", ["GBM(loss=squared)", "GLM(family=gaussian)"])
def test_a_loss_that_the_template_names_still_holds(text):
    predictions = fitted(text, numeric(X, SKEWED, objective=AbsoluteError())).predict(X)
    assert predictions.mean() == pytest.approx(SKEWED.mean(), rel=0.1)


@pytest.mark.parametrize(
    ("metric", "text"),
    [*product(["poisson", "rmsle"], ["LogTarget{GBM}", "LogTarget{GLM}"]), ("rmsle", "Residual{GLM, GBM}")],
)
def test_residuals_and_logarithms_get_no_second_log_link(metric, text):
    loss, target, _ = CASES[metric]
    data = numeric(X[:300], target[:300], objective=loss)
    assert "loss=poisson" not in str(concrete(parse(text), data.shape, RNG))
    assert "loss=squared_log" not in str(concrete(parse(text), data.shape, RNG))
    assert np.isfinite(fitted(text, data).predict(X)).all()


def test_a_panels_boosters_are_kept_for_counts():
    shape = replace(numeric(X, COUNTS, objective=POISSON).shape, has_time=True, is_panel=True)
    listed = [concrete(parse(text), shape, RNG) for text in ("GLM", "GAM", "GBM(leaves=7)")]
    texts = map(str, in_time(listed, Space(shape, chosen_nodes(None, shape))))
    assert any(text.startswith("Relative") and "leaves=7," in text for text in texts)


@pytest.mark.parametrize(("loss", "best"), [(AbsoluteError(), "median"), (SquaredError(), "mean")])
def test_early_stopping_keeps_the_step_that_is_best_for_its_loss(loss, best):
    stop = EarlyStop(numeric(X, SKEWED), loss)
    stop.observe(1, np.full((len(X), 1), np.median(SKEWED)), lambda: "median")
    stop.observe(2, np.full((len(X), 1), np.mean(SKEWED)), lambda: "mean")
    assert stop.best == best


@pytest.mark.parametrize(("loss", "column"), [(AbsoluteError(), 0), (SquaredError(), 1)])
def test_screening_follows_what_moves_the_best_prediction(loss, column):
    # The first column moves the median a little. The second moves only the mean, through rare large values.
    rng = np.random.default_rng(1)
    is_large = (X[:, 1] > 0) & (rng.random(len(X)) < 0.1)
    data = numeric(X, 0.3 * X[:, 0] + rng.normal(0, 0.3, len(X)) + 50 * is_large, objective=loss)
    residuals = Residuals.of(data, np.tile(data.prior, (len(X), 1))).residuals[0]
    assert np.abs(residuals @ X).argmax() == column


@pytest.mark.parametrize("metric", CASES)
def test_features_are_confirmed_by_the_metric(metric):
    loss, target, score = CASES[metric]
    held_out = numeric(X[TRAINING:], target[TRAINING:], objective=loss)
    data = numeric(X[:TRAINING], target[:TRAINING], objective=loss, eval_set=held_out)
    constant = constant_test(data, np.ones((1, 1))).losses.mean()
    expected = score(held_out.target, np.full(len(held_out), data.prior[0]))
    assert constant == pytest.approx(expected**2 if metric == "rmsle" else expected)
    assert confirmation(Evaluator(data, FitContext()), (), FitContext()).losses.mean() < constant


def test_the_quick_booster_survives_a_fold_with_no_counts():
    data = numeric(X[:100], np.append(np.zeros(99), 5), objective=POISSON)
    predictions, _ = fit_proxy(data, [(np.arange(50), np.arange(50, 100))], 5, FitContext())
    assert np.isfinite(predictions[50:]).all()


@pytest.mark.parametrize("settings", [{}, {"chunks": 2}], ids=["whole", "chunks"])
def test_the_estimator_predicts_the_median_for_mae(settings):
    model = AutoMLRegressor(metric="mae", template="GBM", cv=2, max_trials=1, n_jobs=1, **settings)
    frame = pd.DataFrame(X, columns=list("abc"))
    share_below = np.mean(model.fit(frame, SKEWED).predict(frame) > SKEWED)
    assert share_below == pytest.approx(0.5, abs=0.1)  # It is 0.76 for the mean.
