"""A node's parameters: what a user may write, and the narrower range that a search draws from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from game.shape import BOTH_TASKS, Shape, Task
from game.template import Value, value_text


@dataclass(frozen=True)
class Real:
    """A number, searched between `low` and `high`. `limits` bound what a user may write.

    `influence` is how much it matters beside the node's other parameters, and so how often it is mutated.
    `effort` is 1 if a higher value tends to buy a better fit with more time, and -1 if a lower one does.
    """

    name: str
    default: float
    low: float
    high: float
    _: KW_ONLY
    log: bool = False
    limits: tuple[float, float] = (0, math.inf)
    searched: bool = True
    tasks: tuple[Task, ...] = BOTH_TASKS
    influence: float = 1.0
    effort: int = 0

    def accepts(self, value: Value) -> bool:
        if isinstance(value, bool | str):
            return False
        low, high = min(self.limits[0], self.low), max(self.limits[1], self.high)
        return abs(value) < 1e300 and low <= value <= high

    def suits(self, value: Value, shape: Shape) -> bool:
        return True

    def normal(self, value: Value) -> Value:
        """One spelling per value, so that equal templates have equal text."""
        return float(value)

    def allowed(self) -> str:
        return f"a number {self._bounds()}"

    def searched_range(self) -> str:
        return f"{self.low:g} to {self.high:g}"

    def draw(self, rng: np.random.Generator, shape: Shape) -> Value:
        return self.at(rng.random())

    def perturb(self, value: Value, rng: np.random.Generator, shape: Shape) -> Value:
        moved = abs(self.position(value) + rng.normal(0, 0.25))
        return self.at(max(0.0, min(moved, 2 - moved)))

    def moved(self, value: Value, step: float) -> Value:
        """By this share of the searched range, and no further than its end."""
        return self.at(min(max(self.position(value) + step, 0.0), 1.0))

    def position(self, value: Value) -> float:
        """Where a value lies in the searched range, from 0 to 1."""
        scale = math.log if self.log else float
        start = scale(min(max(float(value), self.low), self.high))
        return (start - scale(self.low)) / ((scale(self.high) - scale(self.low)) or 1)

    def at(self, position: float) -> Value:
        if self.log:
            return self._rounded(self.low * (self.high / self.low) ** position)
        return self._rounded(self.low + (self.high - self.low) * position)

    def _rounded(self, number: float) -> Value:
        return float(min(max(float(f"{number:.2g}"), self.low), self.high))

    def _bounds(self) -> str:
        low, high = min(self.limits[0], self.low), max(self.limits[1], self.high)
        return f"of {low:g} or more" if high == math.inf else f"from {low:g} to {high:g}"


@dataclass(frozen=True)
class Integer(Real):
    """A whole number."""

    _: KW_ONLY
    limits: tuple[float, float] = (1, 100_000)

    def accepts(self, value: Value) -> bool:
        return super().accepts(value) and float(value).is_integer()

    def normal(self, value: Value) -> Value:
        return int(value)

    def allowed(self) -> str:
        return f"a whole number {self._bounds()}"

    def _rounded(self, number: float) -> Value:
        return round(number)


@dataclass(frozen=True)
class Choice:
    """One of a few options; the first is the default. `needs` says which tables suit an option."""

    name: str
    options: tuple[Value, ...]
    _: KW_ONLY
    needs: Mapping[Value, Callable[[Shape], bool]] = field(default_factory=dict)
    synonyms: tuple[Value, ...] = ()
    """Options that only spell out the default, which a search need not try."""
    searched: bool = True
    tasks: tuple[Task, ...] = BOTH_TASKS
    influence: float = 1.0

    @property
    def default(self) -> Value:
        return self.options[0]

    def accepts(self, value: Value) -> bool:
        return value in self.options

    def suits(self, value: Value, shape: Shape) -> bool:
        return value not in self.needs or self.needs[value](shape)

    def normal(self, value: Value) -> Value:
        return self.options[self.options.index(value)]

    def allowed(self) -> str:
        return f"one of {self.searched_range()}"

    def searched_range(self) -> str:
        return ", ".join(map(value_text, self.options))

    def draw(self, rng: np.random.Generator, shape: Shape) -> Value:
        offered = self.offered(shape)
        return offered[rng.integers(len(offered))]

    def perturb(self, value: Value, rng: np.random.Generator, shape: Shape) -> Value:
        others = [option for option in self.offered(shape) if option != value]
        return others[rng.integers(len(others))] if others else value

    def offered(self, shape: Shape) -> list[Value]:
        return [option for option in self.options if option not in self.synonyms and self.suits(option, shape)]


@dataclass(frozen=True)
class Mask:
    """A 0 or a 1 for each column."""

    name: str
    default: str = ""
    searched: bool = True
    tasks: tuple[Task, ...] = BOTH_TASKS
    influence: float = 1.0

    def accepts(self, value: Value) -> bool:
        return isinstance(value, str) and set(value) <= {"0", "1"}

    def suits(self, value: Value, shape: Shape) -> bool:
        return True

    def normal(self, value: Value) -> Value:
        return value

    def allowed(self) -> str:
        return "a 0 or a 1 for each column"

    def searched_range(self) -> str:
        return "masks such as 0110"

    def draw(self, rng: np.random.Generator, shape: Shape) -> Value:
        return self._flipped("1" * shape.columns, rng.uniform(0, 0.4), rng)

    def perturb(self, value: Value, rng: np.random.Generator, shape: Shape) -> Value:
        return (
            self._flipped(str(value), 0.05, rng) if len(str(value)) == shape.columns else self.draw(rng, shape)
        )

    def _flipped(self, mask: str, share: float, rng: np.random.Generator) -> str:
        draws = rng.random(len(mask))
        flips = draws <= max(share, draws.min(initial=1))
        return "".join("01"[(bit == "1") != bool(flip)] for bit, flip in zip(mask, flips, strict=True))


Parameter = Real | Choice | Mask
