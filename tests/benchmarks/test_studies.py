import re

import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner

from benchmarks.cli import app
from benchmarks.journal import Journal
from benchmarks.studies.study import compared


def study(name, out):
    tables = [] if name in ("anytime", "boundaries", "tuning") else ["--table", "wine"]
    done = CliRunner().invoke(
        app, ["study", name, "--quick", *tables, "--out", str(out)], catch_exceptions=False
    )
    return done.stdout


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("peers", 2),
        ("deadline", 1),
        ("evolution", 2),
        ("airlines", 2),
        ("scaling", 8),
        ("ablation", 2),
        ("million", 2),
    ],
)
def test_a_study_measures_once_and_then_resumes(tmp_path, name, runs):
    findings = study(name, tmp_path)
    rows = Journal(tmp_path / "results.jsonl").rows
    assert len(rows) == runs and all(np.isfinite(row["loss"]) for row in rows)
    assert study(name, tmp_path) == findings == (tmp_path / "findings.md").read_text() + "\n"
    assert Journal(tmp_path / "results.jsonl").rows == rows


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("tuners", "Branin"),
        ("predictors", "coverage"),
        ("ads", "loss ratio"),
        ("anytime", "cascade of sigmoids"),
        ("boundaries", "| DepTime > CRSDepTime | 1 | 1 |"),
        ("deployment", "max_latency_us=10"),
        ("tuning", "Weighing time"),
        ("portfolio", "hand-written"),
        ("robustness", "| 1 of 1 |"),
    ],
)
def test_a_study_of_several_parts_reports_them(tmp_path, name, finding):
    findings = study(name, tmp_path)
    assert finding.lower() in findings.lower() and "| failed |" not in findings
    assert all((tmp_path / picture).is_file() for picture in re.findall(r"]\((.*?\.png)\)", findings))


def test_a_line_cut_by_a_kill_is_measured_again(tmp_path):
    (tmp_path / "j").write_text('{"a": 1}\n{"a"')
    Journal(tmp_path / "j").add({"a": 2})
    assert Journal(tmp_path / "j").rows == [{"a": 1}, {"a": 2}]


def test_ratios_are_clipped_and_a_failure_loses():
    verdict = compared(pd.Series([0, 0.9, np.nan]), pd.Series([1, 1, 1]))
    assert verdict == {"lower loss on": "2 of 3", "loss ratio": pytest.approx((0.8 * 0.9 * 1.25) ** (1 / 3))}
