"""A search of series that release 0.3.0 began. Its model is tested with the other released files."""

import shutil
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from automl import AutoMLRegressor, load
from automl.cli.resuming import resume_run

pytestmark = pytest.mark.filterwarnings("ignore::automl.notes.AutoMLWarning")
RELEASED = Path(__file__).with_name("released")
TABLE = pd.read_parquet(RELEASED / "own-tables/v4-series.parquet")
"""Five shops with months dated by their ends, and one shop with a single row."""
PAST, FUTURE = TABLE[TABLE["month"] < "2023"], TABLE[TABLE["month"] >= "2023"]


def error_of(model):
    return np.abs(model.predict(FUTURE) - FUTURE["y"]).mean()


def test_a_run_resumes_from_its_copy_of_the_table(tmp_path):
    shutil.unpack_archive(RELEASED / "v4-series-run.zip", tmp_path / "run")
    resume_run(tmp_path / "run", tmp_path / "m", None, 1, time.monotonic(), quiet=True)
    assert error_of(load(tmp_path / "m")) < 4


def test_a_run_goes_on_with_the_table_read_as_it_was(tmp_path):
    shutil.unpack_archive(RELEASED / "v4-series-run.zip", tmp_path)
    options = {"nodes": ["Naive", "Relative", "GLM"], "time_column": "month", "horizon": 180, "cv": 2}
    model = AutoMLRegressor(max_trials=14, n_jobs=1, run_dir=tmp_path, **options).fit(PAST, target="y")
    assert len(model.leaderboard().query("origin != 'baseline'")) == 14
    assert error_of(model) < 4


def test_a_model_is_refitted():
    assert error_of(load(RELEASED / "own-tables/v4-series.automl").refit(PAST)) < 2.5
