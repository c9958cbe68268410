import re
import shutil
import sys
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from scipy.stats import bootstrap
from typer.testing import CliRunner

from automl import AutoMLRegressor
from automl.notes import SearchFaultWarning
from benchmarks.cli import app
from benchmarks.journal import Journal
from benchmarks.peers import runner
from benchmarks.peers.measure import run_watched
from benchmarks.robustness import varied
from benchmarks.scaling.timing import figures_of, timed
from benchmarks.studies import ablation, robustness, scaling
from benchmarks.studies.paired import PairedErrors
from benchmarks.study import Study, compared
from game.errors import InputError


@pytest.fixture(autouse=True)
def measured_in_this_process(request, monkeypatch):
    """A new interpreter takes five seconds to start, so only the studies of peers and rows get any."""

    def run_here(command, folder, budget, source):
        runner.main(folder)
        mock.patch.stopall()
        return 1

    if not request.node.name.endswith(("[peers-2]", "[rows-2]")):
        monkeypatch.setattr("benchmarks.peers.measure.run_watched", run_here)
    monkeypatch.setattr(scaling, "timed", lambda fit: (timed if fit.loses_worker else figures_of)(fit))


def study(name, out):
    has_own_tables = name in ("anytime", "boundaries", "tuning", "decisions", "series", "keys")
    tables = [] if has_own_tables else ["--table", "wine"]
    # Its part `kills` would wait for a real kill, which tests/automl/test_runs.py makes already.
    parts = [f"--part={part}" for part in robustness.PARTS if name == "robustness" and part != "kills"]
    done = CliRunner().invoke(
        app, ["study", name, "--quick", *tables, *parts, "--out", str(out)], catch_exceptions=False
    )
    return done.stdout


@pytest.mark.parametrize(
    ("name", "runs"),
    [
        ("peers", 2),
        ("airlines", 2),
        ("scaling", 10),
        ("ablation", 2),
        ("rows", 2),
        ("wide", 3),
        ("working", 5),
        ("tabarena", 3),
        ("release", 2),
        ("time-order", 1),
        ("long-budget", 4),
        ("keys", 3),
    ],
)
def test_a_study_measures_once_and_then_resumes(tmp_path, name, runs):
    findings = study(name, tmp_path)
    rows = Journal(tmp_path / "results.jsonl").rows
    assert len(rows) == runs and all(
        np.isfinite(row["seconds" if "command" in row else "loss"]) for row in rows
    )
    assert study(name, tmp_path) == findings == (tmp_path / "findings.md").read_text() + "\n"
    assert Journal(tmp_path / "results.jsonl").rows == rows
    if name in ("peers", "ablation", "working"):  # Their journals are kept in the docs, and have to be enough.
        (moved := tmp_path / "moved").mkdir()
        for journal in tmp_path.glob("*.jsonl"):
            shutil.copy(journal, moved)
            assert str(tmp_path) not in journal.read_text()
        assert study(name, moved) == findings and not (moved / "predictions").exists()


@pytest.mark.parametrize(
    ("name", "finding"),
    [
        ("tuners", "Branin"),
        ("ads", "loss ratio"),
        ("anytime", "cascade of sigmoids"),
        ("boundaries", "| DepTime > CRSDepTime | 1 | 1 |"),
        ("deployment", "max_latency_us=10"),
        ("decisions", "wrong steps"),
        ("service", "rows a second"),
        ("sql", "agreeing on sqlite"),
        ("tuning", "Weighing time"),
        ("portfolio", "learned on alike tables"),
        ("robustness", "The gaps have a mean"),
        ("features", "a rank correlation of 0.99"),
        ("series", "MASE over the best rival"),
        ("combinations", "quantiles need a numeric target"),
        ("workers", "busy, in the mean"),
    ],
)
def test_a_study_of_several_parts_reports_them(tmp_path, name, finding):
    findings = study(name, tmp_path)
    assert finding.lower() in findings.lower() and "| failed |" not in findings
    assert all((tmp_path / picture).is_file() for picture in re.findall(r"]\((.*?\.png)\)", findings))


def test_only_the_missing_measurements_are_taken(tmp_path):
    Journal(tmp_path / "results.jsonl").add({"seed": 1, "loss": "kept"})
    jobs = [({"seed": seed}, lambda: {"loss": "new"}) for seed in range(3)]
    rows = Study(tmp_path, None, True, [], [], [], []).all_remembered(jobs)
    assert [row["loss"] for row in rows] == ["new", "kept", "new"]


