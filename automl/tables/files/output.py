"""Predictions as CSV, TSV, xlsx or Parquet, in which text stays text."""

import gzip
import re
import warnings
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any, TextIO

import pandas as pd
import pyarrow
import pyarrow.parquet

from automl.saving import replacing
from game.errors import InputError

_FORMULA = re.compile(r"\s*[-+=@]|[\t\r]")
_HARMLESS = re.compile(r" *[-+](([0-9]+[.,]?[0-9]*|[.,][0-9]+)([eE][-+]?[0-9]+)?%?)? *")
_MOST_SHEET_ROWS = 1_048_576
_LONGEST_CELL = 32_767


def write_table(frames: Iterable[pd.DataFrame], path: Path, raw: bool) -> None:
    """The name's ending gives the format."""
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
        (frame if raw else _guarded(frame)).to_csv(
            file, sep=sep, header=not number, index=False, lineterminator="\n"
        )


def _guarded(frame: pd.DataFrame) -> pd.DataFrame:
    safe = frame.set_axis([_as_text(name) for name in frame.columns], axis=1)
    for position in [position for position, dtype in enumerate(frame.dtypes) if dtype.kind == "O"]:
        safe.isetitem(position, frame.iloc[:, position].map(_as_text))
    return safe


def _as_text(value: Any) -> Any:
    if not isinstance(value, str) or not _FORMULA.match(value) or _HARMLESS.fullmatch(value):
        return value
    warnings.warn(
        "Text that a spreadsheet would run as a formula is written with ' before it; --raw leaves it as it is.",
        stacklevel=1,
    )
    return f"'{value}"


def _write_parquet(frames: Iterable[pd.DataFrame], path: Path) -> None:
    tables = (pyarrow.Table.from_pandas(frame, preserve_index=False) for frame in frames)
    first = next(tables)
    # A column that is empty in the first batch has no type yet.
    schema = pyarrow.schema(
        each.with_type(pyarrow.string()) if each.type == pyarrow.null() else each for each in first.schema
    )
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        for table in chain([first], tables):
            writer.write_table(table.cast(schema))


def _write_workbook(frames: Iterable[pd.DataFrame], path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    book = Workbook(write_only=True)
    sheet, rows = book.create_sheet("predictions"), 1

    def cell(value: Any) -> Any:
        if value is None or isinstance(value, int | float):
            return value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("\ufffd", str(value))[:_LONGEST_CELL])
        text.data_type = "s"  # Or openpyxl would make a formula of =1+1, and an error of #N/A.
        return text

    try:
        for number, frame in enumerate(frames):
            if (rows := rows + len(frame)) > _MOST_SHEET_ROWS:
                raise InputError(f"A sheet holds {_MOST_SHEET_ROWS:,} rows at most; give --out a CSV file.")
            values = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
            for row in chain([] if number else [frame.columns], values):
                sheet.append(list(map(cell, row)))
    finally:
        book.save(path)  # That also closes the sheet's own temporary file.
