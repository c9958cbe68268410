"""A model remembers how it was made."""

import numpy as np
import pandas as pd
import pytest
from generated import numeric
from sklearn import metrics
from sklearn.model_selection import TimeSeriesSplit

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from automl.chunks.sizing import cells_that_fit, cores_that_fit
from automl.tables.target import Target
from automl.validation.metrics import metric_for, positive_class
from game.errors import InputError

QUICK = {"template": "GLM", "max_trials": 1, "n_jobs": 1, "random_state": 0}
RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 3))
IS_RARE = X[:, 0] + RNG.normal(size=600) > 1.5
FRAUD = np.where(IS_RARE, "fraud", "ok")


def reloaded(model, folder):
    model.save(folder / "m.automl")
    return load(folder / "m.automl")


@pytest.mark.parametrize(
    ("rare", "common", "positive"),
    [("fraud", "ok", "fraud"), ("z", "a", "z"), (0, 1, 1), (False, True, True), ("no", "Yes", "Yes")],
)
def test_the_positive_class_is_one_true_or_yes_or_else_the_rarer(rare, common, positive, tmp_path):
    y = np.where(IS_RARE, rare, common)
    model = reloaded(AutoMLClassifier(metric="f1", **QUICK).fit(X, y), tmp_path)
    assert model.pos_label_ == positive
    truth = metrics.f1_score(y, model.predict(X), pos_label=positive)
    assert 1 - model.estimated_loss_ == pytest.approx(truth, abs=0.06)


def test_a_refit_keeps_the_positive_class_when_it_has_become_the_commoner():
    model = TemplateClassifier("GLM").fit(X, FRAUD)
    assert model.refit(X, np.where(IS_RARE, "ok", "fraud")).pos_label_ == "fraud"


@pytest.mark.parametrize("label", ["fraud", "ok"])
def test_a_named_scorer_is_about_the_positive_class(label):
    target, codes = Target.of("y", np.array(["fraud", "ok"])), (FRAUD == "ok").astype(int)
    positive = positive_class(label, "recall", target, data := numeric(X, codes, 2))
    guess = (X[:, 0] < 1).astype(int)
    loss = metric_for("recall", positive, target, data).loss(codes, np.eye(2)[guess], np.ones(600))
    assert 1 - loss == pytest.approx(metrics.recall_score(FRAUD, target.labels[guess], pos_label=label))


def test_a_refit_keeps_groups(tmp_path):
    patient = np.arange(600) // 6
    table = pd.DataFrame(X[patient] + 0.2 * X).assign(patient=patient, y=(X[::-1, 0] > 0)[patient])
    model = AutoMLClassifier(**QUICK | {"template": "KNN(k=3)"})
    with pytest.warns(UserWarning):
        refitted = reloaded(model.fit(table, target="y", groups="patient"), tmp_path).refit(table)
    assert refitted.estimated_loss_ == pytest.approx(model.estimated_loss_)


def test_a_refit_keeps_weights_or_asks_for_them():
    table = pd.DataFrame({"x": X[:, 0], "w": np.arange(600) % 2})
    table["y"] = np.where(table["w"], table["x"], 100)
    model = TemplateRegressor("GLM").fit(table, target="y", sample_weight="w")
    np.testing.assert_allclose(model.refit(table).predict(table), table["x"], atol=0.1)
    model.fit(table[["x"]], table["y"], sample_weight=table["w"])
    with pytest.raises(InputError, match="fitted with sample_weight"):
        model.refit(table[["x"]], table["y"])


def test_a_refit_of_a_saved_model_keeps_a_splitters_time_order(tmp_path):
    model = AutoMLRegressor(cv=TimeSeriesSplit(3), **QUICK).fit(X[:, 1:], X[:, 0] + X[:, 1])
    unscored = np.isnan(reloaded(model, tmp_path).refit(X[:, 1:], X[:, 0] + X[:, 1]).oof_predictions_)
    assert np.flatnonzero(unscored).tolist() == list(range(150))


def test_a_refit_of_a_saved_model_keeps_the_decision_of_its_scorer(tmp_path):
    def cost(truth, guess):
        return np.mean((truth != guess) * np.where(truth == "fraud", 12, 1))

    model = AutoMLClassifier(metric=metrics.make_scorer(cost, greater_is_better=False), **QUICK).fit(X, FRAUD)
    assert model.threshold_ < 0.25
    once = reloaded(model, tmp_path).refit(X, FRAUD)
    assert once.threshold_ == once.refit(X, FRAUD).threshold_ == model.threshold_


@pytest.mark.parametrize("y", [FRAUD, IS_RARE], ids=["first", "second"])
def test_a_threshold_that_is_set_takes_effect_and_stays(y, tmp_path):
    model = AutoMLClassifier(metric="f1", **QUICK).fit(X, y)
    model.threshold_ = 0.1
    for each in (model, reloaded(model, tmp_path), model.refit(X, y)):
        chances = each.predict_proba(X)[:, each.classes_.tolist().index(each.pos_label_)]
        np.testing.assert_array_equal(each.predict(X) == each.pos_label_, chances > 0.1)
    with pytest.raises(InputError, match="from 0 to 1"):
        model.threshold_ = 30


def test_a_run_refuses_another_scorer_of_the_same_name(tmp_path):
    def cost(truth, guess, miss):
        return np.mean((truth != guess) * np.where(truth, miss, 1))

    def fit(miss):
        scorer = metrics.make_scorer(cost, greater_is_better=False, miss=miss)
        return AutoMLClassifier(metric=scorer, run_dir=tmp_path, **QUICK).fit(X, IS_RARE)

    assert fit(2).estimated_loss_ == fit(2).estimated_loss_
    with pytest.raises(InputError, match="another scorer"):
        fit(0.5)


def test_with_no_seed_numpys_global_one_decides():
    def predictions(seed):
        np.random.seed(seed)  # noqa: NPY002
        return TemplateClassifier("RandomForest(trees=3)").fit(X, FRAUD).predict_proba(X)

    assert np.array_equal(predictions(0), predictions(0)) and not np.array_equal(predictions(0), predictions(1))


@pytest.mark.parametrize("cells", [120_000, 5e6, 3e7])
def test_many_cores_and_little_memory_mean_fewer_workers_and_no_chunks(cells):
    workers = cores_that_fit("4GB", 16, cells)
    assert workers < 16 and cells <= cells_that_fit("4GB", workers)
