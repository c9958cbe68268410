"""A wide sparse matrix is never made dense."""

from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import r2_score, roc_auc_score

from automl import AutoMLClassifier, AutoMLRegressor, load
from automl.tables.inputs import FitInputs
from automl.tables.versions import TABLE_VERSIONS
from game.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore:This table is unlike")
WIDTH = 2**22
SMALL = {"max_trials": 2, "nodes": ["GLM"], "n_jobs": 1, "random_state": 0}


def bags(rows, signed=False):
    """Return rows of 3,000 terms of unequal frequency among millions of columns, and a sum of their effects."""
    rng = np.random.default_rng(0)
    terms = rng.choice(3000, (rows, 20), p=(odds := 1 / np.arange(10, 3010)) / odds.sum())
    values = rng.normal(size=terms.shape) if signed else np.ones(terms.shape)
    cells = np.arange(rows).repeat(20), rng.permutation(WIDTH)[terms].ravel()
    return sparse.csr_array((values.ravel(), cells), (rows, WIDTH)), (
        values * rng.normal(size=3000)[terms]
    ).sum(1)


def narrow(matrix):
    return matrix[:, np.unique(matrix.indices)]


def test_classes_are_learned_as_well_as_by_a_linear_model_and_the_file_predicts_the_same(tmp_path):
    X, score = bags(4000)
    y = score > np.median(score)
    model = AutoMLClassifier(**SMALL).fit(X[:3000], y[:3000])
    rival = LogisticRegression().fit(narrow(X)[:3000], y[:3000]).decision_function(narrow(X)[3000:])
    found = model.predict_proba(X[3000:])
    assert roc_auc_score(y[3000:], found[:, 1]) > roc_auc_score(y[3000:], rival) - 0.02
    model.save(tmp_path / "m.automl")
    np.testing.assert_array_equal(load(tmp_path / "m.automl").predict_proba(X[3000:].tocoo()), found)
    assert model.n_features_in_ == WIDTH and not hasattr(model, "feature_names_in_")
    assert model.importance(X[3000:3100], y[3000:3100]).index[0].startswith("score #")
    assert model.refit(X[:2000], y[:2000]).score(X[3000:], y[3000:]) > 0.7
    with pytest.raises(InputError, match=f"has 5 features, but AutoMLClassifier is expecting {WIDTH}"):
        model.predict(np.zeros((2, 5)))
    with pytest.raises(InputError, match="learned from a sparse matrix"):
        model.predict(tmp_path / "rows.csv")


def test_negative_values_count_and_validation_rows_are_not_learned_from():
    X, y = bags(4000, signed=True)
    model = AutoMLRegressor(**SMALL).fit(X[:3000], y[:3000], validation_data=(X[3000:], y[3000:]))
    rival = Ridge().fit(narrow(X)[:3000], y[:3000]).predict(narrow(X)[3000:])
    assert model.score(X[3000:], y[3000:]) > r2_score(y[3000:], rival) - 0.07
    rmse = np.sqrt(np.mean((model.predict(X[3000:]) - y[3000:]) ** 2))
    assert model.estimated_loss_ == pytest.approx(rmse, rel=0.05)


@pytest.mark.filterwarnings("ignore:The data has moved")
def test_a_matrix_whose_fullest_columns_hold_everything_is_learned_as_if_it_were_narrow():
    rng = np.random.default_rng(0)
    full = np.column_stack([rng.normal(size=(900, 10)), 1e6 * rng.lognormal(size=900)])
    full[-1, -1] *= 1000
    y = full[:, :2] @ [200, 100]
    X = sparse.hstack([sparse.csr_array(full), sparse.csr_array((900, 20_000))], format="csr")
    wide = AutoMLRegressor(**SMALL).fit(X[:500], y[:500])
    dense = AutoMLRegressor(**SMALL).fit(full[:500], y[:500])
    np.testing.assert_allclose(wide.predict(X[500:]), dense.predict(full[500:]), atol=0.01)


@pytest.mark.parametrize(("version", "topics"), [(2, 11), (3, 11), (4, 0)])
def test_a_run_keeps_the_topics_that_it_began_with(version, topics):
    full = np.random.default_rng(0).normal(size=(500, 11))
    X = sparse.hstack([sparse.csr_array(full), sparse.csr_array((500, 20_000))], format="csr")
    given = FitInputs(X, full[:, 0], may_condense=True, version=TABLE_VERSIONS[version])
    assert given.whole().frame.shape[1] == 11 + topics


def test_a_released_file_predicts_what_it_did():
    released = Path(__file__).with_name("released") / "sparse"
    predictions = load(released / "v3-sparse.automl").predict(sparse.load_npz(released / "v3-sparse.npz"))
    np.testing.assert_allclose(predictions, np.loadtxt(released / "v3-sparse.txt"), atol=1e-4)


def test_noise_is_not_learned():
    X, y = bags(1500)[0], np.random.default_rng(1).normal(size=1500)
    with pytest.warns(UserWarning, match="Nothing beats a constant"):
        assert AutoMLRegressor(**SMALL).fit(X, y).estimated_loss_ > 0.97 * y.std()
