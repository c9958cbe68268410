import warnings

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from scipy import sparse
from sklearn.inspection import partial_dependence
from sklearn.metrics import mean_poisson_deviance, root_mean_squared_error

from automl import AutoMLClassifier, AutoMLRegressor, DriftWarning, TemplateRegressor, load
from automl.model.association import is_associated

pytestmark = pytest.mark.filterwarnings("ignore::automl.DriftWarning")
SEARCH = {
    "template": "GLM(alpha=?)",
    "max_trials": 2,
    "cv": 3,
    "knowledge": None,
    "n_jobs": 1,
    "random_state": 0,
}


def table(seed, rows=500):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["strong", "weak", "noise"])
    return frame, 3 * frame["strong"] + 0.2 * frame["weak"] + rng.normal(0, 0.3, rows)


(X, Y), (NEW, TRUTH) = table(0), table(1)
WILD = pd.concat([NEW[:20].assign(**{name: factor * NEW[name]}) for name in X for factor in (1, 1e3, -1e3)])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    AutoMLRegressor(**SEARCH).fit(X, Y).save(path := tmp_path_factory.mktemp("bounds") / "m.automl")
    return load(path)


def is_near_the_range(predictions):
    return Y.min() - np.ptp(Y) / 2 <= predictions.min() and predictions.max() <= Y.max() + np.ptp(Y) / 2


def test_no_cell_takes_a_prediction_far_from_the_targets_range(model):
    assert is_near_the_range(model.predict(WILD)) and is_near_the_range(model.refit(X, Y).predict(WILD))
    assert is_near_the_range(AutoMLRegressor(**SEARCH, chunks=2).fit(X, Y).predict(WILD))
    assert is_near_the_range(model.distill(X, Y, template="GLM").predict(WILD))


def test_a_prescribed_template_extrapolates():
    prescribed = AutoMLRegressor(**SEARCH | {"template": "GLM"}).fit(X, Y)
    assert prescribed.predict(NEW[:1].assign(strong=1000))[0] == pytest.approx(3000, rel=0.05)


def test_a_wild_cell_in_a_column_of_noise_hardly_counts(model):
    clean, wild = (model.predict(NEW.assign(noise=factor * NEW["noise"])) for factor in (1, 1000))
    assert root_mean_squared_error(TRUTH, wild) < 1.01 * root_mean_squared_error(TRUTH, clean) < 0.33


@pytest.mark.parametrize("name", ["strong", "weak"])
def test_a_huge_value_in_a_column_that_matters_acts_like_a_large_one(model, name):
    rows = pd.DataFrame(0.0, range(4), X.columns).assign(**{name: [-1e9, X[name].min(), X[name].max(), 1e9]})
    assert (np.diff(model.predict(rows)) > 0).all()


def test_a_classifier_is_bounded_too():
    model = AutoMLClassifier(**SEARCH).fit(X, Y + np.random.default_rng(2).normal(0, 2, len(Y)) > 0)
    usual = model.predict_proba(NEW)
    assert np.abs(model.predict_proba(NEW.assign(noise=1e6)) - usual).mean() < 0.03
    assert model.predict(NEW.assign(strong=1e6)).all()


@pytest.mark.parametrize("sign", [1, -1])
def test_the_targets_sign_is_kept(sign):
    counts = np.random.default_rng(0).poisson(np.exp(Y / 3))
    model = AutoMLRegressor(**SEARCH | {"template": "GLM(family=gaussian, alpha=?)"})
    model.fit(X, sign * counts)
    assert np.isfinite(mean_poisson_deviance(counts, sign * model.oof_predictions_))
    assert (sign * model.predict(WILD)).min() > 0 and (sign * model.predict_interval(NEW)).min() == 0


def test_a_trend_in_time_runs_on():
    days = np.arange(600)
    frame = pd.DataFrame({"day": pd.Timestamp("2020-01-01") + pd.to_timedelta(days, unit="D"), "x": days % 3})
    target = days + np.random.default_rng(0).normal(size=600)
    model = AutoMLRegressor(**SEARCH, time_column="day").fit(frame[:450], target[:450])
    assert root_mean_squared_error(target[450:], model.predict(frame[450:])) < 15


