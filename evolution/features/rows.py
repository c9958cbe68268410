"""Which rows breed features, which choose among them, and which confirm them."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from evolution.schedule import Schedule
from game.dataset import Dataset, without_values

_FEWEST_ROWS = 120
_MOST_ROWS, _MOST_CELLS = 20_000, 2_000_000
_ROWS_A_SECOND = 500
_CHOOSING_SHARE = 0.4


@dataclass(frozen=True, eq=False)
class FeatureRows:
    searched: np.ndarray
    """The breeding rows come first, and then the choosing rows, each in a drawn order."""
    breeding: int
    confirming: np.ndarray
    untouched: np.ndarray
    """No search sees these rows. The confirming ones are among them."""

    @staticmethod
    def of(data: Dataset, schedule: Schedule, seed: int, core_seconds: float) -> "FeatureRows | None":
        """Leave the rows on which trials are raced to confirm. Return None if too few others remain."""
        rng = np.random.default_rng(seed)
        raced = schedule.stages[max(schedule.samples, len(schedule.stages) - 2)]
        rows = reduce(np.intersect1d, [schedule.splits[split][0] for split in raced])
        most = int(
            np.clip(
                min(_ROWS_A_SECOND * core_seconds, _MOST_CELLS / (len(data.columns) or 1)), 2000, _MOST_ROWS
            )
        )
        bare = without_values(data)
        rows = rows[bare.take(rows).subsample(most, rng)]
        if len(rows) < _FEWEST_ROWS or not (split := bare.take(rows).holdout(_CHOOSING_SHARE, rng)):
            return None
        breeding, choosing = (rng.permutation(rows[part]) for part in split)
        untouched = np.unique(schedule.scored_rows(raced))
        confirming = np.sort(rng.permutation(untouched)[: most * 3 // 4])
        return FeatureRows(np.concatenate([breeding, choosing]), len(breeding), confirming, untouched)
