"""Kills a running `automl fit`, resumes it, and checks that no finished trial is lost or repeated."""

import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import psutil

from automl import load

_COMMAND = [sys.executable, "-m", "automl"]


def journalled(run_dir: Path) -> list[str]:
    if (path := run_dir / "journal.sqlite").exists():
        with suppress(sqlite3.OperationalError), closing(sqlite3.connect(path)) as database:
            return [text for (text,) in database.execute("SELECT template FROM trials")]
    return []


def killed_and_resumed(table: Path, budget: float, moment: float, more_seconds: float) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        run_dir = Path(folder) / "run"
        out = Path(folder) / "model.automl"
        shared = ["--out", str(out), "--quiet"]
        fit = [*_COMMAND, "fit", str(table), "--target", "y", "--time", str(budget), "--run-dir", str(run_dir)]
        process = psutil.Popen([*fit, *shared], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        time.sleep(moment)
        children = process.children(recursive=True)
        finished = journalled(run_dir)
        process.kill()
        process.wait()
        resume = [*_COMMAND, "resume", str(run_dir), "--time", str(more_seconds), *shared]
        resumed = subprocess.run(resume, capture_output=True).returncode == 0
        board = load(out).leaderboard() if resumed else None
        templates = [] if board is None else board["template"].tolist()
    return {
        "model": board is not None and bool(board.loc[board["origin"] != "baseline", "weight"].sum() > 0.99),
        "finished": len(finished),
        "lost": len(set(finished) - set(templates)),
        "repeated": len(templates) - len(set(templates)),
        "workers left": sum(map(_lives, children)),
    }


def _lives(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
