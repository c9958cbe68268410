import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated import customers
from generated_shop import shop
from sklearn.linear_model import Ridge

from automl import AutoMLClassifier, Database, TemplateClassifier, TemplateRegressor, inspect, load
from automl.fitting.stand_in import stand_in_for
from game import Real, register_estimator
from game.dataset import Dataset
from game.errors import InputError
from game.expressions.primitives import PRIMITIVES
from game.fitted.base import STORED_CLASSES, parts_within

X, Y = customers()
RELEASED = Path(__file__).parent / "released"


def rewritten(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    members["manifest.json"] = json.dumps(json.loads(members["manifest.json"]) | change)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)


@pytest.fixture
def saved(tmp_path):
    TemplateRegressor("GBM(rounds=20)", n_jobs=1).fit(X, Y["spend"]).save(tmp_path / "m.automl")
    return tmp_path / "m.automl"


@pytest.mark.filterwarnings("ignore:.*holds training rows")
def test_a_saved_model_is_the_same_in_a_new_process(tmp_path):
    model = AutoMLClassifier(max_trials=4, cv=2, metric="roc_auc", n_jobs=1, random_state=0).fit(X, Y["churn"])
    model.save(tmp_path / "m.automl")
    X.to_parquet(tmp_path / "x.parquet")
    script = "import automl, numpy; numpy.save('p', automl.load('m.automl').predict_proba('x.parquet'))"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), model.predict_proba(X))
    loaded = load(tmp_path / "m.automl")
    pd.testing.assert_frame_equal(loaded.leaderboard(), model.leaderboard())
    np.testing.assert_array_equal(loaded.predict_set(X), model.predict_set(X))
    assert (loaded.get_params(), loaded.estimated_loss_) == (model.get_params(), model.estimated_loss_)


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*.automl")), ids=lambda path: path.stem)
def test_a_released_file_predicts_what_it_did(path):
    model, table = load(path), RELEASED / "rows.csv"
    predictions = getattr(model, "predict_proba", model.predict)(table)
    np.testing.assert_allclose(predictions, np.loadtxt(path.with_suffix(".txt")), atol=1e-5)


def test_a_released_file_gives_the_intervals_that_it_did_or_says_why_not():
    expected, table = np.loadtxt(RELEASED / "v2-search.intervals"), RELEASED / "rows.csv"
    np.testing.assert_allclose(load(RELEASED / "v2-search.automl").predict_interval(table), expected, atol=1e-5)
    with pytest.raises(InputError, match="refit it"):
        load(RELEASED / "v1-search.automl")._model.conformal(expected, expected, 0.9)


@pytest.mark.filterwarnings("ignore:The data has moved")
@pytest.mark.parametrize("path", sorted(RELEASED.glob("own-tables/*.automl")), ids=lambda path: path.stem)
def test_a_released_file_reads_its_own_table_as_it_did(path, tmp_path):
    """They have Parquet's odd types, a zone, bounds, a drift, texts, series, an exposure and aggregates."""
    table, expected = path.with_suffix(".parquet"), np.loadtxt(path.with_suffix(".txt"))
    load(path).save(tmp_path / "again")
    for model in (load(path), load(tmp_path / "again")):
        outputs = np.c_[model.predict(table), model.predict_interval(table)]
        np.testing.assert_allclose(outputs, expected, atol=1e-4)


def test_a_file_of_version_4_gives_the_intervals_and_sets_that_it_did():
    table = RELEASED / "rows.csv"
    intervals = load(RELEASED / "v4-numbers.automl").predict_interval(table)
    np.testing.assert_allclose(intervals, np.loadtxt(RELEASED / "v4-numbers.intervals"), atol=1e-5)
    sets = load(RELEASED / "v4-classes.automl").predict_set(table, 0.99)
    np.testing.assert_array_equal(sets, np.loadtxt(RELEASED / "v4-classes.sets"))


def test_a_released_file_gives_the_formulas_that_it_did():
    path = RELEASED / "own-tables/v5-formula.automl"
    model, rows = load(path), path.with_suffix(".parquet")
    pd.testing.assert_frame_equal(model.formulas(), pd.read_csv(path.with_suffix(".formulas")))
    np.testing.assert_allclose(
        model.with_size(5).predict_interval(rows), np.loadtxt(path.with_suffix(".intervals")), atol=1e-4
    )


def test_a_released_file_gives_the_quantiles_that_it_did():
    model, table = load(RELEASED / "v3-quantiles.automl"), RELEASED / "rows.csv"
    expected = np.loadtxt(RELEASED / "v3-quantiles.quantiles")
    np.testing.assert_allclose(model.predict_quantiles(table), expected, atol=1e-4)
    assert model.get_params()["monotone"] == {"age": 1}


def test_a_refitted_model_of_version_2_reads_its_parquet_file():
    model, table = load(RELEASED / "own-tables/v2-parquet.automl"), RELEASED / "own-tables/v2-parquet.parquet"
    assert model.refit(table, target="y").score(table, pd.read_parquet(table)["y"]) > 0.95


