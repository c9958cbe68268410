import numpy as np
import pytest
from scipy.optimize import minimize
from sklearn.neighbors import NearestNeighbors

from game.templates.notation import parse
from metafeatures.blends import best_weights, error_products
from metafeatures.candidates import across_intervals
from metafeatures.experience import Experience
from metafeatures.likeness import Alike
from metafeatures.portfolio import greedy_order
from metafeatures.predictors import Prediction, Predictor
from metafeatures.readiness import readiness


def test_intervals_cover_new_optima_at_their_level_and_beat_blind_ones():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(600, 4))
    optima = 10 ** (0.7 + 0.7 * np.tanh(scores[:, 0]) + rng.normal(0, 0.25, 600))
    predictor = Predictor.fitted("SVM", "C", scores[:200], optima[:200], np.arange(200))
    assert predictor.importances.argmax() == 0
    for level in (0.5, 0.9):
        low, high = np.array(
            [(each.low, each.high) for each in (predictor.predict(row, level) for row in scores[200:])]
        ).T
        assert np.mean((low <= optima[200:]) & (optima[200:] <= high)) == pytest.approx(level, abs=0.08)
        blind = np.ptp(np.quantile(np.log(optima), [(1 - level) / 2, (1 + level) / 2]))
        assert np.log(high / low).mean() < 0.7 * blind


def test_with_few_tables_the_interval_is_the_whole_range():
    found = Predictor.fitted("KNN", "k", np.eye(2), np.array([4, 4]), np.arange(2)).predict(np.zeros(2), 0.9)
    assert (found.low, found.value, found.high) == (1, 4, 100)


def test_candidates_start_at_the_prediction_and_spread_inside_the_interval():
    texts = across_intervals([Prediction("KNN", "k", 10, 2, 60)], {"KNN": 3})
    first, lower, higher = (parse(text)["k"] for text in texts)
    assert 2 <= lower < first == 10 < higher <= 60


def test_readiness_is_the_mean_distance_to_nine_neighbours():
    known = np.random.default_rng(0).normal(size=(80, 4))
    finder = NearestNeighbors(n_neighbors=9).fit(known / 2)
    near, far = (readiness(known, np.arange(80), np.full(4, place)) for place in (0.0, 4.0))
    distances, nearest = finder.kneighbors(np.zeros((1, 4)))
    assert (near.distance, near.order[:9]) == (pytest.approx(distances.mean()), nearest[0].tolist())
    low, high = np.quantile(finder.kneighbors()[0].mean(axis=1), [0.25, 0.75])
    assert near.fence == pytest.approx(high + 1.5 * (high - low))
    assert (near.outlier, far.outlier, far.score) == (False, True, 0) and near.score > 0.8


def test_weights_from_error_products_match_scipy_on_the_rows():
    errors = np.random.default_rng(0).normal(size=(4, 400, 2)) * np.array([3, 1, 1.5, 2])[:, None, None]
    products = error_products(errors)

    def on_rows(weights):
        return np.square(np.tensordot(weights, errors, 1)).sum() / np.square(errors[0]).sum()

    best = minimize(
        on_rows, np.full(4, 0.25), bounds=[(0, 1)] * 4, constraints={"type": "eq", "fun": lambda w: w.sum() - 1}
    )
    weights = best_weights(products, np.ones(4, dtype=bool), 40)
    assert weights @ products @ weights == pytest.approx(on_rows(weights)) == pytest.approx(best.fun, rel=0.02)


def products_of(sizes, seed=0, twins=False):
    """Return both parts' products for a constant and for models whose errors have these sizes."""
    errors = (
        np.random.default_rng(seed).normal(size=(2, 1 + len(sizes), 3000)) * np.array([1.5, *sizes])[:, None]
    )
    errors[:, 2] = errors[:, 1 if twins else 2]
    return np.array([error_products(part) for part in errors])


def test_a_portfolio_takes_the_cheap_first_then_what_differs_and_a_twin_last():
    products = np.array([products_of([1, 1, 1.1], seed, twins=True) for seed in range(5)])
    known = products, np.tile([9.0, 1, 3], (5, 1)), np.full(5, 0.2)
    assert greedy_order(*known, lambda place: True) == [1, 2, 0]
    assert greedy_order(*known, lambda place: place != 1) == [2, 0]


def test_a_table_gets_the_portfolio_and_the_payoffs_of_those_like_it():
    def known(name, rows, sizes, payoffs):
        facts = {
            "classes": 2,
            "columns": 5,
            "categorical_columns": 0,
            "log_columns": 1.6,
            "landmark_linear": -1,
        }
        return Experience(name, name, facts, {}, (), np.ones(2), products_of(sizes), rows, False, payoffs)

    tables = [known("small", 100, [0.5, 1], {"pair": 0.2}), known("large", 50_000, [1, 0.5], {"count": 0.4})]
    small, large = (
        Alike.among(tables, ("a", "b"), tables[0].metafeatures, rows, False) for rows in (80, 10**7)
    )
    assert (small.portfolio(bool), large.portfolio(bool)) == (["a", "b"], ["b", "a"])
    assert large.payoffs == pytest.approx({"count": 0.4, "pair": 0}, abs=0.003)
