"""Rows that repeat exactly, or in all but one column, more often than chance explains."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

from game.dataset import Dataset

LEAST_SHARE, LEAST_SETS = 0.01, 5
"""Fewer copies than this hardly move a loss."""
MOST_COPIES = 20
"""Rows that come more often than this on average repeat by nature."""
_LARGEST_SET = 0.05
_BEYOND_CHANCE = 4
_MOST_CHANCE, _MOST_TARGET_CHANCE = 0.85, 0.98
"""So that a near miss or two in a column that is nearly constant cannot explain any number of repeats."""
_SCREENED_ROWS, _SCREENED_COLUMNS = 8000, 12
_CELLS_AT_ONCE = 30_000


def repeated_rows(data: Dataset) -> np.ndarray | None:
    """Return the position of the first copy of each row, or None if chance explains the repeats."""
    starts = _field_starts(data)
    for rows in _samples(data):
        if (found := _first_copies(_hashes(data.values[rows], data.target[rows], starts))) is not None:
            return found if len(rows) == len(data) else _first_copies(_hashes(data.values, data.target, starts))
        if len(rows) == len(data):
            break
    return None


def _first_copies(hashes: np.ndarray) -> np.ndarray | None:
    exact = _beyond_chance(hashes, True)
    rows, places = (np.arange(hashes.shape[1]),) * 2 if exact is None else np.unique(exact, return_inverse=True)
    if (stamp := _stamp(hashes := hashes if exact is None else hashes[:, rows])) is None:
        return exact
    # Without a coarse column, the rows of a designed experiment come equally often too.
    loose = _beyond_chance(np.delete(hashes, stamp, axis=0), _match_chance(hashes[stamp]) < LEAST_SHARE)
    return exact if loose is None else rows[loose][places]


def half_equal(data: Dataset, other: Dataset) -> np.ndarray:
    """Return the rows that agree with a row of `other` in the target and in one half of the columns."""
    halves = zip(_half_hashes(data), _half_hashes(other), strict=True)
    return np.flatnonzero(np.any([np.isin(own, theirs) for own, theirs in halves], axis=0))


def _field_starts(data: Dataset) -> np.ndarray:
    """Return where each of the user's columns begins among the encoded ones."""
    places = [column.place or position for position, column in enumerate(data.columns)]
    return np.flatnonzero([True, *(one != other for one, other in pairwise(places))])


