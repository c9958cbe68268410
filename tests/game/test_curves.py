from dataclasses import replace

import numpy as np
import pytest
from generated import fitted, numeric
from scipy.optimize import approx_fprime
from sklearn.linear_model import LinearRegression

from game.fitted.curve import FORMULAS


def line(x):
    return 1.2 * x[:, 0] - 0.7 * x[:, 1] + 0.3


def distance(x):
    return (x[:, 0] - 0.4) ** 2 + (x[:, 1] + 0.2) ** 2


# Each curve's number of coefficients for two inputs, and one of its kind, written out independently.
CURVES = {
    "Linear": (3, lambda x: 5 * line(x)),
    "Polynomial": (5, lambda x: line(x) + 3 * x[:, 0] ** 2 - x[:, 1] ** 2),
    "SigmoidNorm": (3, lambda x: 1 / (1 + np.exp(2 * line(x)))),
    "Sigmoid": (5, lambda x: 20 + 7 / (1 + np.exp(-2 * line(x)))),
    "Exponential": (6, lambda x: 3 - 2 * np.exp(0.6 * line(x))),
    "GaussNorm": (3, lambda x: np.exp(-distance(x) / 1.5)),
    "Gauss": (5, lambda x: 10 - 4 * np.exp(-distance(x) / 1.5)),
    "GaussMulti": (4, lambda x: np.exp(-((x[:, 0] - 0.4) ** 2) / 0.5 - x[:, 1] ** 2 / 4)),
    "SinNorm": (3, lambda x: np.sin(2 * line(x))),
    "Sin": (7, lambda x: 4 + 2 * np.sin(3 * x[:, 0] + 1) + np.sin(1.5 * x[:, 1])),
}
each_curve = pytest.mark.parametrize("name", FORMULAS)


def inputs(rows, seed=0):
    """Both columns have one spread, so that a round bell stays round when they are scaled."""
    x = np.random.default_rng(seed).uniform(-2, 2, (rows, 2))
    return 1.15 * x / x.std(axis=0)


def unexplained(model, rule):
    x = inputs(500, seed=1)
    return np.mean((model.predict(x)[:, 0] - rule(x)) ** 2) / rule(x).var()


@each_curve
def test_the_jacobian_matches_finite_differences(name):
    formula, x = FORMULAS[name], inputs(20)
    at = np.random.default_rng(2).uniform(0.3, 0.9, CURVES[name][0])
    expected = approx_fprime(at, lambda a: formula.value(x, a), 1e-7)
    np.testing.assert_allclose(formula.jacobian(x, at), expected, rtol=1e-4, atol=1e-5)


@each_curve
@pytest.mark.parametrize("validation", [0, 0.3])
def test_it_recovers_data_drawn_from_itself(name, validation):
    x, rule = inputs(400), CURVES[name][1]
    assert unexplained(fitted(f"{name}(validation={validation})", numeric(x, rule(x))), rule) < 1e-5


@each_curve
def test_rows_without_weight_do_not_bend_it(name):
    x, rule = inputs(800), CURVES[name][1]
    counts = np.arange(len(x)) % 2 == 0
    data = numeric(x, np.where(counts, rule(x), rule(x)[::-1]), weights=counts * 1.0)
    assert unexplained(fitted(name, data), rule) < 1e-5


def test_least_squares_is_scikit_learns():
    rng = np.random.default_rng(0)
    x, y, weights = rng.normal(size=(100, 4)), rng.normal(size=100), rng.random(100)
    expected = LinearRegression().fit(x, y, weights).predict(x)
    np.testing.assert_allclose(
        fitted("Linear", numeric(x, y, weights=weights)).predict(x)[:, 0], expected, atol=1e-5
    )


def test_many_coefficients_are_fitted_too():
    x = np.random.default_rng(0).normal(size=(1500, 250))
    y = 1 / (1 + np.exp(x.sum(axis=1) / 10))
    model = fitted("SigmoidNorm", numeric(x[:1000], y[:1000]))
    np.testing.assert_allclose(model.predict(x[1000:])[:, 0], y[1000:], atol=0.01)


@pytest.mark.parametrize("name", ["Polynomial", "SigmoidNorm"])
def test_withheld_rows_keep_a_curve_from_following_noise(name):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1100, 40))
    data = numeric(x, (x[:, 0] + rng.normal(0, 2, len(x)) > 0) * 1.0)
    train = replace(data, values=x[:100], target=data.target[:100])
    free, validated = (
        np.mean((fitted(f"{name}(validation={share})", train).predict(x[100:])[:, 0] - data.target[100:]) ** 2)
        for share in (0, 0.3)
    )
    assert validated < 0.9 * free


def test_a_local_polynomial_follows_a_wave():
    x, rule = inputs(1000), CURVES["SinNorm"][1]
    assert unexplained(fitted("LocalPolynomial(k=15, alpha=0.001)", numeric(x, rule(x))), rule) < 0.02


@pytest.mark.parametrize("seed", range(5))
def test_a_sharp_sigmoid_does_not_lose_the_rows_with_a_missing_value(seed):
    rng = np.random.default_rng(seed)
    planned = rng.uniform(0, 2400, 15_000)
    actual = planned + np.rint(rng.laplace(0, 6, len(planned)))
    late = (actual > planned) ^ (rng.random(len(planned)) < 0.004)
    actual[:400], late[:400] = np.nan, True
    data = numeric(np.column_stack([planned, actual]), late.astype(int), 2)
    assert np.mean(fitted("SigmoidNorm", data, seed).predict(data.values).argmax(axis=1) == late) > 0.99
