"""A node's parameters: what a user may write, and the narrower range that a search draws from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY, dataclass, field

import numpy as np

from game.shape import Shape
from game.tasks import BOTH_TASKS, Task
from game.template import Value, value_text


@dataclass(frozen=True)
class Real:
    """A node's parameter that is a number.

    Parameters
    ----------
    name : str
        The name by which templates set it.
    default : float
        Its value where a template gives none.
    low : float
        The least value that a search draws.
    high : float
        The greatest value that a search draws.
    log : bool, default=False
        Whether that range is searched on a logarithmic scale.
    limits : (float, float), default=(0, inf)
        The range that a user may write, which always includes the searched one.
    searched : bool, default=True
        Whether a search varies it.
    tasks : tuple of str, default=("classification", "regression")
        The tasks that it applies to.
    influence : float, default=1.0
        How much it matters beside the node's other parameters, and so how often it is mutated.
    effort : {0, 1, -1}, default=0
        1 if a higher value tends to buy a better fit with more time, and -1 if a lower one does.

    Examples
    --------
    >>> from game import Real
    >>> Real("rate", 0.1, 0.01, 1, log=True).searched_range()
    '0.01 to 1'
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
        """Return whether a template may set this parameter to `value`.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        bool
            Whether it is a number within the limits.
        """
        if isinstance(value, bool | str):
            return False
        low, high = min(self.limits[0], self.low), max(self.limits[1], self.high)
        return abs(value) < 1e300 and low <= value <= high

    def suits(self, value: Value, shape: Shape) -> bool:
        """Return whether a value can be used on a table.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        bool
            Always True, since only the options of a `Choice` can depend on the table.
        """
        return True

    def normal(self, value: Value) -> Value:
        """Return a value in its canonical form, so that equal templates have equal text.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        float
            The value as a float.
        """
        return float(value)

    def allowed(self) -> str:
        """Describe the values that a template may set this parameter to.

        Returns
        -------
        str
            A phrase for an error message.
        """
        return f"a number {self._bounds()}"

    def searched_range(self) -> str:
        """Describe the range from which a search draws this parameter.

        Returns
        -------
        str
            A phrase for a list of nodes.
        """
        return f"{self.low:g} to {self.high:g}"

    def draw(self, rng: np.random.Generator, shape: Shape) -> Value:
        """Draw a value from the searched range.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        float or int
            The value, rounded as by `at`.
        """
        return self.at(rng.random())

    def perturb(self, value: Value, rng: np.random.Generator, shape: Shape) -> Value:
        """Draw a value near another, as a mutation does.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.
        rng : numpy.random.Generator
            The source of randomness.
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        float or int
            A value in the searched range, typically a quarter of that range away.
        """
        moved = abs(self.position(value) + rng.normal(0, 0.25))
        return self.at(max(0.0, min(moved, 2 - moved)))

    def moved(self, value: Value, step: float) -> Value:
        """Move a value by a share of the searched range, stopping at the range's ends.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.
        step : float
            The share of the range to move by, which is negative for down.

        Returns
        -------
        float or int
            The moved value.
        """
        return self.at(min(max(self.position(value) + step, 0.0), 1.0))

    def position(self, value: Value) -> float:
        """Return where a value lies in the searched range.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        float
            0 at `low` or below, and 1 at `high` or above.
        """
        scale = math.log if self.log else float
        start = scale(min(max(float(value), self.low), self.high))
        return (start - scale(self.low)) / ((scale(self.high) - scale(self.low)) or 1)

    def at(self, position: float) -> Value:
        """Return the value at a position in the searched range.

        Parameters
        ----------
        position : float
            From 0 for `low` to 1 for `high`.

        Returns
        -------
        float or int
            The value, to two digits; for an `Integer`, the nearest whole number.
        """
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
    """A node's parameter that is a whole number.

    Parameters
    ----------
    name : str
        The name by which templates set it.
    default : int
        Its value where a template gives none.
    low : int
        The least value that a search draws.
    high : int
        The greatest value that a search draws.
    log : bool, default=False
        Whether that range is searched on a logarithmic scale.
    limits : (int, int), default=(1, 100000)
        The range that a user may write, which always includes the searched one.
    searched : bool, default=True
        Whether a search varies it.
    tasks : tuple of str, default=("classification", "regression")
        The tasks that it applies to.
    influence : float, default=1.0
        How much it matters beside the node's other parameters, and so how often it is mutated.
    effort : {0, 1, -1}, default=0
        1 if a higher value tends to buy a better fit with more time, and -1 if a lower one does.

    Examples
    --------
    >>> from game import Integer
    >>> Integer("leaves", 31, 4, 64, log=True).at(0.5)
    16
    """

    _: KW_ONLY
    limits: tuple[float, float] = (1, 100_000)

    def accepts(self, value: Value) -> bool:
        """Return whether a template may set this parameter to `value`.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        bool
            Whether it is a whole number within the limits.
        """
        return super().accepts(value) and float(value).is_integer()

    def normal(self, value: Value) -> Value:
        """Return a value in its canonical form, so that equal templates have equal text.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        int
            The value as an int.
        """
        return int(value)

    def allowed(self) -> str:
        """Describe the values that a template may set this parameter to.

        Returns
        -------
        str
            A phrase for an error message.
        """
        return f"a whole number {self._bounds()}"

    def _rounded(self, number: float) -> Value:
        return round(number)


