"""Monotone effects, costs and quantiles, from the argument to the saved model."""

import json
import signal
import warnings
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn.metrics import mean_pinball_loss
from typer.testing import CliRunner

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, TemplateRegressor, load
from automl.cli.main import app
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import infer_target

pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
QUICK = {"cv": 3, "n_jobs": 1, "random_state": 0}
MONOTONE = {"debt": 1, "income": -1}


def loans(rows, seed=0):
    """Risk rises with debt only on the whole, and its spread grows with age."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, 2)), columns=list(MONOTONE))
    X = X.assign(age=rng.uniform(0.2, 2, rows), city=rng.choice(list("abc"), rows))
    mean = X["debt"] + np.sin(3 * X["debt"]) + X["age"] * (X["city"] == "a")
    risk = mean + X["age"] * rng.normal(size=rows)
    return X, pd.DataFrame({"mean": mean, "risk": risk, "loan": np.where(risk > 1.5, "bad", "good")})


X, Y = loans(900)
NEW, NEW_Y = loans(4000, 1)


def assert_monotone(predict):
    sweep = np.concatenate([[-1e6, -30], np.linspace(-4, 4, 40), [30, 1e6]])
    rows = NEW.loc[NEW.index[:30].repeat(len(sweep))]
    for name, direction in MONOTONE.items():
        swept = predict(rows.assign(**{name: np.tile(sweep, 30)})).reshape(30, len(sweep), -1)
        assert (direction * np.diff(swept, axis=1)).min() > -1e-9
        assert name != "debt" or np.ptp(swept, axis=1).min() > 0.1


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


def test_the_positive_class_is_monotone_after_saving_refitting_and_distilling(tmp_path):
    AutoMLClassifier(max_trials=8, monotone=MONOTONE, **QUICK).fit(X, Y["loan"]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (model.pos_label_, model.monotone) == ("bad", MONOTONE)
    for each in (
        model,
        model.refit(NEW[:500], NEW_Y["loan"][:500]),
        model.distill(X[:200], template="GBM(rounds=30)"),
    ):
        assert_monotone(lambda rows, each=each: each.predict_proba(rows)[:, 0])


def test_chunks_of_a_file_are_monotone(tmp_path):
    X.join(Y["risk"]).to_parquet(tmp_path / "t.parquet")
    model = TemplateRegressor("GBM", chunks=2, monotone=MONOTONE, n_jobs=1).fit(
        tmp_path / "t.parquet", target="risk"
    )
    assert_monotone(model.predict)


def test_an_array_is_constrained_by_position():
    model = TemplateRegressor("GLM", monotone={0: -1}).fit(X[["debt"]].to_numpy(), Y["risk"])
    assert np.ptp(model.predict([[-1.0], [1.0]])) == 0


def test_two_classes_get_the_threshold_of_least_cost_until_another_is_set(tmp_path):
    costs = {("bad", "good"): 10, ("good", "bad"): 2, ("bad", "bad"): 4}
    AutoMLClassifier(max_trials=2, costs=costs, **QUICK).fit(X, Y["loan"]).save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert model.costs == costs and model.threshold_ == model.refit(X, Y["loan"]).threshold_ == 2 / (2 + 6)
    assert ((model.predict(NEW) == "bad") == (model.predict_proba(NEW)[:, 0] > 0.25)).all()
    model.threshold_ = 0.6
    assert model.refit(X, Y["loan"]).threshold_ == 0.6


def test_many_classes_get_the_least_expected_cost():
    grade = np.digitize(Y["risk"], [-1, 1])
    model = TemplateClassifier("GLM", costs={(2, 0): 9, (0, 1): 0.2}).fit(X, grade)
    expected = model.predict_proba(NEW) @ np.array([[0, 0.2, 1], [1, 0, 1], [9, 1, 0]])
    assert (model.predict(NEW) == expected.argmin(axis=1)).all()
    assert (model.predict(NEW) != model.predict_proba(NEW).argmax(axis=1)).mean() > 0.1


def test_the_command_takes_costs_and_directions_reports_the_cost_and_resumes(tmp_path):
    X.join(Y["loan"]).to_csv(table := tmp_path / "t.csv", index=False)
    flags = "--target loan --cost bad:good=9 --monotone debt=+ --monotone income=- --max-trials 2 --jobs 1"
    summary = run("fit", table, *flags.split(), "--out", model := tmp_path / "m", "--run-dir", tmp_path / "run")
    assert (
        "'bad', predicted above a probability of 0.1" in summary
        and "Monotone in debt (+), income (-)" in summary
    )
    decided = load(model).predict(X)
    cost = 9 * ((Y["loan"] == "bad") & (decided == "good")) + ((Y["loan"] == "good") & (decided == "bad"))
    assert json.loads(run("evaluate", model, table, "--json"))["cost"] == pytest.approx(cost.mean())
    run("predict", model, table, "--threshold", 0.7, "--out", tmp_path / "p.csv")
    written = pd.read_csv(tmp_path / "p.csv")
    assert ((written["prediction"] == "bad") == (written["p_bad"] > 0.7)).all()
    run("resume", tmp_path / "run", "--out", tmp_path / "again")
    assert (load(tmp_path / "again").predict(X) == decided).all()


@pytest.fixture(scope="module")
def ranged():
    return AutoMLRegressor(max_trials=5, quantiles=[0.9, 0.1, 0.5], **QUICK).fit(X, Y["risk"])


def test_quantiles_cover_never_cross_and_come_near_the_true_ones(ranged):
    found, truth = ranged.predict_quantiles(NEW), NEW_Y["risk"]
    assert (found[:, 1] <= found[:, 2]).all() and (found[:, 2] <= found[:, 0]).all()
    for level, column in zip(ranged.quantiles, found.T, strict=True):
        best = NEW_Y["mean"] + NEW["age"] * norm.ppf(level)
        assert (truth <= column).mean() == pytest.approx(level, abs=0.035)
        assert mean_pinball_loss(truth, column, alpha=level) < 1.12 * mean_pinball_loss(
            truth, best, alpha=level
        )
    assert np.corrcoef(found[:, 0] - found[:, 1], NEW["age"])[0, 1] > 0.8


def test_quantiles_are_saved_written_scored_refitted_and_distilled(ranged, tmp_path):
    ranged.save(model := tmp_path / "m")
    NEW.join(NEW_Y["risk"])[:500].to_csv(table := tmp_path / "t.csv", index=False)
    run("predict", model, table, "--out", tmp_path / "p.csv")
    found = pd.read_csv(tmp_path / "p.csv")[["q_0.9", "q_0.1", "q_0.5"]].to_numpy()
    np.testing.assert_allclose(found, ranged.predict_quantiles(NEW[:500]), atol=1e-6)
    losses = [
        mean_pinball_loss(NEW_Y["risk"][:500], own, alpha=level)
        for level, own in zip(ranged.quantiles, found.T, strict=True)
    ]
    assert json.loads(run("evaluate", model, table, "--json"))["pinball"] == pytest.approx(np.mean(losses))
    moved = load(model).refit(X[:400], Y["risk"][:400] + 100).predict_quantiles(NEW[:500])
    assert np.abs(moved - found - 100).mean() < 0.6
    assert np.abs(ranged.distill(template="GAM").predict_quantiles(NEW[:500]) - found).mean() < 0.4


def test_a_student_of_few_rows_keeps_its_teachers_coverage(ranged):
    misses = []
    for first in range(0, 900, 150):
        rows = slice(first, first + 150)
        found = ranged.distill(NEW[rows], NEW_Y["risk"][rows], template="GAM").predict_quantiles(NEW[900:])
        misses.append((NEW_Y[["risk"]][900:].to_numpy() <= found).mean(axis=0) - ranged.quantiles)
    assert np.abs(misses).mean() < 0.04


def test_quantiles_are_monotone_and_come_from_chunks_too():
    model = AutoMLRegressor(
        template="GBM", chunks=2, max_trials=4, quantiles=[0.2, 0.8], monotone=MONOTONE, n_jobs=1
    )
    assert_monotone(model.fit(NEW, NEW_Y["risk"]).predict_quantiles)


@pytest.mark.parametrize(
    ("target", "arguments", "message"),
    [
        ("risk", {"monotone": {"debts": 1}}, "debts"),
        ("risk", {"monotone": {"city": 1}}, "'city' is a category"),
        ("risk", {"monotone": {"debt": 2}}, "monotone .* cannot be"),
        ("risk", {"monotone": MONOTONE, "nodes": ["KNN"]}, "keeps a monotone effect"),
        ("risk", {"monotone": {"age": 1}, "time_column": "age"}, "is the time"),
        ("risk", {"costs": {(0, 1): 2}}, "costs need classes"),
        ("risk", {"quantiles": [0.5, 1]}, "quantiles .* cannot be"),
        ("risk", {"quantiles": "0.5"}, "quantiles .* cannot be"),
        ("loan", {"quantiles": [0.5]}, "need a numeric target"),
        ("loan", {"costs": {("bad", "god"): 2}}, "no class 'god'"),
        ("loan", {"costs": {"bad": 2}}, "costs .* cannot be"),
        ("loan", {"costs": {("bad", "bad"): 2}}, "cheaper than the right answer"),
        ("loan", {"costs": {("bad", "good"): 2}, "metric": "f1"}, "keep one"),
        ("loan", {"costs": {("bad", "good"): 2}, "chunks": 2, "vote": "hard"}, "hard vote"),
    ],
)
def test_what_makes_no_sense_is_refused(target, arguments, message):
    kind = AutoMLRegressor if target == "risk" else AutoMLClassifier
    with pytest.raises(ValueError, match=message), warnings.catch_warnings(action="ignore"):
        kind(max_trials=1, **arguments).fit(X, Y[target])


def test_three_classes_have_no_direction_and_a_plain_model_no_quantiles():
    with pytest.raises(ValueError, match="a number or two classes"):
        TemplateClassifier(monotone=MONOTONE).fit(X, X["city"])
    with pytest.raises(ValueError, match="has no quantiles"):
        TemplateRegressor("GLM").fit(X, Y["risk"]).predict_quantiles(X)


def test_an_interrupted_fit_has_quantiles_around_its_mean():
    sent = []

    def interrupt(progress):
        if progress.trials >= 2 and np.isfinite(progress.loss) and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    settings = Settings(max_trials=50, quantiles=[0.9, 0.1], **QUICK)
    given = FitInputs.of(settings, X, Y["risk"], target_for=partial(infer_target, task="regression"))
    model = fit(given, settings, report=interrupt)
    assert "interrupted" in model.fit_history.warnings[0]
    means = model.predicted(values := model.encoded(NEW))
    quantiles = model.quantiles_of(values, means)
    assert np.corrcoef(quantiles[:, 0], NEW_Y["mean"])[0, 1] > 0.8
    np.testing.assert_allclose((NEW_Y[["risk"]].to_numpy() <= quantiles).mean(axis=0), [0.9, 0.1], atol=0.04)
