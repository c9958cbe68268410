"""Small boosted trees scored without descending them, after QuickScorer (Lucchese et al., 2015).

A tree's leaves are bits, from left to right. Each split whose test says right strikes out the leaves on its
left, and the first leaf that remains is the one that a descent would reach. There is no branch to mispredict.
"""

import numpy as np

from game.fitted.booster_text import BoostedTrees

MOST_LEAVES = 64
_ROWS_AT_ONCE, _CELLS_AT_ONCE = 256, 100_000


class _Tests:
    """These are the distinct tests of all splits."""

    def __init__(self, trees: BoostedTrees) -> None:
        on_number = trees.set_numbers < 0
        # Each column comes twice: with NaN as the least number, and as the greatest.
        columns = 2 * trees.columns + ~trees.nan_goes_left
        distinct, places = np.unique(
            (columns + 1j * np.minimum(trees.thresholds, 1e308))[on_number], return_inverse=True
        )
        self._columns, self._thresholds = distinct.real.astype(int), distinct.imag[:, None].copy()
        self.of_splits = len(distinct) + trees.set_numbers
        self.of_splits[on_number] = places
        self.count = len(distinct) + len(trees.sets)
        self._set_columns = 2 * np.array([column for column, _ in trees.sets], dtype=int) + 1
        self._lengths = np.array([len(goes_left) for _, goes_left in trees.sets], dtype=int)[:, None]
        self._starts = np.cumsum(self._lengths + 1, axis=0) - self._lengths - 1
        self._outside = np.concatenate([[], *(part for _, own in trees.sets for part in (~own, [1]))]) > 0

    def go_right(self, values: np.ndarray) -> np.ndarray:
        """Return whether each test (a row) sends each row of `values` (a column) to the right."""
        both = np.empty((2 * values.shape[1], len(values)))
        np.fmax(values.T, -np.inf, out=both[::2])
        np.fmin(values.T, np.inf, out=both[1::2])
        answers = np.empty((self.count, len(values)), dtype=bool)
        numbers, step = answers[: len(self._columns)], _CELLS_AT_ONCE // len(values)
        for first in range(0, len(numbers), step):
            part = slice(first, first + step)
            np.greater(both.take(self._columns[part], axis=0), self._thresholds[part], out=numbers[part])
        if len(self._set_columns):
            codes = np.minimum(both.take(self._set_columns, axis=0), self._lengths).astype(np.intp)
            answers[len(numbers) :] = self._outside.take(codes + self._starts)
        return answers


class LeafMasks:
    def __init__(self, trees: BoostedTrees) -> None:
        self._tests, self._outputs = _Tests(trees), trees.outputs
        count, slots = len(trees.sizes), max(1, trees.sizes.max() - 1)
        has_split = np.arange(slots) < trees.sizes[:, None] - 1
        has_leaf = np.arange(slots + 1) < trees.sizes[:, None]
        # A tree's row holds its splits, its leaves, and an extra place for the splits that it lacks.
        links = np.full((count, slots, 2), 2 * slots + 1)
        links[has_split] = np.where(trees.links < 0, slots + ~trees.links, trees.links)
        firsts, on_left = _layout(links)
        one = np.uint64(1)
        masks = ((one << on_left.astype(np.uint64)) - one) << firsts[:, :slots].astype(np.uint64)
        self._masks = masks.T[:, :, None].astype(np.min_scalar_type(2 ** (int(slots) + 1) - 1), order="C")
        self._asked = np.zeros((slots, count), dtype=np.intp)
        self._asked.T[has_split] = self._tests.of_splits
        values = np.zeros((count, slots + 1))
        values[np.nonzero(has_leaf)[0], firsts[:, slots:-1][has_leaf]] = trees.leaf_values
        self._values, self._starts = values.ravel(), (slots + 1) * np.arange(count)[:, None] - 1

    def scores(self, values: np.ndarray) -> np.ndarray:
        scores = np.empty((len(values), self._outputs))
        for first in range(0, len(values), _ROWS_AT_ONCE):
            part = slice(first, first + _ROWS_AT_ONCE)
            scores[part] = self.by_round(values[part]).sum(axis=0).T
        return scores

    def by_round(self, values: np.ndarray) -> np.ndarray:
        """Return the values of the leaves reached: by round of boosting, output and row."""
        struck = np.zeros((len(self._starts), len(values)), dtype=self._masks.dtype)
        go_right, step = self._tests.go_right(values), max(1, _CELLS_AT_ONCE // struck.size)
        for first in range(0, len(self._asked) if len(go_right) else 0, step):
            own = go_right.take(self._asked[first : first + step], axis=0) * self._masks[first : first + step]
            struck |= np.bitwise_or.reduce(own, axis=0) if step > 1 else own[0]
        reached = self._values.take(np.bitwise_count(struck ^ (struck + 1)) + self._starts)
        return reached.reshape(-1, self._outputs, len(values))


def _layout(links: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return how many leaves lie before each split and leaf, and how many on each split's left."""
    count, slots, _ = links.shape
    trees, (left, right) = np.arange(count), links.T
    sizes = np.zeros((count, 2 * slots + 2), dtype=int)
    sizes[:, slots:-1], firsts = 1, np.zeros_like(sizes)
    for split in reversed(range(slots)):
        sizes[:, split] = sizes[trees, left[split]] + sizes[trees, right[split]]
    on_left = sizes[trees, left].T
    for split in range(slots):
        firsts[trees, left[split]] = firsts[:, split]
        firsts[trees, right[split]] = firsts[:, split] + on_left[:, split]
    return firsts, on_left
