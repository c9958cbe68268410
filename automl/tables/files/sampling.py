"""A sample of the rows of a whole file, for when there is no time to read them all."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow

_TRIAL_SHARE = 0.25
"""A read's speed is judged once this share of its time is spent, so that its start-up counts for little."""
_SAFETY = 0.7
_LEAST_ROW_GROUPS = 50
_LAST_ROWS = 4
"""These may be totals, which only the sums of all rows would show. No sample has them."""


class Block(NamedTuple):
    """Rows that follow each other in a file, and that have been parsed but not yet made a frame."""

    first: int
    """The place of its first row in the table."""
    rows: int
    frame: Callable[[np.ndarray | None], pd.DataFrame]
    """Return the rows at these places in the block, or all."""


@dataclass(frozen=True)
class Sample:
    """Which rows are read. Each has the same chance, wherever it is in the file."""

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
        """Return the places in the block of the rows to keep."""
        places = np.flatnonzero(_draws(block.first + np.arange(block.rows)) < self.row_share)
        return places[block.first + places < table_rows - _LAST_ROWS]


WHOLE = Sample()


def _draws(places: np.ndarray) -> np.ndarray:
    """Return a uniform number for each row, which depends only on its place, so that samples are nested."""
    return pd.util.hash_array(places + 1) / 2.0**64


class Reserve:
    """The rows of all samples up to some share, kept from a pass so that such a sample needs no other pass."""

    def __init__(self, most_rows: int) -> None:
        self.share = 1.0
        self._most_rows = most_rows
        self._parts: list[tuple[np.ndarray, pyarrow.RecordBatch]] = []

    def add(self, first: int, cells: pyarrow.RecordBatch) -> None:
        """Take rows that begin at this place in the table, in place of any from a read that failed."""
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
        """Return runs of kept rows in their order, each with the rows' places in the table."""
        return [(places, cells) for places, cells in self._parts if len(places)]


class TooSlowError(Exception):
    """The read would end late. It should begin again with this smaller sample."""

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
    rows, done, parsing = rows_of(sample), 0, 0.0
    for block in blocks:
        now = monotonic()
        parsing += now - resumed
        if done and now - start > _TRIAL_SHARE * (until - start):
            parse_cost, keep_cost = parsing / (done + block.rows), (now - start - parsing) / done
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
    """Return the sample that takes so many seconds, given what the present one costs for each parsed row."""
    group_share = sample.group_share
    if (parsing := rows_of(sample) * parse_cost) > seconds / 2:
        group_share *= seconds / 2 / parsing
    rows = rows_of(Sample(group_share))
    if rows == rows_of(sample):
        group_share = sample.group_share
    affordable = sample.row_share * (seconds - rows * parse_cost) / max(rows * keep_cost, 1e-9)
    return Sample(group_share, min(sample.row_share, max(affordable, least_rows / rows)))
