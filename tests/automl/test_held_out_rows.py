"""By default, nothing that leaves an estimator holds a row's target, weight or prediction."""

import io
import json
import pickle
import re
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from automl import AutoMLClassifier, AutoMLRegressor, AutoMLWarning, load
from automl.model.conformal import ConformalScores
from automl.model.held_out import HeldOut
from automl.model.summarising import held_out_summary
from automl.report.thresholds import cuts

RELEASED = Path(__file__).parent / "released"
RNG, ROWS = np.random.default_rng(0), 600
X = pd.DataFrame({"age": RNG.uniform(20, 65, ROWS), "grade": RNG.normal(size=ROWS)})
SALARY = (3e4 + 800 * X["age"] + 5e3 * X["grade"] + RNG.normal(0, 9e3, ROWS)).to_numpy()
WEIGHTS = RNG.uniform(0.5, 2, ROWS)
QUICK = {"max_trials": 2, "cv": 3, "n_jobs": 1, "random_state": 0}


def stored_numbers(path):
    """Return every number of a model file, from its manifest and its arrays."""
    numbers = []
    with zipfile.ZipFile(path) as archive:
        json.loads(archive.read("manifest.json"), parse_float=lambda text: numbers.append(float(text)))
        for name in archive.namelist():
            if name.endswith(".npy"):
                numbers += np.load(io.BytesIO(archive.read(name))).ravel().tolist()
    return np.array(numbers, dtype=float)


def count_found(values, numbers):
    with np.errstate(over="ignore"):
        return int(np.isin(np.float32(values), np.float32(numbers)).sum())


def saved(model, tmp_path):
    with warnings.catch_warnings(action="ignore"):
        model.save(tmp_path / "m.automl")
    return tmp_path / "m.automl"


@pytest.fixture(scope="module")
def regressor():
    return AutoMLRegressor(**QUICK).fit(X, SALARY, WEIGHTS)


@pytest.fixture(scope="module")
def classifier():
    return AutoMLClassifier(**QUICK, metric="f1").fit(X, SALARY > 7e4, WEIGHTS)


@pytest.mark.parametrize("kind", ["regressor", "classifier"])
def test_a_default_file_holds_no_target_weight_or_prediction(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    numbers = stored_numbers(saved(model, tmp_path))
    for values in (SALARY, WEIGHTS, WEIGHTS / WEIGHTS.mean(), model.oof_predictions_):
        assert count_found(values, numbers) <= 2
    assert not hasattr(load(tmp_path / "m.automl"), "oof_predictions_")


def test_keep_rows_saves_them_and_says_so(tmp_path):
    model = AutoMLRegressor(**QUICK, keep_rows=True).fit(X, SALARY)
    with pytest.warns(AutoMLWarning) as said:
        model.save(tmp_path / "m.automl")
    assert any("targets and predictions of held-out rows" in str(each.message) for each in said)
    assert count_found(SALARY, stored_numbers(tmp_path / "m.automl")) == ROWS
    np.testing.assert_array_equal(load(tmp_path / "m.automl").oof_predictions_, model.oof_predictions_)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).oof_predictions_, model.oof_predictions_)


def test_a_pickle_holds_no_more_than_a_file(regressor):
    content = pickle.dumps(regressor)
    # A profile has 64 quantiles of each input, and its extremes.
    for values, allowed in ((SALARY, 2), (regressor.oof_predictions_, 2), (X["age"].to_numpy(), 70)):
        assert sum(value.tobytes() in content for value in values) <= allowed
    np.testing.assert_array_equal(pickle.loads(content).predict_interval(X), regressor.predict_interval(X))
    assert len(regressor.oof_predictions_) == ROWS


