"""Whether the engine keeps its promises on varied tables, at extreme shapes, on noise, and after a kill."""

import json
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl import AutoMLClassifier, AutoMLRegressor, TemplateClassifier, load
from automl.knowledge.index import listed_tables
from benchmarks.markdown import markdown
from benchmarks.peers.measure import loss_of, run_watched
from benchmarks.robustness import generated, varied
from benchmarks.robustness.kills import killed_and_resumed
from benchmarks.study import Study, frame_of
from benchmarks.tables import Table


def run(study: Study) -> str:
    return study.findings_of("Robustness", PARTS)


def _count(passed: pd.Series) -> str:
    return f"{passed.sum()} of {len(passed)}"


def _fitted_whole(table: Table, budget: float) -> dict[str, Any]:
    """Fit on a whole file, and return the time and whether predictions are finite and survive saving."""
    model = (AutoMLRegressor if table.task == "regression" else AutoMLClassifier)(budget, random_state=0)
    try:
        with warnings.catch_warnings(action="ignore"), tempfile.TemporaryDirectory() as folder:
            start = time.perf_counter()
            model.fit(table.path, target=table.target)
            seconds = time.perf_counter() - start
            path = Path(folder) / "model.automl"
            model.save(path)
            rows = pd.read_parquet(table.path).head(500)
            before, after = (getattr(each, "predict_proba", each.predict)(rows) for each in (model, load(path)))
    except Exception as error:
        return {"error": f"{type(error).__name__}: {error}"}
    board = model.leaderboard()
    return {
        "seconds": round(seconds, 3),
        "finite": bool(np.isfinite(before).all()),
        "same": np.array_equal(before, after),
        "constant": bool(board.loc[board["origin"] == "baseline", "weight"].sum()),
        "failed_trials": int((board["status"] == "failed").sum()),
    }


def _tables(study: Study) -> str:
    budget = study.seconds or (1.0 if study.quick else 5.0)
    rows = frame_of(
        [
            study.remembered({"whole": table.name, "budget": budget}, partial(_fitted_whole, table, budget))
            for table in study.tables("", [each.name for each in listed_tables(study.folder)])
        ]
    ).reindex(columns=["whole", "error", "seconds", "finite", "same", "constant"])
    checks = {
        "no crash": rows["error"].isna(),
        "in time": rows["seconds"] <= 1.05 * budget + 0.5,
        "finite": rows["finite"].eq(True),
        "the same after loading": rows["same"].eq(True),
    }
    summary = {name: _count(passed) for name, passed in checks.items()}
    summary |= {"most seconds": rows["seconds"].max(), "constant models": rows["constant"].eq(True).sum()}
    misses = rows[~pd.concat(checks, axis=1).all(axis=1)].astype({"error": object}).fillna({"error": ""})
    return markdown(pd.DataFrame([summary])) + (f"\n{markdown(misses)}" if len(misses) else "")


def _generated(study: Study) -> str:
    seeds = range(2 if study.quick else 300)
    rows = pd.DataFrame(
        study.all_remembered([({"varied": seed}, partial(varied.searched, seed)) for seed in seeds])
    )
    summary = {"no crash": _count(rows["outcome"] != "crash")}
    summary |= {outcome: _count(rows["outcome"] == outcome) for outcome in ("refused", "failed trials")}
    unusual = rows[rows["outcome"] != "ok"].rename(columns={"varied": "seed"})
    return markdown(pd.DataFrame([summary])) + (f"\n{markdown(unusual)}" if len(unusual) else "")


def _kills(study: Study) -> str:
    budget, count, more = (6, 1, 2) if study.quick else (10, 20, 3)
    table = study.generated("killed", "binary", partial(generated.long, 3000, 10))
    rows = pd.DataFrame(
        study.remembered({"killed at": moment}, partial(killed_and_resumed, table.path, budget, moment, more))
        for moment in np.random.default_rng(0).uniform(0.5, budget + 1, count).round(2).tolist()
    )
    sums = rows[["finished", "lost", "repeated", "workers left"]].sum().to_dict()
    return markdown(pd.DataFrame([{"a model": _count(rows["model"])} | sums]))


