"""A sheet of an xlsx workbook, copied to CSV for the one reader."""

import csv
import re
import warnings
import zipfile
from contextlib import closing
from pathlib import Path
from typing import Any

from automl.archive import DAMAGE, check_unpacked_size
from automl.tables.names import found_as
from game.errors import InputError, advice

_ZERO_PADDED = re.compile("00+")


def copy_sheet(path: Path, sheet: str | None, copy: Path) -> None:
    import openpyxl  # Slow to import, and seldom needed.

    try:
        with zipfile.ZipFile(path) as archive:
            check_unpacked_size(archive, path)
        # It warns of styles that it could not write back.
        with (
            warnings.catch_warnings(action="ignore", category=UserWarning),
            closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book,
        ):
            _write(_chosen(book, sheet, path), copy)
    except InputError:
        raise
    except (*DAMAGE, SyntaxError) as error:
        raise InputError(f"{path} is not an xlsx workbook, or is damaged; save it again.") from error


def _chosen(book: Any, name: str | None, path: Path) -> Any:
    sheets = {sheet.title: sheet for sheet in book.worksheets}
    for sheet in sheets.values():
        sheet.reset_dimensions()  # Some writers state them wrongly, and rows would be lost.
    if name is not None:
        if not (found := found_as([name], sheets)):
            raise InputError(f"{path} has no sheet {name!r}; {advice(name, sheets)}")
        return sheets[found[name]]
    filled = [
        title
        for title, sheet in sheets.items()
        if sheet.sheet_state == "visible" and any(any(cell is not None for cell in row) for row in sheet.values)
    ]
    if len(filled) > 1:
        raise InputError(f"{path} has the sheets {', '.join(map(repr, filled[:10]))}; choose one with --sheet.")
    return sheets[filled[0] if filled else next(iter(sheets))]


def _write(sheet: Any, copy: Path) -> None:
    """Rows end at their last filled cell, so they are padded in a second pass."""
    ragged, width = copy.with_suffix(".ragged"), 0
    with ragged.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for row in sheet.iter_rows():
            cells = [_text(cell) for cell in row]
            while cells and not cells[-1]:
                cells.pop()
            width = max(width, len(cells))
            writer.writerows([cells] if cells else [])
    with (
        ragged.open(encoding="utf-8", newline="") as file,
        copy.open("w", encoding="utf-8", newline="") as padded,
    ):
        csv.writer(padded, lineterminator="\n").writerows(
            row + [""] * (width - len(row)) for row in csv.reader(file)
        )


def _text(cell: Any) -> str:
    if cell.value is None or cell.data_type == "e":
        return ""
    if type(cell.value) is int and _ZERO_PADDED.fullmatch(cell.number_format):
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)
