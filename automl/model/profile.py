"""What each column of the training table looked like, without any of its rows."""

from functools import cached_property

import numpy as np

from game.extremes import column_extremes
from game.fitted.base import form

_SAMPLE_ROWS = 4000
_MOST_CELLS = 2_000_000
_MOST_STEPS = 64
_FEWEST_STEPS = 8
_MOST_QUANTILES = 200_000


@form("profile")
class Profile:
    """The quantiles, the share of missing values and the range of each encoded column in the training rows."""

    rows: int
    """The size of the sample of training rows that the quantiles were computed from."""
    quantiles: np.ndarray
    """Evenly spaced quantiles of the non-missing values: a row for each quantile, a column for each column."""
    missing: np.ndarray
    lowest: np.ndarray
    highest: np.ndarray

    @staticmethod
    def of(values: np.ndarray) -> "Profile":
        width = max(1, values.shape[1])
        size = min(len(values), _SAMPLE_ROWS, max(200, _MOST_CELLS // width))
        ordered = np.sort(values[np.random.default_rng(0).choice(len(values), size, replace=False)], axis=0)
        present = (~np.isnan(ordered)).sum(axis=0)
        steps = int(np.clip(_MOST_QUANTILES // width, _FEWEST_STEPS, _MOST_STEPS))
        places = ((np.arange(steps)[:, None] + 0.5) / steps * present).astype(int)
        extremes = column_extremes(values)
        return Profile(size, np.take_along_axis(ordered, places, axis=0), 1 - present / size, *extremes)

    @cached_property
    def landmarks(self) -> tuple[np.ndarray, np.ndarray]:
        """Return a few values of each column, and the share of training rows at or below each value."""
        knots = self.quantiles[:: -max(1, len(self.quantiles) // _FEWEST_STEPS)]
        return knots, (self.quantiles <= knots[:, None]).mean(axis=1) * (1 - self.missing)

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return `count` synthetic rows, whose columns are independent and each distributed as in training.

        The values are a Latin hypercube sample of the stored quantiles.
        """

        def spread() -> np.ndarray:
            return rng.permuted(np.tile((np.arange(count)[:, None] + 0.5) / count, len(self.missing)), axis=0)

        values = np.take_along_axis(self.quantiles, (spread() * len(self.quantiles)).astype(int), axis=0)
        return np.where(spread() < self.missing, np.nan, values)
