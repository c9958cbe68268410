"""Features as users meet them: found by a search or typed, listed, saved, resumed, chunked and exported."""

import json

import numpy as np
import pandas as pd
import pytest
from simulated import Killed, Simulated
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from typer.testing import CliRunner

from automl import AutoMLRegressor, AutoMLWarning, FeatureEvolver, TemplateClassifier, TemplateRegressor, load
from automl.cli.main import app
from automl.ensemble.choice import Chooser
from automl.ensemble.selection import Selection
from automl.execution.round_task import RoundTask
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.validation.scorer import Scorer
from game import parse
from game.metrics import metric_named

pytestmark = pytest.mark.filterwarnings("ignore::automl.DriftWarning")


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.lognormal(size=(rows, 3)), columns=["debt", "net income", "<b>other"])
    frame["city"], frame["branch"] = rng.choice([*"abcdef"], (2, rows))
    return frame, np.sin(3 * np.log(frame["debt"] / frame["net income"])) + rng.normal(0, 0.1, rows)


(X, Y), (NEW, TRUTH) = loans(600, 0), loans(300, 1)
RATIOS = ("debt / `net income`", "`net income` / debt")
SEARCH = {"time_budget": 60, "cv": 3, "max_trials": 14, "nodes": ["GBM", "GLM", "Features"], "random_state": 0}
EVERY_KIND = (
    "Features(debt / `net income`, log(abs(debt - 1)), mod(debt, 1), max(debt, 2), sum(debt, `<b>other`),"
    " gaps(), rotate(debt, `net income`, 30), distance(debt, `net income`, 1, 1), debt > 1,"
    " city == branch, rank(debt | city),"
    " debt - mean(debt | city, branch), std(debt | bins(`net income`, 4)), count(floor(debt), city, branch),"
    " distinct(city | branch), target(city, branch))"
)


def searched(backend=None, **settings):
    backend = backend or Simulated(2, lambda task: 2.0)
    return fit(FitInputs(X, Y), Settings(**SEARCH | settings), backend=backend)


@pytest.fixture(scope="module")
def model():
    return AutoMLRegressor()._holding(searched())


def rmse(predictions):
    return np.sqrt(np.mean((predictions - TRUTH) ** 2))


def run(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)


def test_a_search_finds_the_feature_and_its_estimate_holds(model):
    plain = AutoMLRegressor()._holding(searched(search="portfolio", max_trials=3))
    assert model.features()["expression"][:3].isin(RATIOS).any() and not len(plain.features())
    assert rmse(model.predict(NEW)) < 0.6 * rmse(plain.predict(NEW))
    assert abs(model.estimated_loss_ - rmse(model.predict(NEW))) < 3 * model.estimated_loss_error_ + 0.02


def test_intervals_rest_on_the_rows_that_found_no_feature(model):
    assert len(model._model.held_out.target) == len(X) / 3


def test_the_values_are_those_of_the_expressions(model):
    values = model.feature_values(NEW.set_axis(NEW.index + 5))
    assert list(values) == list(model.features()["expression"]) and values.index[0] == 5
    ratio = NEW["debt"] / NEW["net income"]
    name = next(each for each in RATIOS if each in values)
    np.testing.assert_allclose(values[name], ratio if name == RATIOS[0] else 1 / ratio, rtol=1e-6)


def test_the_command_lists_them_and_writes_their_values(model, tmp_path):
    model.save(path := tmp_path / "m.automl")
    NEW.to_csv(rows := tmp_path / "new.csv", index=False)
    np.testing.assert_array_equal(load(path).predict(NEW), model.predict(NEW))
    assert json.loads(run("features", path, "--json").stdout)["features"] == model.features().to_dict("records")
    assert model.features()["expression"][0] in run("features", path).stdout
    run("features", path, rows, "--out", tmp_path / "values.csv")
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "values.csv"), model.feature_values(NEW), check_column_type=False
    )


def test_the_report_plots_a_features_effect_and_keeps_its_text_as_text(tmp_path):
    typed = TemplateRegressor("Features(debt * `<b>other`){GLM}").fit(X, 2 * X["debt"] * X["<b>other"])
    typed.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert "<b>other" not in page and "<figcaption><b>`&lt;b&gt;other` * debt</b>" in page
    assert "*(`<b>other` * debt)" in typed.formula()


def test_features_do_not_wait_for_the_portfolio_and_can_be_left_out():
    searched(backend := Simulated(2, lambda task: 6.0))
    assert any(isinstance(task, RoundTask) for task in backend.started[:4])
    searched(backend := Simulated(2, lambda task: 12.0), nodes=["GLM"])
    assert not any(isinstance(task, RoundTask) for task in backend.started)


