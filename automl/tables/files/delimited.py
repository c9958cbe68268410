"""A table in one or more CSV or TSV files."""

from collections.abc import Iterator
from functools import cached_property, partial, reduce
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc

from automl.tables.files.duck import batch_rows
from automl.tables.files.numerals import Numerals, NumeralSurvey
from automl.tables.files.sampling import Block, Reserve, Sample
from automl.tables.files.textfile import ParseError, TextFile
from automl.tables.frames import from_arrow
from automl.tables.reading import AS_WRITTEN, Reading

_GZIP_RATIO = 4
"""The assumed ratio of a gzip file's unpacked size to its size on disk."""
_RESERVED_BATCHES = 3
"""The most rows that are kept in memory during the first pass over the files, counted in batches.

The reserve halves itself when it is full, and half of this size still holds the smallest sample, which is one
batch.
"""


class TextFiles:
    """Reads one table from CSV or TSV files that have the same columns.

    A first pass over all rows of all files finds the columns that hold only plain numbers. Those are parsed as
    numbers, and every other column stays text, as it is written.
    """

    def __init__(self, files: list[TextFile], reading: Reading, scratch: Path) -> None:
        self._files = files
        self._reading = reading
        self._scratch = scratch
        self.names = files[0].names
        self._rows: dict[int, int] = {}
        """The number of rows in each file that the first pass has read, by the file's position in the list."""
        self._batch_rows = batch_rows(len(self.names), reading.batch_cells)
        self._reserve = Reserve(_RESERVED_BATCHES * self._batch_rows) if reading.may_sample else None
        self._only_batch: pyarrow.RecordBatch | None = None
        """All cells, if the first pass found that they make one batch.

        Each pass costs DuckDB a fixed time for each column, which is seconds on a short and very wide file.
        """
        size = sum(
            file.path.stat().st_size * (_GZIP_RATIO if file.path.suffix == ".gz" else 1) for file in files
        )
        lines = files[0].layout.lines
        self._share_seen = min(1.0, len("".join(lines).encode(files[0].encoding or "utf-8")) / size)

    def sample(self) -> tuple[pd.DataFrame, float]:
        """Return the first rows of the first file, and an estimate of the number of rows in all files."""
        sample = self._files[0].layout.sample
        return sample, max(1, len(sample)) / self._share_seen

    @property
    def decimal(self) -> str:
        return self._numerals.shown

    @cached_property
    def _numerals(self) -> Numerals:
        """The columns to parse as numbers, found by a first pass over all files, which also counts the rows."""
        reading = self._reading
        expected = reading.expected(self.names)
        survey = NumeralSurvey(self.names, [name for name, each in expected.items() if each.kind is None])

        def surveyed(file: TextFile, place: int) -> TextFile:
            self._rows[place] = 0
            for number, cells in enumerate(file.cells(self._batch_rows)):
                self._only_batch = cells if number == 0 and len(self._files) == 1 else None
                survey.add(cells.select(self.names))
                rows = self._table_rows(cells)
                if self._reserve:
                    self._reserve.add(sum(self._rows.values()), rows)
                self._rows[place] += rows.num_rows
            return file

        for place, file in enumerate(self._files):
            file = file.checked(self._scratch)
            try:
                self._files[place] = surveyed(file, place)
            except ParseError:  # DuckDB's strict mode has no option for mixed line ends or lines of spaces.
                self._files[place] = surveyed(file.normalised(self._scratch), place)
        codes = {name for name, each in expected.items() if each.kind in AS_WRITTEN}
        usual = reading.usual_decimal if self._files[0].layout.sep != "," else ""
        found = survey.conclude(codes, reading.decimal, usual, reading.earlier_rules)
        written = reading.as_written(self.names)
        return Numerals({name: mark for name, mark in found.marks.items() if name not in written}, found.shown)

    def rows_to_parse(self, sample: Sample) -> int:
        _ = self._numerals  # Its survey counts the rows.
        return sum(self._rows.values())

    def blocks(self, rows: int, sample: Sample) -> Iterator[Block]:
        self.rows_to_parse(sample)  # The survey comes first, since it may replace a file with a tidier copy.
        first = 0
        if self._reserve and not sample.is_whole and sample.row_share <= self._reserve.share:
            for places, cells in self._reserve.parts():
                frame = partial(self._reserved_frame, places - places[0], cells)
                yield Block(int(places[0]), int(places[-1] - places[0]) + 1, frame)
            return
        kept = self._only_batch
        for file in self._files:
            batches = [kept] if kept is not None and kept.num_rows <= rows else file.cells(rows)
            for cells in map(self._table_rows, batches):
                yield Block(first, cells.num_rows, partial(self._frame, cells))
                first += cells.num_rows

    def _reserved_frame(
        self, reserved: np.ndarray, cells: pyarrow.RecordBatch, places: np.ndarray | None
    ) -> pd.DataFrame:
        """Return the rows at `places` in a block, of which only some rows were kept in memory.

        `cells` holds the kept rows, and `reserved` their positions in the block, which include all of `places`.
        """
        assert places is not None
        return self._frame(cells, np.searchsorted(reserved, places))

    def _frame(self, cells: pyarrow.RecordBatch, places: np.ndarray | None) -> pd.DataFrame:
        try:
            return from_arrow(self._numerals.parsed(cells if places is None else cells.take(places)))
        except pyarrow.ArrowInvalid:
            # The first pass takes a NUL for the end of a cell, so one may hide in a number.
            for file in self._files:
                file.refuse_nul()
            raise

    def _table_rows(self, cells: pyarrow.RecordBatch) -> pyarrow.RecordBatch:
        cells = cells.select(self.names)
        return cells if self._reading.empty_rows else _without_empty_rows(cells)

    def line_of(self, row: int) -> int | None:
        if len(self._files) > 1:
            return None
        return next(islice(self._files[0].lines_of_rows(self._reading.empty_rows), row, None), None)


def _without_empty_rows(cells: pyarrow.RecordBatch) -> pyarrow.RecordBatch:
    if not all(column.null_count for column in cells.columns):
        return cells
    return cells.filter(reduce(pc.or_, (column.is_valid() for column in cells.columns)))
