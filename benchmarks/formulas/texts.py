"""Evaluates the texts of a regression's formula with other programs: SymPy, DuckDB and LibreOffice."""

import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
import openpyxl
import pandas as pd

from game.expressions.verbatim import parse_formulas

Evaluation = Callable[[Any, pd.DataFrame], np.ndarray]


def available_programs() -> dict[str, Evaluation]:
    """Return for each installed program the function that evaluates a fitted estimator's text on some rows."""
    programs: dict[str, Evaluation] = {"DuckDB": _by_duckdb}
    if find_spec("sympy"):
        programs["SymPy"] = _by_sympy
    if shutil.which("soffice"):
        programs["LibreOffice"] = _by_libreoffice
    return programs


def _by_duckdb(model: Any, rows: pd.DataFrame) -> np.ndarray:
    with duckdb.connect() as connection:
        connection.register("rows", rows.assign(row_number=np.arange(len(rows))))
        return np.asarray(connection.sql(model.to_sql()).df().sort_values("row_number")["prediction"], float)


def _by_sympy(model: Any, rows: pd.DataFrame) -> np.ndarray:
    import sympy

    notes = model.formula()
    expression = sympy.sympify(model.formula("sympy"))
    symbols = list(expression.free_symbols)
    with np.errstate(all="ignore"):
        function = sympy.lambdify(symbols, expression, "numpy", dummify=True)
        values = np.broadcast_to(function(*(_cells(each.name, rows) for each in symbols)), len(rows))
    fallback = re.search(r"# If missing or undefined: .* = (\S+)", notes)
    return np.where(np.isfinite(values), values, float(fallback[1]) if fallback else np.nan)


def _cells(symbol: str, rows: pd.DataFrame) -> np.ndarray:
    """Return a symbol's values: a column, or a test of a column."""
    if symbol in rows:
        return np.asarray(rows[symbol].astype(float))
    [test] = parse_formulas(symbol)
    cells = rows[test.operands[0].value]
    return np.asarray(
        cells.isna() if test.name == "gaps" else cells.astype(str) == test.operands[1].value, float
    )


def _by_libreoffice(model: Any, rows: pd.DataFrame) -> np.ndarray:
    formula = model.formula("spreadsheet", header=list(rows.columns))
    book = openpyxl.Workbook()
    sheet = book.active
    sheet.append([*rows.columns, "formula"])
    for number, row in enumerate(rows.astype(object).itertuples(index=False), 2):
        moved = re.sub(r"(\$[A-Z]+)2\b", rf"\g<1>{number}", formula)
        sheet.append([*(None if pd.isna(each) else each for each in row), moved])
        for cell in sheet[number][:-1]:
            if cell.data_type == "f":  # A label that starts with an equals sign.
                cell.data_type = "s"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        book.save(folder / "rows.xlsx")
        profile = f"-env:UserInstallation={(folder / 'profile').as_uri()}"
        options = ["--headless", "--convert-to", "csv", "--outdir", name, str(folder / "rows.xlsx")]
        subprocess.run(["soffice", profile, *options], check=True, capture_output=True)
        found = pd.read_csv(folder / "rows.csv", encoding="latin-1").iloc[:, -1]
    return np.asarray(pd.to_numeric(found, errors="coerce"), float)
