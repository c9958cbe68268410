"""The screen and the linear learners for wide tables, against independent solutions."""

from dataclasses import replace
from itertools import combinations
from math import comb

import numpy as np
import pytest
from generated import fitted, numeric
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.linear_model import Lasso, Ridge

from game.context import FitContext
from game.dataset import Column, Dataset
from game.extremes import column_extremes
from game.features.screen import marginal_selection, stepwise_selection
from game.fitted.linear import Constant
from game.fitted.links import probabilities
from game.learners import dual_ridge, relaxed_lasso
from game.learners.spike_slab import SIZE_ODDS, posterior_mean
from game.learners.wide_linear import discriminant
from game.least_squares import LeastSquares

LINEAR = ["SpikeSlab(steps=150)", "DualRidge", "RelaxedLasso"]


def sparse_rows(rows, columns, seed=0, effects=(2, -1.5, 1)):
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(rows, columns))
    return values, values[:, : len(effects)] @ effects + rng.normal(size=rows)


def problem_of(values, target):
    return LeastSquares.of(values.astype(np.float32), target.reshape(len(values), -1), np.ones(len(values)))


@pytest.mark.parametrize("columns", [10, 90])
def test_ridge_agrees_with_scikit_learn_in_both_forms(columns):
    values, target = sparse_rows(30, columns)
    problem = problem_of(values, target)
    alpha = dual_ridge.PENALTIES[7] * values.var(axis=0).sum()
    ours = dual_ridge.ridge_coefficients(problem.inputs, problem.targets)[:, 7, 0]
    np.testing.assert_allclose(ours, Ridge(alpha).fit(values, target).coef_, atol=1e-4)


def test_the_lasso_on_working_sets_is_the_lasso_on_all_columns():
    values, target = sparse_rows(60, 800)
    problem = problem_of(values, target)
    candidates = list(relaxed_lasso.lasso_path(problem, 1))[5]
    ours = np.zeros(800)
    ours[candidates.inputs] = candidates.coefficients[:, 0, 0]
    alpha = relaxed_lasso.PENALTIES[5] * np.abs((target - target.mean()) @ values).max() / 60
    np.testing.assert_allclose(ours, Lasso(alpha, tol=1e-8).fit(values, target).coef_, atol=0.01)


def test_the_sampler_gives_the_mean_over_all_subsets():
    values, target = sparse_rows(30, 6, effects=(0.8, 0.4))
    values[:, 2] = values[:, 0] + 0.5 * values[:, 2]
    inputs, centred, slab = values - values.mean(axis=0), target - target.mean(), 0.5
    means, weights = [], []
    for subset in (list(each) for size in range(7) for each in combinations(range(6), size)):
        covariance = np.eye(30) + slab * inputs[:, subset] @ inputs[:, subset].T
        solved = np.linalg.solve(covariance, centred)
        likelihood = np.linalg.det(covariance) ** -0.5 * (centred @ solved) ** (-29 / 2)
        weights.append(likelihood * SIZE_ODDS ** len(subset) / comb(6, len(subset)))
        means.append(slab * solved @ inputs * np.isin(range(6), subset))
    sampled = posterior_mean(problem_of(values, target), slab, 3000, FitContext())
    np.testing.assert_allclose(sampled.coefficients[:, 0], np.average(means, 0, weights), atol=0.02)


@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_from_regression_are_those_of_discriminant_analysis(classes):
    rng = np.random.default_rng(0)
    target = np.minimum(rng.integers(classes + 1, size=3000), classes - 1)
    values = rng.normal(size=(3000, 5)) + rng.normal(0, 0.6, (classes, 5))[target]
    data = numeric(values, target, classes)
    problem = problem_of(values, data.target_matrix[:, -data.shape.scores :])
    predicted = problem.inputs @ np.linalg.lstsq(problem.inputs, problem.targets)[0]
    errors = problem.targets - predicted
    factors, constant = discriminant(problem, errors.T @ errors / 3000, data.prior)
    expected = LinearDiscriminantAnalysis().fit(values, target).predict_proba(values)
    np.testing.assert_allclose(probabilities(predicted @ factors + constant), expected, atol=0.005)


