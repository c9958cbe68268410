"""Runs that are killed, stopped and resumed."""

import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil
import pytest
from generated import customers

from automl import AutoMLRegressor, load
from automl.runs.journal import opened_journal
from benchmarks.robustness.kills import journalled
from game.errors import InputError

X, Y = customers()
COMMAND = [sys.executable, "-m", "automl"]
SMALL = {"nodes": ["GLM", "KNN", "DecisionTree"], "cv": 2, "n_jobs": 1}


def resume(folder, *more):
    command = [*COMMAND, "resume", folder / "run", "--out", folder / "m", *more]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.fixture
def running(tmp_path):
    """A long fit that has finished some trials."""
    X.assign(y=Y["spend"]).to_csv(tmp_path / "t.csv", index=False)
    arguments = "fit t.csv --target y --time 300 --folds 2 --run-dir run --out m --quiet"
    process = psutil.Popen([*COMMAND, *arguments.split()], cwd=tmp_path, stdout=subprocess.DEVNULL)
    while len(journalled(tmp_path / "run")) < 5:
        assert process.poll() is None
        time.sleep(0.1)
    family = process.children(recursive=True)
    yield process
    process.wait()
    _, left = psutil.wait_procs(family, timeout=3)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in left)


def test_after_a_kill_no_trial_is_lost_or_repeated_and_other_data_is_refused(tmp_path, running):
    running.kill()
    running.wait()
    finished = journalled(tmp_path / "run")
    assert resume(tmp_path, "--time", "4").returncode == 0
    templates = load(tmp_path / "m").leaderboard()["template"]
    assert templates.is_unique and set(templates) > set(finished)
    assert load(tmp_path / "m").score(X, Y["spend"]) > 0.9
    X.assign(y=-Y["spend"]).to_csv(tmp_path / "t.csv", index=False)
    refusal = resume(tmp_path)
    assert refusal.returncode == 2 and "other data" in refusal.stderr


def test_sigterm_saves_the_best_model_so_far(tmp_path, running):
    running.send_signal(signal.SIGTERM)
    assert running.wait() == 0 and load(tmp_path / "m").score(X, Y["spend"]) > 0.9


@pytest.mark.parametrize(
    "options", [SMALL, {"template": "Stacking{KNN(k=?), GLM}", "cv": 2, "n_jobs": 1}], ids=["free", "template"]
)
def test_a_second_fit_goes_on_with_the_population(tmp_path, options):
    first = AutoMLRegressor(max_trials=8, run_dir=tmp_path, **options).fit(X, Y["spend"])
    again = AutoMLRegressor(max_trials=8, run_dir=tmp_path, **options).fit(X, Y["spend"])
    np.testing.assert_allclose(again.predict(X), first.predict(X))
    board = AutoMLRegressor(max_trials=16, run_dir=tmp_path, **options).fit(X, Y["spend"]).leaderboard()
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database:
        [(heirs,)] = database.execute("SELECT count(*) FROM trials WHERE number > 8 AND parent <= 8")
    assert heirs and len(board) == 17 and board["template"].is_unique
    assert set(first.leaderboard()["seconds"]) < set(board["seconds"])


def test_a_folder_of_another_run_is_refused_and_kept(tmp_path):
    def fit(answers=Y["spend"], **more):
        return AutoMLRegressor(max_trials=2, run_dir=tmp_path, **SMALL | more).fit(X, answers)

    expected = fit().predict(X)
    with pytest.raises(InputError, match="other data"):
        fit(Y["spend"] + 1)
    with pytest.raises(InputError, match="another metric"):
        fit(metric="mae")
    with opened_journal(tmp_path), pytest.raises(InputError, match="Another run is using"):
        fit()
    np.testing.assert_allclose(fit().predict(X), expected)
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        fit()
    (tmp_path / "journal.sqlite").write_text("no database" * 100)
    with pytest.raises(InputError, match="cannot be used"):
        fit()


def test_a_released_run_goes_on(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("released") / "v1-run.zip", tmp_path / "run")
    finished = journalled(tmp_path / "run")
    assert resume(tmp_path).returncode == 0
    model = load(tmp_path / "m")
    assert set(model.leaderboard()["template"]) == {*finished, "Constant"} and model.score(X, Y["spend"]) > 0.9
