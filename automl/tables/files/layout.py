"""Where the table is in a text file: its separator, its header, and its first rows."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high
from typing import Any, TextIO

import duckdb
import pandas as pd

from automl.saving import reporting_full_disk
from automl.tables.files.duck import connect, pattern_for
from automl.tables.files.header import Header, header_of, shown
from automl.tables.files.subheaders import Rows
from automl.tables.names import MOST_COLUMNS, check_width
from automl.tables.reading import Reading
from game.errors import InputError

LONGEST_LINE = 4_000_000
"""The longest line that a text file may have, in bytes."""
_HEAD_LINES = 5000
"""The most lines that are read from the start of a file to find its layout."""
_LEAST_HEAD_LINES = 12
_HEAD_CHARACTERS = 400_000
"""Reading a file's first lines to find its layout stops after this many characters."""
_SNIFFED_ROWS = 200
_SEPARATORS = "\t;|,"
"""The separators that are detected. Those that seldom occur inside a cell come first, and so win ties."""
# Each mode of DuckDB's sniffer misreads some files, taking a ragged row for the header or a title for the
# table, so all of them are asked.
_SNIFFER_MODES = ("header = true", "header = true, ignore_errors = true", "header = false, null_padding = true")
_QUOTED_WORDS = re.compile(r'"[^"]*"( "[^"]*")+\s*')
_ARFF = re.compile(r"(\s*%.*\n)*\s*@relation\s", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    sep: str
    header: Header
    row_names: bool
    """Whether each row begins with a cell that the header lacks, as R's write.table makes it."""
    lines: list[str]
    """The file's first lines, including their line endings."""

    @property
    def sample(self) -> pd.DataFrame:
        """The first rows, as text."""
        names, first = self.header.names, int(self.row_names)
        below = _rows(self.lines, self.sep)[self.header.skip :]
        cells = [row[first : first + len(names)] for row in below if len(row) >= first + len(names)]
        return pd.DataFrame(cells, columns=names, dtype=object)

    @property
    def header_lines(self) -> list[str]:
        """The lines above the first row of data."""
        reader = row_reader(self.lines, self.sep)
        for _ in range(self.header.skip):
            next(reader)
        return self.lines[: reader.line_num]


def layout_of(file: TextIO, reading: Reading, scratch: Path, source: object) -> Layout:
    """Return the separator and the header of an open text file, detected from its first lines."""
    lines = _head(file, source)
    if _ARFF.match("".join(lines)):
        raise InputError(
            f"{source} begins with {shown(lines[0])} and is ARFF, which is not read; save it as CSV."
        )
    notes = next((place for place, line in enumerate(lines) if line.strip()[:1] not in ("#", "")), 0)
    sep = reading.sep or _separator(lines[notes : notes + _SNIFFED_ROWS], scratch)
    rows = _rows(lines, sep)[: notes + _SNIFFED_ROWS]
    header = header_of(rows, reading, source)
    below = [row for row in rows[header.skip :] if row]
    layout = Layout(sep, header, _have_row_names(below, header), lines)
    # R quotes row names. Without quotes, the header might just lack its last name.
    if layout.row_names and not lines[len(layout.header_lines)].startswith('"'):
        raise InputError(
            f"{source} begins with {shown(lines[0])}, and its rows have one cell more than its header; "
            "if they begin with row names, as R's write.table makes them, give that column a name."
        )
    return layout


def _have_row_names(rows: Rows, header: Header) -> bool:
    """Return whether each row begins with a unique row name, for which the header has no cell."""
    return (
        {len(row) for row in rows} == {len(header.cells) + 1}
        and len({row[0] for row in rows}) == len(rows)
        and any(row[-1].strip() for row in rows)
    )


def _head(file: TextIO, source: object) -> list[str]:
    """Return the file's first lines, checking that none is too long, too wide or has a NUL byte."""
    lines: list[str] = []
    characters = 0
    while len(lines) < _LEAST_HEAD_LINES or (characters < _HEAD_CHARACTERS and len(lines) < _HEAD_LINES):
        line = file.readline(LONGEST_LINE + 1)
        if not line:
            break
        if "\0" in line:
            raise UnicodeError  # The caller tells a stray NUL from another encoding or format.
        if not lines and len(line) > MOST_COLUMNS:
            check_width(max(map(line.count, _SEPARATORS)) + 1, source)
        if len(line) > LONGEST_LINE:
            raise line_too_long(source, len(lines) + 1)
        lines.append(line if lines else line.removeprefix("\ufeff"))
        characters += len(line)
    return lines


def line_too_long(source: object, line: int) -> InputError:
    return InputError(
        f"Line {line} of {source} is longer than the limit of {LONGEST_LINE // 10**6} MB; "
        "shorten it, close a quote that is left open, or give the table as Parquet."
    )


def row_reader(lines: Iterable[str], sep: str) -> Any:
    """Return a `csv.reader` over the lines. Its `line_num` tells how many lines it has consumed."""
    return csv.reader(lines, delimiter=sep, skipinitialspace=sep != " ")


def _rows(lines: list[str], sep: str) -> Rows:
    """Split the lines into rows of cells.

    Parsing stops silently at a cell that is too long for Python's `csv` module, since DuckDB can still read the
    file.
    """
    rows: Rows = []
    with suppress(csv.Error):
        rows.extend(row_reader(lines, sep))
    return rows


def _separator(lines: list[str], scratch: Path) -> str:
    """Return the separator of a text file, given its first lines.

    The best separator splits every row into the same number of cells, and the next best splits at least half of
    the rows. The suggestions of DuckDB's sniffer break ties.
    """
    if lines and _QUOTED_WORDS.fullmatch(lines[0]):
        return " "
    path = scratch / "head.csv"
    with reporting_full_disk(scratch.parent):
        path.write_text("".join(line.rstrip("\r\n")[:2000] + "\n" for line in lines), encoding="utf-8")
    suggested = set()
    with connect() as connection:
        for mode in _SNIFFER_MODES:
            with suppress(duckdb.Error):
                query = f"SELECT Delimiter FROM sniff_csv(?, {mode}, all_varchar = true, comment = '')"
                suggested.add(connection.execute(query, [pattern_for(path)]).fetchall()[0][0])

    def merit(sep: str) -> tuple[bool, bool, bool]:
        widths = [len(row) for row in _rows(lines, sep) if row] or [1]
        divides = median_high(widths) > 1
        return divides and len(set(widths)) == 1, divides, sep in suggested

    return max(_SEPARATORS, key=merit)
