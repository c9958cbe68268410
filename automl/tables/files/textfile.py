"""One CSV or TSV file, parsed into cells of text."""

import csv
import gzip
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, TextIO

import duckdb
import pyarrow
import pyarrow.compute as pc

from automl.notes import warn
from automl.saving import reporting_full_disk
from automl.tables.files.duck import connect, pattern_for
from automl.tables.files.header import shown
from automl.tables.files.layout import LONGEST_LINE, Layout, layout_of, line_too_long, row_reader
from automl.tables.reading import Reading
from game.errors import InputError

_BLOCK_BYTES = 1 << 20
_WIDE_CHARACTERS = re.compile(r"(\x00+[^\x00]){2}")
_SIGNATURES = {
    b"\x1f\x8b": "gzip; unpack it, or end its name in .gz",
    b"PAR1": "Parquet; give a file whose name ends in .parquet",
    b"PK\x03\x04": "a workbook or a zip archive; give a file whose name ends in .xlsx, or unpack it",
    b"\xd0\xcf\x11\xe0": "an xls workbook; save it as xlsx",
}


class ParseError(InputError):
    """The parser has refused a line of the file."""


@dataclass(frozen=True)
class TextFile:
    """One CSV or TSV file with a known layout, whose rows can be read as batches of text cells."""

    path: Path
    source: object
    layout: Layout
    encoding: str | None
    skip: int
    """The number of lines above the first row of data."""
    escape: str = '"'

    @staticmethod
    def of(path: Path, source: object, reading: Reading, scratch: Path) -> "TextFile":
        """Return the file at `path`, with its separator and header detected from its first lines."""
        with _opened(path, source, reading.encoding, newline="") as text:
            layout = layout_of(text, reading, scratch, source)
        return TextFile(path, source, layout, reading.encoding, len(layout.header_lines))

    @property
    def names(self) -> list[str]:
        return self.layout.header.names

    def checked(self, scratch: Path) -> "TextFile":
        """Return this file, or a UTF-8 copy of it if DuckDB would misread the original without an error.

        It also warns of an unusual header, and checks that a gzip file is complete.
        """
        self.layout.header.warn_of_rows()
        if self.layout.row_names:
            warn("The rows begin with names that have no heading, as R writes them; those are left out.")
        # DuckDB miscounts what it skips if a name has a line break, and may if a title has quotes.
        above = self.layout.lines[: self.skip]
        if self.encoding or any('"' in line for line in above[:-1]) or len(set(map(_end_of, above))) > 1:
            return self._copy(scratch, newline="")
        if _is_gzip(self.path):  # DuckDB notices neither a truncated archive nor a wrong checksum.
            with _opened(self.path, self.source, None) as text:
                while text.buffer.read(_BLOCK_BYTES):
                    pass
        return self

    def normalised(self, scratch: Path) -> "TextFile":
        """Return a cleaned copy of a file that DuckDB's strict parser has refused.

        The copy has uniform line endings and no lines of only spaces. Whether it escapes quotes with a
        backslash is detected too.
        """
        copy = self._copy(scratch, newline=None)
        query = """SELECT Escape FROM sniff_csv(?, header = false, quote = '"', comment = '', delim = ?,
            skip = ?, sample_size = -1, ignore_errors = true, all_varchar = true)"""
        values = [pattern_for(copy.path), self.layout.sep, self.skip]
        with connect() as connection, suppress(duckdb.Error):  # The read will name the line.
            if connection.execute(query, values).fetchall() == [("\\",)]:
                return replace(copy, escape="\\")
        return copy

    def _copy(self, scratch: Path, newline: str | None) -> "TextFile":
        """Return a copy of the file in UTF-8, written into the folder `scratch`.

        Each line above the data is replaced by a lone #, so that line numbers stay the same.
        """
        path = scratch / f"{len(list(scratch.iterdir()))}.csv"
        with (
            reporting_full_disk(scratch.parent),
            _opened(self.path, self.source, self.encoding, newline) as text,
            path.open("w", encoding="utf-8", newline="") as copy,
        ):
            if above := list(islice(text, self.skip)):
                copy.write(f"#{_end_of(above[-1])}" * len(above))
            copy.writelines(text if newline == "" else (line if line.strip(" \n") else "\n" for line in text))
        return replace(self, path=path, encoding=None)

    def cells(self, rows: int) -> Iterator[pyarrow.RecordBatch]:
        """Yield the data in batches of up to `rows` rows of text, with null for an empty cell.

        A file without data gives one empty batch.
        """
        layout = self.layout
        first = 1 if layout.row_names else 0
        options: dict[str, Any] = {
            "columns": {f"c{place}": "VARCHAR" for place in range(first + len(layout.header.cells))},
            "compression": "gzip" if _is_gzip(self.path) else "none",
            "sep": layout.sep,
            "skiprows": self.skip,
            "quotechar": '"',
            "escapechar": self.escape,
            "comment": "",
            "max_line_size": LONGEST_LINE,
            "buffer_size": 4 * LONGEST_LINE,
        } | dict.fromkeys(("header", "auto_detect", "hive_partitioning"), False)
        # DuckDB makes a row of a blank line if there is one column. An empty cell there is written as "".
        options["allow_quoted_nulls"] = len(options["columns"]) > 1
        named = list(range(first, first + len(self.names)))
        with connect() as connection, self._explaining():
            reader = connection.read_csv(pattern_for(self.path), **options).arrow(rows)
            empty = True
            for batch in reader:
                empty = False
                cells = batch.select(named).rename_columns(self.names)
                yield cells if batch.num_columns > 1 else _without_blank_lines(cells)
            if empty:
                yield pyarrow.record_batch(dict.fromkeys(self.names, pyarrow.array([], pyarrow.string())))

    def lines_of_rows(self, with_empty: bool) -> Iterator[int]:
        """Yield the line number on which each data row begins.

        Rows of empty cells count only if `with_empty`.
        """
        with _opened(self.path, self.source, self.encoding, newline="") as text, suppress(csv.Error):
            reader = row_reader(islice(text, self.skip, None), self.layout.sep)
            line = self.skip + 1
            for row in reader:
                if any(row) or (with_empty and row):
                    yield line
                line = self.skip + reader.line_num + 1

    def refuse_nul(self) -> None:
        """Raise an error if the file has a NUL byte, which is then the likely cause of a failed read."""
        if error := _nul_error(self.path, self.source, self.encoding):
            raise error from None

    def _long_line(self, message: str) -> int | None:
        """Return the number of the first line that is over the length limit, or None if there is none.

        DuckDB's error `message` names that line only if it fits in DuckDB's buffer; otherwise the file is
        searched.
        """
        if found := re.search(r"Line: (\d+).*Maximum line size", message, re.DOTALL):
            return int(found[1])
        with _opened(self.path, self.source, self.encoding) as text:
            lines = enumerate(iter(partial(text.readline, LONGEST_LINE + 1), ""), 1)
            return next((number for number, line in lines if len(line) > LONGEST_LINE), None)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        """Turn DuckDB's read errors into errors for the user.

        The message keeps the cause, and drops DuckDB's advice on options that the user cannot set.
        """
        try:
            yield
        except (duckdb.Error, pyarrow.ArrowInvalid, OSError) as error:
            if "not utf-8 encoded" in str(error):
                raise _undecodable(self.path, self.source, None) from None
            if line := self._long_line(str(error)):
                raise ParseError(str(line_too_long(self.source, line))) from None
            self.refuse_nul()
            told = re.split(r"\n\s*(?:Possible|The search space|LINE \d|file =)", str(error))[0]
            lines = [line.strip(" .") for line in told.splitlines() if line.strip()]
            cause = ", ".join(dict.fromkeys([lines[0], lines[-1]])).split("Error: ", 1)[-1].replace(". ", ", ")
            undivided = "Number of Columns" in cause and len(self.layout.header.cells) == 1
            raise ParseError(
                f"{self.source} cannot be read ({cause[:300]}), and begins with {shown(self.layout.lines[0])}; "
                f"{'give its --sep' if undivided else 'correct that line'}."
            ) from None


