"""The learned distance, against SciPy's normal density and on targets whose shape is known."""

import numpy as np
import pytest
from generated import fitted, numeric
from scipy.optimize import approx_fprime
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal

from game.learners.distance import _JITTER, MOST_AXES, likelihood_gradients


@pytest.mark.parametrize(("kernel", "measure"), [("rbf", "sqeuclidean"), ("laplace", "euclidean")])
def test_the_gradients_match_finite_differences(kernel, measure):
    rng = np.random.default_rng(0)
    points, target, noises = rng.normal(size=(12, 3)), rng.normal(size=(12, 2)), rng.uniform(0.2, 0.5, 12)

    def likelihood(flat):
        at, (signal, noise) = flat[:-2].reshape(12, 3), np.exp(flat[-2:])
        covariance = 2 * signal * np.exp(-cdist(at, at, measure)) + np.diag(noise * noises + 2 * _JITTER)
        return multivariate_normal(cov=covariance).logpdf(target.T).sum()

    gradients = likelihood_gradients(points, target, 2, noises, kernel)
    expected = approx_fprime(np.append(points, [0, 0]), likelihood, 1e-7)
    np.testing.assert_allclose(
        [*gradients.points.ravel(), gradients.signal, gradients.noise], expected, atol=1e-4
    )


def errors(values, target, *distances):
    data = numeric(values[:400], target[:400])
    models = [fitted(f"SVM(distance={distance})", data) for distance in distances]
    return [np.std(model.predict(values[400:])[:, 0] - target[400:]) for model in models]


def test_stretching_mutes_useless_columns():
    values = np.random.default_rng(0).normal(size=(700, 12))
    plain, stretched = errors(values, np.sin(2 * values[:, 0]) * values[:, 1], "plain", "stretched")
    assert stretched < 0.4 * plain


def test_mixing_finds_a_slanted_direction():
    values = np.random.default_rng(0).normal(size=(700, 6))
    stretched, mixed = errors(values, np.sin(values.sum(axis=1)), "stretched", "mixed")
    assert mixed < 0.5 * stretched


def test_a_wide_table_is_cut_down_to_its_main_directions():
    rng = np.random.default_rng(0)
    hidden = rng.normal(size=(700, 3))
    values = hidden @ rng.normal(size=(3, MOST_AXES + 30)) + rng.normal(0, 0.1, (700, MOST_AXES + 30))
    assert errors(values, np.abs(hidden[:, 0]), "mixed")[0] < 0.15


@pytest.mark.parametrize("rows", [2, 5, 300])
@pytest.mark.parametrize("kernel", ["rbf", "laplace"])
def test_repeated_rows_and_uneven_weights_do_no_harm(rows, kernel):
    values, target = np.arange(rows)[:, None] % 2 * np.ones(3), np.arange(rows) % 2
    data = numeric(values, target, 2, weights=np.geomspace(1e-3, 1, rows))
    shares = fitted(f"SVM(distance=mixed, kernel={kernel})", data).predict(values)
    assert np.isfinite(shares).all()
    assert rows < 300 or (shares.argmax(axis=1) == target).all()
