"""Rows that repeat exactly, or in all but one column, more often than chance explains."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from automl.tables.text.parts import SCORE, TOPIC
from automl.validation.keys import are_events, explained_by_keys, match_chance
from game.dataset import Dataset

LEAST_SHARE, LEAST_SETS = 0.01, 5
"""Fewer copies than this hardly move a loss."""
MOST_COPIES = 20
"""Rows that come more often than this on average repeat by nature."""
_LARGEST_SET = 0.05
_BEYOND_CHANCE, _ALONE = 4, 4
_LEAST_DISTINCT, _LEAST_AGREEMENT = 30, 0.9
_MOST_COMMONNESS = 0.7
"""The chance that a repeated row has commoner values than a single one. For copies it is about a half."""
_MOST_CHANCE, _MOST_TARGET_CHANCE = 0.85, 0.98
"""So that a near miss or two in a column that is nearly constant cannot explain any number of repeats."""
_SCREENED_ROWS, _SCREENED_COLUMNS, _COMPARED_COLUMNS = 4000, 12, 48
_HASHED_COLUMNS, _CELLS_AT_ONCE = 200, 30_000


def repeated_rows(data: Dataset, stamps: np.ndarray, as_version_2: bool = False) -> np.ndarray | None:
    """Return the position of the first copy of each row, or None if chance explains the repeats.

    `stamps` marks the columns, such as load times, in which copies may differ all at once. With `as_version_2`,
    repeats are not checked for the keys that would explain them.
    """
    is_stamped = bool(stamps.any())
    fields = _fields(data, ~stamps) + [np.flatnonzero(stamps)] * is_stamped
    for keys in _half_hashes(data, ~stamps):
        if len(data) - _distinct(keys) < max(LEAST_SETS, LEAST_SHARE * len(data)):
            continue
        # This sample holds all copies of a row or none.
        rows = np.flatnonzero(keys <= np.sort(keys)[:_SCREENED_ROWS][-1])
        is_whole = len(rows) == len(data)
        # A sample lacks the rows that agree with its own in all but the target, so it cannot show a key.
        checks_keys = is_whole and not as_version_2
        found = _first_copies(_hashes(data.values[rows], data.target[rows], fields), is_stamped, checks_keys)
        if is_whole:
            return found
        if found is None:
            continue
        half_suffices = np.array_equal(found, first_equal(keys[rows]))
        if half_suffices and as_version_2:
            return first_equal(keys)  # This half alone tells the rows apart.
        hashes = _hashes(data.values, data.target, fields)
        found = _first_copies(hashes, is_stamped, not as_version_2)
        # Some copies may differ in a second column. Half of the columns then still tell the sets apart.
        if found is None and half_suffices and _are_copies(first_equal(keys), hashes, is_stamped):
            return first_equal(keys)
        return found
    return None


def _are_copies(first: np.ndarray, hashes: np.ndarray, is_stamped: bool) -> bool:
    """Tell whether sets of rows that agree in most columns are more than events that share a key."""
    if is_stamped:
        hashes = np.delete(hashes, -2, axis=0)
    copies = np.flatnonzero(first != np.arange(len(first)))
    agree = (hashes[:, copies] == hashes[:, first[copies]]).mean(axis=1) >= _LEAST_AGREEMENT
    if np.count_nonzero(~agree) > 1 or any(are_events(first, cells) for cells in hashes[~agree]):
        return False
    return not explained_by_keys(hashes[agree])


def row_hashes(data: Dataset) -> np.ndarray:
    """Return a hash of each row's target and cells. A text's topics and scores depend on other rows too."""
    columns = np.flatnonzero([not each.part.startswith((TOPIC, SCORE)) for each in data.columns])
    columns = columns[:: len(columns) // _HASHED_COLUMNS + 1] if len(columns) else np.arange(1)
    return _hashes(data.values, data.target, [columns]).sum(axis=0)


def first_equal(keys: np.ndarray) -> np.ndarray:
    """Return, for each row, the position of the first with the same key."""
    _, first, inverse = np.unique(keys, return_index=True, return_inverse=True)
    return first[inverse]


def _first_copies(hashes: np.ndarray, is_stamped: bool, checks_keys: bool) -> np.ndarray | None:
    """Return each row's first copy. The last line of `hashes` is the target's, after that of any stamps."""
    exact = _beyond_chance(hashes, True, checks_keys)
    rows, places = (np.arange(hashes.shape[1]),) * 2 if exact is None else np.unique(exact, return_inverse=True)
    hashes = hashes if exact is None else hashes[:, rows]
    if not (differing := _differing(hashes, is_stamped)):
        return exact
    attempts = [differing]
    if checks_keys and is_stamped and len(differing) > 1:
        # If that column is a real input, copies may still differ in their stamps alone.
        attempts.append(differing[1:])
    for lines in attempts:
        # Without a coarse column, the rows of a designed experiment come equally often too.
        is_fine = match_chance(hashes[lines].sum(axis=0)) < LEAST_SHARE
        loose = _beyond_chance(np.delete(hashes, lines, axis=0), is_fine, checks_keys)
        if loose is None:
            continue
        only_stamps_differ = is_stamped and len(lines) == 1
        if only_stamps_differ or not checks_keys or not are_events(loose, hashes[lines[0]]):
            return rows[loose][places]
    return exact


def _differing(hashes: np.ndarray, is_stamped: bool) -> list[int]:
    """Return the lines without which many rows become equal: the stamps, a column such as a batch, or both."""
    lines = [len(hashes) - 2] * is_stamped
    rows, inputs = hashes.sum(axis=0), hashes[: -1 - len(lines)]
    bare = rows - hashes[lines].sum(axis=0)
    by_stamps = _distinct(rows) - (left := _distinct(bare))
    if len(inputs) > 2 and by_stamps < left:
        gains = left - _distinct(bare - inputs)
        # A real input is not alone: rows that are close by nature differ in other columns too.
        if gains.max() >= _ALONE * max(by_stamps, gains.sum() - gains.max(), 1):
            lines, by_stamps = [int(gains.argmax()), *lines], gains.max()
    return lines if by_stamps >= LEAST_SHARE * len(rows) else []


def half_equal(data: Dataset, other: Dataset, stamps: np.ndarray) -> np.ndarray:
    """Return the rows that agree with a row of `other` in the target and in one half of the columns."""
    halves = zip(_half_hashes(data, ~stamps), _half_hashes(other, ~stamps), strict=True)
    return np.flatnonzero(np.any([np.isin(own, theirs) for own, theirs in halves], axis=0))


def _fields(data: Dataset, among: np.ndarray) -> list[np.ndarray]:
    """Return the encoded columns of each of the user's columns, of those that are marked."""
    runs = groupby(np.flatnonzero(among), lambda position: data.columns[position].place or (position,))
    return [np.array(list(run)) for _, run in runs]


