import json
import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import load_breast_cancer

from benchmarks import Experiment, ModelConfig, load_experiment, run_experiment
from benchmarks.experiments.h2o_names import h2o_template
from benchmarks.experiments.rows import rows_of
from benchmarks.experiments.scores import scores_of
from benchmarks.querying import queried
from game.errors import InputError

RELEASED = Path(__file__).with_name("released")
KEY = ["subset", "model", "params", "repeat", "tuner", "trial"]
TEXT = """\
name: cancer
filename: table.csv
y: target
x: [mean radius, 1, worst area]
subsets: [0.5, 1]
repeats: 2
models:
  tree:
    base_model: DecisionTree
    params_grid:
      min_leaf: [2, 20]
  ridge:
    base_model: sklearn.linear_model.RidgeClassifier
"""
BENCHMARKERS = """\
!<Experiment>
filename: table.csv
y: target
subsets: {min_fraction_denom: 1, max_fraction_denom: 3, number_of_samples: 2}
models:
  ens: !<SLModelConfig>
    name: Stack
    params_grid: {family: [binomial], learner: [[h2o.glm.wrapper, h2o.gbm.1]], cvControl: [V: 2]}
  gbm: !<ModelConfig>
    base_model: !!python/name:h2o.estimators.gbm.H2OGradientBoostingEstimator ''
    params_grid: {ntrees: [7], nbins: [20], balance_classes: [true]}
"""


@pytest.fixture
def written(tmp_path):
    load_breast_cancer(as_frame=True).frame.to_csv(tmp_path / "table.csv", index=False)

    def write(text=TEXT):
        (tmp_path / "e.yaml").write_text(text)
        return tmp_path / "e.yaml"

    return write


def test_a_killed_run_ends_with_each_row_once_and_the_scores_of_a_whole_one(written, tmp_path):
    path, out = written(), tmp_path / "killed"
    command = [sys.executable, "-c", "from benchmarks.cli import main; main()", "run", path, "--out", out]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as process:
        while not ((journal := out / "journal.jsonl").exists() and journal.stat().st_size):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    assert not (out / "results.csv").exists()
    resumed, whole = (run_experiment(load_experiment(path), each) for each in (out, tmp_path / "whole"))
    assert len(resumed) == 12 and (resumed["status"] == "ok").all()
    scores = [*KEY, "accuracy_test", "logloss_validation"]
    pd.testing.assert_frame_equal(resumed[scores], whole[scores])
    assert len(journal.read_text().splitlines()) == len(pd.read_csv(out / "results.csv")) == 12
    run = queried(out, "SELECT * FROM runs").iloc[0]
    assert run["seed"] == 0 and run["data_hash"] and "numpy" in json.loads(run["versions"])
    with pytest.raises(InputError, match="different seed"):
        run_experiment(load_experiment(written(TEXT + "seed: 1\n")), out)


def test_subsets_are_nested_against_one_test_set(written):
    rows = rows_of(load_experiment(written()))
    small, large = rows.parts(0, 0.2), rows.parts(0, 1)
    assert list(rows.inputs) == ["mean radius", "mean texture", "worst area"]
    assert set(small["train"]) < set(large["train"]) and list(small["test"]) == list(large["test"])
    assert sorted(np.concatenate(list(large.values()))) == list(range(569))


def test_benchmarkers_names_map_and_the_rest_is_one_warning(written, tmp_path):
    with pytest.warns(UserWarning, match="ignored: balance_classes, nbins") as caught:
        results = run_experiment(load_experiment(written(BENCHMARKERS)), tmp_path / "out")
    assert len(caught) == 1 and results["accuracy_test"].min() > 0.85 and "h2o" not in sys.modules
    assert results["template"][0].startswith("SuperLearner") and "rounds=7" in results["template"][1]


def test_a_slip_in_an_h2o_parameter_is_told_from_one_without_counterpart():
    assert h2o_template("H2OGeneralizedLinearEstimator", {"nlambdas": 2}, 100)[1] == {"nlambdas"}
    with pytest.raises(InputError, match="did you mean 'ntrees'"):
        h2o_template("H2ORandomForestEstimator", {"ntree": 2}, 100)


def test_a_failure_and_a_timeout_are_rows(written, tmp_path):
    models = [
        ModelConfig("fails", "sklearn.LogisticRegression", {"C": [-1]}),
        ModelConfig("slow", "automl", {"time_budget": [60]}),
        ModelConfig("fine", "GLM"),
    ]
    experiment = Experiment("x", written().with_name("table.csv"), -1, models, timeout=3)
    assert run_experiment(experiment, tmp_path / "out")["status"].tolist() == ["failed", "timeout", "ok"]


@pytest.mark.parametrize(
    ("right", "wrong", "line", "named"),
    [
        ("repeats", "repaets", 6, "'repaets'.*'repeats'"),
        ("y: target", "y: targte", 3, "'targte'"),
        ("worst area", "worst aera", 4, "'worst aera'"),
        ("DecisionTree", "DecisionTre", 9, "DecisionTre"),
        ("min_leaf", "min_laef", 11, "'min_laef'"),
        ("RidgeClassifier", "RidgeClasifier", 13, "'RidgeClasifier'"),
        ("DecisionTree", "!!python/object/apply:os.getcwd []", 9, "no tag"),
        ("[2, 20]", "[2, -1]", 11, "cannot be -1"),
        ("repeats: 2", "y: 0", 6, "given twice"),
    ],
)
def test_a_mistake_is_named_with_its_line_before_any_work(written, tmp_path, right, wrong, line, named):
    with pytest.raises(InputError, match=f"line {line}: .*{named}"):
        run_experiment(load_experiment(written(TEXT.replace(right, wrong))), tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_tuners_keep_to_their_trials_and_resume(written, tmp_path):
    text = "filename: table.csv\ny: target\ntuners: [default, tpe, hyperband]\ntrials: 4\n"
    experiment = load_experiment(written(text + "models: {knn: {base_model: 'KNN(k=?)'}}"))
    first, again = (run_experiment(experiment, tmp_path / "out") for _ in range(2))
    pd.testing.assert_frame_equal(first, again)
    spent = first.groupby("tuner")["subset"].sum()
    assert spent["default"] == 1 and spent["tpe"] == 4 and 3.99 < spent["hyperband"] < 5


def test_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    truth, outputs = rng.integers(2, size=200), rng.dirichlet([1, 1], 200)
    guess, scores = outputs.argmax(axis=1), scores_of(truth, outputs)
    expected = {
        "F1": metrics.f1_score(truth, guess),
        "precision": metrics.precision_score(truth, guess),
        "specificity": metrics.recall_score(truth, guess, pos_label=0),
        "auc": metrics.roc_auc_score(truth, outputs[:, 1]),
        "logloss": metrics.log_loss(truth, outputs),
        "r2": metrics.r2_score(truth, outputs[:, 1]),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected)


def test_released_results_open_and_newer_ones_are_refused(written, tmp_path):
    out = shutil.copytree(RELEASED / "results-1", tmp_path / "out")
    before = queried(out)
    after = run_experiment(load_experiment(written()), out)
    assert len(before) == 12 and after["trainTime"].tolist() == before["trainTime"].tolist()
    with closing(sqlite3.connect(out / "results.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match="version 99"):
        queried(out)
