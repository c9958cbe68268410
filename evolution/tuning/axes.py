"""The hyperparameter space that a tuner searches, as a box of numeric and categorical axes, and the results so
far.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

Point = np.ndarray
"""One setting of all hyperparameters, with a value for each axis: a position from 0 to 1 on a numeric axis, an
option's index on a categorical one, or NaN if the axis is inactive.
"""


@dataclass(frozen=True)
class Axis:
    options: int = 0
    """The number of options of a categorical axis, or 0 for a numeric axis."""
    needs: tuple[int, int] | None = None
    """For a conditional axis, the index of an earlier axis and the option that it must have for this axis to be
    active.
    """


@dataclass(frozen=True)
class Box:
    axes: tuple[Axis, ...]

    def under(self, needs: tuple[int, int] | None) -> list[int]:
        """Return the indices of the axes that the (axis, option) pair `needs` activates; for None, those that
        are always active.
        """
        return [index for index, axis in enumerate(self.axes) if axis.needs == needs]

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._masked(self._unmasked(count, rng))

    def near(self, points: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        """Return a random neighbour of each point, in which about a third of the axes, and at least one, are
        redrawn or shifted.
        """
        fresh = self._unmasked(len(points), rng)
        turns = np.where(np.isnan(points), np.inf, rng.random(points.shape))
        moves = turns <= np.maximum(1 / 3, turns.min(axis=1, keepdims=True))
        shifted = np.clip(points + rng.normal(0, spread, points.shape), 0, 1)
        moved = np.where([bool(axis.options) for axis in self.axes], fresh, shifted)
        return self._masked(np.where(np.isnan(points), fresh, np.where(moves, moved, points)))

    def encoded(self, points: np.ndarray) -> np.ndarray:
        """Return the points as inputs for a surrogate model: categorical axes are one-hot, and inactive numeric
        axes are 0.5.
        """
        return np.column_stack(
            [
                column[:, None] == np.arange(axis.options) if axis.options else np.nan_to_num(column, nan=0.5)
                for axis, column in zip(self.axes, points.T, strict=True)
            ]
        ).astype(float)

    def _unmasked(self, count: int, rng: np.random.Generator) -> np.ndarray:
        options = np.array([axis.options for axis in self.axes])
        draws = rng.random((count, len(options)))
        return np.where(options > 0, np.floor(draws * options), draws)

    def _masked(self, points: np.ndarray) -> np.ndarray:
        for index, axis in enumerate(self.axes):
            if axis.needs:
                points[points[:, axis.needs[0]] != axis.needs[1], index] = np.nan
        return points


@dataclass(frozen=True)
class History:
    """The points that a tuner has tried, with the loss and the fit time of each."""

    points: np.ndarray
    losses: np.ndarray
    seconds: np.ndarray

    def __len__(self) -> int:
        return len(self.losses)


Sampler = Callable[[History], Iterator[Point]]
"""A function that takes the results so far and yields the points to try next, most promising first."""


def at_random(box: Box, rng: np.random.Generator) -> Sampler:
    def suggestions(history: History) -> Iterator[Point]:
        while True:
            yield box.drawn(1, rng)[0]

    return suggestions
