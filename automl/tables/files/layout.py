"""Where the table is in a text file: its separator, its header, and what lies above."""

import csv
import gzip
import io
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high
from typing import TextIO

import duckdb
import pandas as pd

from automl.tables.files.duck import connect, pattern_for
from automl.tables.names import MOST_COLUMNS, check_names, check_width
from game.errors import InputError

_HEAD_ROWS = 200
_HEAD_CHARACTERS = 200_000
_LEAST_HEAD_LINES = 12
LONGEST_LINE = 16_000_000
_SEPARATORS = "\t;|,"
"""Those that are rarer inside cells come first."""
# Each of the sniffer's modes explains some faults away: a ragged row as the header, or a title as the table.
_SNIFFER_MODES = ("header = true", "header = true, ignore_errors = true", "header = false, null_padding = true")
Rows = list[list[str]]


def opened_text(path: Path, encoding: str | None) -> TextIO:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding=encoding or "utf-8-sig")


@dataclass(frozen=True)
class Layout:
    sep: str
    skip: int
    """The rows up to and with the header."""
    names: list[str]
    """Empty where the header is."""
    head: pd.DataFrame


def head_of(file: TextIO, source: object) -> str:
    lines: list[str] = []
    while (len(lines) < _LEAST_HEAD_LINES or sum(map(len, lines)) < _HEAD_CHARACTERS) and len(
        lines
    ) < _HEAD_ROWS:
        if not (line := file.readline(LONGEST_LINE)):
            break
        if len(line) == LONGEST_LINE:
            raise InputError(
                f"{source} has a line of over {LONGEST_LINE:,} characters; give a table with a row per line."
            )
        if not lines and len(line) > MOST_COLUMNS:
            check_width(max(map(line.count, _SEPARATORS)) + 1, source)
        lines.append(line)
    if "\0" in (head := "".join(lines)):
        raise UnicodeError
    return head


def layout_of(head: str, sep: str | None, scratch: Path, source: object) -> Layout:
    sep = sep or _separator(head, scratch)
    rows = _rows(head, sep)
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows]
    if not any(filled):
        raise InputError(f"{source} is empty; give a table with a header and rows.")
    # A title fills few cells, where a header fills all, or all but that of an index.
    usual = median_high(count for count in filled if count)
    indexed = [count > 0 and not row[0] for row, count in zip(rows, filled, strict=True)]
    header = next(place for place, count in enumerate(filled) if count + indexed[place] > usual / 2)
    names = [name.strip() for name in rows[header]]
    check_names([name for name in names if name], source)
    below = [row for row in rows[header + 1 :] if len(row) == len(names)]
    named = [place for place, name in enumerate(names) if name]
    head_frame = pd.DataFrame(
        [[row[place] for place in named] for row in below],
        columns=[names[place] for place in named],
        dtype=object,
    )
    return Layout(sep, header + 1, names, head_frame)


def _rows(head: str, sep: str) -> Rows:
    """Up to a cell too long for Python's reader, which DuckDB's takes."""
    rows: Rows = []
    with suppress(csv.Error):
        rows.extend(csv.reader(io.StringIO(head), delimiter=sep, skipinitialspace=sep != " "))
    return rows


def _separator(head: str, scratch: Path) -> str:
    """Of DuckDB's suggestions, one that divides every row alike, or else one that divides most."""
    (path := scratch / "head.csv").write_text(
        "".join(line[:2000] + "\n" for line in head.splitlines()), encoding="utf-8"
    )
    suggested = set()
    with connect() as connection:
        for mode in _SNIFFER_MODES:
            with suppress(duckdb.Error):
                query = f"SELECT Delimiter FROM sniff_csv(?, {mode}, all_varchar = true, comment = '')"
                suggested.add(connection.execute(query, [pattern_for(path)]).fetchall()[0][0])

    def merit(sep: str) -> tuple[bool, bool, bool]:
        widths = [len(row) for row in _rows(head, sep) if row] or [1]
        divides = median_high(widths) > 1
        return divides and len(set(widths)) == 1, divides, sep in suggested

    return max(_SEPARATORS, key=merit)