def test_onnx_formulas_and_contributions_have_the_bounds(model, tmp_path):
    expected = model.predict(WILD)
    model.export_onnx(tmp_path / "m.onnx")
    feed = {name: WILD[[name]].to_numpy() for name in WILD}
    np.testing.assert_allclose(
        onnxruntime.InferenceSession(tmp_path / "m.onnx").run(None, feed)[0], expected, atol=1e-4
    )
    np.testing.assert_allclose(model.contributions(WILD[::20]).sum(axis=1), expected[::20], atol=1e-6)
    small = model.distill(X, Y, template="GLM")
    for row, prediction in zip(WILD[::9].to_dict("records"), small.predict(WILD[::9]), strict=True):
        exec(small.formula(), row)
        assert row["y"] == pytest.approx(prediction, abs=1e-3)


def test_effects_are_told_from_noise():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(1000, 30))
    values[:, 4] = (values[:, 4] > 2) * rng.exponential(size=1000)
    linear, bowl, left, right, rare = values.T[:5]
    target = linear + bowl**2 + 2 * left * right + 4 * rare + rng.normal(0, 0.3, 1000)
    assert np.flatnonzero(is_associated(values - np.median(values, axis=0), target, 0)).tolist() == [
        0,
        1,
        2,
        3,
        4,
    ]


def test_long_tails_of_a_very_wide_table_are_no_drift_but_other_units_are():
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=(360, 5000))
    model = TemplateRegressor("GLM").fit(values[:60], values[:60, 0])
    with warnings.catch_warnings(action="error", category=DriftWarning):
        model.predict(values[60:])
    values[60, 7] = 1e5
    with pytest.warns(DriftWarning, match="in 'x7', with values far out of range in row 1,"):
        model.predict(values[60:])


def test_one_far_row_among_many_is_named(model):
    rows = pd.concat([NEW] * 4, ignore_index=True)
    rows.loc[1233, "noise"] = -999
    with pytest.warns(DriftWarning, match="in 'noise', with values far out of range in row 1234,"):
        model.predict(rows)


@pytest.mark.parametrize(
    ("name", "value", "said"),
    [
        ("city", "Atlantis", "new or empty values"),
        ("strong", None, "missing values"),
        ("note", None, "new or empty values"),
    ],
)
def test_a_rise_in_new_levels_or_missing_values_is_named(name, value, said):
    def extended(frame, rng):
        notes = [" ".join(rng.choice(list("abcdefgh"), rng.integers(4, 9))) for _ in range(len(frame))]
        return frame.assign(
            city=rng.choice(list("xyz"), len(frame)), note=notes, shop=rng.zipf(1.3, len(frame))
        )

    rng = np.random.default_rng(0)
    model = TemplateRegressor("GLM", column_types={"shop": "category"}, n_jobs=1).fit(extended(X, rng), Y)
    later = extended(NEW, rng)
    with warnings.catch_warnings(action="error"):
        model.predict(later)
    later.loc[::10, name] = value
    with pytest.warns(DriftWarning, match=f"in '{name}', with {said} in 10% of"):
        model.predict(later)


def test_partial_dependence_warns_once():
    model = TemplateRegressor("GLM", n_jobs=1).fit(X, Y)
    with pytest.warns(DriftWarning) as caught:
        partial_dependence(model, NEW, ["strong"], grid_resolution=8)
    assert len(caught) == 1


@pytest.mark.parametrize("kind", ["sparse", "sparse in chunks", "long tails"])
def test_rows_like_the_training_rows_give_no_warning(kind):
    rng = np.random.default_rng(0)
    if kind == "long tails":
        rows = rng.lognormal(0, 1.5, (4000, 10))
    else:
        rows = sparse.csr_matrix(rng.exponential(size=(4000, 200)) * (rng.random((4000, 200)) < 0.002))
    model = TemplateRegressor("Constant", n_jobs=1, chunks=8 if "chunks" in kind else None)
    model.fit(rows[:2000], rng.normal(size=2000))
    with warnings.catch_warnings(action="error"):
        model.predict(rows[:2000])
        model.predict(rows[2000:])
    with pytest.warns(DriftWarning, match="far out of range"):
        model.predict(rows[2000:] * 1e4)
