"""Detects integer columns that are really categories, such as the codes of users, products or places."""

from collections.abc import Iterator

import numpy as np

from game.dataset import Dataset
from game.ranks import mean_ranks
from game.shape import MANY_LEVELS

_MOST_ROWS = 20_000
_MOST_COLUMNS = 40
_LEAST_ERRORS = 4


def has_codes(data: Dataset) -> bool:
    return next(code_places(data), None) is not None


def code_places(data: Dataset) -> Iterator[int]:
    """Yield the position of each integer column whose many repeated values behave like an unordered category.

    The sign of that is that adjacent values differ in their mean target by more than sampling noise explains.
    """
    rows = np.random.default_rng(0).permutation(len(data))[:_MOST_ROWS]
    is_whole = ~(data.values[rows[:100]] % 1 > 0).any(axis=0) & (data.levels == 0)
    target = data.target[rows] == data.prior.argmax() if data.classes else mean_ranks(data.target[rows])
    for place in np.flatnonzero(is_whole)[:_MOST_COLUMNS]:
        _, levels, counts = np.unique(data.values[rows, place], return_inverse=True, return_counts=True)
        is_repeated = counts > 1
        if is_repeated.sum() > MANY_LEVELS:
            means = np.bincount(levels, target) / counts
            squares = np.bincount(levels, np.square(target - means[levels]))
            counts, means, squares = counts[is_repeated], means[is_repeated], squares[is_repeated]
            chance = squares / counts / (counts - 1)
            excess = (np.diff(means) ** 2 - chance[1:] - chance[:-1]) / (1 / counts[1:] + 1 / counts[:-1])
            if excess.sum() > _LEAST_ERRORS * np.linalg.norm(excess):
                yield int(place)
