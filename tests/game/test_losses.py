"""The losses against independent truth: scikit-learn's metrics, finite differences and LightGBM's own fits."""

from functools import partial

import lightgbm
import numpy as np
import pytest
from sklearn import metrics

from game.losses import (
    AbsoluteError,
    BinaryLogLoss,
    LogLoss,
    Pinball,
    SquaredError,
    SquaredLogError,
    TweedieDeviance,
    plain_loss,
    suited_loss,
)

ROWS, LEVELS = 300, (0.1, 0.7)
WEIGHTS = np.random.default_rng(0).uniform(0.5, 2, ROWS)


def mean_pinball(target, predictions, sample_weight):
    pairs = zip(LEVELS, predictions.T, strict=True)
    return np.mean(
        [metrics.mean_pinball_loss(target, own, alpha=a, sample_weight=sample_weight) for a, own in pairs]
    )


REFERENCES = {
    BinaryLogLoss(): metrics.log_loss,
    LogLoss(4): metrics.log_loss,
    SquaredError(): metrics.mean_squared_error,
    SquaredLogError(): metrics.mean_squared_log_error,
    AbsoluteError(): metrics.mean_absolute_error,
    Pinball(LEVELS): mean_pinball,
    TweedieDeviance(1): metrics.mean_poisson_deviance,
    TweedieDeviance(1.5): partial(metrics.mean_tweedie_deviance, power=1.5),
    TweedieDeviance(2): metrics.mean_gamma_deviance,
}
SMOOTH = [loss for loss in REFERENCES if loss.smoothed is loss]
for_each_loss = pytest.mark.parametrize("loss", REFERENCES, ids=repr)


def drawn(loss, seed=1):
    """Return a skewed target, its scaling, and a learner's outputs near zero."""
    rng = np.random.default_rng(seed)
    target = rng.integers(loss.classes, size=ROWS) if loss.classes else rng.lognormal(3, 0.8, ROWS)
    return target, loss.scaling(target, WEIGHTS), rng.uniform(-0.4, 0.4, (ROWS, loss.score_width))


def predicted(loss, scaling, outputs):
    return loss.to_predictions(scaling.centre + scaling.spread * outputs)


def derivatives(function, scores):
    """Return central differences by each column of the scores."""
    return [
        (function(scores + step) - function(scores - step)) / 2e-6 for step in 1e-6 * np.eye(scores.shape[1])
    ]


@for_each_loss
def test_the_mean_loss_is_scikit_learns(loss):
    target, scaling, outputs = drawn(loss)
    predictions = predicted(loss, scaling, outputs)
    expected = REFERENCES[loss](target, predictions.squeeze(), sample_weight=WEIGHTS)
    assert predictions.shape == (ROWS, loss.width)
    assert loss.mean(target, predictions, WEIGHTS) == pytest.approx(expected)


@pytest.mark.parametrize("loss", [*REFERENCES, Pinball(LEVELS).smoothed], ids=repr)
def test_the_gradient_is_the_training_losss_derivative(loss):
    target, scaling, outputs = drawn(loss)
    scores, standardised = scaling.start + outputs, loss.standardised(target, scaling)
    expected = np.column_stack(derivatives(lambda at: loss.loss_and_gradient(at, standardised)[0], scores))
    assert loss.loss_and_gradient(scores, standardised)[1] == pytest.approx(expected, abs=1e-6)
    assert loss.gradient(scores, standardised) == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("loss", SMOOTH, ids=repr)
def test_the_hessian_is_the_gradients_derivative(loss):
    target, scaling, outputs = drawn(loss)
    scores, standardised = scaling.start + outputs, loss.standardised(target, scaling)
    slopes = derivatives(lambda at: loss.gradient(at, standardised), scores)
    expected = np.column_stack([own[:, column] for column, own in enumerate(slopes)])
    assert loss.hessian(scores, standardised) == pytest.approx(expected, abs=1e-6)


@for_each_loss
def test_training_minimises_the_loss_that_is_scored(loss):
    target, scaling, outputs = drawn(loss)
    standardised = loss.standardised(target, scaling)
    trained = [loss.loss_and_gradient(scaling.start + own, standardised)[0] for own in (outputs, 0 * outputs)]
    scored = [loss.per_row(target, predicted(loss, scaling, own)) for own in (outputs, 0 * outputs)]
    factors = np.subtract(*scored) / np.subtract(*trained)
    assert factors == pytest.approx(abs(factors[0]), rel=1e-5)


@for_each_loss
def test_no_nearby_constant_beats_the_best_one(loss):
    target, scaling, steps = drawn(loss)
    best = loss.best_constant(target, WEIGHTS)[None]
    others = loss.to_predictions(loss.to_scores(best) + scaling.spread * (np.sign(steps) + steps)[:20] / 20)
    losses = [
        REFERENCES[loss](target, np.tile(each, (ROWS, 1)).squeeze(), sample_weight=WEIGHTS)
        for each in [*best, *others]
    ]
    assert np.argmin(losses) == 0


@pytest.mark.parametrize("loss", [*SMOOTH, AbsoluteError(), Pinball((0.8,))], ids=repr)
def test_lightgbm_finds_each_groups_best_constant(loss):
    target, scaling, _ = drawn(loss)
    groups = np.arange(ROWS)[:, None] % 2
    labels = loss.labels(target, scaling)
    settings = loss.lightgbm_settings() | {"learning_rate": 0.3, "verbose": -1, "num_threads": 1}
    trees = lightgbm.train(settings, lightgbm.Dataset(groups, labels), 60)
    found = loss.unstandardised(trees.predict(groups[:1]).reshape(1, -1), scaling)[0]
    assert found == pytest.approx(loss.best_constant(target[::2], np.ones(ROWS // 2)), rel=0.03)


def test_only_classes_have_unknown_codes():
    codes = np.array([1, -1, np.nan])
    assert plain_loss(3).is_known(codes).tolist() == [True, False, False]
    assert plain_loss(0).is_known(codes).tolist() == [True, True, False]


def test_a_loss_gives_way_to_the_plain_one_where_it_is_not_defined():
    poisson = TweedieDeviance(1)
    assert suited_loss(poisson, 0, 0.0) == poisson
    assert suited_loss(poisson, 0, -1.0) == SquaredError()
    assert suited_loss(poisson, 2, 0.0) == BinaryLogLoss()
