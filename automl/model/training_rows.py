"""The training rows that a fitted estimator keeps in memory for distilling. No file or pickle holds them."""

from dataclasses import dataclass, replace

import numpy as np

from game.dataset import Dataset, without_values

_MOST_ROWS = 100_000
_MOST_CELLS = 5_000_000
_FEWEST_ROWS = 1000


@dataclass(frozen=True, eq=False)
class TrainingRows:
    data: Dataset
    is_untouched: np.ndarray
    """A mask of the rows that the feature search never saw."""

    @staticmethod
    def of(data: Dataset, untouched: np.ndarray | None = None) -> "TrainingRows":
        """Return the rows to keep: all of `data`, or for a large table a sample that splits no group."""
        rows = without_values(data).subsample(most_rows(len(data.columns)), np.random.default_rng(0))
        is_untouched = np.ones(len(rows), dtype=bool) if untouched is None else np.isin(rows, untouched)
        return TrainingRows(replace(data.take(rows), whole=None, eval_set=None), is_untouched)


def most_rows(columns: int) -> int:
    return int(np.clip(_MOST_CELLS // max(columns, 1), _FEWEST_ROWS, _MOST_ROWS))
