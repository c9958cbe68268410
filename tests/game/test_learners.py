"""Learners against scikit-learn and finite differences."""

from dataclasses import replace

import numpy as np
import pytest
from generated import fitted, numeric
from scipy.optimize import approx_fprime
from scipy.special import expit
from sklearn import linear_model
from sklearn.kernel_ridge import KernelRidge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import scale
from sklearn.tree import DecisionTreeRegressor

from game.dataset import Column, Dataset
from game.learners.backprop import Trainer, Waves, orthogonalised

RNG = np.random.default_rng(0)
ROWS = 250
X = scale(RNG.normal(size=(ROWS, 4)))
NEW = RNG.normal(size=(40, 4))
SCORE = X @ [1, -0.5, 0.2, 0] + RNG.normal(0, 0.5, ROWS)
Y = scale(SCORE)


def test_the_gaussian_glm_is_the_elastic_net():
    truth = linear_model.ElasticNet(alpha=20 / ROWS, l1_ratio=0.5, tol=1e-10).fit(X, Y)
    model = fitted("GLM(alpha=20, l1=0.5)", numeric(X, Y))
    np.testing.assert_allclose(model.predict(NEW)[:, 0], truth.predict(NEW), atol=2e-3)


@pytest.mark.parametrize("cuts", [[0], [-0.5, 0.5]])
def test_the_glm_for_classes_is_logistic_regression(cuts):
    target, weights = np.digitize(SCORE, cuts), np.linspace(0.5, 1.5, ROWS)
    truth = linear_model.LogisticRegression(C=0.5, tol=1e-8).fit(X, target, weights)
    model = fitted("GLM(alpha=2)", numeric(X, target, len(cuts) + 1, weights=weights))
    np.testing.assert_allclose(model.predict(NEW), truth.predict_proba(NEW), atol=3e-3)


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("tweedie", 1.5), ("gamma", 2)])
def test_the_glm_families_match_scikit_learn(family, power):
    target = np.exp(SCORE / 2)
    truth = linear_model.TweedieRegressor(power=power, alpha=0, link="log", tol=1e-8).fit(X, target)
    model = fitted(f"GLM(alpha=0, family={family})", numeric(X, target))
    np.testing.assert_allclose(model.predict(NEW)[:, 0], truth.predict(NEW), rtol=3e-3)


def test_the_gam_bends_where_the_glm_cannot():
    data = numeric(X, np.abs(X[:, 0]))
    errors = {
        text: np.std(fitted(text, data).predict(X)[:, 0] - data.target) for text in ("GLM", "GAM(alpha=0.1)")
    }
    assert errors["GAM(alpha=0.1)"] < 0.2 * errors["GLM"]


def test_the_exact_svm_is_kernel_ridge():
    truth = KernelRidge(alpha=1 / 5, kernel="rbf", gamma=1 / 8).fit(X, Y)
    exact = fitted("SVM(C=5, gamma=1, scaling=plain)", numeric(X, Y))
    np.testing.assert_allclose(exact.predict(NEW)[:, 0], truth.predict(NEW), atol=1e-4)
    nystrom = fitted("SVM(C=5, gamma=1, scaling=plain, landmarks=150)", numeric(X, Y))
    np.testing.assert_allclose(nystrom.predict(X)[:, 0], truth.predict(X), atol=0.15)


@pytest.mark.parametrize("weights", ["uniform", "distance"])
def test_knn_matches_scikit_learn(weights):
    truth = KNeighborsRegressor(5, weights=weights).fit(X, Y)
    model = fitted(f"KNN(k=5, weights={weights}, scaling=plain)", numeric(X, Y))
    np.testing.assert_allclose(model.predict(NEW)[:, 0], truth.predict(NEW), atol=1e-4)


def test_naive_bayes_matches_scikit_learn():
    target = np.digitize(SCORE, [-0.5, 0.5])
    model = fitted("NaiveBayes(smoothing=1e-9)", numeric(X, target, 3))
    np.testing.assert_allclose(model.predict(NEW), GaussianNB().fit(X, target).predict_proba(NEW), atol=1e-5)


