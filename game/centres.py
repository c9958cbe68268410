"""Microaggregation: centres of a few alike rows, which a model stores in place of the rows."""

from dataclasses import dataclass

import numpy as np

from game.anonymity import LEAST_ROWS, row_hashes
from game.dataset import Dataset

_SMALL_GROUP = 10
"""Groups of up to this mean size are taken for one individual's rows, or for near copies of one row."""


@dataclass(frozen=True, eq=False)
class Clusters:
    """These clusters are disjoint, and have five to nine distinct points each."""

    members: np.ndarray
    """These are the points' places, one cluster after another."""
    starts: np.ndarray
    weights: np.ndarray
    """This is each cluster's summed weight, with that of its members' copies."""

    def __len__(self) -> int:
        return len(self.starts)

    def centres(
        self, values: np.ndarray, rng: np.random.Generator, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each cluster's mean of an array with an entry per point, under a random weight for each cell.

        Those weights are thrown away, so centres of overlapping clusters cannot be solved for the rows.
        """
        own = values[self.members]
        shares = rng.standard_exponential(own.shape) + 0.05
        if weights is not None:
            shares *= weights[self.members]
        means = np.add.reduceat(shares * own, self.starts) / np.add.reduceat(shares, self.starts)
        return means.astype(np.result_type(values, np.float32))


def clusters_of(
    points: np.ndarray, data: Dataset, rng: np.random.Generator, strata: np.ndarray | None = None
) -> Clusters:
    """Cluster `points`, which has one for each row of `data`. Too few distinct points give no cluster.

    No cluster mixes `strata`, such as classes.
    """
    if strata is None:
        strata = np.zeros(len(data), dtype=int)
    places, weights = np.arange(len(data)), data.row_weights
    if data.groups is not None and len(np.unique(data.groups)) * _SMALL_GROUP >= len(data):
        places, weights = _merged(places, weights, [data.groups, strata])
    places, weights = _merged(places, weights, [*points[places].T, strata[places]])
    kept = np.flatnonzero(np.bincount(strata[places])[strata[places]] >= LEAST_ROWS)
    if not len(kept):
        return Clusters(kept, kept, np.zeros(0))
    kept = kept[np.argsort(strata[places[kept]], kind="stable")]
    starts = np.unique(strata[places[kept]], return_index=True)[1]
    order, starts = _bisected(points[places[kept]], starts, rng)
    return Clusters(places[kept[order]], starts, np.add.reduceat(weights[kept[order]], starts))


def centres_for(rows: int) -> int:
    """Return how many centres stand for so many rows."""
    return max(1, round(rows / LEAST_ROWS))


def clustering_cost(rows: int, width: int) -> float:
    """Return the rough seconds that `clusters_of` takes."""
    return 0.001 + rows * np.log2(2 + rows / LEAST_ROWS) * (2e-7 + 1.5e-8 * width)


def _merged(places: np.ndarray, weights: np.ndarray, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Return the first of the places that share their keys, and their summed weights."""
    _, firsts, kinds = np.unique(row_hashes(keys), return_index=True, return_inverse=True)
    return places[firsts], np.bincount(kinds, weights)


def _bisected(
    points: np.ndarray, starts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Halve each run of points along its principal axis until all are small; return order and starts."""
    order = np.arange(len(points))
    while ((sizes := np.diff(starts, append=len(points))) >= 2 * LEAST_ROWS).any():
        run = np.repeat(np.arange(len(starts)), sizes)
        centred = points[order].astype(np.float32)
        centred -= (np.add.reduceat(centred, starts) / sizes[:, None].astype(np.float32))[run]
        along = rng.standard_normal(len(points), np.float32)
        for _ in range(3):  # Power iteration, for all runs at once.
            axes = np.add.reduceat(centred * along[:, None], starts)
            axes /= np.abs(axes).max(axis=1, keepdims=True) + 1e-30
            along = np.einsum("ij,ij->i", centred, axes[run])
        order = order[np.lexsort((along, run))]
        starts = np.union1d(starts, starts + sizes // (2 * LEAST_ROWS) * LEAST_ROWS)
    return order, starts
