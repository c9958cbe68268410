"""The fitted step of a latent factor model, which adds up effects of levels and products of their factors."""

from functools import reduce

import numpy as np

from game.fitted.base import form
from game.program.operations import in_blocks, take


@form("factor_pair")
class FactorPair:
    """The latent factors of two keys. A row's term is the dot product of its two levels' vectors."""

    columns: np.ndarray
    """The positions of the two keys."""
    tables: tuple[np.ndarray, ...]
    """For each of the two keys, a vector for each level. The last serves all levels beyond the table's end."""
    output: int
    """The raw score, such as one class's, that the term is added to."""

    @property
    def rank(self) -> int:
        return self.tables[0].shape[1]

    def products(self, levels: np.ndarray) -> np.ndarray:
        """Return the products of each row's two vectors, with a column for each latent dimension."""
        left, right = (
            take(np.minimum(levels[:, [column]], len(table) - 1), table).astype(float)
            for column, table in zip(self.columns.tolist(), self.tables, strict=True)
        )
        return left * right


@form("factorised")
class Factorised:
    """A step from each key's level, given as its row in the tables, to a column for each raw score."""

    effects: tuple[np.ndarray, ...]
    """For each key, a table with a row for each level and a column for each raw score."""
    pairs: tuple[FactorPair, ...]

    @property
    def outputs(self) -> int:
        return self.effects[0].shape[1]

    def transform(self, values: np.ndarray) -> np.ndarray:
        return in_blocks(self._scores, values, max([self.outputs, *(pair.rank for pair in self.pairs)]))

    def _scores(self, levels: np.ndarray) -> np.ndarray:
        terms = [take(levels[:, [key]], table).astype(float) for key, table in enumerate(self.effects)]
        for pair in self.pairs:
            sums = np.zeros((pair.rank, self.outputs))
            sums[:, pair.output] = 1
            terms.append(pair.products(levels) @ sums)
        return reduce(np.add, terms)
