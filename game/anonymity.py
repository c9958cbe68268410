"""What learners use to keep single rows out of a fitted model; docs/privacy.md gives the rules."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

LEAST_ROWS = 5
"""A stored point, such as a centre or a class's mean, stands for at least this many distinct rows."""
LEAST_SEEN = 2
"""A level or a leaf has at least this many distinct rows."""
_COMMON = 20
"""A row that occurs this often is no individual's."""


def blurred(weights: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return the weights times random factors. Otherwise two folds' means would differ by just one row."""
    return weights * rng.uniform(0.4, 1.6, weights.shape)


def shared_levels(
    codes: np.ndarray,
    size: int,
    is_counted: np.ndarray,
    groups: np.ndarray | None,
) -> np.ndarray:
    """Mark the levels, out of `size`, that enough counted rows have, and not only those of one group."""
    is_shared = np.bincount(codes, is_counted, size) >= LEAST_SEEN
    if groups is None:
        return is_shared
    codes, groups = codes[is_counted], groups[is_counted]
    one_group = np.zeros(size, dtype=groups.dtype)
    one_group[codes] = groups
    return is_shared & (np.bincount(codes, groups != one_group[codes], size) > 0)


def stored_quantiles(values: np.ndarray, levels: Sequence[float], weights: np.ndarray) -> np.ndarray:
    """Return weighted quantiles. One that is the value of only a few rows is moved half way to the next."""
    quantiles = np.quantile(values, levels, method="inverted_cdf", weights=weights)
    distinct, counts = np.unique(values, return_counts=True)
    places = distinct.searchsorted(quantiles)
    between = (quantiles + distinct[np.minimum(places + 1, len(distinct) - 1)]) / 2
    return np.where(counts[places] < LEAST_ROWS, between, quantiles)


def row_hashes(columns: list[np.ndarray]) -> np.ndarray:
    """Return a number for each row that is equal for equal rows, and almost never for others."""
    hashes = np.zeros(len(columns[0]), dtype=np.uint64)
    for column in columns:
        hashes ^= np.add(column, 0.0, dtype=float).view(np.uint64)  # Adding zero makes -0.0 plain zero.
        hashes ^= hashes >> np.uint64(32)
        hashes *= np.uint64(0x9E3779B97F4A7C15)
    return hashes


def first_copies(values: np.ndarray, target: np.ndarray, sources: Sequence[str]) -> np.ndarray:
    """Return, for each row, the place of the first row that it is a copy of, or else its own.

    Equal rows are no copies if they are common, or if shuffled columns give many equal rows too. The parts of a
    date or a text, which share a name among the `sources`, are shuffled as one.
    """
    columns, own = [*values.T, target], np.arange(len(target))
    _, firsts, kinds, counts = np.unique(row_hashes(columns), True, True, True)
    if not (repeats := len(own) - len(firsts)):
        return own
    rng, shuffled, order = np.random.default_rng(0), [], own
    for column, (before, source) in zip(columns, pairwise(["", *sources, ""]), strict=True):
        shuffled.append(column[order := order if source and source == before else rng.permutation(own)])
    by_chance = len(own) - len(np.unique(row_hashes(shuffled)))
    return own if by_chance > repeats / 2 else np.where(counts[kinds] < _COMMON, firsts[kinds], own)
