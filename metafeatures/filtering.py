"""Dropping correlated meta-features, and standardising the rest so that tables can be compared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

MOST_CORRELATION = 0.85
_MOST_SCORE = 8.0


def _tamed(values: np.ndarray) -> np.ndarray:
    """Return the arcsinh of the values. Sums and kurtoses vary so widely that one table would otherwise set
    their spread.
    """
    return np.arcsinh(values)


@dataclass(frozen=True, eq=False)
class Filter:
    """The names of the meta-features that are kept, with the mean and standard deviation of each
    one's arcsinh."""

    names: tuple[str, ...]
    centre: np.ndarray
    spread: np.ndarray

    @staticmethod
    def fitted(tables: Sequence[Mapping[str, float]]) -> "Filter":
        """Return a filter that keeps each meta-feature that varies and is not strongly correlated with one
        already kept.
        """
        names = list(tables[0])
        values = _tamed(np.array([[table[name] for name in names] for table in tables]))
        centre, spread = values.mean(axis=0), values.std(axis=0)
        scores = (values - centre) / np.maximum(spread, 1e-9)
        correlations = np.abs(scores.T @ scores) / len(tables)
        kept: list[int] = []
        for position in np.flatnonzero(spread > 1e-9).tolist():
            if (correlations[position, kept] <= MOST_CORRELATION).all():
                kept.append(position)
        kept = kept or [0]
        return Filter(tuple(names[each] for each in kept), centre[kept], np.maximum(spread[kept], 1e-9))

    def scores(self, table: Mapping[str, float]) -> np.ndarray:
        """Return the z-scores of a table's kept meta-features, clipped so that one extreme value cannot
        dominate distances.
        """
        values = _tamed(np.array([table[name] for name in self.names]))
        return np.clip((values - self.centre) / self.spread, -_MOST_SCORE, _MOST_SCORE)
