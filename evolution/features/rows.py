"""Splitting a table's rows for the feature search: some evolve features, some select them, and some
test them."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from evolution.schedule import Schedule
from game.dataset import Dataset, without_values

_FEWEST_ROWS = 60
"""With fewer rows to search on, the held-out rows are too few to judge even one formula."""
_FEWEST_FOR_FEATURES = 120
_MOST_ROWS = 20_000
_MOST_CELLS = 2_000_000
_ROWS_A_SECOND = 500
"""The number of rows that the feature search may use for each core second of the run's budget."""
_CHOOSING_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """The indices of the rows on which features are evolved, then selected, and finally confirmed."""

    searched: np.ndarray
    """The rows that the search sees: first those that evolve features, then those that select them, each part
    shuffled.
    """
    breeding: int
    """The number of leading rows of `searched` on which features are evolved."""
    confirming: np.ndarray
    """The held-out rows on which a booster tests the selected features."""
    untouched: np.ndarray
    """The rows on which no feature is evolved or selected. The confirming rows are a subset of them."""

    @property
    def suffice_for_features(self) -> bool:
        return len(self.searched) >= _FEWEST_FOR_FEATURES

    @staticmethod
    def of(data: Dataset, schedule: Schedule, seed: int, core_seconds: float) -> "FeatureRows | None":
        """Split the rows so that those on which trials are compared are held out of the feature search.

        Return None if too few rows remain to search on.
        """
        rng = np.random.default_rng(seed)
        raced = schedule.stages[max(schedule.samples, len(schedule.stages) - 2)]
        rows = reduce(np.intersect1d, [schedule.splits[split][0] for split in raced])
        most = int(
            np.clip(
                min(_ROWS_A_SECOND * core_seconds, _MOST_CELLS / (len(data.columns) or 1)), 2000, _MOST_ROWS
            )
        )
        bare = without_values(data)
        if data.shape.has_series and data.times is not None:  # Lags need periods that follow each other.
            rows = np.sort(rows[np.argsort(data.times[rows], kind="stable")[-most:]])
        else:
            rows = rows[bare.take(rows).subsample(most, rng)]
        if len(rows) < _FEWEST_ROWS:
            return None
        split = bare.take(rows).holdout(_CHOOSING_SHARE, rng)
        if not split:
            return None
        breeding, choosing = (rng.permutation(rows[part]) for part in split)
        untouched = np.unique(schedule.scored_rows(raced))
        confirming = np.sort(rng.permutation(untouched)[: most * 3 // 4])
        return FeatureRows(np.concatenate([breeding, choosing]), len(breeding), confirming, untouched)
