"""Grid search that can be stopped at any time: a coarse grid, and then ever finer ones."""

import math
from collections.abc import Iterator

import numpy as np

from evolution.tuning.axes import Box, Point, Sampler

_STEPS = (1, 3, 5, 9, 17, 33, 65, 129)
"""The number of values on each numeric axis in each successive grid."""


def on_grid(box: Box) -> Sampler:
    points = (point for steps in _STEPS for point in _Grid(box, steps).points() if _is_new(box, point, steps))
    return lambda history: points


def _is_new(box: Box, point: Point, steps: int) -> bool:
    """Return whether a point of the grid with `steps` values per axis is absent from the coarser grids before
    it.
    """
    positions = point[[not axis.options for axis in box.axes] & ~np.isnan(point)]
    if steps == 1:
        return True
    if steps == 3:
        return bool((positions != 0.5).any())
    return bool((positions * (steps - 1) % 2).any())


class _Grid:
    def __init__(self, box: Box, steps: int) -> None:
        self._box = box
        self._steps = steps

    def points(self) -> Iterator[Point]:
        """Yield each point of the grid once, in a golden-ratio stride so that the first few already vary on all
        axes.
        """
        size = self._size(None)
        stride = next(each for each in range(size * 618034 // 10**6, size + 2) if math.gcd(each, size) == 1)
        for count in range(size):
            point = np.full(len(self._box.axes), np.nan)
            self._place(count * stride % size, None, point)
            yield point

    def _size(self, needs: tuple[int, int] | None) -> int:
        return math.prod(sum(self._sizes(axis)) for axis in self._box.under(needs))

    def _sizes(self, axis: int) -> list[int]:
        """Return, for each value of an axis, the number of grid points over the axes that depend on
        that value."""
        options = self._box.axes[axis].options
        if not options:
            return [1] * self._steps
        return [self._size((axis, option)) for option in range(options)]

    def _place(self, number: int, needs: tuple[int, int] | None, point: Point) -> None:
        """Decode the grid index `number` into values for the axes that `needs` activates, and write them into
        `point`.
        """
        for axis in self._box.under(needs):
            sizes = self._sizes(axis)
            number, within = divmod(number, sum(sizes))
            value = 0
            while within >= sizes[value]:
                within -= sizes[value]
                value += 1
            if self._box.axes[axis].options:
                point[axis] = value
                self._place(within, (axis, value), point)
            else:
                point[axis] = value / (self._steps - 1) if self._steps > 1 else 0.5
