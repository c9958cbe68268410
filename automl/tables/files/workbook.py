"""A table in a sheet of an xlsx workbook."""

import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow

from automl.archive import DAMAGE, check_unpacked_size
from automl.tables.files.header import header_of, shown
from automl.tables.files.sampling import Block, Sample
from automl.tables.frames import from_arrow
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.width import SAMPLE_ROWS
from game.errors import InputError, advice

_ZERO_PADDED = re.compile("00+")
_HEAD_ROWS = 200
_SINGLE_TYPES = {int, float, bool, str, datetime, timedelta, time}
Place = tuple[int, int]
"""A cell's row and column, counted from 0."""


class Sheet:
    """Reads one table from a sheet of an xlsx workbook, which is held in memory whole.

    Cells keep their types, so the decimal mark matters only for cells that hold text.
    """

    decimal = ""

    def __init__(self, path: Path, reading: Reading) -> None:
        with _opened(path, data_only=True) as book:
            title = _chosen(book, reading.sheet, path)
            rows, unsure = _values(book[title], _awaits_calculation(path))
        width = max(map(len, rows), default=0)
        for row in rows:
            row += [None] * (width - len(row))
        top = next((place for place, row in enumerate(rows) if _is_filled(row)), 0)
        head = [["" if cell is None else str(cell) for cell in row] for row in rows[top : top + _HEAD_ROWS]]
        header = header_of(head, reading, path)
        header.warn_of_rows()
        self.names = header.names
        start = top + header.skip
        expected = reading.expected(self.names)
        used = (
            expected.keys() | reading.as_written(self.names) if reading.known_only and expected else self.names
        )
        columns = {place for place, name in enumerate(self.names) if name in used}
        unsure = {(row, at) for row, at in unsure if row == start - 1 or (row >= start and at in columns)}
        if unsure:
            _refuse_formulas(path, title, unsure)
        self._places = [
            place for place in range(start, len(rows)) if reading.empty_rows or _is_filled(rows[place])
        ]
        cells = {name: [rows[row][place] for row in self._places] for place, name in enumerate(self.names)}
        targets = {name for name, each in expected.items() if each.kind is None}
        self._frame = _frame(cells, targets)

    def sample(self) -> tuple[pd.DataFrame, float]:
        """Return evenly spaced rows from all over the sheet, and the table's total number of rows."""
        return self._frame[:: len(self._frame) // SAMPLE_ROWS + 1], len(self._frame)

    def rows_to_parse(self, sample: Sample) -> int:
        return len(self._frame)

    def blocks(self, rows: int, sample: Sample) -> Iterator[Block]:
        for start in range(0, len(self._frame) or 1, rows):
            part = self._frame[start : start + rows]
            yield Block(start, len(part), partial(_taken, part))

    def line_of(self, row: int) -> int:
        return self._places[row] + 1


def _taken(frame: pd.DataFrame, places: np.ndarray | None) -> pd.DataFrame:
    return (frame if places is None else frame.iloc[places]).reset_index(drop=True)


@contextmanager
def _opened(path: Path, data_only: bool) -> Iterator[Any]:
    import openpyxl  # Slow to import, and seldom needed.

    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(archive, path)
        # It warns of styles that it could not write back.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=data_only)) as book,
        ):
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some writers state them wrongly, and rows would be lost.
            yield book
    except InputError:
        raise
    except (*DAMAGE, SyntaxError) as error:
        with path.open("rb") as file:
            start = file.readline(1000)
        if start.startswith(b"PK"):
            raise InputError(
                f"{path} is not an xlsx workbook, or is damaged ({error}); save it again."
            ) from error
        begins = shown(start.decode(errors="replace"))
        raise InputError(f"{path} is not an xlsx workbook: it begins with {begins}; save it as one.") from error


def _chosen(book: Any, name: str | None, path: Path) -> str:
    """Return the title of the sheet to read: the one that the user named, or else the only one with cells."""
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    if name is not None:
        found = found_as([name], sheets)
        if not found:
            raise InputError(f"{path} has no sheet {name!r}; {advice(name, sheets)}")
        return found[name]
    filled = _filled_titles(book)
    if len(filled) > 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, filled[:10]))}; choose one with --sheet.")
    return filled[0] if filled else next(iter(sheets))


