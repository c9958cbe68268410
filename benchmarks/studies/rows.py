"""More rows and more time: the engine beside a well-set LightGBM, on up to ten million generated rows.

Each system starts as a new process and reads the same Parquet file, all inside its time.
"""

import json
import os
import sys
import tempfile
import time
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd

from benchmarks.markdown import markdown
from benchmarks.peers.measure import last_words, run_watched
from benchmarks.scaling.generated import with_categories, write_in_parts
from benchmarks.study import Study, chosen_among

_SIZES = {"200k": 200_000, "2m": 2_000_000, "10m": 10_000_000}
_BUDGETS = (20.0, 60.0, 300.0)
_SYSTEMS = ("engine", "lightgbm")
_TEST_ROWS = 200_000
_GROUP_ROWS = 1_000_000
"""The rows in each of a file's row groups, which is about what pandas writes."""
_MOST_MEGABYTES = 4000
_MOST_LATENESS = 1.02

Cell = tuple[int, float]
"""The training rows and the seconds."""


def run(study: Study) -> str:
    sizes = [2000] if study.quick else [_SIZES[name] for name in chosen_among(study.parts, _SIZES, "part")]
    budgets = study.budgets or ([3.0] if study.quick else list(_BUDGETS))
    folder = (study.out / "generated").resolve()
    folder.mkdir(parents=True, exist_ok=True)
    test = with_categories(2000 if study.quick else _TEST_ROWS, 0)
    truth = test.pop("y").to_numpy()
    test.to_parquet(folder / "test.parquet")

    found, misses = [], {}
    for rows in sizes:
        for budget in budgets:
            for system in chosen_among(study.systems, _SYSTEMS, "system"):
                kept = folder / f"{system}-{rows}-{budget:g}.npy"
                key = {"rows": rows, "budget": budget, "system": system}
                found.append(study.remembered(key, partial(_scored, system, rows, budget, kept, truth)))
                if kept.exists():
                    misses[system, (rows, budget)] = _misranked(truth, np.load(kept))
    targets = [*_against_lightgbm(misses, found), *_against_less(misses), *_against_limits(found)]
    tables = [markdown(pd.DataFrame(each).astype(object).fillna("")) for each in (found, targets) if each]
    method = f"The loss is 1 - AUC on {len(truth):,} test rows. Standard errors are DeLong's, and paired."
    return "\n".join(["# More rows and more time\n", f"{method}\n", *tables])


def _misranked(truth: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Return for each class's rows the share of the other class's rows that each is ranked wrongly with."""

    def share_below(own: np.ndarray, others: np.ndarray) -> np.ndarray:
        others = np.sort(others)
        return (others.searchsorted(own, "left") + others.searchsorted(own, "right")) / 2 / len(others)

    negatives, positives = shares[truth == 0], shares[truth == 1]
    return [share_below(negatives, positives), 1 - share_below(positives, negatives)]


def _loss(misranked: list[np.ndarray]) -> float:
    return float(misranked[0].mean())


def _error(misranked: list[np.ndarray]) -> float:
    return float(np.sqrt(sum(each.var(ddof=1) / len(each) for each in misranked)))


def _difference(first: list[np.ndarray], second: list[np.ndarray]) -> tuple[float, float]:
    """Return the first loss less the second, with its standard error."""
    differences = [own - other for own, other in zip(first, second, strict=True)]
    return _loss(differences), _error(differences)


def _named(cell: Cell) -> str:
    return f"{cell[0]:,} rows in {cell[1]:g} s"


def _target(what: str, figure: float, limit: float, error: float = np.nan) -> dict[str, Any]:
    return {
        "what": what,
        "figure": figure,
        "standard error": error,
        "under": limit,
        "met": bool(figure < limit),
    }


def _against_lightgbm(
    misses: dict[tuple[str, Cell], list[np.ndarray]], found: list[dict[str, Any]]
) -> list[dict[str, Any]]:
    targets = []
    for cell in dict.fromkeys((row["rows"], row["budget"]) for row in found):
        difference = error = np.nan
        if ("engine", cell) in misses and ("lightgbm", cell) in misses:
            difference, error = _difference(misses["engine", cell], misses["lightgbm", cell])
        targets.append(_target(f"our loss less LightGBM's, {_named(cell)}", difference, 0, error))
    return targets


def _against_less(misses: dict[tuple[str, Cell], list[np.ndarray]]) -> list[dict[str, Any]]:
    """Compare each of the engine's fits with each that had the same rows and less time, or the reverse."""
    ours = {cell: own for (system, cell), own in misses.items() if system == "engine"}
    targets = []
    for less, more in combinations(sorted(ours), 2):
        if less[0] == more[0] or less[1] == more[1]:
            difference, error = _difference(ours[more], ours[less])
            targets.append(_target(f"{_named(more)} less {_named(less)}", difference, 2 * error, error))
    return targets


def _against_limits(found: list[dict[str, Any]]) -> list[dict[str, Any]]:
    ours = [row for row in found if row["system"] == "engine"]
    if not ours:
        return []
    lateness = np.max([row.get("seconds", np.nan) / row["budget"] for row in ours])
    return [
        _target("our peak memory in MB, at most", max(row["peak_mb"] for row in ours), _MOST_MEGABYTES),
        _target("our seconds over the limit, at most", lateness, _MOST_LATENESS),
    ]


def _scored(system: str, rows: int, budget: float, kept: Path, truth: np.ndarray) -> dict[str, Any]:
    figures = _measured(system, rows, budget, kept)
    if "error" in figures:
        return figures
    shares = np.load(kept)
    misranked = _misranked(truth, shares)
    log_loss = float(-np.log(np.where(truth == 1, shares, 1 - shares).clip(1e-15)).mean())
    return {"loss": _loss(misranked), "standard error": _error(misranked), "log loss": log_loss} | figures


def _measured(system: str, rows: int, budget: float, kept: Path) -> dict[str, Any]:
    """Run one system, save its test predictions to `kept`, and return its time and its peak memory."""
    train, test = kept.with_name(f"train-{rows}.parquet"), kept.with_name("test.parquet")
    if not train.exists():
        write_in_parts(train, with_categories, rows, _GROUP_ROWS)
        os.sync()  # Otherwise the file would be written out during the first fit.
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if system == "engine":
            return _engine(train, test, budget, kept, folder)
        command = [sys.executable, "-m", "benchmarks.peers.timed_lightgbm", str(train), str(test), str(kept)]
        command += [str(time.monotonic()), str(budget), str(joblib.cpu_count())]
        figures: dict[str, Any] = {"peak_mb": run_watched(command, folder, budget) / 1e6}
        if not (folder / "result.json").exists():
            return figures | {"error": last_words(folder)}
        return figures | json.loads((folder / "result.json").read_text())


def _engine(train: Path, test: Path, budget: float, kept: Path, folder: Path) -> dict[str, Any]:
    from automl import load

    saved = folder / "model.automl"
    command = [sys.executable, "-m", "automl", "fit", str(train), "--target", "y", "--metric", "roc_auc"]
    command += ["--time", str(budget), "--seed", "0", "--out", str(saved)]
    start = time.time()
    figures: dict[str, Any] = {"peak_mb": run_watched(command, folder, budget) / 1e6}
    if not saved.exists():
        return figures | {"error": last_words(folder)}
    figures["seconds"] = (folder / "log").stat().st_mtime - start  # The summary is the last thing that it does.
    model = load(saved)
    np.save(kept, model.predict_proba(test)[:, 1])
    board = model.leaderboard()
    return figures | {"rows_learned": int(board.loc[board["weight"] > 0, "rows"].max())}
