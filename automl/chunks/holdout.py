"""The rows that a fit in chunks holds out, and those that it may learn from."""

from dataclasses import dataclass, replace

import numpy as np

from automl.chunks.partitioning import Partitioned
from automl.notes import warn
from automl.tables.schema import Schema
from automl.validation.copies import copies_among
from automl.validation.folds import MOST_SHARED, warn_of_shared_rows
from game.chunks import BUCKETS, PartitionedRows, chunk_buckets
from game.dataset import Dataset
from game.errors import InputError

_HOLDOUT_SHARE, _MOST_HOLDOUT_ROWS = 0.1, 10_000
_CELLS_AT_ONCE = 4_000_000
_GROUP_SHARE = 0.25


@dataclass(frozen=True)
class Held:
    rows: PartitionedRows
    buckets: range
    """These buckets have the rows to learn from."""
    holdout: Dataset | None


@dataclass(frozen=True)
class _Before:
    rows: PartitionedRows
    moment: float

    def between(self, buckets: range) -> Dataset:
        data = self.rows.between(buckets)
        return replace(data.take(np.flatnonzero(np.asarray(data.times) < self.moment)), row_key=b"")


@dataclass(frozen=True, eq=False)
class _Unlike:
    """A table without the copies of the user's validation rows."""

    rows: PartitionedRows
    holdout: Dataset
    schema: Schema
    as_version_2: bool

    def between(self, buckets: range) -> Dataset:
        data = self.rows.between(buckets)
        copies = copies_among(data, self.holdout, self.schema, self.as_version_2)
        return replace(data.take(np.flatnonzero(~copies)), row_key=b"")


def held_beside(table: Partitioned, holdout: Dataset, sample: Dataset, as_version_2: bool = False) -> Held:
    """Hold out the user's validation rows. If a sample of the table has copies of them, no chunk gets those."""
    copies = copies_among(sample, holdout, table.schema, as_version_2)
    if not copies.any():
        return Held(table.rows, range(BUCKETS), holdout)
    if copies.mean() > MOST_SHARED:
        warn_of_shared_rows()
        return Held(table.rows, range(BUCKETS), holdout)
    warn("Training rows that are copies of validation rows are not learned from.")
    return Held(_Unlike(table.rows, holdout, table.schema, as_version_2), range(BUCKETS), holdout)


def held(table: Partitioned) -> Held:
    """A fair sample is held out; or, in time order, the latest rows."""
    share = min(_HOLDOUT_SHARE, _MOST_HOLDOUT_ROWS / table.shape.rows)
    buckets = range(round(BUCKETS * (1 - share)))
    rows, holdout = table.rows, table.rows.between(range(buckets.stop, BUCKETS))
    if len(holdout) and holdout.times is not None:
        # With groups, the latest rows of some are held out, and all rows of those are kept from training.
        among = 1 if holdout.groups is None else _GROUP_SHARE
        buckets = range(BUCKETS if among == 1 else round(BUCKETS * (1 - among)))
        moment = float(np.quantile(holdout.times, 1 - min(_HOLDOUT_SHARE, share / among), method="higher"))
        rows, holdout = _Before(rows, moment), _since(table, range(buckets.stop % BUCKETS, BUCKETS), moment)
    if not len(holdout):
        raise InputError("The table has too few rows or groups to hold some out; fit it without chunks.")
    return Held(rows, buckets, holdout)


def _since(table: Partitioned, buckets: range, moment: float) -> Dataset:
    parts = []
    for some in chunk_buckets(buckets, table.shape.rows * table.shape.columns // _CELLS_AT_ONCE + 1):
        data = table.rows.between(some)
        parts.append(data.take(np.flatnonzero(np.asarray(data.times) >= moment)))
        if sum(map(len, parts)) > 2 * _MOST_HOLDOUT_ROWS:
            break
    return Dataset.joined(parts)
