"""Fits whose model is one formula, from the search to the saved model, the command and the report."""

import json
import math
import re
import shlex
import sys
import warnings

import generated_shop
import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from simulated import Simulated
from sklearn.model_selection import KFold

from automl import AutoMLClassifier, AutoMLRegressor, AutoMLWarning, Database, TemplateRegressor, load
from automl.cli.main import main
from automl.execution.formula_task import FormulaTask
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from game.errors import InputError
from game.expressions.size import size_of

pytestmark = pytest.mark.filterwarnings("ignore::automl.DriftWarning")
QUICK = {"search": "formula", "max_trials": 1, "n_jobs": 1, "random_state": 0}


def table(rows, seed, noise=0.3):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"a": rng.uniform(1, 5, rows), "b": rng.uniform(1, 5, rows)})
    frame["zone"] = rng.choice(["north", "south", "west"], rows)
    frame["y"] = 2 * frame["a"] * frame["b"] + 4 * (frame["zone"] == "west") + rng.normal(0, noise, rows)
    return frame


TRAIN, TEST = table(300, 0), table(1500, 1)


def rmse(model, rows):
    return float(np.sqrt(np.mean((model.predict(rows) - rows["y"]) ** 2)))


@pytest.fixture(scope="module")
def model():
    return AutoMLRegressor(**QUICK | {"max_trials": 4, "max_size": 20, "cv": 2}).fit(TRAIN, target="y")


def test_the_model_is_the_chosen_formula_and_has_no_bounds(model):
    front = model.formulas()
    assert list(front.columns) == ["size", "loss", "formula", "chosen"]
    assert front["size"].tolist() == [
        size_of(each.split(" = ", 1)[1].replace("# else", "")) for each in front["formula"]
    ]
    assert front["size"].max() <= 20
    assert front.loc[front["chosen"], "formula"].item().split("  #")[0] == model.formula().splitlines()[0]
    far = pd.DataFrame({"a": [100.0], "b": [100.0], "zone": ["north"]})
    assert model.predict(far)[0] == pytest.approx(20_000, rel=0.05)


def test_each_size_is_a_whole_model_after_saving(model, tmp_path):
    model.save(tmp_path / "m.automl")
    loaded = load(tmp_path / "m.automl")
    assert loaded.get_params()["max_size"] == 20
    for size in (1, 7, 20):
        sized = loaded.with_size(size)
        low, high = sized.predict_interval(TEST).T
        assert sized.estimated_loss_ == pytest.approx(rmse(sized, TEST), rel=0.25)
        assert TEST["y"].between(low, high).mean() == pytest.approx(0.9, abs=0.07)
        assert sized.best_template_ == sized.leaderboard()["template"][0]
    with pytest.raises(InputError, match="1 or more"):
        loaded.with_size(0)


def test_a_refit_keeps_every_size_and_fits_its_numbers_again(model):
    doubled = TRAIN.assign(y=2 * TRAIN["y"])
    refitted = model.refit(doubled)
    assert rmse(refitted, TEST.assign(y=2 * TEST["y"])) < 0.7
    assert len(refitted.formulas()) == len(model.formulas())
    assert refitted.with_size(1).predict(TEST[:1])[0] == pytest.approx(doubled["y"].mean(), rel=0.02)


def test_a_refit_on_the_same_rows_rounds_as_the_search_did(model):
    assert model.refit(TRAIN).formula() == model.formula()


def test_a_refit_drops_the_term_of_a_level_that_is_gone():
    model = TemplateRegressor("Formula(1 * a * b + 1 * (zone == 'west'))").fit(TRAIN, target="y")
    with pytest.warns(AutoMLWarning, match="its term is left out"):
        refitted = model.refit(TRAIN[TRAIN["zone"] != "west"])
    assert refitted.formula().splitlines()[0].endswith(" * a * b")


def test_a_refit_follows_classes_that_come_and_go():
    labels = pd.cut(
        TRAIN["a"] + np.random.default_rng(0).normal(0, 0.5, 300), 3, labels=["x", "y", "z"]
    ).astype(str)
    has_two = labels != "x"
    model = AutoMLClassifier(template="Formula(1 + 1 * a)", cv=2, n_jobs=1).fit(TRAIN[has_two], labels[has_two])
    three = model.refit(TRAIN, labels)
    assert three.predict_proba(TEST).shape[1] == 3
    again = three.refit(TRAIN[has_two], labels[has_two])
    np.testing.assert_allclose(again.predict_proba(TEST), model.predict_proba(TEST), atol=0.05)


def test_a_written_formula_is_cross_validated_and_then_fitted_once():
    folds = KFold(3)
    model = AutoMLRegressor(template="Formula(1 + 1 * a)", cv=folds, n_jobs=1).fit(TRAIN, target="y")
    errors = [
        np.polyval(np.polyfit(TRAIN["a"][train], TRAIN["y"][train], 1), TRAIN["a"][held]) - TRAIN["y"][held]
        for train, held in folds.split(TRAIN)
    ]
    assert model.estimated_loss_ == pytest.approx(np.sqrt(np.mean(np.concatenate(errors) ** 2)), rel=0.01)
    assert size_of(model.formula().splitlines()[0].removeprefix("y = ")) == 5


