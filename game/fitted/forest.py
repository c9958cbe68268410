"""Averaged decision trees."""

from dataclasses import replace
from functools import cached_property

import numpy as np

from game.fitted.base import form
from game.program.numpy_backend import leaves_reached
from game.program.operations import LARGE_BLOCK, in_blocks, tree_sums
from game.program.trees import Trees


@form("forest")
class Forest:
    """An average of decision trees, whose nodes are all stored in one set of arrays.

    `roots` and `links` refer to nodes: a value of 0 or more is the index of a split, and a negative value v is
    the leaf `~v`.
    """

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    links: np.ndarray
    """The two children of each split.

    A row goes to the first if its value is at most the threshold, and otherwise to the second.
    """
    leaves: np.ndarray
    centre: float
    spread: float
    holds_rows: bool
    """Whether some leaf reveals the target of a single training row."""

    @cached_property
    def _trees(self) -> Trees:
        return Trees(self.roots, self.columns, self.thresholds, self.links, self.leaves, self.leaves.shape[1])

    def first(self, count: int) -> "Forest":
        """Return the forest of the first `count` trees alone."""
        splits, leaves = np.zeros(len(self.links), dtype=bool), np.zeros(len(self.leaves), dtype=bool)
        at = self.roots[:count]
        while len(at):
            leaves[~at[at < 0]] = splits[at[at >= 0]] = True
            at = self.links[at[at >= 0]].ravel()
        # A leaf's link is negative, so it counts from the end.
        renumbered = np.append(np.cumsum(splits) - 1, -np.cumsum(leaves)[::-1]).astype(np.int32)
        return replace(
            self,
            roots=renumbered[self.roots[:count]],
            columns=self.columns[splits],
            thresholds=self.thresholds[splits],
            links=renumbered[self.links[splits]],
            leaves=self.leaves[leaves],
        )

    def predict(self, values: np.ndarray) -> np.ndarray:
        def sums(rows: np.ndarray) -> np.ndarray:
            return tree_sums(rows.astype(np.float32, copy=False), self._trees)

        total = in_blocks(sums, values, values.shape[1], LARGE_BLOCK)
        if total.shape[1] == 1:
            return self.centre + self.spread * total / len(self.roots)
        return total / total.sum(axis=1, keepdims=True)

    def by_tree(self, row: np.ndarray) -> np.ndarray:
        """Return what each tree of a regression forest predicts for one row."""
        reached = leaves_reached(row[None].astype(np.float32), self._trees, self.roots)[:, 0]
        return self.centre + self.spread * self.leaves[reached, 0].astype(float)