def _half_hashes(data: Dataset, among: np.ndarray) -> Iterator[np.ndarray]:
    """Yield a hash of each row for each half of the marked columns. Copies agree in one of them at least."""
    fields = _fields(data, among)
    for half in filter(None, (fields[: len(fields) // 2], fields[len(fields) // 2 :])):
        columns = np.concatenate(half)
        columns = columns[:: len(columns) // _SCREENED_COLUMNS + 1]
        yield _hashes(data.values, data.target, [columns]).sum(axis=0)


def _beyond_chance(hashes: np.ndarray, trusts_counts: bool, checks_keys: bool) -> np.ndarray | None:
    """Return each row's first copy. `hashes` has a line for each column, and a last one for the target."""
    rows = hashes.sum(axis=0)
    if not max(_LEAST_DISTINCT, len(rows) / MOST_COPIES) <= _distinct(rows) <= (1 - LEAST_SHARE) * len(rows):
        return None
    sets = pd.factorize(rows)[0]
    if np.count_nonzero((sizes := np.bincount(sets)) > 1) < LEAST_SETS:
        return None
    begins, order = np.cumsum(sizes) - sizes, np.argsort(sets, kind="stable")
    distinct, repeated = hashes[:, order[begins]], sizes > 1
    are_too_many = (
        len(hashes) > 2 and _lack_near_misses(distinct, repeated) and not _are_common(distinct, repeated)
    )
    if are_too_many and not (checks_keys and explained_by_keys(hashes)):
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
                match_chance(cells), _MOST_TARGET_CHANCE if column == len(distinct) - 1 else _MOST_CHANCE
            )
            if np.count_nonzero(repeated) < _BEYOND_CHANCE * misses * chance / (1 - chance):
                return False
            near |= pd.Series(without).duplicated(keep=False).to_numpy()
            if near[repeated].mean() > 0.5:
                return False
    return True


def _are_common(distinct: np.ndarray, repeated: np.ndarray) -> bool:
    """Tell whether the repeated rows are those with the commonest values, as chance would have it."""
    step = len(repeated) // _SCREENED_ROWS + 1
    distinct, repeated = distinct[:, ::step], repeated[::step]
    # Where a class was oversampled, only its own single rows are a fair match.
    single = ~repeated & (np.isin(distinct[-1], distinct[-1, repeated]) | (match_chance(distinct[-1]) < 0.1))
    if min(single.sum(), repeated.sum()) < LEAST_SETS:
        return False
    from scipy.stats import mannwhitneyu  # Slow to import.

    codes = (pd.factorize(cells)[0] for cells in distinct[: -1 : len(distinct) // _COMPARED_COLUMNS + 1])
    commonness = np.sum([np.log(np.bincount(each))[each] for each in codes], axis=0)
    wins, chance = mannwhitneyu(commonness[repeated], commonness[single], method="asymptotic")
    return bool(wins > _MOST_COMMONNESS * repeated.sum() * single.sum() and chance < 0.001)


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


def _distinct(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes, axis=-1)
    return 1 + np.count_nonzero(ordered[..., 1:] != ordered[..., :-1], axis=-1)


def _hashes(values: np.ndarray, target: np.ndarray, fields: list[np.ndarray]) -> np.ndarray:
    """Return a line of hashes for each set of columns, and one for the target."""
    columns, starts = np.concatenate(fields), np.cumsum([0, *map(len, fields[:-1])])
    hashes, step = np.empty((len(fields) + 1, len(values)), np.uint64), _CELLS_AT_ONCE // len(columns) + 1
    factors = np.random.default_rng(0).integers(2**63, size=len(columns) + 1, dtype=np.uint64) | np.uint64(1)
    for first in range(0, len(values), step):
        cells, lines = (
            _mixed(values[first : first + step].take(columns, axis=1), factors[:-1]).T,
            hashes[:-1, first:],
        )
        lines[:, :step] = cells[starts]
        for line in np.flatnonzero(np.diff(starts, append=len(columns)) > 1):
            lines[line, :step] = cells[starts[line] : starts[line] + len(fields[line])].sum(axis=0)
    hashes[-1] = _mixed(target, factors[-1:])
    return hashes


def _mixed(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    bits = np.add(values, 0.0, dtype=float).view(np.uint64)  # Adding zero takes the sign from -0.0.
    bits ^= bits >> np.uint64(32)
    bits *= factors
    return bits
