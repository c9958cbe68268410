"""Tests whether equal rows are distinct events that share a key (ratings of one item), and not duplicates.

A join repeats an item's columns in each of its events, so two events can agree in many columns by sharing one
thing. Each `columns` array here has a line for each column, whose entries are equal where the table's are.
"""

import numpy as np
import pandas as pd

_MOST_ROWS = 50_000
_MOST_COLUMNS = 48
_MOST_KEY_COLUMNS = 8
_LEAST_FREEDOM = 0.1
"""A column counts as determined by a key if its `_freedom` given that key is below this share."""
_LEAST_SHARED_FREEDOM = 0.2
"""The least `_freedom` that the columns outside a key must have together for the key to explain repeats.

Below it, they differ only where two records have the same key by accident.
"""
_LEAST_SPLITS = 10
_LEAST_EXPLAINED = 0.25
"""Repeated rows are put down to a shared key if shuffling the other columns leaves this share of them."""
_LEAST_ACTORS = 30
_MOST_MEAN_COPIES = 2.6


def explained_by_keys(columns: np.ndarray) -> bool:
    """Return whether the repeated rows are explained by sharing a key, and agreeing in the rest by chance.

    This is a permutation test. The key begins as the column with the most varied values, with all columns that
    it determines. The others are shuffled together among the rows, which keeps what they have in common and
    breaks up true duplicates. If that leaves many of the repeats, they are no duplicates. Otherwise the key
    grows by the next most varied column, since a place, for example, has two coordinates.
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
        observed = _count(_joined([key, rest]))
        by_chance = _count(_joined([key, rest[shuffle]]))
        if observed - _count(key) < _LEAST_SPLITS:
            return False
        # The few rows that the nearly determined columns tell apart are no repeats, by chance or otherwise.
        repeats_by_chance = rows - by_chance - (distinct_rows - observed)
        is_explained = repeats_by_chance >= _LEAST_EXPLAINED * (rows - distinct_rows)
        if is_explained and _freedom(rest, key, shuffle) >= _LEAST_SHARED_FREEDOM:
            return True
    return False


def are_events(first: np.ndarray, differing: np.ndarray) -> bool:
    """Return whether nearly equal rows are separate events, judging by the one column in which they differ.

    `first` gives each row's first near-duplicate. True duplicates come in a few batches, or a few times each.
    Events, such as an item's ratings, come any number of times, from many people who each appear again.
    """
    sizes = np.bincount(first)
    sizes = sizes[sizes > 1]
    if sizes.mean() <= _MOST_MEAN_COPIES or np.bincount(sizes).max() > len(sizes) / 2:
        return False
    return bool(np.count_nonzero(np.unique(differing, return_counts=True)[1] > 1) >= _LEAST_ACTORS)


def match_chance(column: np.ndarray) -> float:
    """Return the probability that two different rows, drawn at random, have the same value in a column."""
    counts = np.unique(column, return_counts=True)[1]
    return float(counts @ (counts - 1) / max(1, len(column) * (len(column) - 1)))


def _sampled(columns: np.ndarray) -> np.ndarray:
    """Return a subset of the columns and rows that is small enough to test.

    The last column is always kept. Rows are sampled by their value in the most varied column, so equal rows
    stay together.
    """
    columns = columns[::-1][:: len(columns) // _MOST_COLUMNS + 1]
    if columns.shape[1] <= _MOST_ROWS:
        return columns
    finest = pd.factorize(min(columns, key=lambda cells: match_chance(cells[:_MOST_ROWS])))[0]
    draws = np.random.default_rng(0).random(finest.max() + 1)[finest]
    return columns[:, draws <= np.partition(draws, _MOST_ROWS)[_MOST_ROWS]]


def _freedom(cells: np.ndarray, key: np.ndarray, shuffle: np.ndarray) -> float:
    """Return how often a column tells rows with the same key apart, relative to how often it would if shuffled.

    The result is near 0 if the key determines the column, and near 1 if the two are independent.
    """
    keys = _count(key)
    splits = _count(_joined([key, cells])) - keys
    return splits / max(1, _count(_joined([key, cells[shuffle]])) - keys)


def _joined(columns: list[np.ndarray]) -> np.ndarray:
    """Return one code for each distinct combination of the codes in these columns, numbered from zero."""
    joined = columns[0]
    for codes in columns[1:]:
        joined = pd.factorize(joined * (codes.max() + 1) + codes)[0]
    return joined


def _count(codes: np.ndarray) -> int:
    return int(codes.max()) + 1