def test_a_stored_tree_predicts_as_scikit_learns_does():
    truth = DecisionTreeRegressor(max_depth=4, min_samples_leaf=10).fit(X, Y)
    model = fitted("DecisionTree(depth=4, min_leaf=10)", numeric(X, Y))
    np.testing.assert_allclose(model.predict(X)[:, 0], truth.predict(X), atol=1e-5)


@pytest.mark.parametrize("waves", [None, Waves(np.array([0, 0, 2]), 1.0)])
@pytest.mark.parametrize("activation", ["silu", "relu"])
def test_backpropagation_matches_finite_differences(activation, waves):
    trainer = Trainer([4, 5, 3, 2], activation, 0, np.random.default_rng(0), np.float64, waves)
    start = np.random.default_rng(1).normal(size=len(trainer.layers.flat))

    def loss(position):
        trainer.layers.flat[:] = position
        return np.square(trainer.forward(NEW)).sum() / 2

    expected = approx_fprime(start, loss, 1e-7)
    trainer.layers.flat[:] = start
    trainer.backward(trainer.forward(NEW))
    np.testing.assert_allclose(trainer.gradient.flat, expected, rtol=1e-3, atol=1e-3)


@pytest.mark.parametrize("shape", [(6, 20), (20, 6)])
def test_muons_move_is_near_the_polar_factor(shape):
    matrix = np.random.default_rng(0).normal(0, 1e-3, shape)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    core = left.T @ orthogonalised(matrix) @ right.T
    np.testing.assert_allclose(core, np.diag(core.diagonal()), atol=1e-9)
    np.testing.assert_allclose(core.diagonal(), 1, atol=0.35)


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_a_network_learns_an_interaction(optimiser):
    values = np.random.default_rng(0).normal(size=(1500, 3))
    target = (values[:, 0] * values[:, 1] > 0).astype(int)
    model = fitted(f"NN(width=32, rate=0.01, optimiser={optimiser})", numeric(values[:1000], target[:1000], 2))
    assert (model.predict(values[1000:]).argmax(axis=1) == target[1000:]).mean() > 0.95


def test_one_sigmoid_finds_a_rule_that_is_linear_in_raw_columns():
    rng = np.random.default_rng(0)
    planned = rng.uniform(600, 2200, 4000)
    times = np.column_stack([planned, planned + rng.normal(0, 10, 4000)])
    late = (times[:, 1] > times[:, 0]).astype(int)
    model = fitted("SigmoidNorm", numeric(times[:3000], late[:3000], 2))
    assert (model.predict(times[3000:]).argmax(axis=1) == late[3000:]).mean() > 0.99


def test_residual_keeps_the_first_members_trend_beyond_the_rows():
    data, far = numeric(X, 3 * X[:, 0] + (X[:, 1] > 0)), np.array([[6.0, 1, 0, 0]])
    assert fitted("Residual{GLM, GBM}", data).predict(far)[0, 0] == pytest.approx(19, abs=1)
    assert fitted("GBM", data).predict(far)[0, 0] < 12


@pytest.mark.parametrize(
    "text", ["TargetEncode(smoothing=1){GLM}", "StackingProb{KNN(k=1), GLM}", "CascadeGenProb{KNN(k=1), GLM}"]
)
def test_no_member_reads_the_target_back(text):
    def noise(seed):
        rng = np.random.default_rng(seed)
        values = np.column_stack([rng.integers(300, size=600), rng.normal(size=600)])
        return Dataset(values, (Column("id", 300), Column("x")), rng.integers(2, size=600), 2)

    chances = fitted(text, noise(0)).predict(noise(1).values)[:, 1]
    assert np.abs(chances - 0.5).mean() < 0.15


@pytest.mark.parametrize("text", ["GBM", "NN(width=16)"])
def test_an_eval_set_has_no_say_in_its_own_predictions(text):
    target = (np.random.default_rng(1).random(ROWS) < expit(SCORE)).astype(int)
    train, eval_set = numeric(X[:170], target[:170], 2), numeric(X[170:], target[170:], 2)
    own_part = np.arange(len(eval_set)) % 8 == 0
    flipped = replace(eval_set, target=np.where(own_part, 1 - eval_set.target, eval_set.target))
    before, after = (
        fitted(text, replace(train, eval_set=rows)).predict(rows.values) for rows in (eval_set, flipped)
    )
    np.testing.assert_allclose(before[own_part], after[own_part])
