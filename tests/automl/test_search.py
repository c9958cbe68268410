"""The loop with real worker processes. Deadlines are measured by `automl-bench study deadline`."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from generated import customers

from automl import AutoMLClassifier, AutoMLRegressor, TemplateRegressor
from automl.search.work import Workbench
from game import Node, register

X, Y = customers()


def outcomes(model):
    return model.leaderboard().set_index("template")


def workers():
    return [child for child in psutil.Process().children() if "popen_loky" in " ".join(child.cmdline())]


@pytest.mark.parametrize("worth_workers", [0, np.inf], ids=["processes", "threads"])
def test_the_same_seed_and_trials_give_the_same_model_with_one_job_or_two(monkeypatch, worth_workers):
    monkeypatch.setattr("automl.search.executor.WORTH_WORKERS", worth_workers)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    one, two = (
        AutoMLClassifier(max_trials=24, cv=2, n_jobs=jobs, random_state=3).fit(X, Y["tier"]) for jobs in (1, 2)
    )
    assert outcomes(one).drop(columns="seconds").equals(outcomes(two).drop(columns="seconds"))
    np.testing.assert_array_equal(one.predict_proba(X), two.predict_proba(X))


@pytest.fixture
def units(monkeypatch):
    """The template's name and the split of each unit, in order."""
    done, run = [], Workbench.run

    def recorded(self, unit, deadline):
        done.append((unit.template.name, unit.split))
        return run(self, unit, deadline)

    monkeypatch.setattr("automl.search.executor.WORTH_WORKERS", np.inf)
    monkeypatch.setattr("automl.search.executor._WORTH_LAST_WORKER", np.inf)
    monkeypatch.setattr(Workbench, "run", recorded)
    return done


def test_the_portfolio_is_scouted_and_its_best_entry_finished_first(monkeypatch, units):
    monkeypatch.setattr("automl.search.budget.Budget.is_trifling", lambda self, trial: False)
    points = np.random.default_rng(0).normal(size=(400, 2))
    model = AutoMLRegressor(600, search="portfolio", nodes=["GLM", "DecisionTree", "KNN"], cv=3, n_jobs=1)
    model.fit(points, points[:, 0] * points[:, 1])
    scouted = [unit for unit in units if unit[1] == 0]
    assert units[: len(scouted)] == scouted and scouted[0][0] != "KNN"
    assert units[len(scouted)] == ("KNN", 1)


@pytest.mark.parametrize(("own_holdout", "models"), [(False, 5), (True, 1)])
def test_a_member_gets_spare_folds_unless_the_holdout_is_the_users(monkeypatch, units, own_holdout, models):
    monkeypatch.setattr("automl.fitting.job.fold_count", lambda *given: 1)
    points = np.random.default_rng(0).normal(size=(400, 2))
    target = points @ [1, 2] + np.random.default_rng(1).normal(size=400)
    model = AutoMLRegressor(600, search="portfolio", nodes=["GLM"], ensemble_size=1, n_jobs=1)
    model.fit(points[:300], target[:300], validation_data=(points[300:], target[300:]) if own_holdout else None)
    [member] = model._fitted.fitted.members
    assert len(member.members) == models


def test_a_learner_that_raises_dies_or_hangs_costs_one_trial():
    register(Node("Raises", "", lambda template, data, context: 1 / 0))
    register(Node("Dies", "", lambda template, data, context: os._exit(1)))
    register(Node("Hangs", "", lambda template, data, context: time.sleep(600)))
    model = AutoMLRegressor(20, search="portfolio", nodes=["GLM", "Raises", "Dies", "Hangs"]).fit(X, Y["spend"])
    board = outcomes(model)
    assert board.loc[["Raises", "Dies", "Hangs"], "status"].tolist() == ["failed", "failed", "timeout"]
    assert "ZeroDivisionError" in board.loc["Raises", "cause"]
    assert model.score(X, Y["spend"]) > 0.9
    assert not workers()


def test_when_every_trial_fails_the_warning_says_why():
    register(Node("Raises", "", lambda template, data, context: 1 / 0))
    with pytest.warns(UserWarning, match="constant.*1 trial failed.*ZeroDivisionError"):
        model = AutoMLRegressor(max_trials=1, nodes=["Raises"], n_jobs=1).fit(X, Y["spend"])
    np.testing.assert_allclose(model.predict(X), Y["spend"].mean())


def test_a_budget_that_reading_uses_up_gives_a_constant():
    with pytest.warns(UserWarning, match="no trial could finish in the time"):
        model = AutoMLRegressor(1e-6).fit(X, Y["spend"])
    np.testing.assert_allclose(model.predict(X), Y["spend"].mean())


def test_an_interrupt_leaves_the_best_model_so_far(monkeypatch):
    def interrupt(self, progress):
        if progress.trials > 5 and not np.isnan(progress.loss):
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr("automl.progress._PlainLines.__call__", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        model = AutoMLRegressor(300, verbose=1).fit(X, Y["spend"])
    assert model.score(X, Y["spend"]) > 0.9
    assert not workers() and signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_a_learner_that_takes_too_much_memory_costs_one_trial():
    def greedy(template, data, context):
        held = [np.ones(2_000_000) for _ in range(150)]
        time.sleep(len(held))

    register(Node("Greedy", "", greedy))
    model = AutoMLRegressor(
        max_trials=9, search="portfolio", nodes=["GLM", "Greedy"], cv=2, memory_limit="900MB"
    )
    board = outcomes(model.fit(X, Y["spend"]))
    assert board.loc["Greedy", ["status", "cause"]].tolist() == [
        "failed",
        "stopped at the memory limit of 0.9 GB",
    ]
    assert model.score(X, Y["spend"]) > 0.9


def test_a_script_without_a_main_guard_runs_once(tmp_path):
    (tmp_path / "script.py").write_text(
        "from sklearn.datasets import load_wine\n"
        "from automl import AutoMLClassifier\n"
        "print('started')\n"
        "X, y = load_wine(return_X_y=True)\n"
        "print(AutoMLClassifier(8, n_jobs=2).fit(X, y).score(X, y) > 0.9)\n"
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["started", "True"], "")


def test_a_search_runs_inside_a_node():
    model = TemplateRegressor("Bagging{2x TreeEvolution(trials=2)}", random_state=0).fit(X, Y["spend"])
    assert model.score(X, Y["spend"]) > 0.9
