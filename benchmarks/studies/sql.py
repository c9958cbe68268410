"""Models for a database: what `exportable="sql"` costs in loss, and the SQL's size, agreement and speed."""

import time
import warnings
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl import load
from benchmarks.databases import DIALECTS, Engine, engine_for, postgres_folder
from benchmarks.deployment.lightgbm import outputs_of
from benchmarks.deployment.models import budget_of, by_table, model_file
from benchmarks.markdown import markdown
from benchmarks.peers.measure import loss_of
from benchmarks.study import Study, chosen_among
from benchmarks.tables import Table

_CORPUS = (
    *("bank-marketing", "credit-card-default", "electricity", "spambase", "telco-churn"),
    *("jungle-chess", "marketing-income", "satimage"),
    *("bike-sharing", "cpu-act", "kin8nm", "wine-quality-white"),
)
"""Development tables of each task, with some on which networks, kernels or very many trees do best."""
_WORKING = ("employee-salaries", "amazon-access", "motor-premium", "chicago-ridership")
"""One table each with text, with many levels, with groups, and with dates in time order."""
_QUOTES = """ o'clock "x" \\"""
_MOST_LEVELS_TO_QUOTE = 100
_COMPARED_ROWS = 2000
_ODD_SHARE = 0.03
_TOLERANCE = 1e-6


def run(study: Study) -> str:
    with warnings.catch_warnings(action="ignore"):
        return study.findings_of("SQL", {"loss": _loss, "agreement": _agreement, "speed": _speed})


def _tables(study: Study) -> list[Table]:
    tables = study.tables("bench") if study.data is None else []
    if study.data:
        known = [*_CORPUS, *filter(study.working.__contains__, _WORKING)]
        tables = study.named_tables(chosen_among(study.table_names, known, "table"))
    return [_with_quotes(study, table) for table in tables]


def _with_quotes(study: Study, table: Table) -> Table:
    """Return a copy of the table with quotes in the names of two inputs, and in the levels of a category."""
    path = study.out.absolute() / "quoted" / f"{table.name}.parquet"
    if not path.exists():
        frame = pd.read_parquet(table.path)
        roles = {table.target, table.time_column, table.group_column, *table.dropped}
        inputs = [name for name in frame if name not in roles]
        categories = [
            name for name in _texts_in(frame[inputs]) if frame[name].nunique() <= _MOST_LEVELS_TO_QUOTE
        ]
        for name in categories[:1]:
            frame[name] = frame[name].astype(object).map(lambda level: f"{level}{_QUOTES}", na_action="ignore")
        path.parent.mkdir(exist_ok=True)
        frame.rename(columns={name: f"{name}{_QUOTES}" for name in inputs[:2]}).to_parquet(path)
    return replace(table, path=path)


def _texts_in(frame: pd.DataFrame) -> list[str]:
    return [name for name in frame if frame[name].dtype.kind == "O"]


def _model(study: Study, table: Table) -> Any:
    return load(model_file(study, table, exportable="sql"))


def _query(study: Study, table: Table, dialect: str) -> str:
    """Return the table's query, which is written and checked only once."""
    path = Path(f"{model_file(study, table, exportable='sql').with_suffix('')}-{dialect}.sql")
    if not path.exists():
        path.write_bytes(_model(study, table).to_sql(dialect=dialect).encode())
    return path.read_bytes().decode()


def _verdicts(*rows: tuple[str, float, str]) -> str:
    return markdown(pd.DataFrame(rows, columns=["what", "found", "target"]), 4)


def _loss(study: Study) -> str:
    rows = by_table(study, "loss", _tables(study), partial(_losses, study))
    verdicts = _verdicts(
        ("loss ratio, geometric mean", np.exp(np.log(rows["ratio"]).mean()), "1.02 or less"),
        ("MB of the largest query", rows["MB"].max(), "under 2"),
    )
    method = f"Each fit has {budget_of(study):g} s. The loss is 1 - AUC, log loss or RMSE."
    return f"{method}\n\n{markdown(rows.reset_index(), 4)}\n{verdicts}"


