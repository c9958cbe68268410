"""How much say each known table has about a new one: the more, the more alike they are."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from metafeatures.experience import Experience, loss_of
from metafeatures.portfolio import greedy_order

_WIDTHS = np.array([1.5, 0.65, 1.9, 1.7, 1.1, 0.45])
"""The say falls as a bell of these widths, in the units of `_place`: one or two spreads of the corpus."""
_OTHER_TASKS, _LEAST_SAY, _MOST_TABLES = 0.3, 0.003, 120


def _place(metafeatures: Mapping[str, float], rows: int, has_codes: bool) -> list[float]:
    """Return a table's size, kinds of column, width, predictability, distance from linear, and codes."""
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
    """The known tables that have a say, which sums to one."""

    tables: tuple[Experience, ...]
    say: np.ndarray
    pool: tuple[str, ...]

    @staticmethod
    def among(
        tables: Sequence[Experience],
        pool: tuple[str, ...],
        metafeatures: Mapping[str, float],
        rows: int,
        has_codes: bool,
    ) -> "Alike":
        known = np.array([_place(each.metafeatures, each.rows, each.has_codes) for each in tables])
        own = np.clip(_place(metafeatures, rows, has_codes), known.min(axis=0), known.max(axis=0))
        distances = np.square((known - own) / _WIDTHS).sum(axis=1)
        say = _LEAST_SAY + np.exp((distances.min() - distances) / 2)
        task, families = loss_of(metafeatures).kind, Counter(each.family for each in tables)
        say *= [(1 if each.kind == task else _OTHER_TASKS) / families[each.family] ** 0.5 for each in tables]
        kept = np.argsort(-say, kind="stable")[:_MOST_TABLES]
        return Alike(tuple(tables[each] for each in kept), say[kept] / say[kept].sum(), pool)

    def portfolio(self, allows: Callable[[str], bool]) -> list[str]:
        products, seconds = (
            np.array([getattr(each, name) for each in self.tables]) for name in ("products", "seconds")
        )
        order = greedy_order(products, seconds.astype(float), self.say, lambda place: allows(self.pool[place]))
        return [self.pool[place] for place in order]

    @property
    def payoffs(self) -> dict[str, float]:
        """The share of a booster's loss that features of each kind are expected to take away."""
        tried = [(say, each.payoffs) for say, each in zip(self.say, self.tables, strict=True)]
        total, expected = sum(say for say, own in tried if own is not None), dict[str, float]()
        for say, own in tried:
            for kind, payoff in (own or {}).items():
                expected[kind] = expected.get(kind, 0) + float(say / total * payoff)
        return expected