def test_the_marginal_screen_is_benjamini_and_hochberg():
    values, target = sparse_rows(100, 300, effects=(1,) * 8)
    adjusted = stats.false_discovery_control([stats.pearsonr(each, target).pvalue for each in values.T])
    selected = marginal_selection(problem_of(values, target), 0.3)
    assert sorted(selected) == np.flatnonzero(adjusted <= 0.3).tolist()


def test_the_stepwise_screen_finds_an_effect_that_a_correlated_column_hides():
    values, _ = sparse_rows(100, 500)
    values[:, 1] += 2 * values[:, 0]
    target = values[:, 1] - 2 * values[:, 0] + 0.2 * np.random.default_rng(1).normal(size=100)
    assert sorted(stepwise_selection(problem_of(values, target), 0.1, 20, FitContext())) == [0, 1]


def test_the_screen_keeps_curved_effects_categories_and_telling_gaps():
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(3, size=200), rng.normal(size=(200, 300))])
    is_missing = rng.random(200) < 0.3
    target = 2 * (values[:, 0] == 1) + values[:, 7] ** 2 + 2 * is_missing + rng.normal(0, 0.5, 200)
    values[is_missing, 20] = np.nan
    data = Dataset(values, (Column("kind", 3), *(Column(str(each)) for each in range(300))), target)
    model = fitted("Screen(method=stepwise, curves=true, level=0.02){GLM}", data)
    assert model.step.columns.tolist() == [0, 7, 20]


@pytest.mark.parametrize("method", ["marginal", "stepwise"])
def test_the_screen_finds_nothing_in_noise_and_never_reads_the_held_out_rows(method):
    values, noise = sparse_rows(200, 500, effects=())
    held_out = numeric(values[100:], values[100:, 0])
    data = replace(numeric(values[:100], noise[:100]), eval_set=held_out)
    assert isinstance(fitted(f"Screen(method={method}){{GLM}}", data), Constant)


@pytest.mark.parametrize("text", LINEAR)
def test_a_linear_learner_is_nearly_constant_on_noise(text):
    values, noise = sparse_rows(300, 600, effects=())
    assert fitted(text, numeric(values[:100], noise[:100])).predict(values[100:]).std() < 0.2


@pytest.mark.parametrize("text", ["SpikeSlab(steps=150)", "RelaxedLasso"])
def test_a_sparse_learner_nearly_reaches_the_noise(text):
    values, target = sparse_rows(600, 600)
    predictions = fitted(text, numeric(values[:100], target[:100])).predict(values[100:])[:, 0]
    assert np.std(predictions - target[100:]) < 1.15


@pytest.mark.parametrize("text", LINEAR)
def test_a_class_with_no_rows_keeps_a_small_probability(text):
    values, target = sparse_rows(60, 100)
    shares = fitted(text, numeric(values, (target > 0).astype(int), 3)).predict(values)[:, 2]
    assert np.median(shares) == pytest.approx(0.005, abs=0.0049)


@pytest.mark.parametrize("shape", [(1, 3), (1001, 7), (5, 3000), (40, 0)])
def test_column_extremes_are_those_of_numpy(shape):
    values = np.random.default_rng(0).normal(size=shape)
    values[1::3] = np.nan
    values[-1] = 9
    np.testing.assert_array_equal(column_extremes(values), [np.nanmin(values, 0), np.nanmax(values, 0)])


@pytest.mark.parametrize("text", ["DualRidge", "RelaxedLasso"])
def test_probabilities_allow_for_a_few_gross_errors(text):
    rng = np.random.default_rng(0)
    classes = np.arange(400) % 8
    values = rng.normal(size=(400, 200)) + rng.normal(size=(8, 200))[classes]
    classes = np.where(rng.random(400) < 0.05, rng.integers(8, size=400), classes)
    probabilities = fitted(text, numeric(values[:120], classes[:120], 8)).predict(values[120:])
    assert -np.log(probabilities[np.arange(280), classes[120:]]).mean() < 0.6
