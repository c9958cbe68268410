"""A table in one or more Parquet files."""

from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.compute as pc
import pyarrow.parquet

from automl.tables.files.header import shown
from automl.tables.files.sampling import Block, Sample
from automl.tables.frames import from_arrow, with_usual_dtypes
from automl.tables.names import check_names, found_as
from automl.tables.reading import Reading
from automl.tables.width import SAMPLE_ROWS
from game.errors import InputError

_NO_PARTITION = ("__HIVE_DEFAULT_PARTITION__", "NULL")
_SAMPLE_CELLS = 200_000
"""About the most cells that are read to estimate the table's width after encoding."""
_SAMPLED_GROUPS = 8
"""The most row groups that are read to estimate the table's width after encoding."""
_LARGEST_EXACT_FLOAT = 10**15
_BUFFER_BYTES = 1 << 16


@contextmanager
def _opened(path: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    # pandas registers its periods and intervals with Arrow only when this module is imported.
    import pandas.core.arrays.arrow.extension_types  # noqa: F401

    try:
        # Nanoseconds would not reach the year 9999, and without a buffer a whole row group is read at once.
        with pyarrow.parquet.ParquetFile(
            path, coerce_int96_timestamp_unit="us", buffer_size=_BUFFER_BYTES, pre_buffer=False
        ) as opened:
            yield opened
    except MemoryError:
        raise
    except (pyarrow.ArrowException, OSError) as error:
        with path.open("rb") as file:
            start = file.readline(1000)
        cause = f"{path} cannot be read ({str(error).split('. ')[0].strip().rstrip('.')})"
        if start.startswith(b"PAR1"):
            raise InputError(f"{cause}; copy or write it again.") from None
        begins = shown(start.decode(errors="replace"))
        raise InputError(f"{cause}: it begins with {begins}, so it is not Parquet; rename it.") from None


@dataclass(frozen=True)
class ParquetFile:
    """The metadata of one Parquet file: its columns, its partition values and its row counts."""

    path: Path
    types: dict[str, pyarrow.DataType]
    categories: frozenset[str]
    """The columns that were categorical when they were written."""
    partitions: dict[str, str | None]
    """The values of the Hive partition columns, taken from parent folders named `key=value`."""
    rows: int
    row_groups: tuple[int, ...]
    """The number of rows in each of the file's row groups."""

    @staticmethod
    def of(path: Path, root: Path) -> "ParquetFile":
        """Read a Parquet file's metadata. Only the folders below `root` count as partitions."""
        with _opened(path) as opened:
            schema, metadata = opened.schema_arrow, opened.metadata
            check_names(schema.names, path)
            # pyarrow restores a dictionary only if it is of strings, though it stores what the writer had.
            stored = (metadata.metadata or {}).get(b"ARROW:schema")
            written = pyarrow.ipc.read_schema(pyarrow.py_buffer(b64decode(stored))) if stored else schema
            described = (schema.pandas_metadata or {}).get("columns", [])
        categories = {each.name for each in written if pyarrow.types.is_dictionary(each.type)}
        categories |= {str(each["name"]) for each in described if each["pandas_type"] == "categorical"}
        types = {each.name: _values(each.type) for each in schema if not each.name.startswith("__index_level_")}
        pairs = [map(unquote, part.split("=", 1)) for part in path.relative_to(root).parts[:-1] if "=" in part]
        partitions = {
            key: None if value in _NO_PARTITION else value for key, value in pairs if key not in types
        }
        row_groups = tuple(metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
        return ParquetFile(path, types, frozenset(categories), partitions, metadata.num_rows, row_groups)

    @property
    def names(self) -> list[str]:
        return [*self.types, *sorted(self.partitions)]


def _values(kind: pyarrow.DataType) -> pyarrow.DataType:
    return kind.value_type if pyarrow.types.is_dictionary(kind) else kind


def _common_type(kinds: list[pyarrow.DataType]) -> pyarrow.DataType:
    """Return an Arrow type that holds all the given types, or else the string type."""
    if all(kind == kinds[0] for kind in kinds):
        return kinds[0]
    try:
        schemas = [pyarrow.schema([("column", kind)]) for kind in kinds]
        return pyarrow.unify_schemas(schemas, promote_options="permissive").types[0]
    except pyarrow.ArrowException:
        return pyarrow.string()


class ParquetFiles:
    """Reads one table from Parquet files, giving each column the dtype of the frame that was written."""

    decimal = ""

    def __init__(self, files: list[ParquetFile], reading: Reading) -> None:
        self._files = files
        self._groups = [(file, group) for file in files for group in range(len(file.row_groups))]
        self.names = [name for name in files[0].names if not reading.only or name in reading.only]
        self._reads_all = not reading.only
        self._types = {
            name: _common_type([file.types.get(name, pyarrow.string()) for file in files])
            for name in self.names
        }
        self._categories = frozenset().union(*(file.categories for file in files))
        self._kept = set(found_as(reading.kept, self.names).values())
        self._exact = {name for name, each in reading.expected(self.names).items() if each.kind != "number"}
        times = [name for name, each in reading.known.items() if each.kind in ("date", "duration")]
        self._raw = set(self.names) - set(found_as(times, self.names).values()) if reading.raw_times else set()

    def sample(self) -> tuple[pd.DataFrame, float]:
        """Return a sample of rows from all over the table, and the table's total number of rows."""
        groups = self._groups[:: len(self._groups) // _SAMPLED_GROUPS + 1]
        rows = min(SAMPLE_ROWS, _SAMPLE_CELLS // max(1, len(self.names))) // max(1, len(groups)) + 1
        tables = [next(self._tables(file, rows, [group])) for file, group in groups]
        table = pyarrow.concat_tables(tables or self._tables(self._files[0], rows))
        return self._frame(table), sum(file.rows for file in self._files)

    def rows_to_parse(self, sample: Sample) -> int:
        chosen = map(self._groups.__getitem__, sample.groups_among(len(self._groups)))
        return sum(file.row_groups[group] for file, group in chosen)

    def blocks(self, rows: int, sample: Sample) -> Iterator[Block]:
        for file, groups, first in self._stretches(sample):
            for table in self._tables(file, rows, groups):
                yield Block(first, table.num_rows, partial(self._frame, table))
                first += table.num_rows

    def _stretches(self, sample: Sample) -> list[tuple[ParquetFile, list[int] | None, int]]:
        """Return the parts of the table to read for a sample.

        Each part is a file, its row groups to read (None for all), and the position in the table of the part's
        first row.
        """
        if sample.group_share == 1:
            firsts = list(accumulate((file.rows for file in self._files), initial=0))
            return [(file, None, firsts[place]) for place, file in enumerate(self._files)]
        firsts = list(accumulate((file.row_groups[group] for file, group in self._groups), initial=0))
        chosen = [(*self._groups[place], firsts[place]) for place in sample.groups_among(len(self._groups))]
        return [(file, [group], first) for file, group, first in chosen]

    def line_of(self, row: int) -> None:
        """Return None, since the rows of a Parquet file have no line numbers."""

    def _tables(self, file: ParquetFile, rows: int, groups: list[int] | None = None) -> Iterator[pyarrow.Table]:
        """Yield the file's rows as Arrow tables of up to `rows` rows, or one empty table if it has no rows.

        `groups` restricts the read to those row groups.
        """
        with _opened(file.path) as opened:
            empty = True
            columns = None if self._reads_all else [name for name in self.names if name in file.types]
            for batch in opened.iter_batches(rows, groups, columns, use_threads=False):
                empty = False
                yield self._conformed(batch, file)
            if empty:
                yield self._conformed(opened.schema_arrow.empty_table(), file)

    def _conformed(self, batch: pyarrow.RecordBatch | pyarrow.Table, file: ParquetFile) -> pyarrow.Table:
        """Return the batch with its file's partition columns added, cast to the types that all files share."""
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        for key, value in file.partitions.items():
            columns[key] = pyarrow.repeat(pyarrow.scalar(value, pyarrow.string()), batch.num_rows)
        return pyarrow.table(
            {
                name: columns[name] if columns[name].type == kind else columns[name].cast(kind)
                for name, kind in self._types.items()
            }
        )

    def _frame(self, table: pyarrow.Table, places: np.ndarray | None = None) -> pd.DataFrame:
        """Convert the rows at `places`, or all rows, to pandas.

        Columns to be copied to the output stay exact.
        """
        table = table if places is None else table.take(places)
        columns = dict(zip(self.names, table.columns, strict=True))
        for name in self._raw - self._kept:
            kind = columns[name].type
            if pyarrow.types.is_duration(kind) or getattr(kind, "extension_name", "") == "pandas.period":
                columns[name] = columns[name].cast(pyarrow.int64())
        for name in columns.keys() - self._exact - self._kept - self._categories:
            if pyarrow.types.is_decimal(columns[name].type):
                columns[name] = decimals_as_numbers(columns[name])
        converted = from_arrow(pyarrow.table(columns))
        frame = with_usual_dtypes(converted)
        for name in self._kept:
            frame[name] = _unchanged(columns[name], converted[name])
        for name in (self._categories & columns.keys()) - self._kept:
            frame[name] = frame[name].astype("category")
        return frame


def _unchanged(column: pyarrow.ChunkedArray, converted: pd.Series) -> pd.Series:
    """Return a column as a pandas series that can be written back with its original Arrow type.

    `converted` is the ordinary conversion to pandas, which is already exact for floats, periods and intervals.
    """
    if converted.dtype.kind == "f" or isinstance(converted.dtype, pd.PeriodDtype | pd.IntervalDtype):
        return converted
    return pd.Series(pd.arrays.ArrowExtensionArray(column))


def decimals_as_numbers(decimals: pyarrow.ChunkedArray) -> pyarrow.ChunkedArray:
    """Return a decimal column as integers or floats, which are far quicker than `Decimal` objects.

    The column is left as it is if its values are so large that distinct ones might become equal.
    """
    if not decimals.type.scale:
        with suppress(pyarrow.ArrowInvalid):
            return decimals.cast(pyarrow.int64())
    elif (pc.max(pc.abs(decimals)).as_py() or 0) < _LARGEST_EXACT_FLOAT:
        return decimals.cast(pyarrow.string()).cast(pyarrow.float64())  # A direct cast may round otherwise.
    return decimals
