import numpy as np
from scipy.optimize import minimize

from ensemble_selection import super_learner_weights


def test_the_weights_are_the_constrained_optimum():
    rng = np.random.default_rng(0)
    target, row_weights = rng.normal(size=(200, 2)), rng.random(200)
    predictions = np.array([scale * target + rng.normal(size=target.shape) for scale in (1, 0.8, 0.5, -1)])
    best = minimize(
        lambda weights: (
            row_weights @ np.square(np.tensordot(weights, predictions, 1) - target).sum(axis=1) / 200
        ),
        np.full(4, 0.25),
        bounds=[(0, 1)] * 4,
        constraints={"type": "eq", "fun": lambda weights: weights.sum() - 1},
        tol=1e-12,
    )
    weights = super_learner_weights(predictions, target, row_weights)
    np.testing.assert_allclose(weights, best.x, atol=1e-5)
    assert weights[-1] == 0
