"""Averaged decision trees."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from game.fitted.base import form

_PATHS_AT_ONCE = 40_000


def joined_links(parts: Sequence[tuple[np.ndarray, np.ndarray, int]]) -> tuple[np.ndarray, np.ndarray]:
    """Join parts, each of roots, links and a number of leaves; return roots and links in one numbering."""
    roots, links, splits, leaves = [], [], 0, 0
    for own_roots, own_links, count in parts:
        roots.append(np.where(own_roots < 0, own_roots - leaves, own_roots + splits))
        links.append(np.where(own_links < 0, own_links - leaves, own_links + splits))
        splits, leaves = splits + len(own_links), leaves + count
    return np.concatenate(roots).astype(np.int32), np.concatenate(links).astype(np.int32)


@form("forest")
class Forest:
    """All trees' splits are in one set of arrays. A link of 0 or more is a split, and ~link is a leaf."""

    roots: np.ndarray
    columns: np.ndarray
    thresholds: np.ndarray
    links: np.ndarray
    """A row takes a split's first link if its value is at most the threshold, and otherwise the second."""
    leaves: np.ndarray
    centre: float
    spread: float
    holds_rows: bool
    """This says whether some leaf is one row's target."""

    @staticmethod
    def mean_of(forests: Sequence["Forest"], weights: np.ndarray) -> "Forest":
        """Return the forests' weighted mean as one forest. The weights sum to one."""
        roots, links = joined_links([(each.roots, each.links, len(each.leaves)) for each in forests])
        sizes, spreads = np.array([(len(each.roots), each.spread) for each in forests]).T
        factors = weights * spreads / (spread := weights @ spreads) * sizes.sum() / sizes
        return Forest(
            roots,
            np.concatenate([each.columns for each in forests]),
            np.concatenate([each.thresholds for each in forests]),
            links,
            np.concatenate(
                [each.leaves * np.float32(factor) for each, factor in zip(forests, factors, strict=True)]
            ),
            float(weights @ [each.centre for each in forests]),
            float(spread),
            any(each.holds_rows for each in forests),
        )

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
        flat = np.ascontiguousarray(values, dtype=np.float32).ravel()
        starts = np.arange(len(values)) * values.shape[1]
        total = np.zeros((len(values), self.leaves.shape[1]))
        # A few trees at a time, so that their splits stay in the processor's cache.
        step = max(1, _PATHS_AT_ONCE // len(values))
        for first in range(0, len(self.roots), step):
            roots = self.roots[first : first + step]
            reached = self._descend(flat, np.tile(starts, len(roots)), np.repeat(roots, len(values)))
            total += self.leaves[reached].reshape(len(roots), *total.shape).sum(axis=0, dtype=float)
        if total.shape[1] == 1:
            return self.centre + self.spread * total / len(self.roots)
        return total / total.sum(axis=1, keepdims=True)

    def by_tree(self, row: np.ndarray) -> np.ndarray:
        """Return what each tree of a regression forest predicts for one row."""
        reached = self._descend(row.astype(np.float32), np.zeros(len(self.roots), dtype=int), self.roots)
        return self.centre + self.spread * self.leaves[reached, 0].astype(float)

    def _descend(self, flat: np.ndarray, starts: np.ndarray, at: np.ndarray) -> np.ndarray:
        reached = at.copy()
        moving, links = np.arange(len(at)), self.links.ravel()
        while len(keep := np.flatnonzero(at >= 0)):
            if len(keep) < len(at):
                moving, starts, at = moving.take(keep), starts.take(keep), at.take(keep)
            at = at.astype(np.intp)
            at = links.take(2 * at + (flat.take(starts + self.columns.take(at)) > self.thresholds.take(at)))
            reached[moving] = at
        return ~reached
