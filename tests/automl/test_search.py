"""Searches with real worker processes. Lateness is measured by the studies, such as `release`."""

import os
import subprocess
import sys
import time
import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from generated import customers

from automl import AutoMLClassifier, AutoMLRegressor, AutoMLWarning, TemplateRegressor
from automl.execution.backend import LocalBackend
from automl.execution.tasks import DIED
from automl.fitting.fit import fit
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from evolution.tuning.named import SAMPLERS
from game import Node, register

X, Y = customers()


def outcomes(model):
    return model.leaderboard().set_index("template")


def workers():
    return {
        child
        for child in psutil.Process().children()
        if "automl.execution.process" in " ".join(child.cmdline())
    }


@pytest.fixture
def new_workers():
    """joblib keeps the workers of earlier tests for five minutes."""
    earlier = workers()
    return lambda: workers() - earlier


def test_the_same_seed_and_trials_give_the_same_model_in_a_thread_and_in_processes():
    one, two = (
        fit(FitInputs(X, Y["tier"]), Settings(max_trials=6, cv=2, random_state=3), backend=backend)
        for backend in (LocalBackend(1), LocalBackend(2, worth_processes=0))
    )
    assert [replace(each, seconds=0) for each in one.leaderboard] == [
        replace(each, seconds=0) for each in two.leaderboard
    ]
    values = one.made_up(100)
    np.testing.assert_array_equal(one.predicted(values), two.predicted(values))


def test_under_a_real_deadline_a_learner_that_hangs_costs_one_trial(new_workers):
    register(Node("Hangs", "", lambda template, data, context: time.sleep(600)))
    model = AutoMLRegressor(19, search="portfolio", nodes=["GLM", "Hangs"], cv=2, n_jobs=1).fit(X, Y["spend"])
    assert outcomes(model).loc["Hangs", "status"] == "timeout"
    assert model.score(X, Y["spend"]) > 0.9 and not new_workers()


def test_a_learner_that_dies_or_takes_too_much_memory_costs_one_trial(new_workers):
    def greedy(template, data, context):
        held = [np.ones(2_000_000) for _ in range(150)]
        time.sleep(len(held))

    register(Node("Greedy", "", greedy))
    register(Node("Dies", "", lambda template, data, context: os._exit(1)))
    options = {"search": "portfolio", "nodes": ["GLM", "Dies", "Greedy"], "cv": 2, "memory_limit": "900MB"}
    board = outcomes(model := AutoMLRegressor(max_trials=9, **options).fit(X, Y["spend"]))
    assert board.loc[["Dies", "Greedy"], "status"].tolist() == ["failed", "failed"]
    assert board.loc[["Dies", "Greedy"], "cause"].tolist() == [DIED, "stopped at the memory limit of 0.9 GB"]
    assert model.score(X, Y["spend"]) > 0.9 and not new_workers()


def test_when_every_trial_fails_the_warning_says_why():
    register(Node("Raises", "", lambda template, data, context: 1 / 0))
    with pytest.warns(UserWarning, match="constant.*1 trial failed.*ZeroDivisionError"):
        model = AutoMLRegressor(max_trials=1, nodes=["Raises"], n_jobs=1).fit(X, Y["spend"])
    np.testing.assert_allclose(model.predict(X), Y["spend"].mean())


def test_a_budget_that_reading_uses_up_gives_a_constant():
    with pytest.warns(UserWarning, match="no trial could finish in the time"):
        model = AutoMLRegressor(1e-6).fit(X, Y["spend"])
    np.testing.assert_allclose(model.predict(X), Y["spend"].mean())


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "from sklearn.datasets import load_wine\n"
        "from automl import AutoMLClassifier\n"
        "print('started')\n"
        "X, y = load_wine(return_X_y=True)\n"
        "model = AutoMLClassifier(300, search='portfolio', nodes=['GLM', 'NN'], cv=2)\n"
        "print(model.fit(X, y).score(X, y) > 0.9)\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["started", "True"], "")


def test_a_search_runs_inside_a_node():
    model = TemplateRegressor("Bagging{2x TreeEvolution(trials=2)}", random_state=0).fit(X, Y["spend"])
    assert model.score(X, Y["spend"]) > 0.9


def test_a_search_from_the_portfolio_gives_a_general_template_that_can_be_searched_again():
    rows = np.random.default_rng(0).normal(size=(100, 3))
    target, options = rows[:, 0] * rows[:, 1], {"cv": 2, "n_jobs": 1, "random_state": 0}
    general = AutoMLRegressor(max_trials=8, nodes=["SVM", "KNN"], **options).fit(rows, target).general_template_
    assert "?" in general
    assert (
        AutoMLRegressor(template=general, max_trials=3, **options).fit(rows, target).score(rows, target) > 0.5
    )


@pytest.mark.parametrize("estimator", [AutoMLClassifier, AutoMLRegressor])
@pytest.mark.parametrize("search", ["evolution", "random", "portfolio", "ads", "hyperband", *SAMPLERS])
def test_every_search_ends_normally_when_the_loss_is_exactly_zero(search, estimator, monkeypatch):
    def exact_if_near(predictions, scored):
        is_near = np.abs(predictions - scored.target_matrix).mean() < 0.1
        return scored.target_matrix.astype(float) if is_near else predictions

    monkeypatch.setattr("automl.execution.fit_task._checked", exact_if_near)
    rng = np.random.default_rng(0)
    target = rng.integers(1, 3, size=120)
    rows = np.column_stack([target + rng.normal(0, 0.01, 120), rng.normal(size=120)])
    options = {"nodes": ["KNN", "GLM"], "max_trials": 10, "cv": 2, "n_jobs": 1, "random_state": 0}
    if search not in ("portfolio", "ads"):
        options["knowledge"] = None  # Or the portfolio would take all trials.
    with warnings.catch_warnings(action="ignore", category=AutoMLWarning):
        model = estimator(search=search, **options).fit(rows, target)
    assert model.leaderboard()["loss"].min() == 0
    assert model.score(rows, target) > 0.9


def test_a_search_ends_normally_when_one_word_decides_the_class():
    rng = np.random.default_rng(0)
    classes, filler = rng.integers(2, size=450), ["today", "team", "game", "city", "large", "field", "river"]
    texts = [" ".join(rng.permutation([*rng.choice(filler, 6), ("day", "gift")[each]])) for each in classes]
    rows = pd.DataFrame({"text": texts, "x": rng.normal(size=450)})
    with warnings.catch_warnings(action="ignore", category=AutoMLWarning):
        assert (
            AutoMLClassifier(max_trials=12, n_jobs=1, random_state=0).fit(rows, classes).score(rows, classes)
            == 1
        )
