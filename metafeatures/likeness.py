"""Weighting the known tables by their similarity to a new table."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metafeatures.experience import Experience, loss_of
from metafeatures.portfolio import greedy_order

_WIDTHS = np.array([1.5, 0.65, 1.9, 1.7, 1.1, 0.45])
"""The bandwidths of the Gaussian kernel that measures similarity between tables, one for each coordinate of
`_place`.

Each is one or two standard deviations of that coordinate among the known tables.
"""
_OTHER_TASKS = 0.3
"""The factor on the weight of a known table whose kind of task differs from the new table's."""
_LEAST_WEIGHT = 0.003
"""The similarity that is added for every known table, however distant, where the nearest one has 1."""
_MOST_TABLES = 120
"""The largest number of known tables that get a weight."""


def _place(metafeatures: Mapping[str, float], rows: int, has_codes: bool) -> list[float]:
    """Return the coordinates in which tables are compared.

    They are the log of the rows, the share of categorical columns, the log of the columns, how well the best
    cheap learner predicts, how far a linear model falls short of it, and `has_codes`.
    """
    least = min(own for name, own in metafeatures.items() if name.startswith("landmark") and "less" not in name)
    return [
        np.log(max(rows, 1)),
        metafeatures["categorical_columns"] / max(1, metafeatures["columns"]),
        metafeatures["log_columns"],
        np.log(0.05 - min(least, 0)),
        np.arcsinh(10 * (metafeatures["landmark_linear"] - least)),
        has_codes,
    ]


@dataclass(frozen=True, eq=False)
class Alike:
    """The known tables that are most similar to a new table, each with a weight. The weights sum to one."""

    tables: tuple[Experience, ...]
    similarity: np.ndarray
    pool: tuple[str, ...]

    @staticmethod
    def among(
        tables: Sequence[Experience],
        pool: tuple[str, ...],
        metafeatures: Mapping[str, float],
        rows: int,
        has_codes: bool,
    ) -> "Alike":
        """Weight the known tables by similarity to a new one. Tables of another task, or of a large family,
        count for less.
        """
        known = np.array([_place(each.metafeatures, each.rows, each.has_codes) for each in tables])
        own = np.clip(_place(metafeatures, rows, has_codes), known.min(axis=0), known.max(axis=0))
        distances = np.square((known - own) / _WIDTHS).sum(axis=1)
        similarity = _LEAST_WEIGHT + np.exp((distances.min() - distances) / 2)
        task = loss_of(metafeatures).kind
        families = Counter(each.family for each in tables)
        similarity *= [
            (1 if each.kind == task else _OTHER_TASKS) / families[each.family] ** 0.5 for each in tables
        ]
        kept = np.argsort(-similarity, kind="stable")[:_MOST_TABLES]
        return Alike(tuple(tables[each] for each in kept), similarity[kept] / similarity[kept].sum(), pool)

    def portfolio(self, allows: Callable[[str], bool]) -> list[str]:
        """Return the templates to try first on the new table, best first, among those that `allows` accepts."""
        products = np.array([each.products for each in self.tables])
        seconds = np.array([each.seconds for each in self.tables])
        order = greedy_order(
            products, seconds.astype(float), self.similarity, lambda place: allows(self.pool[place])
        )
        return [self.pool[place] for place in order]

    @property
    def payoffs(self) -> dict[str, float]:
        """The expected relative drop in a booster's loss from evolved features, by kind of expression."""
        tried = [
            (similarity, each.payoffs) for similarity, each in zip(self.similarity, self.tables, strict=True)
        ]
        total = sum(similarity for similarity, own in tried if own is not None)
        expected: dict[str, float] = {}
        for similarity, own in tried:
            for kind, payoff in (own or {}).items():
                expected[kind] = expected.get(kind, 0) + float(similarity / total * payoff)
        return expected