def _without_blank_lines(cells: pyarrow.RecordBatch) -> pyarrow.RecordBatch:
    column = cells.column(0).drop_null()
    return pyarrow.record_batch([pc.if_else(pc.equal(column, ""), None, column)], cells.schema.names)


def _end_of(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _opened(path: Path, source: object, encoding: str | None, newline: str | None = None) -> Iterator[TextIO]:
    opener: Any = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, "rt", encoding=encoding or "utf-8-sig", newline=newline) as text:
            try:
                yield text
            except UnicodeError:
                while _is_gzip(path) and text.buffer.read(_BLOCK_BYTES):  # Damage may be the true cause.
                    pass
                raise _undecodable(path, source, encoding) from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{source} is not a whole gzip file ({error}); copy or pack it again.") from None


def _nul_error(path: Path, source: object, encoding: str | None) -> InputError | None:
    """Return an error that names the first line with a NUL byte, or None if no line has one.

    It is None too if the file cannot be decoded or looks like UTF-16, where the encoding is the real cause.
    """
    opener: Any = gzip.open if _is_gzip(path) else open
    with suppress(UnicodeError), opener(path, "rt", encoding=encoding or "utf-8") as text:
        for number, line in enumerate(iter(partial(text.readline, LONGEST_LINE), ""), 1):
            if number == 1 and _WIDE_CHARACTERS.search(line):
                return None
            if "\0" in line:
                return InputError(
                    f"Line {number} of {source} has a NUL byte, which is no part of a text table; "
                    "remove it, or export the file again if it is damaged."
                )
    return None


def _undecodable(path: Path, source: object, encoding: str | None) -> InputError:
    """Return the error for a file that cannot be decoded, naming its true format if its first bytes show it."""
    with gzip.open(path) if _is_gzip(path) else path.open("rb") as file:
        start = file.readline(1000)
    begins = f"{source} begins with {shown(start.decode(errors='replace'))}"
    for signature, format_and_cure in _SIGNATURES.items():
        if start.startswith(signature):
            return InputError(f"{begins} and is {format_and_cure}.")
    return _nul_error(path, source, encoding) or InputError(
        f"{begins} and is not {encoding or 'UTF-8'} text; give its --encoding, such as cp1252 or utf-16."
    )