def test_a_student_that_is_a_formula_has_no_bounds():
    teacher = AutoMLRegressor(template="GLM(alpha=?)", max_trials=1, cv=2, n_jobs=1).fit(TRAIN, target="y")
    assert teacher.distill(template="Formula(1 + 1 * a)").formula().startswith("y = ")


def test_validation_rows_judge_the_formulas_and_are_not_learned_from():
    shifted = TEST.assign(y=TEST["y"] + 3)
    model = AutoMLRegressor(**QUICK).fit(TRAIN[:150], target="y", validation_data=shifted)
    assert model.estimated_loss_ == pytest.approx(rmse(model, shifted))
    assert model.with_size(1).predict(TEST[:1])[0] == pytest.approx(TRAIN["y"][:150].mean(), abs=0.1)


def test_an_exposure_is_printed_and_counted():
    rows = TRAIN.drop(columns="b").assign(
        years=TRAIN["b"], y=np.random.default_rng(0).poisson(TRAIN["a"] * TRAIN["b"])
    )
    model = AutoMLRegressor(**QUICK, exposure="years", max_size=9, cv=2).fit(rows, target="y")
    assert model.formula().startswith("y = years * exp(")
    assert model.formulas()["size"].max() <= 9


def test_a_resumed_search_keeps_its_formulas_and_a_finished_one_does_no_more(tmp_path):
    def fit(**limits):
        return AutoMLRegressor(**QUICK | limits, cv=2, run_dir=tmp_path).fit(TRAIN, target="y")

    first = fit(max_size=4)
    pd.testing.assert_frame_equal(fit(max_size=20).formulas(), first.formulas())
    assert set(first.leaderboard()["template"]) < set(fit(max_size=20, max_trials=2).leaderboard()["template"])


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
def test_a_written_formula_reads_aggregates():
    shop = Database(generated_shop.shop(40), verbose=False)
    examples = shop.examples("customers", "count(orders[next 28D])")
    model = TemplateRegressor("Formula(1 + 1 * count( orders[13W] ))").fit(
        examples, target="target", related=shop
    )
    counts = model.feature_values(examples, related=shop)["count(orders[91D])"]
    expected = np.polyval(np.polyfit(counts, examples["target"], 1), counts)
    np.testing.assert_allclose(model.predict(examples, related=shop), expected, atol=0.1)
    assert "* count(orders[91D])" in model.formula()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"max_size": 0}, "from 1 to"),
        ({"search": "scorecard"}, "needs two classes"),
        ({"nodes": ["GBM"]}, "no use for a template or for nodes"),
        ({"time_column": "a", "horizon": 1}, "reads one row"),
    ],
)
def test_what_a_formula_cannot_do_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        AutoMLRegressor(**QUICK | arguments).fit(TRAIN, target="y")


