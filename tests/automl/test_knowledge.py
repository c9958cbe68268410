import json
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from generated import customers
from sklearn.datasets import load_wine
from typer.testing import CliRunner

import automl
from automl import AutoMLClassifier, AutoMLRegressor
from automl.cli.learning import learn_folder
from automl.cli.main import app
from automl.knowledge.building import corpus_tables, learn
from automl.knowledge.cache import Cache
from automl.knowledge.file import SHIPPED, load_knowledge, save_knowledge, shipped_knowledge
from automl.knowledge.starting import start_of
from automl.knowledge.trials import Trials
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from evolution.space import Space, chosen_nodes
from game import parse
from game.errors import InputError
from metafeatures.extraction import metafeatures

X, Y = customers()
WINE = load_wine(return_X_y=True, as_frame=True)
RELEASED = Path(__file__).with_name("released")


def command(*arguments):
    done = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tables")
    X.assign(y=Y["churn"])[:90].to_csv(folder / "churn.csv", index=False)
    X.assign(y=Y["spend"])[:90].to_parquet(folder / "spend.parquet")
    (folder / "index.csv").write_text("name,target,role\nchurn,y,\nspend,y,corpus\nabsent,y,bench\n")
    # Four templates stand for the pool, whose measuring would take a minute.
    released = load_knowledge(RELEASED / "v1.knowledge")
    tables = [
        replace(each, seconds=each.seconds[:4], products=each.products[:, :5, :5]) for each in released.tables
    ]
    base, cache = replace(released, tables=tables, pool=released.pool[:4]), folder / "cache"
    save_knowledge(base, folder / "base.knowledge")
    own = learn(corpus_tables(folder), replace(base, tables=()), 2, cache, 1, lambda experience: None)
    save_knowledge(own, folder / "own.knowledge")
    return folder


def test_learned_knowledge_is_used_and_leaves_no_path_in_the_model(folder, tmp_path):
    own = folder / "own.knowledge"
    model = AutoMLClassifier(max_trials=3, knowledge=own, nodes=["GLM"], n_jobs=1).fit(X[:90], Y["churn"][:90])
    assert model.readiness_["nearest"] == ["churn", "spend"]
    model.save(tmp_path / "m")
    assert folder.name.encode() not in zipfile.ZipFile(tmp_path / "m").read("manifest.json")
    assert automl.load(tmp_path / "m").readiness_ == model.readiness_


def test_extending_keeps_the_known_tables_and_measures_nothing_twice(folder, tmp_path):
    cache, base = folder / "cache", folder / "base.knowledge"
    before = {path: path.stat().st_mtime_ns for path in cache.iterdir()}
    command(
        "learn",
        folder,
        "--out",
        tmp_path / "k",
        "--trials=2",
        "--jobs=1",
        "--knowledge",
        base,
        "--cache",
        cache,
    )
    assert {path: path.stat().st_mtime_ns for path in cache.iterdir()} == before
    *old, churn, spend = load_knowledge(tmp_path / "k").tables
    assert (churn.kind, spend.kind) == ("binary", "regression")
    assert np.isfinite([churn.seconds, spend.seconds]).all()
    for kept, shipped in zip(old, load_knowledge(base).tables, strict=True):
        assert (kept.metafeatures, kept.optima, kept.winners) == (
            shipped.metafeatures,
            shipped.optima,
            shipped.winners,
        )
        np.testing.assert_allclose(kept.products, shipped.products, atol=1e-6)


def test_a_change_to_one_node_repeats_only_its_measurements(tmp_path):
    def measured(value, code_of_knn):
        cache = Cache(tmp_path, {"GLM": "a", "PCA": "b", "KNN": code_of_knn}.get)
        return [cache.through(parse(text), "rows", lambda: {"v": value})["v"] for text in ("GLM", "PCA{KNN}")]

    assert measured(1, "old") == measured(2, "old") == [1, 1]
    assert measured(3, "new") == [1, 3]


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ("name,goal\nt,y\n", "no 'target'"),
        ("name,target\nother,y\n", "other.parquet does not exist"),
        ("name,target\nt,nope\n", "table 't'.*nope"),
        ("name,target\nt,y\nt,y\n", "twice"),
    ],
)
def test_a_bad_index_names_its_fault(tmp_path, index, cause):
    X.assign(y=Y["churn"]).to_csv(tmp_path / "t.csv", index=False)
    (tmp_path / "index.csv").write_text(index)
    with pytest.raises(InputError, match=cause):
        learn_folder(tmp_path, [], tmp_path / "k", None, 2, None, 1, True)


def test_the_shipped_knowledge_is_small_and_wide():
    kinds = pd.Series([table.kind for table in shipped_knowledge().tables]).value_counts()
    assert SHIPPED.stat().st_size < 5e6 and kinds["binary"] >= 125 and len(kinds) == 3


