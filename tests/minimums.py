"""A smoke test of the command line under the lowest versions that pyproject.toml allows.

`make minimums` builds that environment and runs this file in it. pytest does not collect it by itself.
"""

import json
import re
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path
from urllib.request import Request, urlopen

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest
from packaging.requirements import Requirement
from packaging.version import Version
from typer.testing import CliRunner

from automl import TemplateRegressor, load
from automl.cli.main import app
from automl.tables.cells import dates_in

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
EXTRAS = PROJECT["optional-dependencies"]
pytestmark = pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")


def orders(rows, seed):
    """Return a table whose target depends on a number, a category, a date and a text with repeated words."""
    rng = np.random.default_rng(seed)
    words = ["great", "slow", "box", "late", "fine", "the", "it's", "food", "very", "again"]
    table = pd.DataFrame(
        {
            "amount": rng.normal(size=rows).round(3),
            "shop": rng.choice(["north", "south", "east"], rows),
            "placed": pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D"),
            "note": [" ".join(each) for each in rng.choice(words, (rows, 7))],
        }
    )
    effects = table["amount"] + 2 * (table["shop"] == "east") + table["placed"].dt.day_of_week / 2
    table["spend"] = (effects + table["note"].str.count("great") + rng.normal(0, 0.1, rows)).round(3)
    table.loc[::50, ["amount", "shop"]] = None
    return table


NEW = orders(100, seed=1)


def automl(*words):
    result = CliRunner().invoke(app, [str(word) for word in words], catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture(scope="module")
def model_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    orders(500, seed=0).to_csv(folder / "train.csv", index=False)
    flags = ["--target", "spend", "--max-trials", "6", "--folds", "2", "--jobs", "1", "--seed", "0"]
    automl("fit", folder / "train.csv", *flags, "--out", folder / "m.automl")
    return folder / "m.automl"


@pytest.fixture(scope="module")
def expected(model_file):
    return load(model_file).predict(NEW)


@pytest.mark.parametrize("line", [*PROJECT["dependencies"], *EXTRAS["onnx"], *EXTRAS["serve"]])
def test_the_installed_version_is_the_stated_minimum(line):
    """The resolver takes a later version without a word if the minimum cannot be installed."""
    requirement = Requirement(line)
    [minimum] = [each.version for each in requirement.specifier if each.operator == ">="]
    assert Version(version(requirement.name)) == Version(minimum)


def test_the_model_has_learned_from_every_column(expected):
    # Each column adds a variance of 0.6 or more.
    assert np.mean((expected - NEW["spend"]) ** 2) < 0.4


@pytest.mark.parametrize(
    ("suffix", "write", "read"),
    [
        ("csv", pd.DataFrame.to_csv, pd.read_csv),
        ("parquet", pd.DataFrame.to_parquet, pd.read_parquet),
        ("xlsx", pd.DataFrame.to_excel, pd.read_excel),
    ],
)
def test_each_format_is_read_and_written(model_file, expected, suffix, write, read, tmp_path):
    write(NEW, tmp_path / f"new.{suffix}", index=False)
    automl("predict", model_file, tmp_path / f"new.{suffix}", "--out", tmp_path / f"out.{suffix}")
    np.testing.assert_allclose(read(tmp_path / f"out.{suffix}").iloc[:, 0], expected)


def test_a_time_without_a_zone_takes_no_other_rows_offset():
    assert dates_in(pd.Series(["2023-01-01 10:00-07:00", "2023-01-01 10:00"])).hour.tolist() == [17, 10]


def test_a_report_is_written(model_file, tmp_path):
    NEW.to_parquet(tmp_path / "new.parquet")
    automl("report", model_file, "--data", tmp_path / "new.parquet", "--out", tmp_path / "report.html")
    assert "100 rows that you gave" in (tmp_path / "report.html").read_text("utf-8")


def test_the_export_agrees_with_the_model(model_file, expected, tmp_path):
    automl("export", model_file, "--onnx", tmp_path / "m.onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    assert {"placed", "note (characters)"} <= {each.name for each in session.get_inputs()}
    [found] = session.run(["prediction"], load(model_file).onnx_inputs(NEW))
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_a_query_quotes_its_names_and_agrees_with_the_model():
    rows = NEW.drop(columns="note").rename(columns={"shop": 'the "shop"'}).replace("east", "Jo's")
    model = TemplateRegressor("Stacking{GBM(rounds=5), NN(width=8)}").fit(rows, target="spend")
    with duckdb.connect() as database:
        found = database.register("rows", rows).sql(model.to_sql()).df()
    np.testing.assert_allclose(found["prediction"], model.predict(rows), rtol=1e-6)
    for dialect in ("sqlite", "postgres"):
        assert '''"the ""shop"""''' in model.to_sql(dialect=dialect)


def test_the_server_answers_and_stops(model_file, expected):
    command = [sys.executable, "-m", "automl", "serve", model_file, "--port", "0"]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/invocations", server.stdout.readline())[0]
            request = Request(address, NEW.to_csv(index=False).encode(), {"Content-Type": "text/csv"})
            with urlopen(request, timeout=60) as response:
                np.testing.assert_allclose(json.load(response)["predictions"], expected)
            server.terminate()
            assert server.wait(timeout=30) == 0
        finally:
            server.kill()