def test_a_killed_run_keeps_the_features_that_it_had_confirmed(tmp_path):
    def until_features(task):
        return "kills" if not isinstance(task, RoundTask) and task.template.features else 2.0

    with pytest.raises(Killed):
        searched(killed := Simulated(2, until_features), run_dir=tmp_path)
    confirmed = next(task.template.features for task in killed.started if until_features(task) == "kills")
    resumed = searched(
        Simulated(2, lambda task: "hangs" if isinstance(task, RoundTask) else 3.0), run_dir=tmp_path
    )
    assert confirmed in [parse(text).features for text in resumed.members]


def test_the_same_seed_and_trials_give_the_same_features_on_any_cores():
    one, two = (searched(Simulated(cores), time_budget=None) for cores in (1, 3))
    assert one.members == two.members and any(parse(text).features for text in one.members)


def test_a_member_that_is_good_only_where_its_features_were_found_gets_no_weight():
    rng, is_untouched = np.random.default_rng(0), np.arange(900) < 300
    target, honest = rng.normal(size=900), np.zeros((900, 1))
    lucky = np.where(is_untouched, rng.normal(size=900), target)[:, None]
    scorer = Scorer(metric_named(None, "regression"), target, np.ones(900), is_untouched=is_untouched)
    careless, careful = (
        Chooser(Selection(), 0, layers=True, has_features=each) for each in (None, np.array([False, True]))
    )
    assert careless.chosen(scorer, [honest, lucky], bool).weights[1] > 0.5
    assert careful.chosen(scorer, [honest, lucky], bool).weights[1] == 0


@pytest.mark.parametrize("chunks", [None, 2])
def test_every_kind_of_feature_is_chunked_and_exported(chunks, tmp_path):
    labels = np.array(["low", "mid", "high"])[np.digitize(Y, [-0.5, 0.5])]
    typed = TemplateClassifier(f"{EVERY_KIND}{{GLM}}", chunks=chunks, n_jobs=1).fit(X.mask(X == "a"), labels)
    assert len(typed.features()) == 18 and "target(branch, city) [mid]" in typed.feature_values(NEW)
    typed.export_onnx(tmp_path / "m.onnx", NEW)  # It is written only if onnxruntime agrees.
    assert (tmp_path / "m.onnx").exists()


def test_dates_are_named_as_the_user_names_them():
    ordered = pd.Timestamp("2024-02-20") + pd.to_timedelta(np.arange(60) * 31, unit="h")
    frame = pd.DataFrame(
        {"ordered": ordered, "shipped": ordered + pd.to_timedelta(np.arange(60) % 7, unit="D")}
    )
    typed = TemplateRegressor("Features(shipped - ordered, weekday(shipped)){GLM}").fit(
        frame, np.arange(60) % 7
    )
    values = typed.feature_values(frame)
    np.testing.assert_allclose(values["shipped - ordered"], np.arange(60) % 7, atol=1e-6)
    np.testing.assert_array_equal(values["weekday(shipped)"], frame["shipped"].dt.day_of_week)


def test_a_typed_column_has_to_exist_but_a_saved_template_serves_another_table(tmp_path):
    (saved := tmp_path / "best.txt").write_text(text := "Features(debt / wage, debt * debt){GLM}")
    with pytest.raises(ValueError, match="names 'wage', which is no input"):
        AutoMLRegressor(template=text).fit(X, Y)
    with pytest.warns(AutoMLWarning, match="debt / wage"):
        assert list(TemplateRegressor(saved).fit(X, Y).features()["expression"]) == ["square(debt)"]


def test_a_refit_goes_on_without_the_features_of_a_column_that_no_longer_varies():
    typed = TemplateRegressor("Features(debt / `net income`, count(city)){GLM}").fit(X, Y)
    with pytest.warns(AutoMLWarning, match=r"count\(city\)"):
        assert list(typed.refit(X.assign(city="a"), Y).features()["expression"]) == [RATIOS[0]]


def test_the_evolver_gives_a_pipeline_mean_targets_that_do_not_leak():
    rng = np.random.default_rng(0)
    codes = rng.integers(18, size=(2400, 2))
    frame = pd.DataFrame(codes, columns=["role", "site"]).map("k{}".format)
    y = rng.normal(size=(18, 18))[*codes.T] + rng.normal(size=2400)
    pipeline = make_pipeline(FeatureEvolver(60, max_features=1, random_state=0), LinearRegression())
    own = pipeline[0].fit_transform(frame[:1600], y[:1600])
    assert list(pipeline[0].get_feature_names_out()) == ["target(role, site)"]
    trained = pipeline[1].fit(own, y[:1600]).score(own, y[:1600])
    assert 0.25 < pipeline.score(frame[1600:], y[1600:]) > trained - 0.05


def test_every_feature_of_the_model_is_listed_with_what_it_saves(model):
    listed = model.features().set_index("expression")
    assert set(listed.index) == {each.text for text in model._model.members for each in parse(text).features}
    assert (listed["loss_saved"] > listed["standard_error"]).all()


def test_a_refit_keeps_the_savings(model):
    before, after = (
        each.features().set_index("expression")["loss_saved"] for each in (model, model.refit(X, Y))
    )
    assert after.to_dict() == before.to_dict()
