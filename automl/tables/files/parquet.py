"""Parquet files."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow
import pyarrow.parquet

from automl.tables.files.duck import connect, frames_of, naming, pattern_for
from automl.tables.names import check_names
from game.errors import InputError

_CURE = "write it again"


@contextmanager
def _opened(file: Path) -> Iterator[pyarrow.parquet.ParquetFile]:
    try:
        with pyarrow.parquet.ParquetFile(file) as opened:
            yield opened
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read ({str(error).split('. ')[0].rstrip('.')}); {_CURE}.") from None


def names_in(file: Path) -> list[str]:
    with _opened(file) as opened:
        check_names(names := opened.schema_arrow.names, file)
        return names


def cells_in(file: Path) -> int:
    with _opened(file) as opened:
        return opened.metadata.num_rows * opened.metadata.num_columns


@dataclass(frozen=True)
class ParquetFiles:
    path: Path
    files: list[Path]
    decimal = ""
    empty_rows = 0

    def batches(self) -> Iterator[pd.DataFrame]:
        partitioned = self.path.is_dir() and "=" in str(self.files[0].parent.relative_to(self.path))
        names = names_in(self.files[0])
        with connect() as connection, naming(self.path, _CURE):
            query = "FROM read_parquet(?, union_by_name = true, hive_partitioning = ?)"
            for batch in frames_of(
                connection.execute(query, [list(map(pattern_for, self.files)), partitioned])
            ):
                # DuckDB renames a column that differs from another only in letter case.
                batch.columns = [*names, *batch.columns[len(names) :]]
                yield batch.drop(columns=[name for name in names if name.startswith("__index_level_")])
