"""Helpers that keep single training rows from being recovered from a fitted model; see docs/privacy.md."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

LEAST_ROWS = 5
"""The fewest distinct training rows that a stored point, such as a cluster's centre, may summarise."""
LEAST_SEEN = 2
"""The fewest distinct training rows that a stored category level or a tree's leaf may have."""
_COMMON = 20
"""A row with at least this many identical copies is treated as a common pattern, and not as one person."""


def blurred(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the row weights times random factors from 0.4 to 1.6.

    With exact weights, subtracting the stored means of two folds could reveal a single row.
    """
    return weights * rng.uniform(0.4, 1.6, weights.shape)


def shared_levels(
    codes: np.ndarray,
    size: int,
    is_counted: np.ndarray,
    groups: np.ndarray | None,
) -> np.ndarray:
    """Return a mask of the category levels that a model may store without exposing one row or one group.

    A level needs `LEAST_SEEN` counted rows, from more than one group. `size` is the number of levels.
    """
    is_shared = np.bincount(codes, is_counted, size) >= LEAST_SEEN
    if groups is None:
        return is_shared
    codes, groups = codes[is_counted], groups[is_counted]
    one_group = np.zeros(size, dtype=groups.dtype)
    one_group[codes] = groups
    return is_shared & (np.bincount(codes, groups != one_group[codes], size) > 0)


def stored_quantiles(values: np.ndarray, levels: Sequence[float], weights: np.ndarray) -> np.ndarray:
    """Return weighted quantiles that are safe to store in a model.

    A quantile that equals the value of only a few rows is moved halfway to the next higher value.
    """
    quantiles = np.quantile(values, levels, method="inverted_cdf", weights=weights)
    distinct, counts = np.unique(values, return_counts=True)
    places = distinct.searchsorted(quantiles)
    between = (quantiles + distinct[np.minimum(places + 1, len(distinct) - 1)]) / 2
    return np.where(counts[places] < LEAST_ROWS, between, quantiles)


def row_hashes(columns: list[np.ndarray]) -> np.ndarray:
    """Return a 64-bit hash of each row of these columns."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes ^= np.add(column, 0.0, dtype=float).view(np.uint64)  # Adding zero makes -0.0 plain zero.
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def first_copies(values: np.ndarray, target: np.ndarray, sources: Sequence[str]) -> np.ndarray:
    """Return for each row the index of the first row that it duplicates, or else its own index.

    Equal rows do not count as duplicates if they are very common, or if independently shuffled columns give
    many equal rows too. The parts of a date or a text, which share a name in `sources`, are shuffled together.
    """
    columns = [*values.T, target]
    own = np.arange(len(target))
    _, firsts, kinds, counts = np.unique(
        row_hashes(columns), return_index=True, return_inverse=True, return_counts=True
    )
    repeats = len(own) - len(firsts)
    if not repeats:
        return own
    rng = np.random.default_rng(0)
    shuffled = []
    order = own
    for column, (before, source) in zip(columns, pairwise(["", *sources, ""]), strict=True):
        if not source or source != before:
            order = rng.permutation(own)
        shuffled.append(column[order])
    by_chance = len(own) - len(np.unique(row_hashes(shuffled)))
    return own if by_chance > repeats / 2 else np.where(counts[kinds] < _COMMON, firsts[kinds], own)
