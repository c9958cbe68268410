"""Splitting a table that is fitted in chunks into a holdout and training rows."""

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

_HOLDOUT_SHARE = 0.1
MOST_HOLDOUT_ROWS = 10_000
_CELLS_AT_ONCE = 4_000_000
_GROUP_SHARE = 0.25
"""The fraction of groups that are kept out of training when a table has both groups and a time order."""


@dataclass(frozen=True)
class HoldoutSplit:
    """The training rows and the holdout of a table that is fitted in chunks."""

    rows: PartitionedRows
    buckets: range
    """The range of hash buckets whose rows may be used for training."""
    holdout: Dataset | None


@dataclass(frozen=True)
class _RowsBefore:
    """A view of a partitioned table that has only the rows with a time before `moment`."""

    rows: PartitionedRows
    moment: float

    def between(self, buckets: range) -> Dataset:
        data = self.rows.between(buckets)
        return replace(data.take(np.flatnonzero(np.asarray(data.times) < self.moment)), row_key=b"")


@dataclass(frozen=True, eq=False)
class _WithoutValidationCopies:
    """A view of a partitioned table that omits the duplicates of the user's validation rows."""

    rows: PartitionedRows
    holdout: Dataset
    schema: Schema
    as_version_2: bool

    def between(self, buckets: range) -> Dataset:
        data = self.rows.between(buckets)
        copies = copies_among(data, self.holdout, self.schema, self.as_version_2)
        return replace(data.take(np.flatnonzero(~copies)), row_key=b"")


def held_beside(
    table: Partitioned, holdout: Dataset, sample: Dataset, as_version_2: bool = False
) -> HoldoutSplit:
    """Return a split of the table that uses the user's validation rows as its holdout.

    If `sample`, a sample of the table, contains duplicates of validation rows, then all such duplicates are
    removed from the training rows. If they are too large a part of the table, they stay and the user is warned.
    """
    copies = copies_among(sample, holdout, table.schema, as_version_2)
    if not copies.any():
        return HoldoutSplit(table.rows, range(BUCKETS), holdout)
    if copies.mean() > MOST_SHARED:
        warn_of_shared_rows()
        return HoldoutSplit(table.rows, range(BUCKETS), holdout)
    warn("Training rows that are copies of validation rows are not learned from.")
    return HoldoutSplit(
        _WithoutValidationCopies(table.rows, holdout, table.schema, as_version_2), range(BUCKETS), holdout
    )


def held(table: Partitioned, most_rows: int = MOST_HOLDOUT_ROWS) -> HoldoutSplit:
    """Split a partitioned table into training rows and a holdout of a tenth, up to about `most_rows`.

    The holdout is a random sample, or the latest rows if the table has a time order.
    """
    share = min(_HOLDOUT_SHARE, most_rows / table.shape.rows)
    buckets = range(round(BUCKETS * (1 - share)))
    rows = table.rows
    holdout = table.rows.between(range(buckets.stop, BUCKETS))
    if len(holdout) and holdout.times is not None:
        # With groups, the latest rows of some are held out, and all rows of those are kept from training.
        among = 1 if holdout.groups is None else _GROUP_SHARE
        buckets = range(BUCKETS if among == 1 else round(BUCKETS * (1 - among)))
        moment = float(np.quantile(holdout.times, 1 - min(_HOLDOUT_SHARE, share / among), method="higher"))
        rows = _RowsBefore(rows, moment)
        holdout = _since(table, range(buckets.stop % BUCKETS, BUCKETS), moment, most_rows)
    if not len(holdout):
        raise InputError("The table has too few rows or groups to hold some out; fit it without chunks.")
    return HoldoutSplit(rows, buckets, holdout)


def _since(table: Partitioned, buckets: range, moment: float, most_rows: int) -> Dataset:
    """Return the buckets' rows from the time `moment` on, stopping once there are enough for a holdout."""
    parts = []
    for some in chunk_buckets(buckets, table.shape.rows * table.shape.columns // _CELLS_AT_ONCE + 1):
        data = table.rows.between(some)
        parts.append(data.take(np.flatnonzero(np.asarray(data.times) >= moment)))
        if sum(map(len, parts)) > 2 * most_rows:
            break
    return Dataset.joined(parts)
