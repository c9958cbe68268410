import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from benchmarks.journal import Journal
from benchmarks.studies.study import compared


def study(name, out):
    command = [Path(sys.executable).with_name("automl-bench"), "study", name, "--quick", "--table", "wine"]
    return subprocess.run([*command, "--out", out], capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("name", "runs"), [("peers", 2), ("deadline", 1), ("evolution", 2), ("airlines", 2), ("scaling", 8)]
)
def test_a_study_measures_once_and_then_resumes(tmp_path, name, runs):
    findings = study(name, tmp_path)
    rows = Journal(tmp_path / "results.jsonl").rows
    assert len(rows) == runs and all(np.isfinite(row["loss"]) for row in rows)
    assert study(name, tmp_path) == findings == (tmp_path / "findings.md").read_text() + "\n"
    assert Journal(tmp_path / "results.jsonl").rows == rows


def test_a_line_cut_by_a_kill_is_measured_again(tmp_path):
    (tmp_path / "j").write_text('{"a": 1}\n{"a"')
    Journal(tmp_path / "j").add({"a": 2})
    assert Journal(tmp_path / "j").rows == [{"a": 1}, {"a": 2}]


def test_ratios_are_clipped_and_a_failure_loses():
    verdict = compared(pd.Series([0, 0.9, np.nan]), pd.Series([1, 1, 1]))
    assert verdict == {"lower loss on": "2 of 3", "loss ratio": pytest.approx((0.8 * 0.9 * 1.25) ** (1 / 3))}
