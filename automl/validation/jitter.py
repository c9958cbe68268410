"""Finds near-duplicates: rows that are copies of each other with a little noise added to their numbers."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from automl.validation.keys import explained_by_keys
from automl.validation.repeats import LEAST_SETS, LEAST_SHARE, MOST_COPIES
from game.dataset import Dataset

_WIDEST = 0.04
"""The largest typical difference between two rows' numbers for them to be duplicates, relative to the scale."""
_ISOLATION = 3
"""A row's duplicates must be this many times closer to it than its next nearest neighbour is."""
_LEAST_EXACT = 0.9
"""A column counts as free of noise if over this share of the near-duplicates are exactly equal in it."""
_MOST_COLUMNS = 48
_DIMENSIONS = 10
_SLAB_COLUMNS = 6
_PROBES = 300
_SLAB_ROWS = 4000
_SCALING_ROWS = 500


def jittered_rows(data: Dataset, stamps: np.ndarray, as_version_2: bool = False) -> np.ndarray | None:
    """Return for each row the index of its first near-duplicate, or None if rows are no closer than by chance.

    `stamps` marks the columns, such as load times, in which duplicates may differ. With `as_version_2`, close
    rows are not checked for being separate events at one place.
    """
    columns = np.flatnonzero(~stamps)
    columns = columns[:: len(columns) // _MOST_COLUMNS + 1]
    numbers = columns[data.levels[columns] == 0]
    if len(numbers) < 2 or len(data) <= MOST_COPIES + 1:
        return None
    # A random sample would seldom hold two copies of a row, but a slab of the space holds all or none.
    slab = everything = np.arange(len(data))
    if len(data) > _SLAB_ROWS:
        depth = _points(data, numbers[:: len(numbers) // _SLAB_COLUMNS + 1], everything, True)[:, 0]
        slab = np.sort(np.argpartition(np.abs(depth - np.median(depth)), _SLAB_ROWS)[:_SLAB_ROWS])
    for relative in (False, True):
        if found := _reach(_points(data, columns, slab, relative), data.values[np.ix_(slab, numbers)]):
            if not as_version_2 and _share_only_a_place(data, columns, slab, relative, *found):
                return None
            return _first_within(_points(data, columns, everything, relative), *found)
    return None


def _share_only_a_place(
    data: Dataset, columns: np.ndarray, rows: np.ndarray, relative: bool, radius: float, most: int
) -> bool:
    """Return whether rows with close numbers, such as coordinates, agree in other columns only by chance."""
    first = _first_within(_points(data, columns, rows, relative), radius, most)
    is_copy = first != np.arange(len(rows))
    cells = np.nan_to_num(np.column_stack([data.values[np.ix_(rows, columns)], data.target[rows]]), nan=-1)
    is_exact = (cells[is_copy] == cells[first[is_copy]]).mean(axis=0) > _LEAST_EXACT
    if not is_exact.any() or is_exact[:-1].all():
        return False
    noisy = columns[~is_exact[:-1]]
    blind = replace(data, target=np.zeros_like(data.target)) if is_exact[-1] else data
    places = _first_within(_points(blind, noisy, rows, relative), radius, MOST_COPIES)
    return explained_by_keys(np.vstack([places, cells[:, is_exact].T]))


def _first_within(points: np.ndarray, radius: float, most: int) -> np.ndarray:
    """Return for each point the index of the first point in its cluster of neighbours within `radius`."""
    tree = KDTree(points, balanced_tree=False)
    first = np.empty(len(points), dtype=int)
    for rows in np.array_split(tree.indices, len(points) // _SLAB_ROWS + 1):
        first[rows] = tree.query(points[rows], 2 * most, distance_upper_bound=radius)[1].min(axis=1)
    # One step to the first neighbour, and one more from there: no chain of neighbours can become a group.
    return first[first]


def _reach(points: np.ndarray, numbers: np.ndarray) -> tuple[float, int] | None:
    """Return the distance within which rows are near-duplicates and the most duplicates of a row, or None.

    Duplicates form tight clusters with empty space around them. Chance leaves no such space: where some rows
    are close, more are a little less close.
    """
    probes = np.random.default_rng(0).permutation(len(points))[:_PROBES]
    horizon = 6 * _WIDEST
    tree = KDTree(points, balanced_tree=False)
    distances, near = tree.query(points[probes], MOST_COPIES + 2, distance_upper_bound=horizon)
    distances = np.minimum(distances[:, 1:], horizon)
    nearest = distances[:, 0]
    ends = (distances[:, 1:] >= _ISOLATION * distances[:, :-1]) & (distances[:, :-1] < 1.5 * _WIDEST)
    isolated = np.flatnonzero(ends.any(axis=1) & (nearest > 0))
    if len(isolated) < max(2 * LEAST_SETS, 2 * LEAST_SHARE * len(probes)):
        return None
    last = ends.shape[1] - 1 - ends[isolated, ::-1].argmax(axis=1)
    usual = float(np.median(distances[isolated, last]))
    crowded = int(np.count_nonzero((nearest > 0) & (nearest < 2 * usual))) - len(isolated)
    less_close = np.count_nonzero((nearest >= 2 * usual) & (nearest < 6 * usual))
    if usual > _WIDEST or max(crowded, 0) + 5 * less_close > len(isolated):
        return None
    # Rows that differ in a column or two only are neighbours by nature: noise reaches most numbers.
    changed = np.count_nonzero(np.abs(numbers[probes[isolated]] - numbers[near[isolated, 1]]) > 0, axis=1)
    return (2.5 * usual, int(last.max()) + 2) if np.median(changed) >= max(2, numbers.shape[1] / 4) else None


def _points(data: Dataset, columns: np.ndarray, rows: np.ndarray, relative: bool) -> np.ndarray:
    """Return a random projection of the rows to a few dimensions, for finding near-duplicates by distance.

    A distance is about the typical difference between two rows' numbers, in units of each column's spread, or
    of its magnitude if `relative`. The target counts as a column. Rows with other categories, or other missing
    values, are far apart.
    """

    def cells(rows: np.ndarray) -> np.ndarray:
        return np.column_stack([data.values[np.ix_(rows, columns)], data.target[rows]])

    sample = np.ma.masked_invalid(cells(np.arange(0, len(data), len(data) // _SCALING_ROWS + 1)))
    centres = sample.mean(axis=0).filled(0)
    spreads = sample.std(axis=0).filled(0)
    scales = np.hypot(spreads, centres * (relative & (sample.filled(0) % 1).any(axis=0)))
    is_number = np.append(data.levels[columns], data.classes) == 0
    scales = np.where(is_number & (scales > 0), scales * np.sqrt(is_number.sum()), 1)
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(len(scales), len(scales))))[0][:, :_DIMENSIONS]
    axes *= np.sqrt(len(scales) / axes.shape[1])
    blocks = ((cells(some) - centres) / scales for some in np.array_split(rows, len(rows) // _SLAB_ROWS + 1))
    return np.concatenate([np.where(np.isnan(block), 5, block) @ axes for block in blocks])
