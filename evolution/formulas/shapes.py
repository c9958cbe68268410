"""The functions of one argument that the search tries on a column or on a part of a formula."""

import math
from typing import Any, NamedTuple

import numpy as np

from evolution.formulas.algebra import affine, applied
from evolution.formulas.inputs import Range, shortest_between
from evolution.formulas.intervals import LONGEST_WAVE
from evolution.formulas.nodes import EXTREMES, POWER, WAVES, Node, number, weight
from evolution.formulas.operations import computed
from game.anonymity import LEAST_ROWS

_LARGEST_EXPONENT = 30.0


class Shape(NamedTuple):
    """The function `op(scale * x + shift, second)`. The operation "less" is a mirrored "greater"."""

    op: str
    second: float | None = None
    scale: float = 1.0
    shift: float = 0.0

    def values(self, x: np.ndarray) -> np.ndarray:
        inner = x if self.scale == 1 else self.scale * x
        operands: list[Any] = [inner + self.shift if self.shift else inner]
        if self.second is not None:
            operands.append(self.second)
        return computed("greater", operands[::-1]) if self.op == "less" else computed(self.op, operands)

    def of(self, node: Node) -> Node:
        operands = [affine(node, self.scale, self.shift)]
        if self.second is not None:
            operands.append(weight(self.second) if self.op in EXTREMES else number(self.second))
        return applied("greater", operands[::-1]) if self.op == "less" else applied(self.op, operands)

    def added_size(self, node: Node) -> int:
        """Return about how much the function adds to a node's size. An inverse is taken to be a divisor."""
        own = 1 if self.second is None else 2
        if self.op == POWER:
            own = {-1: 0, 0.5: 1, -0.5: 1}.get(self.second or 0, 2)
        return own + 2 * (abs(self.scale) != 1 and not node.is_weighted) + 2 * bool(self.shift)

    @property
    def bends(self) -> float:
        return 2.0 if self.op in WAVES else 1.0


def plain_shapes(reach: Range) -> list[Shape]:
    """Return the functions without a weight that are defined over this range."""
    low, high = reach
    shapes = [Shape(POWER, 2.0)]
    if low >= 0:
        shapes.append(Shape(POWER, 0.5))
    if low > 0:
        shapes += [Shape("log"), Shape(POWER, -0.5)]
    if low > 0 or high < 0:
        shapes += [Shape(POWER, -1.0), Shape(POWER, -2.0)]
    if low < 0 < high:
        shapes.append(Shape("abs"))
    if 1 < high - low < LONGEST_WAVE / 2 and max(high, -low) < _LARGEST_EXPONENT:
        shapes += [Shape("sin"), Shape("cos"), Shape("tanh"), Shape("exp"), Shape("exp", scale=-1.0)]
    return shapes


def _cuts(ordered: np.ndarray, count: int, least: int, rng: np.random.Generator) -> list[tuple[float, float]]:
    """Return up to `count` random pairs of neighbouring values, with at least `least` rows on each side."""
    if len(ordered) < 2 * least:
        return []
    drawn = ordered[rng.integers(least - 1, len(ordered) - least, count)]
    after = ordered.searchsorted(drawn, side="right")
    after = np.where(after > len(ordered) - least, ordered.searchsorted(drawn), after)
    pairs = []
    for place in sorted(set(after[after >= least].tolist())):
        low, high = float(ordered[place - 1]), float(ordered[place])
        is_common = place >= LEAST_ROWS and ordered[place - LEAST_ROWS] == low
        # With a gap at both ends, a threshold is the same in single precision, and is no row's value.
        gap = (high - low) / 4
        pairs.append((low if is_common and low.is_integer() else low + gap, high - gap))
    return pairs


def thresholds(x: np.ndarray, count: int, least: int, rng: np.random.Generator) -> list[Shape]:
    """Return tests of whether `x`, which may have missing values, is above or below random quantiles."""
    shapes = []
    for low, high in _cuts(np.sort(x[~np.isnan(x)]), count, least, rng):
        is_above = rng.random() < 0.5
        if is_above:
            shapes.append(Shape("greater", shortest_between(low, high)))
        else:
            shapes.append(Shape("less", shortest_between(low + (high - low) / 4, high)))
    return shapes


def hinges(x: np.ndarray, count: int, least: int, rng: np.random.Generator) -> list[Shape]:
    """Return `min` and `max` with knots at random quantiles."""
    return [
        Shape(op, (low + high) / 2) for low, high in _cuts(np.sort(x), count, least, rng) for op in EXTREMES
    ]


def curves(x: np.ndarray, reach: Range, count: int, rng: np.random.Generator) -> list[Shape]:
    """Return smooth functions and valleys, with random weights that suit the values `x`."""
    low, high = reach
    spread = float(x.std())
    if not 0 < spread < math.inf:
        return []
    shapes = []
    knots = x[rng.integers(len(x), size=count)].tolist()
    for knot, kind, share, sign in zip(
        knots, rng.integers(8, size=count), *rng.random((2, count)).tolist(), strict=True
    ):
        rate = 0.4 * 8**share / spread
        if kind == 0:
            shapes.append(Shape("abs", shift=-knot))
        elif kind == 1:
            shapes.append(Shape(POWER, 2.0, shift=-knot))
        elif kind == 2:
            shapes.append(Shape("tanh", scale=rate, shift=0.0 if sign < 0.4 and low >= 0 else -rate * knot))
        elif kind == 3:
            rate = min(rate, _LARGEST_EXPONENT / max(high, -low))
            shapes.append(Shape("exp", scale=-rate if sign < 0.7 else rate / 2))
        elif kind in (4, 5):
            shift = max(knot - low, spread / 10) * (0.2 + share) - low
            shapes.append(Shape("log", shift=shift) if kind == 4 else Shape(POWER, -1.0, shift=shift))
        else:
            frequency = max(2.0, share**2 * LONGEST_WAVE) / (high - low)
            shapes.append(Shape("sin" if sign < 0.5 else "cos", scale=frequency))
    return shapes