def _losses(study: Study, table: Table) -> dict[str, Any]:
    test = table.split()[1]
    truth = test.pop(table.target)
    models = load(model_file(study, table)), _model(study, table)
    default, for_sql = (loss_of(table.task, truth, outputs_of(model, test)) for model in models)
    size = max(len(_query(study, table, dialect).encode()) for dialect in DIALECTS)
    return {
        "default": default,
        "for SQL": for_sql,
        "ratio": (for_sql + 1e-12) / (default + 1e-12),
        "MB": size / 1e6,
    }


def _agreement(study: Study) -> str:
    dialects = [each for each in DIALECTS if each != "postgres" or postgres_folder() or not study.quick]
    with ExitStack() as stack:
        engines = [stack.enter_context(engine_for(dialect)) for dialect in dialects]
        rows = by_table(study, "agreement", _tables(study), partial(_agreeing, study, engines))
    verdicts = _verdicts(*((f"least share agreeing on {name}", rows[name].min(), "0.999") for name in rows))
    method = (
        f"The share of up to {_COMPARED_ROWS:,} test rows on which every output is within {_TOLERANCE:g} of "
        f"`predict`, relatively. {_ODD_SHARE:.0%} of the cells are made missing, and as many an unseen level."
    )
    return f"{method}\n\n{markdown(rows.reset_index(), 4)}\n{verdicts}"


def _agreeing(study: Study, engines: list[Engine], table: Table) -> dict[str, float]:
    model = _model(study, table)
    rows = _with_odd_cells(table.split()[1].drop(columns=table.target)[:_COMPARED_ROWS], model)
    expected = model.predict(rows)[:, None]
    if table.task != "regression":
        expected = np.hstack([expected, model.predict_proba(rows)])
    shares = {}
    for engine in engines:
        # A table has no order, and PostgreSQL does put later rows into earlier pages.
        numbered = rows.assign(row_position=np.arange(len(rows)))
        engine.store("rows", numbered)
        scored = engine.result(_query(study, table, engine.dialect)).sort_values("row_position")
        found = scored.iloc[:, numbered.shape[1] :].to_numpy(float)
        shares[engine.dialect] = float(np.isclose(found, expected, rtol=_TOLERANCE, atol=0).all(axis=1).mean())
    return shares


def _with_odd_cells(rows: pd.DataFrame, model: Any) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    rows = rows.astype(
        dict.fromkeys(rows.select_dtypes("bool"), "boolean") | dict.fromkeys(_texts_in(rows), object)
    )
    categories = {field.name for field in model._model.schema.fields if field.kind == "category"}
    for name in rows:
        if name in categories and rows[name].dtype == object:
            rows[name] = rows[name].mask(rng.random(len(rows)) < _ODD_SHARE, f"unseen{_QUOTES}")
        rows[name] = rows[name].mask(rng.random(len(rows)) < _ODD_SHARE)
    return rows


def _speed(study: Study) -> str:
    count = 2000 if study.quick else 1_000_000
    rows = by_table(study, f"{count} rows", _tables(study), partial(_seconds, study, count))
    verdicts = _verdicts(("seconds, median", rows["seconds"].median(), "under 60, for a million rows"))
    method = f"DuckDB plans the query, scores {count:,} rows drawn from the test rows, and stores the result."
    return f"{method}\n\n{markdown(rows.reset_index(), 3)}\n{verdicts}"


def _seconds(study: Study, count: int, table: Table) -> dict[str, float]:
    query = _query(study, table, "duckdb")
    with engine_for("duckdb") as engine:
        engine.store("rows", table.split()[1].sample(count, replace=True, random_state=0))
        start = time.perf_counter()
        engine.connection.execute(f"CREATE TABLE scored AS {query}")
        return {"seconds": time.perf_counter() - start}