def test_version_1_gives_the_advice_that_it_gave():
    found = automl.inspect(RELEASED / "rows.csv", target="age", knowledge=RELEASED / "v1.knowledge")
    assert found["hyperparameters"] == json.loads((RELEASED / "v1-knowledge.json").read_text())


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 99}, "version 99.*upgrade"), ({"format": "game-automl model"}, "not a knowledge file")]
    + [({key: []}, "damaged") for key in ("tables", "metafeatures", "figures", "filter", "pool")]
    + [(None, "damaged")],
)
def test_a_damaged_or_too_new_file_is_refused(tmp_path, change, cause):
    path, good = tmp_path / "k", RELEASED / "v1.knowledge"
    with zipfile.ZipFile(good) as old, zipfile.ZipFile(path, "w") as new:
        for name in old.namelist():
            content = old.read(name)
            new.writestr(
                name, json.dumps(json.loads(content) | (change or {})) if name == "manifest.json" else content
            )
    if change is None:
        path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(ValueError, match=cause):
        AutoMLClassifier(knowledge=path).fit(X, Y["churn"])


def test_inspect_says_the_same_in_python_and_on_the_command_line(tmp_path):
    X.assign(churn=Y["churn"], **{"[bold]same": 1}).to_parquet(path := tmp_path / "t.parquet")
    found = json.loads(command("inspect", path, "--target", "churn", "--json").stdout)
    assert found == automl.inspect(path, target="churn")
    assert [each["kind"] for each in found["columns"]] == [
        "number",
        "number",
        "category",
        "number",
        "date",
        "unused",
    ]
    assert found["columns"][0]["missing"] == X["age"].isna().sum()
    narrow = automl.inspect(path, target="churn", interval_level=0.3)["hyperparameters"]
    for wide, each in zip(found["hyperparameters"], narrow, strict=True):
        assert wide["low"] <= each["low"] <= each["value"] <= each["high"] <= wide["high"] and wide != each
    assert "[bold]same" in command("inspect", path, "--target", "churn").stdout


def test_ads_fits_the_four_learners_inside_their_intervals_on_every_fold():
    board = (
        AutoMLClassifier(max_trials=99, search="ads", cv=2, n_jobs=1, random_state=0).fit(*WINE).leaderboard()
    )
    board = board[board["origin"] != "baseline"]
    assert set(board["origin"]) == {"predicted"} and set(board["rows"]) == {len(WINE[1])}
    templates = list(map(parse, board["template"]))
    assert {each.name for each in templates} == {"KNN", "DecisionTree", "NN", "SVM"}
    for found in automl.inspect(*WINE)["hyperparameters"]:
        values = [each[found["parameter"]] for each in templates if each.name == found["node"]]
        assert all(found["low"] <= value <= found["high"] for value in values)


def test_predictions_join_a_search_unless_the_table_is_an_outlier():
    options = {"max_trials": 14, "nodes": ["GLM", "KNN", "SVM"], "cv": 2, "n_jobs": 1, "random_state": 0}
    assert "predicted" in set(AutoMLClassifier(**options).fit(*WINE).leaderboard()["origin"])
    rng = np.random.default_rng(0)
    strange = rng.standard_cauchy((12, 90)) * 10.0 ** rng.integers(-20, 20, 90)
    strange[rng.random(strange.shape) < 0.5] = np.nan
    with pytest.warns(UserWarning, match="unlike the .* known"):
        model = AutoMLRegressor(**options).fit(strange, rng.normal(size=12))
    assert model.readiness_["outlier"] and "predicted" not in set(model.leaderboard()["origin"])


def test_a_file_keeps_each_blends_error(tmp_path):
    old = load_knowledge(RELEASED / "v1.knowledge")
    save_knowledge(old, tmp_path / "k")
    weights = np.random.default_rng(0).dirichlet(np.ones(len(old.pool) + 1))
    for before, after in zip(old.tables, load_knowledge(tmp_path / "k").tables, strict=True):
        np.testing.assert_allclose(
            after.products @ weights @ weights, before.products @ weights @ weights, 1e-3
        )
        assert (after.rows, after.has_codes, after.payoffs) == (before.rows, before.has_codes, None)


def test_a_kept_trial_is_scored_on_rows_that_it_never_saw(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "y": rng.normal(size=300)}).assign(
        leak=lambda own: own["y"]
    )
    frame.to_parquet(tmp_path / "noise.parquet")
    (tmp_path / "index.csv").write_text("name,target,drop\nnoise,y,leak\n")
    trials = Trials(corpus_tables(tmp_path)[0], Cache(tmp_path))
    kept, answers = trials.of("ExtraTrees(trees=10, min_leaf=1)"), trials.answers
    assert sorted([*answers.out_of_fold, *answers.held_out]) == sorted(frame["y"])
    for part in ("out_of_fold", "held_out"):
        assert abs(np.corrcoef(getattr(kept, part)[:, 0], getattr(answers, part))[0, 1]) < 0.3
    assert trials.of("LogTarget{GAM}") is None


def test_a_search_keeps_to_the_leaves_that_earn_weight_unless_others_are_named():
    data = FitInputs(*WINE).whole().prepared(target_for(None)).data
    space = Space(data.shape, chosen_nodes(None, data.shape))
    narrow, wide = (start_of(shipped_knowledge(), metafeatures(data), space, each) for each in (True, False))
    leaves = {node.name for node in narrow.space.leaves(data.shape)}
    assert {"GBM", "NN"} <= leaves and not {"DecisionTree", "Sin"} & leaves
    assert wide.space == space and "DecisionTree" in {each.name for each in wide.portfolio}