@pytest.mark.parametrize(
    "name", ["v2-search", "v2-layer-numbers", "own-tables/v3-drift", "own-tables/v3-series"]
)
def test_an_older_file_opens_whole_and_is_stripped_when_it_is_saved_again(name, tmp_path):
    model = load(RELEASED / f"{name}.automl")
    held = model._model.held_out
    assert len(model.oof_predictions_) >= len(held.target)
    values, counts = np.unique(held.outputs, return_counts=True)
    # Each band of the intervals has the median of its predictions.
    assert count_found(values[counts < 5], stored_numbers(saved(model, tmp_path))) <= 4
    again = load(tmp_path / "m.automl")._model
    assert again.held_out is None
    assert held_out_summary(again).scores == held_out_summary(model._model).scores
    kept = load(saved(model.set_params(keep_rows=True), tmp_path))
    np.testing.assert_array_equal(kept.oof_predictions_, model.oof_predictions_)


@pytest.mark.parametrize("kind", ["regressor", "classifier"])
def test_a_loaded_model_gives_the_same_report(kind, request, tmp_path):
    model = request.getfixturevalue(kind)
    model.report(tmp_path / "fitted.html")
    load(saved(model, tmp_path)).report(tmp_path / "loaded.html")
    assert (tmp_path / "fitted.html").read_text() == (tmp_path / "loaded.html").read_text()


def test_the_summary_agrees_with_the_rows(classifier, tmp_path):
    model, truth = load(saved(classifier, tmp_path))._model, SALARY > 7e4
    summary, chances = held_out_summary(model), classifier.oof_predictions_[:, 1]
    assert summary.score("roc_auc")[0] == pytest.approx(
        metrics.roc_auc_score(truth, chances, sample_weight=WEIGHTS)
    )
    np.testing.assert_array_equal(
        summary.confusion[:, :2], metrics.confusion_matrix(truth, chances > model.threshold)
    )
    assert summary.classes[0].counts.sum(axis=1).min() >= 5
    found = cuts(model, summary.classes[0])
    assert len(found) >= 5
    for cut in found:
        expected = metrics.precision_recall_fscore_support(
            truth, chances > cut.threshold, average="binary", sample_weight=WEIGHTS
        )
        assert (cut.precision, cut.recall) == pytest.approx(expected[:2], abs=1e-4)


@pytest.mark.parametrize("threshold", [0.1, 0.8])
def test_a_loaded_models_scores_follow_a_new_threshold(classifier, threshold, tmp_path):
    model = load(saved(classifier, tmp_path))
    model.threshold_ = threshold
    summary, truth = held_out_summary(model._model), SALARY > 7e4
    decided = classifier.oof_predictions_[:, 1] > threshold
    assert summary.score("f1")[0] == pytest.approx(
        metrics.f1_score(truth, decided, sample_weight=WEIGHTS), abs=0.015
    )
    np.testing.assert_allclose(summary.confusion[:, :2], metrics.confusion_matrix(truth, decided), atol=6)
    assert summary.score("roc_auc") == held_out_summary(classifier._model).score("roc_auc")


@pytest.mark.parametrize("level", [0.5, 0.6827, 0.9, 0.975, 0.998])
def test_stored_quantiles_give_the_conformal_bound_or_just_over_it(level):
    errors = np.arange(1.0, 500)
    scores = ConformalScores.of(HeldOut(errors, np.zeros((499, 1)), np.ones(499)))
    exact = np.ceil(level * 500)
    assert exact <= scores.region(np.zeros((1, 1)), level)[0, 1] <= exact + 3


def test_every_way_out_says_that_a_model_holds_a_series_latest_targets(tmp_path):
    model = load(RELEASED / "own-tables/v3-series.automl")
    for write, name in ((model.save, "m.automl"), (model.export_onnx, "m.onnx")):
        with pytest.warns(AutoMLWarning, match=rf"{re.escape(name)} holds each series' latest targets"):
            write(tmp_path / name)
    model.report(tmp_path / "r.html")
    assert "latest targets" in (tmp_path / "r.html").read_text()
