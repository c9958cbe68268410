"""Databases of related tables: how well their structure is inferred, and what a long log costs."""

import http.client
import json
import re
import subprocess
import sys
import time
import warnings
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl import Database
from automl.model.file import load_model
from benchmarks.event_log import write_event_log
from benchmarks.markdown import markdown
from benchmarks.peers.measure import last_words, run_watched
from benchmarks.study import Study
from game.errors import InputError

_QUESTION = ("--for", "customers", "--target", "count(events[next 28D]) == 0")
_EVENTS = 50_000_000
_QUICK_EVENTS = 20_000
_FIT_BUDGET = 180.0
_SERVED_CUSTOMERS = 300


def run(study: Study) -> str:
    return study.findings_of("Databases", {"inference": _inference, "size": _size})


def inference_outcome(folder: Path) -> dict[str, str]:
    """Compare what is inferred from a folder's Parquet files alone with the schema.json beside them."""
    truth = json.loads((folder / "schema.json").read_text("utf-8"))["tables"]
    try:
        with warnings.catch_warnings(action="ignore"):
            found = Database(
                {name: folder / f"{name}.parquet" for name in sorted(truth)}, verbose=False
            ).structure
    except InputError as error:
        return {"outcome": "question", "details": str(error)}
    differences = [
        f"{name}: {role} {getattr(found[name], role)}, not {table[role]}"
        for name, table in truth.items()
        for role in ("key", "time", "links")
        if getattr(found[name], role) != table[role]
    ]
    return {"outcome": "different" if differences else "same", "details": "; ".join(differences)}


def _inference(study: Study) -> str:
    schemas = sorted(study.data.with_name("related").glob("*/schema.json")) if study.data else []
    if not schemas:
        return "This part needs a folder `related` beside --data, with a schema.json for each database.\n"
    rows = pd.DataFrame([{"database": file.parent.name} | inference_outcome(file.parent) for file in schemas])
    counts = rows["outcome"].value_counts()
    return (
        f"The same keys, times and links on {counts.get('same', 0)} of {len(rows)} (target: 6 of 8), and a "
        f"different guess on {counts.get('different', 0)} (target: 0).\n\n{markdown(rows)}"
    )


def _size(study: Study) -> str:
    """Fit on a long log with the command, and score that log, a tenth of it, and one customer at a time."""
    events = _QUICK_EVENTS if study.quick else _EVENTS
    budget = study.seconds or (2.0 if study.quick else _FIT_BUDGET)
    whole, tenth = (_log(study, count) for count in (events, events // 10))
    model = study.out.absolute() / f"events-{events}-{budget:g}.automl"

    def measured(step: str, *arguments: object) -> dict[str, Any]:
        key = {"part": "size", "step": step, "events": events, "budget": budget}
        return study.remembered(key, partial(_timed_command, study.out, arguments))

    fit = measured("fit", "fit", "--related", whole, *_QUESTION, "--time", budget, "--seed", 0, "--out", model)
    scores = study.out.absolute() / "scores.parquet"
    all_scored = measured("score", "predict", model, "--related", whole, "--out", scores)
    tenth_scored = measured("score a tenth", "predict", model, "--related", tenth, "--out", scores)
    key = {"part": "size", "step": "serve", "events": events, "budget": budget}
    served = study.remembered(key, partial(_served, model, whole, 20 if study.quick else _SERVED_CUSTOMERS))
    rows = [
        ("fit, seconds", fit["seconds"], 300),
        ("fit, GB", fit["gigabytes"], 6),
        ("scoring all, seconds", all_scored["seconds"], 120),
        ("scoring all, GB", all_scored["gigabytes"], 6),
        ("scoring all, over scoring a tenth", all_scored["seconds"] / tenth_scored["seconds"], 12),
        ("one served customer, median ms", served["median_ms"], 20),
        ("one served customer, 95th percentile ms", served["slow_ms"], 20),
    ]
    aggregates = len(load_model(model, trust=False).schema.aggregates)
    method = (
        f"{events:,} events in Parquet, a fit with --time {budget:g}, and {aggregates} aggregates in the model."
    )
    return f"{method}\n\n{markdown(pd.DataFrame(rows, columns=['what', 'measured', 'at most']), 3)}"


def _log(study: Study, events: int) -> Path:
    folder = study.out.absolute() / "generated" / f"events-{events}"
    if not (folder / "events.parquet").exists():
        write_event_log(folder, events)
    return folder


def _timed_command(folder: Path, arguments: tuple[object, ...]) -> dict[str, float]:
    """Run `automl` in a new process, and return its seconds and the peak memory of all its processes."""
    output = Path(str(arguments[-1]))
    output.unlink(missing_ok=True)
    start = time.monotonic()
    peak = run_watched([sys.executable, "-m", "automl", *map(str, arguments)], folder, None)
    seconds = time.monotonic() - start
    if not output.exists():
        raise InputError(f"automl {arguments[0]} failed ({last_words(folder)}); see {folder / 'log'}.")
    return {"seconds": seconds, "gigabytes": peak / 1e9}


def _served(model: Path, tables: Path, customers: int) -> dict[str, float]:
    """Start `automl serve` on loopback, and time requests for different customers, one after another."""
    keys = pd.read_parquet(tables / "customers.parquet")["customer_id"].head(customers + 1).tolist()
    command = [sys.executable, "-m", "automl", "serve", str(model), "--related", str(tables), "--port", "0"]
    milliseconds = []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            port = int(re.findall(r":(\d+)/", server.stdout.readline())[-1])
            with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
                for key in keys:
                    start = time.perf_counter()
                    body = json.dumps({"dataframe_records": [{"customer_id": key}]})
                    connection.request("POST", "/invocations", body.encode())
                    response = connection.getresponse()
                    answer = response.read()
                    milliseconds.append(1000 * (time.perf_counter() - start))
                    if response.status != 200:
                        raise InputError(f"The server refused a customer: {answer.decode()}")
        finally:
            server.terminate()
    first, *later = milliseconds
    return {"first_ms": first, "median_ms": float(np.median(later)), "slow_ms": float(np.quantile(later, 0.95))}