def _extremes(study: Study) -> str:
    """Fit generated tables of extreme shapes, and return their time, loss and memory as Markdown.

    A table's name gives its training rows; half as many again are generated for testing.
    """
    budget, less = (study.seconds or 1.0, 100) if study.quick else (study.seconds or 60.0, 1)
    shapes = {
        "1,000,000 rows by 30": ("binary", partial(generated.long, 1_500_000 // less)),
        "200 rows by 10,000": ("binary", partial(generated.wide, 300, 10_000 // less)),
        "100 classes": ("multiclass", partial(generated.many_classes, 30_000, 100)),
        "50,000 levels": ("regression", partial(generated.many_levels, 450_000, 50_000)),
    }
    tables = [
        study.generated(name, *shape) for name, shape in list(shapes.items())[: 1 if study.quick else None]
    ]
    rows = frame_of([study.measured(table, "engine", budget) for table in tables])
    return markdown(rows[["table", "seconds", "loss", "constant_loss", "peak_mb"]])


def _grown(step: str, rows: int) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = generated.long(rows, 10).round(4)
        table["shop"] = np.char.add("s", (np.arange(rows) % 40).astype(str))
        if step == "reading text":
            table["note"] = generated.with_date_and_text(rows)["note"]
        table.to_csv(folder / "table.csv", index=False)
        TemplateClassifier("GBM", random_state=0).fit(table[:2000], target="y").save(folder / "model.automl")
        peak = run_watched([sys.executable, "-m", "benchmarks.robustness.growth", step, name], folder, None)
        result = json.loads((folder / "result.json").read_text())
    return {"seconds": result["seconds"], "MB": max(peak, result["imports"]) / 1e6}


def _growth(study: Study) -> str:
    sizes = (200, 2000) if study.quick else (100_000, 1_000_000)
    found = []
    for step in ("predicting",) if study.quick else ("reading", "reading text", "predicting"):
        small, large = (
            study.remembered({"step": step, "rows": rows}, partial(_grown, step, rows)) for rows in sizes
        )
        ratios = {f"times the {name}": round(large[name] / small[name], 1) for name in ("seconds", "MB")}
        found.append(large | ratios)
    return markdown(pd.DataFrame(found))


def _noise(study: Study) -> str:
    budget = study.seconds or (1.0 if study.quick else 30.0)
    tables = [
        study.generated(f"noise-{seed}", "binary", partial(generated.noise, 750, seed))
        for seed in range(1 if study.quick else 10)
    ]
    rows = frame_of([study.measured(table, "engine", budget) for table in tables])
    warned = rows["warnings"].map(lambda texts: any("constant" in text for text in texts))
    scores = 1 - rows["estimated_loss"]
    return markdown(
        pd.DataFrame([{"mean estimated AUC": scores.mean(), "highest": scores.max(), "warned": _count(warned)}])
    )


def _estimates(study: Study) -> str:
    """Compare each model's estimated loss with its test loss, and return the differences as Markdown.

    They are in standard errors, and a positive one means that the estimate was optimistic.
    """
    budget = study.seconds or (1.0 if study.quick else 30.0)
    found = []
    rng = np.random.default_rng(0)
    for table in study.tables("bench"):
        row = study.measured(table, "engine", budget)
        truth = table.split()[1][table.target]
        predictions = np.load(study.predictions_file(table, "engine", budget))
        draws = rng.integers(len(truth), size=(100, len(truth)))
        test_error = np.std([loss_of(table.task, truth.iloc[each], predictions[each]) for each in draws])
        gap = (row["loss"] - row["estimated_loss"]) / np.hypot(test_error, row["estimated_loss_error"])
        found.append({name: row[name] for name in ("table", "estimated_loss", "loss")} | {"gap": gap})
    gaps = np.array([each["gap"] for each in found])
    verdict = f"The gaps have a mean of {gaps.mean():.2f} and a spread of {gaps.std():.2f}."
    return f"{markdown(pd.DataFrame(found))}\n{verdict}\n"


PARTS = {
    "tables": _tables,
    "generated": _generated,
    "kills": _kills,
    "extremes": _extremes,
    "growth": _growth,
    "noise": _noise,
    "estimates": _estimates,
}
