"""CSV and TSV files."""

import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from gzip import BadGzipFile
from pathlib import Path

import duckdb
import pandas as pd

from automl.tables.files.duck import connect, frames_of, naming, pattern_for, undecodable
from automl.tables.files.layout import LONGEST_LINE, Layout, head_of, layout_of, opened_text
from automl.tables.reading import Reading
from automl.tables.spelling.evidence import spelling_of
from game.errors import InputError

_CURE = "correct it, or give its --sep"
_WIDENING = ("BIGINT", "DOUBLE", "VARCHAR")
_COMMONEST_MISSING = r"NA|N/A|n/a|#N/A|null|NULL|None|\?|-|"
_LOOKED_AT = 50
_TELLING_COLUMNS = 200
"""The first so many show the decimal mark; asking all would slow a wide file."""
_SPACES = re.compile("^ +$", re.MULTILINE)
_CODE = re.compile(r"\d_\d|\b0[xXbB]|(?<![\d.,eE+-])0\d")
"""DuckDB would read 10_20, 0x1F or 01.5 as a number."""
_DIALECT = f"""header = false, quote = '"', comment = '', delim = $sep, skip = $skip,
    max_line_size = {LONGEST_LINE // 4}, buffer_size = {LONGEST_LINE},
    decimal_separator = $decimal, compression = $compression"""


@dataclass(frozen=True)
class TextFile:
    path: Path
    source: object
    layout: Layout

    @staticmethod
    def of(path: Path, source: object, reading: Reading, scratch: Path) -> "TextFile":
        """DuckDB reads UTF-8 with one kind of line end and no line of spaces, so other text is copied."""
        try:
            with opened_text(path, reading.encoding) as text:
                head = head_of(text, source)
                if reading.encoding or isinstance(text.newlines, tuple) or _SPACES.search(head):
                    path = scratch / f"{len(list(scratch.iterdir()))}.csv"
                    with path.open("w", encoding="utf-8", newline="") as copy:
                        copy.write(head := _SPACES.sub("", head))
                        copy.writelines(_SPACES.sub("", line) for line in text)
        except UnicodeError:
            raise undecodable(source, reading.encoding) from None
        except (BadGzipFile, EOFError, zlib.error):
            raise InputError(f"{source} is not a whole gzip file; copy or pack it again.") from None
        return TextFile(path, source, layout_of(head.removeprefix("\ufeff"), reading.sep, scratch, source))

    @property
    def names(self) -> list[str]:
        return [name or f"column{place}" for place, name in enumerate(self.layout.names)]


