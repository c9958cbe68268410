"""Writes predictions as CSV, TSV, xlsx or Parquet, so that text stays text and no digit is lost."""

import csv
import gzip
import io
import math
import re
import warnings
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow
import pyarrow.parquet

from automl.notes import AutoMLWarning
from automl.saving import replacing
from game.errors import InputError

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r" *[-+](([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?%?)? *")
_MOST_SHEET_ROWS = 1_048_576
_LONGEST_CELL = 32_767
_SHEET_DIGITS = 15
"""The number of significant digits that a spreadsheet keeps of a number."""
_FIRST_SHEET_YEAR = 1901
"""Dates before this year are written to xlsx as text, since spreadsheet programs disagree about them."""


def write_table(frames: Iterable[pd.DataFrame], path: Path, raw: bool) -> None:
    """Write the frames as one table, in the format that the file's extension names.

    With `raw`, text in CSV or TSV that looks like a spreadsheet formula is not escaped.
    """
    name = path.name.lower()
    with replacing(path) as temporary:
        if name.endswith(".xlsx"):
            _write_workbook(frames, temporary)
        elif name.endswith((".parquet", ".pq")):
            _write_parquet(frames, temporary)
        else:
            opener: Any = gzip.open if name.endswith(".gz") else open
            with opener(temporary, "wt", encoding="utf-8", newline="") as file:
                write_csv(frames, file, raw, "\t" if name.endswith((".tsv", ".tsv.gz")) else ",")


def write_csv(frames: Iterable[pd.DataFrame], file: TextIO, raw: bool, sep: str = ",") -> None:
    for number, frame in enumerate(frames):
        written = frame.copy(deep=False)
        quoting = csv.QUOTE_MINIMAL
        for place in [place for place, dtype in enumerate(frame.dtypes) if _holds_objects(dtype)]:
            cells = _texts(frame.iloc[:, place])
            # Before 3.13, Python's writer leaves a carriage return unquoted.
            if "\r" in "".join(filter(None, cells)):
                quoting = csv.QUOTE_ALL
            written.isetitem(place, pd.array(cells if raw else list(map(_guarded, cells)), dtype=object))
        written.columns = frame.columns if raw else list(map(_guarded, frame.columns))
        written.to_csv(file, sep=sep, header=not number, index=False, lineterminator="\n", quoting=quoting)


def _holds_objects(dtype: Any) -> bool:
    return dtype.kind == "O" or isinstance(dtype, pd.ArrowDtype)


def _cells(column: pd.Series) -> list[Any]:
    """Return the column's values as plain Python objects, with None for a missing value."""
    if isinstance(column.dtype, pd.ArrowDtype):
        return column.array.__arrow_array__().to_pylist()
    if column.dtype.kind == "f" and column.dtype.itemsize < 8:  # Or 0.1 would gain digits.
        column = pd.Series(column.to_numpy().astype(str).astype(float))
    return [
        None if missing else cell for cell, missing in zip(column.array.tolist(), column.isna(), strict=True)
    ]


def _text(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return f"{cell:f}" if isinstance(cell, Decimal) else str(cell)


def _texts(column: pd.Series) -> list[str | None]:
    return [None if cell is None else _text(cell) for cell in _cells(column)]


def _guarded(value: Any) -> Any:
    """Return the value, with an apostrophe in front if it is text that a spreadsheet would run as a formula."""
    if not isinstance(value, str) or not _FORMULA.match(value) or _HARMLESS.fullmatch(value):
        return value
    warnings.warn(
        "Text that a spreadsheet would run as a formula is written with ' before it; --raw leaves it as it is.",
        AutoMLWarning,
        stacklevel=1,
    )
    return f"'{value}"


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    tables = map(_arrow_table, frames)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _arrow_table(frame: pd.DataFrame) -> pyarrow.Table:
    """Return the frame as an Arrow table whose column types are the same for every batch of rows."""
    columns = {}
    for name, column in frame.items():
        if column.dtype == object and pd.api.types.infer_dtype(column) != "time":
            columns[name] = pyarrow.array(_texts(column), pyarrow.string())
        else:
            columns[name] = pyarrow.array(column)
    return pyarrow.table(columns)


def _write_workbook(frames: Iterable[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("predictions")
    rows = 1

    def cell(value: Any) -> Any:
        if value is None or _is_sheet_value(value):
            return value
        text = _text(value)
        if len(text) > _LONGEST_CELL:
            raise InputError(
                f"A sheet's cell holds {_LONGEST_CELL:,} characters at most; give --out a CSV file."
            )
        written = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub(lambda each: f"_x{ord(each[0]):04X}_", text))
        # Or openpyxl would make a formula of =1+1 and an error of #N/A, and round a float to 16 digits.
        written.data_type = "n" if _is_sheet_number(value) else "s"
        return written

    try:
        for number, frame in enumerate(frames):
            rows += len(frame)
            if rows > _MOST_SHEET_ROWS:
                raise InputError(f"A sheet holds {_MOST_SHEET_ROWS:,} rows at most; give --out a CSV file.")
            values = zip(*(_cells(column) for _, column in frame.items()), strict=True)
            for row in chain([] if number else [frame.columns], values):
                sheet.append(list(map(cell, row)))
    finally:
        content = io.BytesIO()
        book.save(content)  # That also closes the sheet's own temporary file.
    path.write_bytes(content.getbuffer())  # On a full disk, openpyxl would leave its archive open.


def _is_sheet_number(value: Any) -> bool:
    """Return whether the value is a number that a spreadsheet, which stores floats, holds without rounding."""
    if isinstance(value, float):
        return math.isfinite(value)
    return isinstance(value, int | Decimal) and len(_text(value).strip("-").replace(".", "")) <= _SHEET_DIGITS


def _is_sheet_value(value: Any) -> bool:
    """Return whether the value is a boolean, or a date, time or duration that an xlsx cell holds exactly.

    A cell holds no time zone, no fraction of a second, and no date before 1901.
    """
    if isinstance(value, timedelta):
        return not value % timedelta(seconds=1)
    if isinstance(value, datetime | time) and (
        value.tzinfo or value.microsecond or getattr(value, "nanosecond", 0)
    ):
        return False
    return isinstance(value, bool | time) or (isinstance(value, date) and value.year >= _FIRST_SHEET_YEAR)
