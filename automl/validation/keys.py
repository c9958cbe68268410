"""Whether equal rows are distinct events that share a key, such as the ratings of one item.

A join repeats an item's columns in each of its events, so two events can agree in many columns by sharing one
thing. Each array of `columns` here has a line for each column, and its cells are equal where the table's are.
"""

import numpy as np
import pandas as pd

_MOST_ROWS, _MOST_COLUMNS, _MOST_KEY_COLUMNS = 50_000, 48, 8
_LEAST_FREEDOM = 0.1
"""A key determines a column that splits the key's rows less than this share of what it would by chance."""
_LEAST_SHARED_FREEDOM = 0.2
"""Below this share, the columns outside a key differ only where two records have that key by accident."""
_LEAST_SPLITS = 10
_LEAST_EXPLAINED = 0.25
"""Chance explains the repeats if it gives this share of them. A key tells something of the rest, too."""
_LEAST_ACTORS, _MOST_MEAN_COPIES = 30, 2.6


def explained_by_keys(columns: np.ndarray) -> bool:
    """Tell whether rows that share a key agree in the other columns about as often as chance gives.

    This is a permutation test. The key begins as the finest column, with all columns that it determines. The
    others are shuffled together among the rows, which keeps what they have in common and breaks up true copies.
    If that leaves many of the repeats, they are no copies. The key then grows by the next finest column, since
    a place has two coordinates.
    """
    columns = _sampled(columns)
    free = sorted((pd.factorize(cells)[0] for cells in columns), key=match_chance)
    rows = columns.shape[1]
    distinct_rows = _count(_joined(free))
    shuffle = np.random.default_rng(0).permutation(rows)
    key = np.zeros(rows, dtype=int)
    for _ in range(_MOST_KEY_COLUMNS):
        key = _joined([key, free.pop(0)])
        free = [cells for cells in free if _freedom(cells, key, shuffle) >= _LEAST_FREEDOM]
        if not free:
            return False
        rest = _joined(free)
        observed, by_chance = _count(_joined([key, rest])), _count(_joined([key, rest[shuffle]]))
        if observed - _count(key) < _LEAST_SPLITS:
            return False
        # The few rows that the nearly determined columns tell apart are no repeats, by chance or otherwise.
        repeats_by_chance = rows - by_chance - (distinct_rows - observed)
        is_explained = repeats_by_chance >= _LEAST_EXPLAINED * (rows - distinct_rows)
        if is_explained and _freedom(rest, key, shuffle) >= _LEAST_SHARED_FREEDOM:
            return True
    return False


def are_events(first: np.ndarray, differing: np.ndarray) -> bool:
    """Tell whether the one column in which sets of rows differ names who acted, rather than a batch.

    `first` is each row's first copy. Copies come in a few batches, or a few times each. An item has any number
    of events, by many people who each come again.
    """
    sizes = np.bincount(first)
    sizes = sizes[sizes > 1]
    if sizes.mean() <= _MOST_MEAN_COPIES or np.bincount(sizes).max() > len(sizes) / 2:
        return False
    return bool(np.count_nonzero(np.unique(differing, return_counts=True)[1] > 1) >= _LEAST_ACTORS)


def match_chance(column: np.ndarray) -> float:
    """Return the chance that two rows agree in a column."""
    counts = np.unique(column, return_counts=True)[1]
    return float(counts @ (counts - 1) / max(1, len(column) * (len(column) - 1)))


def _sampled(columns: np.ndarray) -> np.ndarray:
    """Return the last column and some others, in the rows of a sample of the finest column's values."""
    columns = columns[::-1][:: len(columns) // _MOST_COLUMNS + 1]
    if columns.shape[1] <= _MOST_ROWS:
        return columns
    finest = pd.factorize(min(columns, key=lambda cells: match_chance(cells[:_MOST_ROWS])))[0]
    draws = np.random.default_rng(0).random(finest.max() + 1)[finest]
    return columns[:, draws <= np.partition(draws, _MOST_ROWS)[_MOST_ROWS]]


def _freedom(cells: np.ndarray, key: np.ndarray, shuffle: np.ndarray) -> float:
    """Return how often a column tells rows of one key apart, as a share of how often it would by chance."""
    keys = _count(key)
    splits = _count(_joined([key, cells])) - keys
    return splits / max(1, _count(_joined([key, cells[shuffle]])) - keys)


def _joined(columns: list[np.ndarray]) -> np.ndarray:
    """Return codes from zero that are equal where all of these codes are."""
    joined = columns[0]
    for codes in columns[1:]:
        joined = pd.factorize(joined * (codes.max() + 1) + codes)[0]
    return joined


def _count(codes: np.ndarray) -> int:
    return int(codes.max()) + 1
