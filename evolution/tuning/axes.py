"""The box that a tuner searches, and what has been seen in it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

Point = np.ndarray
"""A point has a value per axis: a position from 0 to 1, an option's index, or NaN where the axis does not
apply."""


@dataclass(frozen=True)
class Axis:
    options: int = 0
    """The axis has this many options, or 0 if it is a position."""
    needs: tuple[int, int] | None = None
    """This names an earlier axis, and the option there without which this one does not apply."""


@dataclass(frozen=True)
class Box:
    axes: tuple[Axis, ...]

    def under(self, needs: tuple[int, int] | None) -> list[int]:
        """Return the axes that this choice brings into play; for None, those that always apply."""
        return [index for index, axis in enumerate(self.axes) if axis.needs == needs]

    def drawn(self, count: int, rng: np.random.Generator) -> np.ndarray:
        return self._masked(self._unmasked(count, rng))

    def near(self, points: np.ndarray, spread: float, rng: np.random.Generator) -> np.ndarray:
        """Return a neighbour of each point, which differs on about a third of its axes, and on one at least."""
        fresh = self._unmasked(len(points), rng)
        turns = np.where(np.isnan(points), np.inf, rng.random(points.shape))
        moves = turns <= np.maximum(1 / 3, turns.min(axis=1, keepdims=True))
        shifted = np.clip(points + rng.normal(0, spread, points.shape), 0, 1)
        moved = np.where([bool(axis.options) for axis in self.axes], fresh, shifted)
        return self._masked(np.where(np.isnan(points), fresh, np.where(moves, moved, points)))

    def encoded(self, points: np.ndarray) -> np.ndarray:
        """Return a surrogate's inputs: options are one-hot, and a position that does not apply is 0.5."""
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
    points: np.ndarray
    losses: np.ndarray
    seconds: np.ndarray

    def __len__(self) -> int:
        return len(self.losses)


Sampler = Callable[[History], Iterator[Point]]
"""A sampler yields the points worth trying next, best first."""


def at_random(box: Box, rng: np.random.Generator) -> Sampler:
    def suggestions(history: History) -> Iterator[Point]:
        while True:
            yield box.drawn(1, rng)[0]

    return suggestions
