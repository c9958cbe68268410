"""A refit and a distilled model say truly how they will do on new rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error

from automl import AutoMLClassifier, AutoMLRegressor, AutoMLWarning, load
from automl.model.selection_bias import SelectionBias

pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
EFFECTS = np.random.default_rng(0).normal(0, 2, (20, 20))


def cells(rows, seed):
    """The target depends on the pair of two categories, so that a model remembers its few rows of each pair."""
    rng = np.random.default_rng(seed)
    a, b = rng.integers(20, size=(2, rows))
    X = pd.DataFrame({"a": [f"a{each}" for each in a], "b": [f"b{each}" for each in b]})
    return X.assign(x=rng.normal(size=rows)), EFFECTS[a, b] + rng.normal(size=rows)


(X, Y), (NEW, TRUTH) = cells(1600, 1), cells(6000, 2)
STUDENT = "Features(target(a, b)){GBM(rounds=80)}"


@pytest.fixture(scope="module")
def teacher():
    return AutoMLRegressor(
        template=STUDENT, cv=5, quantiles=[0.1, 0.9], max_trials=1, n_jobs=1, random_state=0
    ).fit(X, Y)


def reloaded(model, tmp_path):
    model.save(tmp_path / "m.automl")
    return load(tmp_path / "m.automl")


@pytest.mark.parametrize("way", ["from memory", "training rows", "training rows, loaded", "new rows, loaded"])
@pytest.mark.parametrize("template", [STUDENT, "GLM"])
def test_a_student_has_its_own_loss_intervals_and_quantiles(teacher, way, template, tmp_path):
    model = reloaded(teacher, tmp_path) if way.endswith("loaded") else teacher
    rows = () if way == "from memory" else cells(1100, 3) if way.startswith("new") else (X, Y)
    student = model.distill(*rows, template=template)
    said = student.distillation_
    ours, theirs = (root_mean_squared_error(TRUTH, each.predict(NEW)) for each in (student, teacher))
    assert 0.9 * ours < said["loss"] < 1.2 * ours
    assert 0.9 * theirs < said["teacher_loss"] < 1.2 * theirs
    assert 0.9 * ours < student.estimated_loss_ < 1.2 * ours
    low, high = student.predict_interval(NEW).T
    assert 0.85 < np.mean((low <= TRUTH) & (high >= TRUTH)) < 0.96
    covered = (TRUTH[:, None] <= student.predict_quantiles(NEW)).mean(axis=0)
    np.testing.assert_allclose(covered, [0.1, 0.9], atol=0.05)


def test_a_students_sets_cover():
    model = AutoMLClassifier(template=STUDENT, n_jobs=1, random_state=0).fit(X, Y > 0)
    sets = model.distill(template=STUDENT).predict_set(NEW, 0.9)
    assert 0.87 < sets[np.arange(len(NEW)), (TRUTH > 0).astype(int)].mean() < 0.97


def test_training_rows_that_cannot_be_split_as_in_the_fit_give_no_scores(tmp_path):
    groups = np.arange(len(X)) // 4
    model = AutoMLRegressor(template=STUDENT, cv=2, n_jobs=1, random_state=0).fit(X, Y, groups=groups)
    with pytest.warns(AutoMLWarning, match="has learned from these rows"):
        student = reloaded(model, tmp_path).distill(X, Y, template="GLM")
    assert "loss" not in student.distillation_
    with pytest.raises(ValueError, match="distil it again"):
        student.predict_interval(X)


def test_a_refit_on_the_same_rows_keeps_the_searchs_correction(tmp_path):
    rng = np.random.default_rng(1)
    noise, labels = rng.normal(size=(100, 30)), rng.integers(2, size=100)
    options = {"template": "KNN(k=?)", "metric": "roc_auc", "cv": 3, "n_jobs": 1, "random_state": 1}
    model = AutoMLClassifier(max_trials=25, **options).fit(noise, labels)
    assert model._model.selection_bias.bias > 0.01
    again = reloaded(model, tmp_path).refit(noise, labels)
    for each in (again, again.refit(noise, labels)):
        assert each.estimated_loss_ > model.estimated_loss_ - 0.005


@pytest.mark.parametrize(
    ("rows", "loss", "correction"),
    [(100, 0.35, 0.15), (100, 0.48, 0.02), (100, 0.55, 0), (100, 0.1, 0.15), (1000, 0.3, 0.015)],
    ids=["same rows", "new rows", "harder rows", "easier rows", "ten times the rows"],
)
def test_the_correction_fades_with_rows_that_the_search_never_saw(rows, loss, correction):
    assert SelectionBias.of(100, 0.5, 0.05, 0.35).correction(rows, loss) == pytest.approx(correction)


@pytest.mark.parametrize("taught", [slice(None), slice(200)], ids=["all rows", "the lowest rows"])
def test_a_students_estimate_holds_whichever_rows_taught_it(taught):
    def table(seed):
        rng = np.random.default_rng(seed)
        x = rng.random(1000)
        return x[:, None], 10 * x + rng.normal(size=1000)

    (inputs, target), (new, truth) = table(0), table(1)
    rows = np.argsort(inputs[:, 0])[taught] if taught.stop else taught
    model = AutoMLRegressor(template="GLM", cv=3, n_jobs=1, random_state=0).fit(inputs, target)
    student = model.distill(inputs[rows], target[rows], template="GBM(rounds=60, rate=0.2)")
    loss = root_mean_squared_error(truth, student.predict(new))
    assert student.estimated_loss_ == pytest.approx(loss, rel=0.15)
    assert (loss < 1.1) == (taught.stop is None)


def test_the_student_of_a_hard_vote_has_its_own_estimate():
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(9000, 3))
    labels = rng.random(9000) < 1 / (1 + np.exp(-inputs[:, 0]))
    voter = AutoMLClassifier(template="GLM", chunks=3, vote="hard", n_jobs=1, random_state=0)
    student = voter.fit(inputs[:3000], labels[:3000]).distill(template="GLM(alpha=3000)")
    loss = log_loss(labels[3000:], student.predict_proba(inputs[3000:]))
    assert voter.estimated_loss_ > 2 * loss
    assert student.estimated_loss_ == pytest.approx(loss, rel=0.2)
