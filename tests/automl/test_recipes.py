"""The recipes for MLflow and for ONNX's inputs, as the docs give them."""

import re
import shutil
import subprocess
import sys
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from generated import customers
from hypothesis import given
from hypothesis import strategies as st

from automl import TemplateRegressor

ROOT = Path(__file__).parents[2]


def test_mlflow_logs_and_loads_a_model_with_no_pickle(tmp_path, monkeypatch):
    X, Y = customers()
    (model := TemplateRegressor("GBM(rounds=20)").fit(X, Y["spend"])).save(tmp_path / "model.automl")
    X.to_parquet(tmp_path / "rows.parquet")
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "mlruns").as_uri())
    monkeypatch.setenv("MLFLOW_ALLOW_FILE_STORE", "true")
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    [recipe] = re.findall(r"```py\n(.*?)```", (ROOT / "docs/serving.md").read_text("utf-8"), re.S)
    opening = "import numpy, pandas\nrows = pandas.read_parquet('rows.parquet')\n"
    script = f"{opening}{recipe}numpy.save('p', predictions)"
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "p.npy"), model.predict(X))
    suffixes = {each.suffix for each in (tmp_path / "mlruns").rglob("*")}
    assert ".automl" in suffixes and not suffixes & {".pkl", ".pickle", ".gz", ".xz"}


LEVELS = [
    "New York",
    "S\xe3o Paulo",
    "ab",
    "AB",
    "A+",
    "A-",
    "NA",
    "007",
    "1.5",
    "-3",
    "true",
    "2024-01-31",
    "!",
]
WORDS = ["good", "bad", "it's", "\u30c0\u30e1", "-5", "12", "stra\xdfe", "the", "app", "today"]
ODD_CELLS = [
    *(
        None,
        "",
        " ",
        "N/A",
        "na",
        "Na",
        "null",
        "?",
        "\\N",
        "nan.",
        "12.0",
        "TRUE",
        "1",
        "7.00",
        "15e-1",
        "\u22123",
    ),
    *("new_york.", "NEW-YORK", "'Sao  Paulo'", "Ab", "a+", "2024-01-31T00:00:00", ".", "unknown", "\0"),
    *("\uff80\uff9e\uff92", "\uff27\uff2f\uff2f\uff24", "it\u2019s", "STRASSE", "\u22125", "\u3000", "\ufb01"),
]
CELLS = st.sampled_from([*LEVELS, *ODD_CELLS]) | st.text(max_size=8)
CELLS |= st.lists(st.sampled_from([*WORDS, *ODD_CELLS[1:]]), max_size=5).map(" ".join)


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """Return a model with every kind of column, and a function that predicts by the recipe and the file."""
    rng = np.random.default_rng(0)
    notes = [" ".join(each) for each in rng.choice(WORDS, (600, 6))]
    table = pd.DataFrame(
        {
            "city": rng.choice(np.array([*LEVELS, None]), 600),
            "note": notes,
            "title": rng.choice([*notes[:30], *LEVELS], 600),
            "size": rng.normal(size=600),
            "at": pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.integers(9000, size=600), "h"),
            "wait": pd.to_timedelta(rng.integers(9000, size=600), "s"),
        }
    )
    y = (
        table["note"].str.count("good|\u30c0")
        + table["city"].factorize()[0]
        + table["title"].factorize()[0] / 9
    )
    y += table["size"] + table["at"].dt.hour / 9 + table["wait"].dt.total_seconds() / 9000
    kinds = {"city": "category", "note": "text", "title": "text"}
    model = TemplateRegressor("GLM", column_types=kinds).fit(table, y)
    model.export_onnx(path := tmp_path_factory.mktemp("recipe") / "m.onnx")
    session, recipe = onnxruntime.InferenceSession(path), {}
    [code] = re.findall(r"```py\n(.*?)```", (ROOT / "docs/deployment.md").read_text("utf-8"), re.S)
    exec(code, recipe)
    return model, lambda columns: session.run(["prediction"], recipe["onnx_inputs"](session, columns))[0]


def check_recipe(exported, cells, size=0.5, at=datetime(2024, 5, 6, 7, 8), wait=timedelta(hours=1)):
    model, by_recipe = exported
    columns = dict.fromkeys(["city", "note", "title"], cells)
    columns |= {"size": [size] * len(cells), "at": [at] * len(cells), "wait": [wait] * len(cells)}
    expected = model.predict(pd.DataFrame(columns, dtype=object))
    np.testing.assert_allclose(by_recipe(columns), expected, atol=1e-4)


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
def test_the_onnx_recipe_reads_odd_spellings_as_predict_does(exported):
    check_recipe(exported, [*LEVELS, *ODD_CELLS])


@pytest.mark.filterwarnings("ignore::automl.AutoMLWarning")
@given(
    st.lists(CELLS, min_size=1, max_size=20),
    st.none() | st.floats(-9, 9) | st.sampled_from([1e300, -np.inf]),
    st.none() | st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1)),
    st.none() | st.timedeltas(timedelta(0), timedelta(days=2)),
)
def test_the_onnx_recipe_reads_any_row_as_predict_does(exported, cells, size, at, wait):
    check_recipe(exported, cells, size, at, wait)