def _half_hashes(data: Dataset) -> list[np.ndarray]:
    """Return a hash of each row for each half of the columns. Copies agree in one of them at least."""
    starts = _field_starts(data)
    halves = [half for half in np.split(data.values, [starts[len(starts) // 2]], axis=1) if half.shape[1]]
    thinned = (half[:, :: half.shape[1] // _SCREENED_COLUMNS + 1] for half in halves)
    return [_hashes(half, data.target, np.zeros(1, dtype=int)).sum(axis=0) for half in thinned]


def _samples(data: Dataset) -> Iterator[np.ndarray]:
    """Yield samples that hold all copies of a row or none, one for each half in which enough rows agree."""
    for keys in _half_hashes(data):
        if len(data) - _distinct(keys) >= max(LEAST_SETS, LEAST_SHARE * len(data)):
            yield np.flatnonzero(keys <= np.sort(keys)[:_SCREENED_ROWS][-1])


def _stamp(hashes: np.ndarray) -> int | None:
    """Return the column without which the most rows become equal, such as a load time, if there is one."""
    if len(hashes) <= 3:
        return None
    rows = hashes.sum(axis=0)
    gains = _distinct(rows) - _distinct(rows - hashes[:-1])
    return int(gains.argmax()) if gains.max() >= LEAST_SHARE * len(rows) else None


def _beyond_chance(hashes: np.ndarray, trusts_counts: bool) -> np.ndarray | None:
    """Return each row's first copy. `hashes` has a line for each column, and a last one for the target."""
    rows = hashes.sum(axis=0)
    if not len(rows) / MOST_COPIES <= _distinct(rows) <= (1 - LEAST_SHARE) * len(rows):
        return None
    sets = pd.factorize(rows)[0]
    if np.count_nonzero((sizes := np.bincount(sets)) > 1) < LEAST_SETS:
        return None
    begins, order = np.cumsum(sizes) - sizes, np.argsort(sets, kind="stable")
    if _lack_near_misses(hashes[:, order[begins]], sizes > 1):
        runs = np.where(sizes > max(MOST_COPIES, _LARGEST_SET * len(sets)), 1, sizes)
    elif trusts_counts and (copies := _unlikely_count(sizes)):
        # A row that comes six times in a tripled table was there twice by nature.
        runs = np.full(len(sizes), copies)
    else:
        return None
    sorted_sets, first = sets[order], np.empty(len(sets), dtype=int)
    rank = np.arange(len(sets)) - begins[sorted_sets]
    first[order] = order[np.arange(len(sets)) - rank % runs[sorted_sets]]
    return first


def _lack_near_misses(distinct: np.ndarray, repeated: np.ndarray) -> bool:
    """Tell whether the repeats are too many for the rows that differ in just one column.

    Where chance makes rows equal, it also makes them equal but for one column, or but for the target, at the
    odds of two rows differing in that column. This holds however the other columns depend on each other.
    """
    rows, near = distinct.sum(axis=0), np.zeros(len(repeated), dtype=bool)
    for column, cells in reversed(list(enumerate(distinct))):
        if misses := len(rows) - _distinct(without := rows - cells):
            chance = min(
                _match_chance(cells), _MOST_TARGET_CHANCE if column == len(distinct) - 1 else _MOST_CHANCE
            )
            if np.count_nonzero(repeated) < _BEYOND_CHANCE * misses * chance / (1 - chance):
                return False
            near |= pd.Series(without).duplicated(keep=False).to_numpy()
            if near[repeated].mean() > 0.5:
                return False
    return True


def _unlikely_count(sizes: np.ndarray) -> int:
    """Return a number of copies that is too common for independent draws, or else 0.

    Whatever the rows are drawn from, their counts are a mixture of Poisson counts. So if f(k) rows come k
    times, k f(k)² is at most (k + 1) f(k - 1) f(k + 1).
    """
    f = np.bincount(sizes, minlength=MOST_COPIES + 2)[: MOST_COPIES + 2].astype(float)
    k, low, high = np.arange(2, MOST_COPIES + 1), np.maximum(f - 3 * f**0.5, 0), f + 3 * f**0.5 + 3
    unlikely = k * low[k] ** 2 > _BEYOND_CHANCE * (k + 1) * high[k - 1] * high[k + 1]
    unlikely &= k * f[k] >= 2 * LEAST_SHARE * sizes.sum()
    return int(k[(f[k] * unlikely).argmax()]) if unlikely.any() else 0


def _match_chance(column: np.ndarray) -> float:
    """Return the chance that two rows agree in a column."""
    counts = np.unique(column, return_counts=True)[1]
    return float(counts @ (counts - 1) / max(1, len(column) * (len(column) - 1)))


def _distinct(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes, axis=-1)
    return 1 + np.count_nonzero(ordered[..., 1:] != ordered[..., :-1], axis=-1)


def _hashes(values: np.ndarray, target: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """Return a line of hashes for each run of columns from one of `starts`, and one for the target."""
    hashes, step = np.empty((len(starts) + 1, len(values)), np.uint64), _CELLS_AT_ONCE // values.shape[1] + 1
    factors = np.random.default_rng(0).integers(2**63, size=values.shape[1] + 1, dtype=np.uint64) | np.uint64(1)
    for first in range(0, len(values), step):
        cells = _mixed(values[first : first + step], factors[:-1])
        sums = cells if len(starts) == values.shape[1] else np.add.reduceat(cells, starts, axis=1)
        hashes[:-1, first : first + step] = sums.T
    hashes[-1] = _mixed(target, factors[-1:])
    return hashes


def _mixed(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    bits = np.add(values, 0.0, dtype=float).view(np.uint64)  # Adding zero takes the sign from -0.0.
    bits ^= bits >> np.uint64(32)
    bits *= factors
    return bits
