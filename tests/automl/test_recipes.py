"""The recipe for MLflow, as the docs give it."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from generated import customers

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