@dataclass(frozen=True)
class Choice:
    """A node's parameter that is one of a few options.

    Parameters
    ----------
    name : str
        The name by which templates set it.
    options : tuple of bool, int, float or str
        The values that it may take. The first is the default.
    needs : dict, optional
        For an option that suits only some tables, a function of the table's shape that says whether it does.
    synonyms : tuple, default=()
        Options that mean the same as the default, which a search need not try.
    preferred : callable, optional
        ``preferred(shape)`` names the option that holds on such a table where a template gives none. If it
        names no option, the first one holds.
    searched : bool, default=True
        Whether a search varies it.
    tasks : tuple of str, default=("classification", "regression")
        The tasks that it applies to.
    influence : float, default=1.0
        How much it matters beside the node's other parameters, and so how often it is mutated.

    Examples
    --------
    >>> from game import Choice
    >>> Choice("loss", ("squared", "absolute")).allowed()
    'one of squared, absolute'
    """

    name: str
    options: tuple[Value, ...]
    _: KW_ONLY
    needs: Mapping[Value, Callable[[Shape], bool]] = field(default_factory=dict)
    synonyms: tuple[Value, ...] = ()
    preferred: Callable[[Shape], Value] | None = None
    searched: bool = True
    tasks: tuple[Task, ...] = BOTH_TASKS
    influence: float = 1.0

    @property
    def default(self) -> Value:
        """The first option, which applies where a template does not set the parameter."""
        return self.options[0]

    def accepts(self, value: Value) -> bool:
        """Return whether a template may set this parameter to `value`.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        bool
            Whether it is one of the options.
        """
        return value in self.options

    def suits(self, value: Value, shape: Shape) -> bool:
        """Return whether an option can be used on a table.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        bool
            What the option's entry in `needs` says, or True if it has none.
        """
        return value not in self.needs or self.needs[value](shape)

    def normal(self, value: Value) -> Value:
        """Return a value in its canonical form, so that equal templates have equal text.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.

        Returns
        -------
        bool, int, float or str
            The option that equals it.
        """
        return self.options[self.options.index(value)]

    def allowed(self) -> str:
        """Describe the values that a template may set this parameter to.

        Returns
        -------
        str
            A phrase for an error message.
        """
        return f"one of {self.searched_range()}"

    def searched_range(self) -> str:
        """List the options as a template spells them.

        Returns
        -------
        str
            A phrase for a list of nodes.
        """
        return ", ".join(map(value_text, self.options))

    def draw(self, rng: np.random.Generator, shape: Shape) -> Value:
        """Draw an option.

        Parameters
        ----------
        rng : numpy.random.Generator
            The source of randomness.
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        bool, int, float or str
            One of the options that `offered` returns.
        """
        offered = self.offered(shape)
        return offered[rng.integers(len(offered))]

    def perturb(self, value: Value, rng: np.random.Generator, shape: Shape) -> Value:
        """Draw another option, as a mutation does.

        Parameters
        ----------
        value : bool, int, float or str
            A value of the parameter.
        rng : numpy.random.Generator
            The source of randomness.
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        bool, int, float or str
            Another of the options that `offered` returns, or `value` if there is none.
        """
        others = [option for option in self.offered(shape) if option != value]
        return others[rng.integers(len(others))] if others else value

    def offered(self, shape: Shape) -> list[Value]:
        """Return the options that a search may try on a table.

        Parameters
        ----------
        shape : Shape
            The size and the task of the table, from `Dataset.shape`.

        Returns
        -------
        list
            The options that suit the table, without the synonyms.
        """
        skipped = set(self.synonyms) - {default_of(self, shape)}
        return [option for option in self.options if option not in skipped and self.suits(option, shape)]


@dataclass(frozen=True)
class Mask:
    """A node's parameter that selects columns: a string with a 0 or a 1 for each column."""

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
        """Return the mask with each bit flipped with probability `share`, and at least one bit flipped."""
        draws = rng.random(len(mask))
        flips = draws <= max(share, draws.min(initial=1))
        is_set = [(bit == "1") != bool(flip) for bit, flip in zip(mask, flips, strict=True)]
        return "".join("1" if each else "0" for each in is_set)


Parameter = Real | Choice | Mask


def default_of(parameter: Parameter, shape: Shape) -> Value:
    """Return the value that a parameter takes on a table of this shape if the template does not set it."""
    if isinstance(parameter, Choice) and parameter.preferred and parameter.accepts(parameter.preferred(shape)):
        return parameter.preferred(shape)
    return parameter.default