def test_the_varied_tables_have_every_kind_of_column_and_target():
    tables = [varied.varied_table(seed) for seed in range(60)]
    assert {kind for _, _, kind in tables} == set(varied.TARGETS)
    assert {name.rsplit(" ", 1)[0] for X, _, _ in tables for name in X} == set(varied.COLUMNS)


@pytest.mark.parametrize(
    ("effect", "outcome"),
    [
        (OverflowError("math range error"), "crash"),
        (lambda X, y: warnings.warn("A proposer failed.", SearchFaultWarning, stacklevel=1), "crash"),
        (InputError("The target is constant."), "refused"),
    ],
)
def test_a_search_on_a_varied_table_tells_crashes_from_refusals(effect, outcome):
    with mock.patch.object(AutoMLRegressor, "fit", side_effect=effect):
        found = varied.searched(0)
    assert found["outcome"] == outcome
    assert "NotFittedError" not in found["cause"]


def test_a_line_cut_by_a_kill_is_measured_again(tmp_path):
    (tmp_path / "j").write_text('{"a": 1}\n{"a"')
    Journal(tmp_path / "j").add({"a": 2})
    assert Journal(tmp_path / "j").rows == [{"a": 1}, {"a": 2}]


def test_ratios_are_clipped_and_a_failure_loses():
    verdict = compared(pd.Series([0, 0.9, np.nan]), pd.Series([1, 1, 1]))
    assert verdict == {"lower loss on": "2 of 3", "loss ratio": pytest.approx((0.8 * 0.9 * 1.25) ** (1 / 3))}


@pytest.mark.parametrize(
    ("fold", "options", "is_reused"),
    [
        (None, {}, True),
        (None, {"options": {"knowledge": "without-None.knowledge"}}, True),
        (3, {"options": {"knowledge": "without-3.knowledge"}}, True),
        (3, {}, False),
    ],
)
def test_the_ablation_reuses_a_run_unless_it_knew_the_table(tmp_path, monkeypatch, fold, options, is_reused):
    monkeypatch.setattr(ablation, "fold_of", lambda family: fold)
    monkeypatch.setattr(ablation, "knowledge_file_for", lambda family, out: out / f"without-{fold}.knowledge")
    monkeypatch.setattr("benchmarks.study.measure", lambda *job: {"loss": 0.5, "seconds": 1})
    key = {"table": "wine", "system": "engine", "budget": 1.0, "seed": 0}
    Journal(tmp_path / "results.jsonl").add(key | options | {"loss": 0.25})
    assert f"| wine | {0.25 if is_reused else 0.5} | 0.5 |" in study("ablation", tmp_path)


def test_a_timed_process_caches_its_bytecode(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    (tmp_path / "slow_to_compile.py").touch()
    run_watched([sys.executable, "-c", "import slow_to_compile"], tmp_path, 1)
    assert list(tmp_path.glob("__pycache__/slow_to_compile.*.pyc"))


def test_a_lost_table_without_a_standard_error_is_not_counted_as_close(tmp_path):
    for system, loss in ("engine", 0.5), ("lightgbm", 0.25):
        key = {"table": "wine", "system": system, "budget": 1.0, "seed": 0}
        Journal(tmp_path / "results.jsonl").add(key | {"loss": loss, "seconds": 1, "peak_mb": 1, "cores": 2})
    assert "| engine 1 s | lightgbm | 0 of 1 | 1.25 | 0 to 1 |" in study("peers", tmp_path)


def test_a_paired_error_agrees_with_scipys_bootstrap(tmp_path):
    random = np.random.default_rng(0)
    run = Study(tmp_path, None, True, [], [], [], [])
    table = run.generated(
        "noise", "regression", lambda: pd.DataFrame(random.normal(size=(900, 2)), columns=[*"xy"])
    )
    truth = table.split()[1]["y"].to_numpy()
    misses = {
        "near": (near := random.normal(size=len(truth))),
        "far": near + 0.2 * random.normal(size=len(truth)),
    }
    (tmp_path / "predictions").mkdir()
    for system, own in misses.items():
        np.save(run.predictions_file(table, system, 1), truth + own)
    rows = [[{"table": "noise", "system": system, "budget": 1, "seed": 0, "loss": 1}] for system in misses]

    def difference(first, second):
        return np.sqrt(np.mean(first**2)) - np.sqrt(np.mean(second**2))

    expected = bootstrap(
        list(misses.values()), difference, paired=True, n_resamples=2000, method="basic", rng=0
    )
    assert PairedErrors(run).of_difference(table, *rows) == pytest.approx(expected.standard_error, rel=0.25)