class TextFiles:
    """A column's type comes from all rows of all files. Dates stay text, or DuckDB would guess their order."""

    def __init__(self, files: list[TextFile], reading: Reading, decimal: str | None = None) -> None:
        self._files = files
        self.empty_rows = 0
        layout = files[0].layout
        shown = spelling_of(
            [layout.head.iloc[:, :_TELLING_COLUMNS]], replace(reading, known_only=False)
        ).decimal
        self.decimal = shown if decimal is None else decimal
        self._mark = self.decimal or (reading.usual_decimal if layout.sep != "," else "") or "."
        self._escapes: dict[Path, str] = {}
        self._types = dict.fromkeys(reading.as_written(files[0].names), "VARCHAR")
        self._blank = {name for name, given in zip(files[0].names, layout.names, strict=True) if not given}
        with connect() as connection:
            for file in files:
                self._sniff(connection, file)
            # A target keeps its own spelling, from which its labels come.
            target = {name for name, each in reading.expected(self._types).items() if each.kind is None}
            texts = {name for name, kind in self._types.items() if kind == "VARCHAR"}
            self._gapped = self._with_gaps(connection, texts - target - reading.as_written(self._types))

    def _options(self, file: TextFile) -> dict[str, object]:
        return {
            "path": pattern_for(file.path),
            "sep": file.layout.sep,
            "skip": file.layout.skip,
            "decimal": "." if self._mark == file.layout.sep else self._mark,
            "compression": "gzip" if file.path.suffix.lower() == ".gz" else "none",
        }

    def _sniff(self, connection: duckdb.DuckDBPyConnection, file: TextFile) -> None:
        numbers = ["BIGINT"] if self._mark == file.layout.sep else ["BIGINT", "DOUBLE"]
        query = f"""SELECT Escape, Columns FROM sniff_csv($path, {_DIALECT},
            sample_size = -1, ignore_errors = true, auto_type_candidates = {[*numbers, "VARCHAR"]})"""
        with naming(file.source, _CURE):
            [(escape, columns)] = connection.execute(query, self._options(file)).fetchall()
        self._escapes[file.path] = '"' if escape == "(empty)" else escape
        types = [column["type"] for column in columns] + ["VARCHAR"] * len(file.names)
        head = file.layout.head
        codes = {
            name
            for name, cells in zip(head.columns, head.to_numpy().T, strict=True)
            if _CODE.search(" ".join(cells))
        }
        for name, sniffed in zip(file.names, types, strict=False):
            own = "VARCHAR" if name in codes else sniffed
            self._types[name] = max(self._types.get(name, "BIGINT"), own, key=_WIDENING.index)

    def batches(self) -> Iterator[pd.DataFrame]:
        empty_rows = 0
        with connect() as connection:
            for number, file in enumerate(self._files):
                with naming(file.source, _CURE):
                    for batch in frames_of(self._read(connection, file)):
                        empty = batch.pop("starts_empty").to_numpy(copy=True) & (batch.shape[1] > 1)
                        if empty.any():
                            empty[empty] = batch[empty].isna().all(axis=1)
                            empty_rows += int(empty.sum())
                            batch = batch[~empty].reset_index(drop=True)
                        if len(batch) or not number:
                            yield batch.set_axis(file.names, axis=1).drop(columns=self._padding)
        self.empty_rows = empty_rows

    @property
    def _padding(self) -> list[str]:
        """The columns with no name after the last that has one."""
        names = self._files[0].names
        return names[max(place for place, name in enumerate(names) if name not in self._blank) + 1 :]

    def _query(
        self, connection: duckdb.DuckDBPyConnection, file: TextFile, select: str
    ) -> duckdb.DuckDBPyConnection:
        """The columns are called c0, c1 and so on."""
        query = f"""SELECT {select} FROM read_csv($path, {_DIALECT},
            auto_detect = false, hive_partitioning = false, escape = $escape, columns = $columns)"""
        types = {f"c{place}": self._types[name] for place, name in enumerate(file.names)}
        return connection.execute(
            query, self._options(file) | {"escape": self._escapes[file.path], "columns": types}
        )

    def _with_gaps(self, connection: duckdb.DuckDBPyConnection, names: set[str]) -> set[str]:
        """Of these columns of text, those of plain numbers and words for missing. DuckDB casts them."""
        pattern = rf"-?(0|[1-9][0-9]*)([{self._mark}][0-9]+)?([eE][-+]?[0-9]+)?|{_COMMONEST_MISSING}"
        head = self._files[0].layout.head
        names = {
            name
            for name in names & set(head.columns)
            if all(re.fullmatch(pattern, cell) for cell in head[name])
        }
        for file in self._files:
            if places := {name: place for place, name in enumerate(file.names) if name in names}:
                tests = [
                    f"bool_and(regexp_full_match(c{place}, '{pattern}')) AND bool_or(c{place} ~ '.*[0-9].*')"
                    for place in places.values()
                ]
                with naming(file.source, _CURE):
                    [passed] = self._query(connection, file, ", ".join(tests)).fetchall()
                names = {name for name, passes in zip(places, passed, strict=True) if passes}
        return names

    def _read(self, connection: duckdb.DuckDBPyConnection, file: TextFile) -> duckdb.DuckDBPyConnection:
        """`starts_empty` tells a row of empty cells from one of missing numbers."""
        casts = [
            f"try_cast(replace(c{place}, ',', '.') AS DOUBLE) AS c{place}"
            for place, name in enumerate(file.names)
            if name in self._gapped
        ]
        nulls = " AND ".join(f"c{place} IS NULL" for place in range(min(len(file.names), _LOOKED_AT)))
        everything = f"* REPLACE ({', '.join(casts)})" if casts else "*"
        return self._query(connection, file, f"{everything}, {nulls} AS starts_empty")