def test_saving_an_older_model_says_that_it_holds_rows(tmp_path):
    with pytest.warns(UserWarning, match="holds training rows"):
        load(RELEASED / "v1-classes.automl").save(tmp_path / "m.automl")


@pytest.mark.filterwarnings("ignore:1 row has no value")
def test_knowledge_of_version_2_gives_the_advice_that_it_gave():
    found = inspect(RELEASED / "rows.csv", target="age", knowledge=RELEASED / "v2.knowledge")
    assert found["hyperparameters"] == json.loads((RELEASED / "v1-knowledge.json").read_text())


def test_the_released_files_hold_every_fitted_class():
    models = [load(path)._model for path in RELEASED.rglob("*.automl")]
    held = {each.form_name for model in models for each in parts_within((model.fitted, model.quantiles))}
    assert {name for name, kind in STORED_CLASSES.items() if kind.__module__.startswith("game.")} - held == {
        "pickled"
    }


def test_a_released_file_holds_every_primitive_that_is_stored_by_name():
    names = ("v3-expressions.automl", "own-tables/v5-functions.automl")
    parts = parts_within(tuple(load(RELEASED / name)._model.fitted for name in names))
    held = {each.primitive for each in parts if each.form_name == "applied"}
    assert held == {name for name, each in PRIMITIVES.items() if each.compute}


def test_the_file_holds_json_and_arrays_and_no_path(tmp_path):
    (tmp_path / "recipe.txt").write_text("GBM")
    TemplateRegressor(tmp_path / "recipe.txt").fit(X, Y["spend"]).save(tmp_path / "m.automl")
    with zipfile.ZipFile(tmp_path / "m.automl") as archive:
        assert {Path(name).suffix for name in archive.namelist()} == {".json", ".npy"}
        assert "recipe.txt" not in archive.read("manifest.json").decode()


def test_saving_says_when_rows_are_kept(tmp_path):
    with pytest.warns(UserWarning, match="holds training rows"):
        TemplateClassifier("KNN").fit(X, Y["churn"]).save(tmp_path / "m.automl")


def test_a_wrapped_estimator_needs_trust(tmp_path):
    register_estimator("Ridge", Ridge(), [Real("alpha", 1, 0.1, 10)])
    model = TemplateRegressor("Bagging{2x Ridge(alpha=2)}").fit(X, Y["spend"])
    with pytest.warns(UserWarning, match="trust=True"):
        model.save(tmp_path / "m.automl")
    with pytest.raises(InputError, match="trust=True"):
        load(tmp_path / "m.automl")
    np.testing.assert_array_equal(load(tmp_path / "m.automl", trust=True).predict(X), model.predict(X))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"fitted": {"form": "os.system", "fields": {}}}, "unknown form"),
        ({"schema": None}, "damaged"),
        ({"fitted": None}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused(saved, change, message):
    rewritten(saved, change)
    with pytest.raises(InputError, match=message):
        load(saved)


def test_a_file_cut_short_is_refused(saved):
    saved.write_bytes(saved.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        load(saved)


def test_a_file_that_unpacks_past_the_limit_is_refused(saved):
    with zipfile.ZipFile(saved, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(201_000_000))
    with pytest.raises(InputError, match="unpacks to more than"):
        load(saved)


def test_a_file_of_version_5_gives_the_forecast_and_the_backtest_that_it_did():
    path = RELEASED / "own-tables/v5-windows.automl"
    model, table = load(path), pd.read_parquet(path.with_suffix(".parquet"))
    ahead = table[table["day"] >= "2024-03-04"].drop(columns="y")
    for suffix, found in ((".forecast", model.forecast(ahead, interval=0.8)), (".backtest", model.backtest())):
        expected = pd.read_csv(path.with_suffix(suffix)).select_dtypes("number")
        np.testing.assert_allclose(found[list(expected)], expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
def test_a_file_of_version_5_computes_the_aggregates_that_it_did():
    path = RELEASED / "own-tables/v5-related.automl"
    rows = pd.read_parquet(path.with_suffix(".parquet"))[["customer_id", "cutoff"]]
    predictions = load(path).predict(rows, related=Database(shop(60), verbose=False))
    np.testing.assert_allclose(predictions, np.loadtxt(path.with_suffix(".txt"))[:, 0], atol=1e-4)


@pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
def test_a_released_network_is_refitted_to_judge_a_student_though_its_node_has_gained_parameters():
    teacher = load(RELEASED / "v2-layer-numbers.automl")._model
    network = next(text for text in teacher.members if "NN" in text)
    teacher = replace(teacher, members={network: 1.0}, fitted=None)
    values = np.random.default_rng(0).integers(2, size=(40, len(teacher.columns))).astype(float)
    stand_in = stand_in_for(teacher, Dataset(values, teacher.columns, values.sum(axis=1)), n_jobs=1)
    assert np.isfinite(stand_in.fitted.predict(values)).all()
