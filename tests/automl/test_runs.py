"""Runs that are killed, stopped and resumed."""

import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time
import warnings
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
from generated import customers
from simulated import Killed, Simulated

from automl import AutoMLRegressor, load
from automl.cli.fitting import finish
from automl.cli.resuming import resume_run
from automl.cli.running import new_app, run_app
from automl.fitting.fit import fit
from automl.runs.journal import opened_journal
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from benchmarks.robustness.kills import journalled
from game.errors import InputError
from game.fitted.base import parts_within

X, Y = customers()
RELEASED = Path(__file__).with_name("released")
SMALL = {"nodes": ["GLM", "KNN", "DecisionTree"], "cv": 2, "n_jobs": 1}


def resume(folder, seconds=None):
    resume_run(folder / "run", folder / "m", seconds, 1, time.monotonic(), quiet=True)
    return load(folder / "m")


def stored(folder, query):
    with closing(sqlite3.connect(folder / "run" / "journal.sqlite")) as database:
        return database.execute(query).fetchall()


def simulated_fit(fate, **settings):
    settings = Settings(**SMALL | settings)
    return fit(FitInputs.of(settings, X, Y["spend"]), settings, backend=Simulated(fate=fate))


def test_after_a_kill_no_trial_is_lost_or_repeated_and_other_data_is_refused(tmp_path):
    X.assign(y=Y["spend"]).to_csv(tmp_path / "t.csv", index=False)
    arguments = "-m automl fit t.csv --target y --time 300 --folds 2 --jobs 2 --run-dir run --out m --quiet"
    process = psutil.Popen([sys.executable, *arguments.split()], cwd=tmp_path, stdout=subprocess.DEVNULL)
    while len(journalled(tmp_path / "run")) < 5:
        assert process.poll() is None
        time.sleep(0.1)
    family = process.children(recursive=True)
    process.kill()
    process.wait()
    finished, model = journalled(tmp_path / "run"), resume(tmp_path, 3)
    templates = model.leaderboard()["template"]
    assert templates.is_unique and set(templates) > set(finished) and model.score(X, Y["spend"]) > 0.9
    X.assign(y=-Y["spend"]).to_csv(tmp_path / "t.csv", index=False)
    with pytest.raises(InputError, match="other data"):
        resume(tmp_path)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in psutil.wait_procs(family, timeout=3)[1])


@pytest.mark.parametrize("finished", [0, 1, 5])
def test_a_resumed_run_keeps_every_fold_and_its_limit(tmp_path, finished):
    fates = iter([1.0] * finished + ["kills"] * 99)
    with pytest.raises(Killed):
        simulated_fit(lambda task: next(fates), max_trials=4, run_dir=tmp_path / "run")
    before = stored(tmp_path, "SELECT number, template FROM trials")
    assert len(stored(tmp_path, "SELECT * FROM predictions")) == finished
    folds = {path: path.stat().st_ino for path in (tmp_path / "run" / "fold-models").iterdir()}
    board = resume(tmp_path).leaderboard()
    assert len(board) == 5 and set(before) <= set(stored(tmp_path, "SELECT number, template FROM trials"))
    assert all(path.stat().st_ino == inode for path, inode in folds.items() if path.exists())
    assert stat.S_IMODE((tmp_path / "run").stat().st_mode) == 0o700


def test_sigterm_saves_the_best_model_so_far(tmp_path, monkeypatch):
    def fate(task):
        if task.trial == 4 and not sent:
            sent.append(signal.raise_signal(signal.SIGTERM))
        return 1.0

    sent, app, usual = [], new_app("A fit that is stopped."), signal.getsignal(signal.SIGTERM)
    app.command()(lambda out: finish(simulated_fit(fate, time_budget=300), Path(out)))
    monkeypatch.setattr(sys, "argv", ["automl", str(tmp_path / "m")])
    try:
        with warnings.catch_warnings(), pytest.raises(SystemExit) as ended:
            run_app(app)
    finally:
        signal.signal(signal.SIGTERM, usual)
    model = load(tmp_path / "m")
    assert not ended.value.code and len(model.leaderboard()) <= 5 and model.score(X, Y["spend"]) > 0.9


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
    earlier = first.leaderboard().query("weight == 0 and origin != 'baseline'")  # Members are refitted.
    assert set(earlier["seconds"]) & set(board["seconds"])


def test_a_folder_of_another_run_is_refused_and_kept(tmp_path):
    def fitted(answers=Y["spend"], **more):
        return AutoMLRegressor(max_trials=2, run_dir=tmp_path, **SMALL | more).fit(X, answers)

    expected = fitted().predict(X)
    with pytest.raises(InputError, match="other data"):
        fitted(Y["spend"] + 1)
    with pytest.raises(InputError, match="another metric"):
        fitted(metric="mae")
    with opened_journal(tmp_path), pytest.raises(InputError, match="Another run is using"):
        fitted()
    np.testing.assert_allclose(fitted().predict(X), expected)
    with closing(sqlite3.connect(tmp_path / "journal.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(InputError, match=r"version 99.*upgrade"):
        fitted()
    (tmp_path / "journal.sqlite").write_text("no database" * 100)
    with pytest.raises(InputError, match="cannot be used"):
        fitted()


def unpacked(name, folder):
    shutil.unpack_archive(RELEASED / f"{name}.zip", folder / "run")
    return journalled(folder / "run")


def test_a_finished_run_of_version_1_selects_again(tmp_path):
    finished = unpacked("v1-run", tmp_path)
    with pytest.warns(UserWarning, match="kept identifiers"):
        model = resume(tmp_path)
    assert set(model.leaderboard()["template"]) == {*finished, "Constant"} and model.score(X, Y["spend"]) > 0.9


@pytest.mark.filterwarnings("ignore:The run began", "ignore:.*identifier", "ignore:.*duplicates")
@pytest.mark.parametrize("from_copy", [True, False])
@pytest.mark.parametrize("name", ["v1-killed-run", "v2-killed-run", "v3-killed-run", "v4-killed-run"])
def test_a_killed_run_on_identifiers_dates_text_and_copies_goes_on(tmp_path, name, from_copy):
    finished, table = unpacked(name, tmp_path), RELEASED / "orders.csv"
    options = {"max_trials": 8, "cv": 2, "n_jobs": 1, "nodes": ["GLM", "KNN"], "run_dir": tmp_path / "run"}
    model = resume(tmp_path) if from_copy else AutoMLRegressor(**options).fit(table, target="y")
    templates = model.leaderboard()["template"]
    assert len(templates) == 9 and templates.is_unique and set(templates) > set(finished)
    assert model.score(table, pd.read_csv(table)["y"]) > 0.8
    assert not stored(tmp_path, "SELECT * FROM trials WHERE pruner IS NOT NULL")


@pytest.mark.parametrize(("name", "holds_rows"), [("v1-killed-run", True), ("v2-killed-run", False)])
def test_fold_models_of_version_1_say_that_they_hold_rows(tmp_path, name, holds_rows):
    unpacked(name, tmp_path)
    with opened_journal(tmp_path / "run") as journal:
        query = "SELECT trial, split FROM predictions, trials WHERE trial = number AND template LIKE 'KNN%'"
        parts = parts_within(tuple(journal.store.get(*key) for key in stored(tmp_path, query)))
    assert {part.holds_rows for part in parts if part.form_name == "neighbours"} == {holds_rows}
