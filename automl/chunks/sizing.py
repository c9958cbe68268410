"""Whether a table fits in memory, and how large its chunks may be."""

import math
import re
from functools import cache

import psutil

from automl.execution.memory import PROCESS_BYTES
from automl.tables.files.duck import connect
from game.errors import InputError
from game.shape import Shape

MOST_CHUNKS = 10_000
_MOST_CHUNK_CELLS = 8_000_000
_LEAST_CHUNK_CELLS = 100_000
_BYTES_PER_CELL = 56
"""The estimated peak memory of a fit, in bytes for each cell of the table.

It covers the values, one split of them, and the learner's own copies.
"""
_BINNED_BYTES = (4, 60, 32)
"""A booster's peak bytes for a streamed row: for each column, for the row itself, and for each score."""
_SIZE = re.compile(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i?)b?|b|bytes)?")


def bytes_in(size: str | float) -> float:
    """Return a memory size in bytes, given as a number or as text such as "4GB" or "512 MiB"."""
    found = _SIZE.fullmatch(str(size).strip().lower())
    if not (found and float(found[1])):
        raise InputError(f"memory_limit (--memory) cannot be {size!r}; give a size such as 4GB.")
    number, prefix, binary_mark = found.groups()
    base = 1024 if binary_mark else 1000
    power = "kmgt".index(prefix) + 1 if prefix else 0
    return float(number) * base**power


def _allowed_bytes(limit: str | float | None) -> float:
    if limit is not None:
        return bytes_in(limit)
    return min(psutil.virtual_memory().available, _quota())


@cache
def _quota() -> float:
    """Return DuckDB's default memory limit in bytes. Unlike psutil, DuckDB sees a container's quota."""
    with connect() as connection:
        return bytes_in(connection.execute("SELECT current_setting('memory_limit')").fetchall()[0][0])


def cells_that_fit(limit: str | float | None, cores: int) -> float:
    """Return the size, in cells, of the largest table that all cores have the memory to fit at once."""
    return max(_LEAST_CHUNK_CELLS, (_allowed_bytes(limit) / (cores + 1) - PROCESS_BYTES) / _BYTES_PER_CELL)


def binned_rows_that_fit(limit: str | float | None, cores: int, shape: Shape) -> int:
    """Return how many streamed rows a booster may hold, in half of the memory that one worker has."""
    a_column, a_row, a_score = _BINNED_BYTES
    room = cells_that_fit(limit, cores) * _BYTES_PER_CELL / 2
    return int(room / (a_column * shape.columns + a_row + a_score * shape.scores))


def cores_that_fit(limit: str | float | None, wanted: int, cells: float) -> int:
    """Return how many workers to use, up to `wanted`, so that each has memory for a table of `cells` cells.

    If not even one worker has room for the whole table, the count is for a chunk of moderate size instead.
    """
    allowed = _allowed_bytes(limit)

    def workers_for(cells: float) -> int:
        return int(allowed / (PROCESS_BYTES + max(0.3 * PROCESS_BYTES, _BYTES_PER_CELL * cells))) - 1

    whole = workers_for(cells)
    return max(1, min(wanted, whole if whole > 0 else workers_for(min(cells, _MOST_CHUNK_CELLS / 4))))


def chunk_count(shape: Shape, fitting_cells: float) -> int:
    return min(
        MOST_CHUNKS, max(1, math.ceil(shape.rows * shape.columns / min(fitting_cells, _MOST_CHUNK_CELLS)))
    )
