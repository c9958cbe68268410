"""Finds duplicate rows: rows that are equal, or equal but for one column, more often than chance explains.

The functions work on hashes, in arrays with a line for each of the user's columns and a last one for the
target. "Stamps" are columns, such as load times, in which duplicates may differ.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
import pandas as pd

from automl.tables.text.parts import SCORE, TOPIC
from automl.validation.keys import are_events, explained_by_keys, match_chance
from game.dataset import Dataset

LEAST_SHARE = 0.01
"""Duplicates are ignored if they are under this share of the rows, since they would hardly bias a loss."""
LEAST_SETS = 5
"""Duplicates are ignored if fewer than this many distinct rows have any."""
MOST_COPIES = 20
"""If each distinct row occurs more often than this on average, the repeats are natural and no duplicates."""
_LARGEST_SET = 0.05
_BEYOND_CHANCE = 4
_ALONE = 4
_LEAST_DISTINCT = 30
_LEAST_AGREEMENT = 0.9
_MOST_COMMONNESS = 0.7
"""Repeats are put down to chance if a repeated row has commoner values than a single row with this probability.

For true duplicates, that probability is about a half.
"""
_MOST_CHANCE = 0.85
"""A cap on the probability that two rows agree in a column.

Without it, one or two near misses in a nearly constant column could explain away any number of repeats.
"""
_MOST_TARGET_CHANCE = 0.98
"""A cap on the probability that two rows agree in the target, as `_MOST_CHANCE` is for the other columns."""
_SCREENED_ROWS = 4000
_SCREENED_COLUMNS = 12
_COMPARED_COLUMNS = 48
_HASHED_COLUMNS = 200
_CELLS_AT_ONCE = 30_000


def repeated_rows(data: Dataset, stamps: np.ndarray, as_version_2: bool = False) -> np.ndarray | None:
    """Return for each row the index of its first duplicate, or None if chance explains the repeats.

    `stamps` marks the columns, such as load times, in which duplicates may differ all at once. With
    `as_version_2`, repeats are not checked for being distinct events that share a key.
    """
    is_stamped = bool(stamps.any())
    fields = _fields(data, ~stamps)
    if is_stamped:
        fields.append(np.flatnonzero(stamps))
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
    """Return whether rows that agree in most columns are true duplicates, and not events that share a key."""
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
    """Return each row's first duplicate, exact or but for a column or the stamps; None if there are none.

    The last line of `hashes` is the target's. If `is_stamped`, the line before it is that of the stamps.
    """
    exact = _beyond_chance(hashes, True, checks_keys)
    if exact is None:
        rows = places = np.arange(hashes.shape[1])
    else:
        rows, places = np.unique(exact, return_inverse=True)
        hashes = hashes[:, rows]
    differing = _differing(hashes, is_stamped)
    if not differing:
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
    """Return the lines of `hashes` without which many rows become equal: one column, the stamps, or both."""
    lines = [len(hashes) - 2] if is_stamped else []
    rows = hashes.sum(axis=0)
    inputs = hashes[: -1 - len(lines)]
    bare = rows - hashes[lines].sum(axis=0)
    left = _distinct(bare)
    by_stamps = _distinct(rows) - left
    if len(inputs) > 2 and by_stamps < left:
        gains = left - _distinct(bare - inputs)
        # A real input is not alone: rows that are close by nature differ in other columns too.
        if gains.max() >= _ALONE * max(by_stamps, gains.sum() - gains.max(), 1):
            lines = [int(gains.argmax()), *lines]
            by_stamps = gains.max()
    return lines if by_stamps >= LEAST_SHARE * len(rows) else []


def half_equal(data: Dataset, other: Dataset, stamps: np.ndarray) -> np.ndarray:
    """Return the rows that agree with a row of `other` in the target and in one half of the columns."""
    halves = zip(_half_hashes(data, ~stamps), _half_hashes(other, ~stamps), strict=True)
    return np.flatnonzero(np.any([np.isin(own, theirs) for own, theirs in halves], axis=0))


def _fields(data: Dataset, among: np.ndarray) -> list[np.ndarray]:
    """Return the indices of the encoded columns that `among` marks, grouped by their original column."""
    runs = groupby(np.flatnonzero(among), lambda position: data.columns[position].place or (position,))
    return [np.array(list(run)) for _, run in runs]


def _half_hashes(data: Dataset, among: np.ndarray) -> Iterator[np.ndarray]:
    """Yield row hashes for each half of the marked columns.

    Duplicates that differ in only one column agree in at least one half.
    """
    fields = _fields(data, among)
    for half in filter(None, (fields[: len(fields) // 2], fields[len(fields) // 2 :])):
        columns = np.concatenate(half)
        columns = columns[:: len(columns) // _SCREENED_COLUMNS + 1]
        yield _hashes(data.values, data.target, [columns]).sum(axis=0)


def _beyond_chance(hashes: np.ndarray, trusts_counts: bool, checks_keys: bool) -> np.ndarray | None:
    """Return each row's first exact duplicate, or None if the number of equal rows is what chance would give.

    `hashes` has a line for each column, and a last one for the target. With `trusts_counts`, it is also
    evidence if implausibly many rows occur exactly the same number of times.
    """
    rows = hashes.sum(axis=0)
    if not max(_LEAST_DISTINCT, len(rows) / MOST_COPIES) <= _distinct(rows) <= (1 - LEAST_SHARE) * len(rows):
        return None
    sets = pd.factorize(rows)[0]
    sizes = np.bincount(sets)
    if np.count_nonzero(sizes > 1) < LEAST_SETS:
        return None
    begins = np.cumsum(sizes) - sizes
    order = np.argsort(sets, kind="stable")
    distinct = hashes[:, order[begins]]
    repeated = sizes > 1
    are_too_many = (
        len(hashes) > 2 and _lack_near_misses(distinct, repeated) and not _are_common(distinct, repeated)
    )
    if are_too_many and not (checks_keys and explained_by_keys(hashes)):
        runs = np.where(sizes > max(MOST_COPIES, _LARGEST_SET * len(sets)), 1, sizes)
    else:
        copies = _unlikely_count(sizes) if trusts_counts else 0
        if not copies:
            return None
        # A row that comes six times in a tripled table was there twice by nature.
        runs = np.full(len(sizes), copies)
    sorted_sets = sets[order]
    first = np.empty(len(sets), dtype=int)
    rank = np.arange(len(sets)) - begins[sorted_sets]
    first[order] = order[np.arange(len(sets)) - rank % runs[sorted_sets]]
    return first


def _lack_near_misses(distinct: np.ndarray, repeated: np.ndarray) -> bool:
    """Return whether exact repeats are too many to be chance, given how few rows differ in just one column.

    Where chance makes rows equal, it also makes them equal but for one column, or but for the target, at the
    odds of two rows differing in that column. This holds however the other columns depend on each other.
    """
    rows = distinct.sum(axis=0)
    near = np.zeros(len(repeated), dtype=bool)
    for column, cells in reversed(list(enumerate(distinct))):
        without = rows - cells
        misses = len(rows) - _distinct(without)
        if misses:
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
    """Return whether the repeated rows have commoner values than the others, as chance repeats would."""
    step = len(repeated) // _SCREENED_ROWS + 1
    distinct = distinct[:, ::step]
    repeated = repeated[::step]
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
    """Return a number k such that too many rows occur exactly k times for independent draws, or else 0.

    Whatever the rows are drawn from, their counts are a mixture of Poisson counts. So if f(k) rows come k
    times, k f(k)² is at most (k + 1) f(k - 1) f(k + 1).
    """
    f = np.bincount(sizes, minlength=MOST_COPIES + 2)[: MOST_COPIES + 2].astype(float)
    k = np.arange(2, MOST_COPIES + 1)
    low = np.maximum(f - 3 * f**0.5, 0)
    high = f + 3 * f**0.5 + 3
    unlikely = k * low[k] ** 2 > _BEYOND_CHANCE * (k + 1) * high[k - 1] * high[k + 1]
    unlikely &= k * f[k] >= 2 * LEAST_SHARE * sizes.sum()
    return int(k[(f[k] * unlikely).argmax()]) if unlikely.any() else 0


def _distinct(hashes: np.ndarray) -> np.ndarray:
    ordered = np.sort(hashes, axis=-1)
    return 1 + np.count_nonzero(ordered[..., 1:] != ordered[..., :-1], axis=-1)


def _hashes(values: np.ndarray, target: np.ndarray, fields: list[np.ndarray]) -> np.ndarray:
    """Return row hashes, with a line for each set of columns in `fields` and a last one for the target."""
    columns = np.concatenate(fields)
    starts = np.cumsum([0, *map(len, fields[:-1])])
    hashes = np.empty((len(fields) + 1, len(values)), np.uint64)
    step = _CELLS_AT_ONCE // len(columns) + 1
    factors = np.random.default_rng(0).integers(2**63, size=len(columns) + 1, dtype=np.uint64) | np.uint64(1)
    for first in range(0, len(values), step):
        cells = _mixed(values[first : first + step].take(columns, axis=1), factors[:-1]).T
        lines = hashes[:-1, first:]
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