def filled_sheets(path: Path) -> list[str]:
    """Return the titles of a workbook's visible sheets that have cells."""
    with _opened(path, data_only=True) as book:
        return _filled_titles(book)


def _filled_titles(book: Any) -> list[str]:
    return [
        sheet.title
        for sheet in book.worksheets
        if sheet.sheet_state == "visible" and any(map(_is_filled, sheet.values))
    ]


def _is_filled(row: list[Any]) -> bool:
    return any(cell is not None for cell in row)


def _awaits_calculation(path: Path) -> bool:
    """Return whether the workbook was saved without calculating its formulas.

    Some libraries then store 0 as the value of every formula.
    """
    with zipfile.ZipFile(path) as archive:
        return "xl/workbook.xml" in archive.namelist() and b'fullCalcOnLoad="1"' in archive.read(
            "xl/workbook.xml"
        )


def _values(sheet: Any, doubts_zeros: bool) -> tuple[list[list[Any]], set[Place]]:
    """Return the sheet's rows of values, and the positions of cells that may be uncalculated formulas.

    Trailing blank cells and rows are dropped. Empty cells are suspect, and with `doubts_zeros` so are zeros.
    """
    rows: list[list[Any]] = []
    unsure = set()
    end = 0
    doubted = (None, 0) if doubts_zeros else (None,)
    for cells in sheet.iter_rows():
        row: list[Any] = []
        for cell in cells:
            # The blanks with which openpyxl fills a row have no coordinates.
            if cell.data_type == "n" and cell.value in doubted and hasattr(cell, "row"):
                unsure.add((len(rows), len(row)))
            row.append(_value(cell))
        while row and row[-1] is None:
            row.pop()
        rows.append(row)
        # pandas writes a missing value as empty text, so such a row is one of the table's.
        if _is_filled(row) or any(cell.data_type in ("s", "inlineStr") for cell in cells):
            end = len(rows)
    return rows[:end], unsure


def _value(cell: Any) -> Any:
    if cell.value == "" or cell.data_type == "e":
        return None
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return cell.value


def _refuse_formulas(path: Path, title: str, unsure: set[Place]) -> None:
    """Raise an error if any of the cells at the `unsure` positions is a formula without a stored value."""
    with _opened(path, data_only=False) as book:
        for number, cells in enumerate(book[title].iter_rows(max_row=max(unsure)[0] + 1)):
            for place, cell in enumerate(cells):
                if cell.data_type == "f" and (number, place) in unsure:
                    raise InputError(
                        f"The cell {cell.coordinate} of {path} has a formula with no stored value; "
                        "open the workbook in a spreadsheet and save it, or write values."
                    )


def _frame(columns: dict[str, list[Any]], targets: set[str]) -> pd.DataFrame:
    """Return the columns as a frame.

    A column of mixed types has the object dtype, and is converted to text if it is named in `targets`.
    """
    arrays = {name: _array(cells) for name, cells in columns.items()}
    frame = from_arrow(pyarrow.table({name: array for name, array in arrays.items() if array is not None}))
    mixed = {name: pd.Series(columns[name], dtype=object) for name, array in arrays.items() if array is None}
    mixed |= {name: mixed[name].map(str, na_action="ignore") for name in targets & mixed.keys()}
    return pd.DataFrame({name: mixed[name] if name in mixed else frame[name] for name in columns})


def _array(cells: list[Any]) -> pyarrow.Array | None:
    """Return the cells as an Arrow array, or None if no single Arrow type holds them all."""
    types = set(map(type, cells)) - {type(None)}
    if types != {int, float} and (len(types) > 1 or not types <= _SINGLE_TYPES):
        return None
    try:
        return pyarrow.array(cells)
    except (pyarrow.ArrowInvalid, OverflowError):  # A whole number that neither type holds.
        return None
