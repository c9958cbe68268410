"""Measuring how familiar a new table is, by its distance to the nearest known tables in meta-feature space."""

from dataclasses import dataclass

import numpy as np

NEIGHBOURS = 9


@dataclass(frozen=True)
class Readiness:
    """How close a new table is to the known tables, and so how far the knowledge base's advice can
    be trusted."""

    score: float
    """The share of known tables that are at least as far from their neighbours as the new table is; 1 is most
    familiar.
    """
    distance: float
    """The new table's mean distance to its nearest known tables."""
    fence: float
    """The distance above which a table is an outlier: Tukey's upper fence of the known tables' neighbour
    distances.
    """
    outlier: bool
    order: list[int]
    """The indices of the known tables, nearest to the new table first."""


def readiness(
    known: np.ndarray, families: np.ndarray, table: np.ndarray, weights: np.ndarray | None = None
) -> Readiness:
    """Return how familiar a new table is, by comparing its distance to its neighbours with that of the known
    tables.

    `known` and `table` hold z-scores of meta-features, and `weights` the importance of each. A known table's
    neighbours never include tables of its own family.
    """
    points = np.vstack([known, table])
    points *= np.sqrt(np.full(len(table), 1 / len(table)) if weights is None else weights)
    norms = np.square(points).sum(axis=1)
    distances = np.sqrt(np.maximum(norms[:, None] + norms[:-1] - 2 * points @ points[:-1].T, 0))
    distances[:-1][families[:, None] == families] = np.inf
    nearest = np.sort(distances, axis=1)[:, :NEIGHBOURS]
    found = np.isfinite(nearest)
    means = np.where(found, nearest, 0).sum(axis=1) / np.maximum(found.sum(axis=1), 1)
    own, distance = means[:-1], float(means[-1])
    low, high = np.quantile(own, [0.25, 0.75])
    fence = float(high + 1.5 * (high - low))
    order = np.argsort(distances[-1], kind="stable").tolist()
    return Readiness(float(np.mean(own >= distance)), distance, fence, distance > fence, order)
