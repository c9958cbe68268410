"""A sample of the rows of a whole file, for when there is no time to read them all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

_TRIAL_SHARE = 0.25
"""The share of a read's allowed time that must pass before its speed is judged.

The wait keeps start-up costs from distorting the estimate.
"""
_SAFETY = 0.7
"""The share of the remaining time that a smaller sample is planned to take, which leaves a margin."""
_LEAST_ROW_GROUPS = 50
"""The fewest Parquet row groups that a sample reads, if the table has that many."""
_LAST_ROWS = 4
"""The number of rows at the end of a table that no sample includes.

They may be totals, which cannot be recognised without summing all rows.
"""


class Block(NamedTuple):
    """Consecutive rows of a file, which have been parsed but not yet converted to a pandas frame."""

    first: int
    """The position in the table of the block's first row."""
    rows: int
    frame: Callable[[np.ndarray | None], pd.DataFrame]
    """A function that returns a frame of the rows at the given positions in the block, or of all for None."""


@dataclass(frozen=True)
class Sample:
    """A uniform sample of a file's rows: each has the same probability, wherever it is in the file."""

    group_share: float = 1.0
    """The share of Parquet's row groups that are opened. Other formats have to be parsed from end to end."""
    row_share: float = 1.0
    """The share of the parsed rows that are kept."""

    @property
    def is_whole(self) -> bool:
        return self.group_share == self.row_share == 1

    def groups_among(self, count: int) -> list[int]:
        """Return the row groups to open, which are evenly spaced from the first to the last."""
        wanted = min(count, max(_LEAST_ROW_GROUPS, round(count * self.group_share)))
        return np.linspace(0, count - 1, wanted).round().astype(int).tolist()

    def rows_in(self, block: Block, table_rows: int) -> np.ndarray:
        """Return the positions, within the block, of the rows that belong to the sample."""
        places = np.flatnonzero(_draws(block.first + np.arange(block.rows)) < self.row_share)
        return places[block.first + places < table_rows - _LAST_ROWS]


WHOLE = Sample()


def _draws(places: np.ndarray) -> np.ndarray:
    """Return a pseudo-random number between 0 and 1 for each row position.

    The number depends only on the position, so a smaller sample is always a subset of a larger one.
    """
    return pd.util.hash_array(places + 1) / 2.0**64


class Reserve:
    """A uniform sample of rows, kept in memory during a first pass over a file.

    Any sample whose share of the rows is at most `share` can be drawn from the reserve without reading the file
    again. The share is halved whenever the reserve grows beyond `most_rows` rows.
    """

    def __init__(self, most_rows: int) -> None:
        self.share = 1.0
        self._most_rows = most_rows
        self._parts: list[tuple[np.ndarray, pyarrow.RecordBatch]] = []

    def add(self, first: int, cells: pyarrow.RecordBatch) -> None:
        """Add the sampled rows of a batch that begins at position `first` in the table.

        Rows already held from that position on came from a read that failed, and are dropped.
        """
        self._parts = [(places, own) for places, own in self._parts if len(places) and places[0] < first]
        self._parts.append(self._thinned(first + np.arange(cells.num_rows), cells))
        while sum(len(places) for places, _ in self._parts) > self._most_rows:
            self.share /= 2
            self._parts = [self._thinned(*part) for part in self._parts]

    def _thinned(
        self, places: np.ndarray, cells: pyarrow.RecordBatch
    ) -> tuple[np.ndarray, pyarrow.RecordBatch]:
        kept = np.flatnonzero(_draws(places) < self.share)
        return places[kept], cells.take(kept)

    def parts(self) -> list[tuple[np.ndarray, pyarrow.RecordBatch]]:
        """Return the reserved rows in table order, as pairs of row positions and the cells of those rows."""
        return [(places, cells) for places, cells in self._parts if len(places)]


class TooSlowError(Exception):
    """Raised when reading a file would miss its deadline. Its `sample` is a smaller one to start again with."""

    def __init__(self, sample: Sample) -> None:
        super().__init__(sample)
        self.sample = sample


def paced(
    blocks: Iterable[Block], sample: Sample, rows_of: Callable[[Sample], int], least_rows: int, until: float
) -> Iterator[Block]:
    """Yield the blocks, or raise `TooSlowError` as soon as it is clear that they will not be done by `until`.

    `rows_of` gives the number of rows that a sample has to parse. The time between two blocks is the caller's
    work on the kept rows, and it shrinks with the sample; the time to parse a block does not.
    """
    start = resumed = monotonic()
    rows = rows_of(sample)
    done = 0
    parsing = 0.0
    for block in blocks:
        now = monotonic()
        parsing += now - resumed
        if done and now - start > _TRIAL_SHARE * (until - start):
            parse_cost = parsing / (done + block.rows)
            keep_cost = (now - start - parsing) / done
            # Near the end, finishing late is quicker than beginning again.
            rest = (rows - done) * (parse_cost + keep_cost)
            if now + rest > until and rest > _TRIAL_SHARE * (now - start):
                seconds = _SAFETY * max(0.0, until - now)
                smaller = _within(seconds, sample, parse_cost, keep_cost, rows_of, least_rows)
                new_cost = rows_of(smaller) * (parse_cost + keep_cost * smaller.row_share / sample.row_share)
                if smaller != sample and new_cost < rest:
                    raise TooSlowError(smaller)
        done += block.rows
        yield block
        resumed = monotonic()


def _within(
    seconds: float,
    sample: Sample,
    parse_cost: float,
    keep_cost: float,
    rows_of: Callable[[Sample], int],
    least_rows: int,
) -> Sample:
    """Return a subset of `sample` that can be read in `seconds`, but is not thinned below `least_rows` rows.

    `parse_cost` and `keep_cost` are the seconds that the present sample spends, per parsed row, on parsing and
    on processing the kept rows. Row groups are skipped if parsing alone would take over half of the time.
    """
    group_share = sample.group_share
    parsing = rows_of(sample) * parse_cost
    if parsing > seconds / 2:
        group_share *= seconds / 2 / parsing
    rows = rows_of(Sample(group_share))
    if rows == rows_of(sample):
        group_share = sample.group_share
    affordable = sample.row_share * (seconds - rows * parse_cost) / max(rows * keep_cost, 1e-9)
    return Sample(group_share, min(sample.row_share, max(affordable, least_rows / rows)))
