"""Measures what the table checks find on real tables, their cost, and the effect of duplicate rows."""

import time
import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from automl import AutoMLRegressor
from automl.knowledge.index import listed_tables
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import infer_target
from automl.validation.forward_check import drift_in
from automl.validation.table_checks import checked_table
from benchmarks.markdown import markdown
from benchmarks.robustness import generated
from benchmarks.study import Study
from benchmarks.tables import Table
from game.templates.notation import parse

_MOST_ROWS = 30_000
_MOST_CELLS = 600_000
_NUMBERED_ROWS = 2000
_ROW_NUMBER = "lfd"


def run(study: Study) -> str:
    parse("GBM")  # Every fit loads the grammar and the nodes, with or without the checks.
    return study.findings_of("The checks before a search", PARTS)


def _checked(frame: pd.DataFrame, target: str, task: str, with_drift: bool = True) -> dict[str, Any]:
    """Return what the checks find in a table, and their CPU seconds without the reading."""
    with warnings.catch_warnings(action="ignore"):
        examples = FitInputs(frame, target=target).whole()
        read = examples.prepared(
            lambda answers: infer_target(answers, "regression" if task == "regression" else "classification")
        )
        start = time.process_time()
        table, originals = checked_table(examples, read, None)
        drift = drift_in(table.data, table.schema, None, 0) if with_drift else None
        seconds = time.process_time() - start
    sizes = np.ones(1, dtype=int) if originals is None else np.bincount(originals)
    left_out = [name for name in read.schema.places if name not in table.schema.places]
    left_out += examples.never_repeating(read.schema)
    return {
        "rows": len(table.data),
        "copies": int((sizes[sizes > 0] - 1).sum()),
        "largest group": int(sizes.max()),
        "identifiers": ", ".join(left_out),
        "kinds": {field.name: field.kind for field in read.schema.fields},
        "drift along": drift.date.name if drift else "",
        "seconds": round(seconds, 3),
    }


def _sort_keys(frame: pd.DataFrame, target: str) -> list[str]:
    """Return the target and the two inputs that look most like row numbers once they are sorted."""
    inputs = frame.drop(columns=target)
    counts = inputs.nunique().sort_values(ascending=False, kind="stable")
    numbers = inputs.select_dtypes("number")
    whole = [name for name in counts.index if name in numbers and not (numbers[name] % 1 > 0).any()]
    return [target, *list(dict.fromkeys([*whole[:1], *counts.index]))[:2]]


def _scanned(table: Table) -> dict[str, Any]:
    """Return what the table checks find in a table, and which sortings of its rows change those findings."""
    frame = pd.read_parquet(table.path).drop(columns=list(table.dropped), errors="ignore")
    frame = frame.head(min(_MOST_ROWS, _MOST_CELLS // frame.shape[1]))
    found = _checked(frame, table.target, table.task)
    keys = _sort_keys(frame, table.target)
    changed_by = []
    for key in keys:
        again = _checked(frame.sort_values(key, ignore_index=True), table.target, table.task, with_drift=False)
        if any(again[name] != found[name] for name in ("copies", "identifiers", "kinds")):
            changed_by.append(key)
    some = frame.sample(min(len(frame), _NUMBERED_ROWS), random_state=0)
    numbered = some.sort_values(table.target, ignore_index=True).assign(**{_ROW_NUMBER: np.arange(len(some))})
    left_out = _checked(numbered, table.target, table.task, with_drift=False)["identifiers"].split(", ")
    del found["kinds"]
    return found | {
        "sortings": len(keys),
        "changed by": ", ".join(changed_by),
        "caught": _ROW_NUMBER in left_out,
    }


def _alarms(study: Study) -> str:
    """Run the table checks on every data and working table, and return a Markdown summary of what they find."""
    if study.data and study.table_names:
        tables = study.named_tables(study.table_names)
    else:
        listed = {each.name: each.dropped for each in listed_tables(study.folder)}
        tables = [replace(each, dropped=listed[each.name]) for each in study.tables("", list(listed))]
        tables += study.working.values()
    rows = pd.DataFrame(study.remembered({"table": table.name}, partial(_scanned, table)) for table in tables)
    has_finding = (rows[["identifiers", "drift along", "changed by"]] != "").any(axis=1) | (rows["copies"] > 0)
    fired = rows[has_finding | ~rows["caught"]].drop(columns="sortings")
    summary = (
        f"Of {len(rows)} tables, {(rows['identifiers'] != '').sum()} have a column left out and "
        f"{(rows['copies'] > 0).sum()} have copies. The checks take {rows['seconds'].max():.2f} s at most. "
        f"Each table is also sorted by its target and by two inputs, {rows['sortings'].sum()} sortings in all, "
        "which changes a kind, an identifier or the number of copies in "
        f"{(rows['changed by'] != '').sum()} tables. "
        f"Row numbers that are added after sorting by the target are caught in {rows['caught'].sum()}."
    )
    return f"{summary}\n" + (f"\n{markdown(fired)}" if len(fired) else "")


def _loaded(frame: pd.DataFrame, times: int) -> pd.DataFrame:
    """Return the frame with each row repeated `times` times, shuffled, and with a column of load timestamps."""
    rows = np.random.default_rng(0).permutation(np.repeat(np.arange(len(frame)), times))
    loaded = pd.date_range("2024-01-01", periods=len(rows), freq="s")
    return frame.iloc[rows].reset_index(drop=True).assign(loaded=loaded)


def _cost(study: Study) -> str:
    sizes = (1000,) if study.quick else (100_000, 1_000_000)
    frames = {
        "30 numbers and a date": lambda rows: _loaded(generated.long(rows), 1),
        "the same, each row three times": lambda rows: _loaded(generated.long(rows // 3), 3),
        "wide, with as many cells": lambda rows: _loaded(generated.wide(300, rows // 10), 1),
    }

    def measured(name: str, rows: int) -> dict[str, Any]:
        found = _checked(frames[name](rows), "y", "binary")
        return {figure: found[figure] for figure in ("rows", "copies", "seconds")}

    found = [
        study.remembered({"shape": name, "size": rows}, partial(measured, name, rows))
        for name in frames
        for rows in sizes[: 1 if name.startswith("wide") else None]
    ]
    return markdown(pd.DataFrame(found)[["shape", "rows", "copies", "seconds"]])


def _with_copies(seed: int, trials: int) -> dict[str, Any]:
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(5600, 6)), columns=list("abcdef"))
    frame["y"] = frame.eval("a + 0.7 * b * c + sin(2 * d)") + rng.normal(size=len(frame))
    train = frame[:600]
    test = _loaded(frame[600:], 1)
    found = {}
    for name, rows in (("clean", train), ("copied", _loaded(train, 3))):
        with warnings.catch_warnings(action="ignore"):
            model = AutoMLRegressor(max_trials=trials, n_jobs=1, random_state=seed).fit(rows, target="y")
            found[name] = float(np.sqrt(np.mean((model.predict(test) - test["y"]) ** 2)))
    return found | {"estimate": model.estimated_loss_, "error": model.estimated_loss_error_}


def _copies(study: Study) -> str:
    trials = 1 if study.quick else 12
    rows = pd.DataFrame(
        study.remembered({"seed": seed, "trials": trials}, partial(_with_copies, seed, trials))
        for seed in range(study.seeds)
    )
    ratio = np.exp(np.log(rows["copied"] / rows["clean"]).mean())
    return f"{markdown(rows)}\nWith copies, the test loss is {ratio:.3f} times the clean table's.\n"


PARTS = {"alarms": _alarms, "cost": _cost, "copies": _copies}
