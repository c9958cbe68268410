"""Copies of rows, and the groups that keep them on one side of every split."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from automl.notes import warn
from automl.tables.schema import Schema
from automl.tables.text.parts import SCORE
from automl.validation.jitter import jittered_rows
from automl.validation.repeats import half_equal, repeated_rows
from game.dataset import Dataset

LEAST_ROWS = 30
_LARGEST_GROUP = 0.25
_HEAD_ROWS = 100


def originals_in(data: Dataset, schema: Schema) -> np.ndarray | None:
    """Return the position of the first copy of each row, or None if the table has no copies."""
    if len(data) < LEAST_ROWS or not data.columns:
        return None
    stamps = _stamps(data, schema)
    if (first := repeated_rows(data, stamps)) is None:
        return jittered_rows(data, stamps)
    rows, places = np.unique(first, return_inverse=True)
    jittered = jittered_rows(data.take(rows), stamps)
    return first if jittered is None else rows[jittered][places]


def _stamps(data: Dataset, schema: Schema) -> np.ndarray:
    """Mark the columns in which copies may differ: dates, numbers that rise with every row, and scores."""
    stamps = np.array([field.kind == "date" for field in schema.fields for _ in (field.parts or [field])])
    stamps |= np.array([each.part.startswith(SCORE) for each in schema.columns])
    head = data.values[:_HEAD_ROWS]
    stamps |= (head[1:] > head[:-1]).all(axis=0) & (len(head) >= LEAST_ROWS)
    return stamps & ~stamps.all()


def copies_among(training: Dataset, held_out: Dataset, schema: Schema) -> np.ndarray:
    """Mark the training rows that are copies of held-out rows."""
    marked = np.zeros(len(training), dtype=bool)
    # A few held-out rows are too small a share of a large table, so they also meet its likeliest copies alone.
    is_large = len(training) > 4 * len(held_out) and training.columns
    likely = [half_equal(training, held_out, _stamps(training, schema))] if is_large else []
    for rows in [np.arange(len(training)), *likely]:
        values, target = (
            np.vstack([held_out.values, training.values[rows]]),
            [held_out.target, training.target[rows]],
        )
        both = Dataset(values, training.columns, np.concatenate(target), training.classes)
        if (originals := originals_in(both, schema)) is not None:
            marked[rows] |= originals[len(held_out) :] < len(held_out)
    return marked


def merged_groups(groups: np.ndarray | None, originals: np.ndarray) -> np.ndarray:
    """Return groups that keep the copies of each row together, and the user's groups too."""
    if groups is None:
        return originals
    names, units = np.unique(groups, return_inverse=True)
    links = coo_array((np.ones(len(units), dtype=bool), (units, units[originals])), shape=(len(names),) * 2)
    joined = connected_components(links, directed=False)[1]
    largest = max(_LARGEST_GROUP * len(units), 2 * np.bincount(units).max())
    if np.bincount(joined[units]).max() <= largest and (joined.max() or len(names) == 1):
        return names[np.unique(joined, return_index=True)[1]][joined[units]]
    # Copies chain most groups into one. So each row goes with its copies to the group of any one of them.
    return groups[delegates(originals)]


def delegates(units: np.ndarray) -> np.ndarray:
    """Return, for each row, the position of one row of its unit, which is drawn without regard to order."""
    shuffled = np.random.default_rng(0).permutation(len(units))
    _, first, inverse = np.unique(units[shuffled], return_index=True, return_inverse=True)
    return shuffled[first][inverse][np.argsort(shuffled)]


def warn_of_copies(originals: np.ndarray) -> None:
    copies = np.count_nonzero(originals != np.arange(len(originals)))
    warn(f"{copies:,} of {len(originals):,} rows are duplicates of others; each stays in its original's fold.")
