"""How familiar a table is: its mean distance to the nearest known ones, beside those tables' own."""

from dataclasses import dataclass

import numpy as np

NEIGHBOURS = 9


@dataclass(frozen=True)
class Readiness:
    score: float
    """This share of known tables lies at least as far from its own neighbours; 1 is most familiar."""
    distance: float
    fence: float
    """This is Tukey's upper fence of the known tables' own distances."""
    outlier: bool
    order: list[int]
    """These are the known tables, nearest first."""


def readiness(
    known: np.ndarray, families: np.ndarray, table: np.ndarray, weights: np.ndarray | None = None
) -> Readiness:
    """Return how familiar a table is.

    `known` and `table` are z-scores, which `weights` weigh. No table is compared with its own family.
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