def test_the_report_shows_the_formula_and_the_front_with_its_rivals(model, tmp_path):
    model.with_size(7).report(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    for expected in (
        '<pre id="formula">y = ',
        "Loss against size",
        "a linear model",
        "a booster",
        "--max-size=20",
    ):
        assert expected in page


@pytest.fixture
def automl(tmp_path, monkeypatch, capsys):
    """Give a function that runs the command in an empty folder, and returns what it prints."""

    def run(line):
        monkeypatch.setattr(sys, "argv", ["automl", *shlex.split(line)])
        with pytest.raises(SystemExit) as stopped, warnings.catch_warnings():
            main()
        assert not stopped.value.code
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run


def test_the_command_fits_lists_prints_and_saves(automl):
    TRAIN.to_csv("t.csv", index=False)
    summary = automl(
        "fit t.csv --target y --search formula --max-size 9 --max-trials 1 --folds 2 --jobs 1 --out m"
    )
    assert summary.startswith("Formula, of ")
    listed = json.loads(automl("formulas m --json"))
    assert all(each["formula"] in automl("formulas m") for each in listed)
    automl("formulas m --size 1 --out small")
    assert load("small").formula() == listed[0]["formula"]
    assert "$C2" in automl("formulas m --notation spreadsheet --header 'y,zone,a,b'")


def test_the_command_finds_a_scorecard_whose_points_give_the_probability(automl):
    rows = TEST[:600].drop(columns="y")
    log_odds = 3 * (rows["a"] > 3) + 2 * (rows["zone"] == "west") + 0.5 * rows["b"] - 3.5
    is_bad = np.random.default_rng(0).logistic(size=600) < log_odds
    rows.assign(y=np.where(is_bad, "bad", "good")).to_csv("t.csv", index=False)
    options = "--positive bad --search scorecard --max-trials 2 --folds 2 --jobs 1 --seed 0"
    assert "As a scorecard:" in automl(f"fit t.csv --target y {options} --out m")

    model = load("m")
    for size in model.formulas()["size"][1:]:
        card = automl(f"formulas m --size {size} --notation scorecard").split("# ")[0].splitlines()
        _, start, *rules, closing = (line.strip().split("  ") for line in card)
        points = float(start[0]) + sum(float(each) * rows.eval(condition) for each, condition in rules)
        scale = float(closing[0].split("/ ")[-1].rstrip(")"))
        expected = model.with_size(size).predict_proba(rows)[:, 0]
        np.testing.assert_allclose(1 / (1 + np.exp(-points / scale)), expected, atol=1e-5)
    assert np.corrcoef(model.predict_proba(rows)[:, 0], log_odds)[0, 1] > 0.85


def test_a_scorecard_names_the_value_that_a_column_of_two_has():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({name: rng.choice(["yes", "no"], 800) for name in ("late", "insured", "owner")})
    log_odds = 3 * (rows["late"] == "yes") + 3 * (rows["insured"] == "no") - 2 * (rows["owner"] == "no") - 2
    model = AutoMLClassifier(**QUICK | {"search": "scorecard"}).fit(rows, rng.logistic(size=800) < log_odds)
    texts = " ".join(model.formulas()["formula"])
    assert "insured ==" in texts
    assert "!= '" not in texts


def test_the_command_prints_a_score_for_each_of_three_classes(automl):
    noisy = TRAIN["a"] + np.random.default_rng(0).normal(0, 0.5, 300)
    TRAIN.assign(y=pd.cut(noisy, 3, labels=["low", "mid", "top"])).to_csv("t.csv", index=False)
    summary = automl(
        "fit t.csv --target y --search formula --max-size 10 --max-trials 2 --folds 2 --seed 0 --out m"
    )
    printed = dict(re.findall(r"(?m)^ *score\('(\w+)'\) = (.+)", summary))
    scores = [np.zeros(len(TEST)) + TEST.eval(printed.get(label, "0")) for label in ("low", "mid", "top")]
    np.testing.assert_allclose(
        softmax(np.column_stack(scores), axis=1), load("m").predict_proba(TEST), atol=1e-5
    )
    assert len(automl("formulas m --notation spreadsheet").splitlines()) == 3


def test_a_fit_that_is_out_of_time_makes_no_further_sizes():
    backend = Simulated(1, lambda task: 1.0)

    def report(progress):
        if progress.trials:
            backend.now = 100.0

    settings = Settings(search="formula", time_budget=100, max_trials=1, random_state=0)
    fitted = fit(FitInputs(TRAIN.drop(columns="y"), TRAIN["y"]), settings, report=report, backend=backend)
    assert [each.size for each in fitted.front.formulas] == [1, fitted.front.chosen]


def test_progress_claims_no_loss_before_an_island_has_reported():
    seen = []
    settings = Settings(search="formula", max_trials=1, random_state=0)
    fit(FitInputs(TRAIN.drop(columns="y"), TRAIN["y"]), settings, report=seen.append, backend=Simulated())
    assert math.isnan(seen[0].loss)
    assert seen[-1].constant_loss == pytest.approx(TRAIN["y"].std(), rel=0.05)


def least_squares_rmse():
    def design(rows):
        return np.column_stack([np.ones(len(rows)), rows["a"], rows["b"], rows["zone"] == "west"])

    weights = np.linalg.lstsq(design(TRAIN), TRAIN["y"])[0]
    return np.sqrt(np.mean((design(TEST) @ weights - TEST["y"]) ** 2))


def test_a_fit_with_no_time_left_still_gives_the_linear_formula():
    model = AutoMLRegressor(search="formula", time_budget=1e-6, n_jobs=1, random_state=0).fit(TRAIN, target="y")
    assert rmse(model, TEST) == pytest.approx(least_squares_rmse(), rel=0.02)
    assert model.estimated_loss_ == pytest.approx(rmse(model, TEST), rel=0.15)


def test_a_search_whose_islands_are_lost_gives_the_linear_formula(monkeypatch):
    def run_out_of_memory(*arguments):
        raise MemoryError

    monkeypatch.setattr(FormulaTask, "run", run_out_of_memory)
    with pytest.warns(AutoMLWarning, match="was lost"):
        model = AutoMLRegressor(**QUICK).fit(TRAIN, target="y")
    assert rmse(model, TEST) == pytest.approx(least_squares_rmse(), rel=0.02)


@pytest.mark.parametrize(
    ("column", "value", "cure"), [("a", np.nan, "fill in 'a',"), ("b", 0.5, "check them for a division")]
)
@pytest.mark.parametrize("exposure", [None, "years"])
def test_the_rows_that_get_the_fallback_are_counted(column, value, cure, exposure):
    rows = TRAIN.assign(years=2.0)[["years", "a", "b"]]
    template = "Formula(exp(1 + 0.2 * a + sqrt(b - 1)), fit=false)"
    model = TemplateRegressor(template, exposure=exposure).fit(rows, TRAIN["y"])
    rows.loc[[3, 7], column] = value
    with pytest.warns(AutoMLWarning, match=f"no value for 2 of 300 rows, which get its fallback; {cure}"):
        model.predict(rows)
