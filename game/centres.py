"""Microaggregation: for privacy, a model stores the centres of small clusters of rows in place of the rows."""

from dataclasses import dataclass

import numpy as np

from game.anonymity import LEAST_ROWS, row_hashes
from game.dataset import Dataset

_SMALL_GROUP = 10
"""If the user's groups have at most this many rows on average, a group counts as one row in a cluster.

Such a group is probably one individual's rows, and a stored centre has to hide several individuals.
"""


@dataclass(frozen=True, eq=False)
class Clusters:
    """A partition of points into clusters of five to nine distinct points each."""

    members: np.ndarray
    """The indices of the points, listed cluster by cluster. `starts` says where each cluster begins."""
    starts: np.ndarray
    weights: np.ndarray
    """Each cluster's total row weight, which includes the duplicates of its points."""

    def __len__(self) -> int:
        return len(self.starts)

    def centres(
        self, values: np.ndarray, rng: np.random.Generator, weights: np.ndarray | None = None
    ) -> np.ndarray:
        """Return each cluster's randomly weighted mean of `values`, which has an entry for each point.

        The random weights are discarded, so that the centres of overlapping clusters cannot be solved for the
        rows.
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
    """Partition `points`, one for each row of `data`, into small clusters of similar points.

    No cluster mixes `strata`, such as classes. A stratum with too few distinct points gets no cluster.
    """
    if strata is None:
        strata = np.zeros(len(data), dtype=int)
    places = np.arange(len(data))
    weights = data.row_weights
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
    """Return about how many cluster centres replace a table of `rows` rows."""
    return max(1, round(rows / LEAST_ROWS))


def clustering_cost(rows: int, width: int) -> float:
    """Return the rough seconds that `clusters_of` takes."""
    return 0.001 + rows * np.log2(2 + rows / LEAST_ROWS) * (2e-7 + 1.5e-8 * width)


def _merged(places: np.ndarray, weights: np.ndarray, keys: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """Merge the rows that have equal keys; return the first index and the total weight of each merged set."""
    _, firsts, kinds = np.unique(row_hashes(keys), return_index=True, return_inverse=True)
    return places[firsts], np.bincount(kinds, weights)


def _bisected(
    points: np.ndarray, starts: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Split clusters in two along their principal axes, until each has fewer than ten points.

    `starts` says where each initial cluster begins in `points`. Return the points' new order, and where each
    final cluster begins in it.
    """
    order = np.arange(len(points))
    while True:
        sizes = np.diff(starts, append=len(points))
        if (sizes < 2 * LEAST_ROWS).all():
            return order, starts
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
