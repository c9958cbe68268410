"""The primitive functions of the feature expression language. Model files refer to them by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from itertools import pairwise
from typing import Any, Literal, Protocol

import numpy as np

from game.expressions.expression import CROSS, Expression, constant
from game.program.calendar import year_month_day
from game.program.operations import fill

Type = Literal["number", "key", "date", "text", "constant"]
"""The type of an operand in a feature expression.

A key is a value by which rows are grouped. A date can also serve as a number of days, and anything but a text
can serve as a key.
"""
MOST_BINS = 64
_RANK_BINS = 16
_LARGEST_SINGLE = float(np.finfo(np.float32).max)
_LARGEST_POWER = 1e250
_LARGEST_EXPONENT = 700.0
"""The exponential of a number beyond this would overflow, or would underflow to zero."""
_NONE, _SINGLE = constant(0), constant(1)


class Sums(Protocol):
    """Group-by aggregates over the training rows that share a level of a key.

    An implementation returns either one value per level, or one per training row, computed from other rows of
    its level.
    """

    smoothing: float

    def mean(self, values: np.ndarray, prior: float = math.nan, mass: float = 0.0) -> np.ndarray:
        """Return each group's mean of `values`, shrunk towards `prior` as if `mass` more rows had that value.

        A group with too few rows gets `prior`.
        """

    def count(self) -> np.ndarray: ...

    def distinct(self, values: np.ndarray) -> np.ndarray: ...

    def overall(self, values: np.ndarray) -> float:
        """Return the mean of the values over all rows."""


class Table(Protocol):
    """The facts about the training table that a primitive needs to expand into simpler primitives."""

    def edges(self, operand: Expression, bins: int) -> list[float]:
        """Return the edges that cut the operand's values into at most `bins` bins of about equal weight."""

    def part(self, source: Expression, part: str) -> Expression:
        """Return the column that holds this part of a date or a text."""

    def sources(self) -> list[Expression]:
        """Return an expression for each of the user's columns that can have a missing value."""

    def past(
        self, count: Expression, skipped: Expression, of_time: bool = False, by_season: bool = False
    ) -> Expression:
        """Return an expression for the mean of `count` past targets in a row's series.

        The latest `skipped` known points are left out. `of_time` averages their times instead, and `by_season`
        uses only points in the row's season.
        """

    @property
    def time(self) -> Expression: ...


@dataclass(frozen=True)
class Primitive:
    """A function of the feature expression language, such as `log` or a group mean.

    It is defined by one of `compute`, `statistic` and `expand`; only target encoding and the crossing of keys
    are handled elsewhere.
    """

    name: str
    takes: tuple[Type, ...]
    usage: str = ""
    """The help text, which shows how to write the primitive and what it gives.

    It is empty for an internal primitive, which users cannot write.
    """
    compute: Callable[..., Any] | None = None
    """The function of an elementwise primitive. It uses only operations that can be traced into a graph."""
    statistic: Callable[..., np.ndarray] | None = None
    """The function of a group-by primitive.

    It is called with the `Sums` of the last operand, which is the key, and the values of the other operands.
    """
    expand: Callable[..., Expression] | None = None
    """The function that rewrites the primitive in terms of others, given the `Table` and the operands."""
    is_set: bool = False
    """Whether the primitive takes any number of operands of one type, whose order does not matter."""
    least: int = 2
    """The smallest number of operands, for a primitive that takes any number of them."""
    is_monotone: bool = False
    """Whether the result never falls as the first operand rises.

    A tree gains nothing from such a primitive as the outermost function of a feature.
    """
    needs_time: bool = False
    """Whether the primitive reads earlier points of a row's time series.

    Its operand is then a number of points.
    """


def finite(x: Any) -> Any:
    """Return the values with infinities replaced by NaN."""
    return x + (x - x)


def capped(x: Any, limit: float) -> Any:
    """Return the values cut at -limit and limit. Unlike `np.clip`, this keeps NaN in every ONNX runtime."""
    return np.where(x > limit, limit, np.where(x < -limit, -limit, x))


def _single(x: Any) -> Any:
    """Round to float32. A value beyond its range stays the largest there is, and does not go missing."""
    return capped(x, _LARGEST_SINGLE).astype(np.float32).astype(float)


def _unless_missing(operation: np.ufunc, *operands: Any) -> Any:
    """Reduce the operands with `operation`, and give NaN wherever any operand is missing."""
    return reduce(np.add, [each - each for each in operands], reduce(operation, operands))


def _power(base: Any, exponent: Any) -> Any:
    """Return NaN at the pole of a negative exponent, but keep a result that is merely huge in its order."""
    result = _unless_missing(np.power, base, exponent)
    return np.where(base == 0, finite(result), capped(result, _LARGEST_POWER))


def _mean(sums: Sums, values: np.ndarray) -> np.ndarray:
    # The last bits go, or a value that is the same throughout a level would differ from its mean by noise.
    means = sums.mean(values)
    scaled = means * (2.0**14 + 1)
    return scaled - (scaled - means)


def _std(sums: Sums, values: np.ndarray) -> np.ndarray:
    centred = values - sums.overall(values)
    squares = sums.mean(np.square(centred))
    variance = squares - np.square(sums.mean(centred))
    return np.sqrt(variance * (variance > 1e-12 * squares) + 0.0)


def _total(terms: list[Expression]) -> Expression:
    """Add in a balanced tree, which takes fewer passes over the rows."""
    half = len(terms) // 2
    return Expression("add", _total(terms[:half]), _total(terms[half:])) if half else terms[0]


def _bins(table: Table, x: Expression, bins: Expression) -> Expression:
    return Expression("exceeded", x, *map(constant, table.edges(x, int(bins.value))))


def _rank(table: Table, x: Expression, key: Expression) -> Expression:
    """Return an expression for the approximate percentile rank of `x` within the row's group.

    `x` is binned, and a row ranks above the group's rows in lower bins and half of those in its own bin.
    """
    above = [Expression("greater", x, constant(edge)) for edge in table.edges(x, _RANK_BINS)]
    shares = [constant(1), *(Expression("mean", each, key) for each in above), constant(0)]
    middles = [Expression("add", *pair) for pair in pairwise(shares)]
    steps = [
        Expression("multiply", is_above, Expression("subtract", *pair))
        for is_above, pair in zip(above, pairwise(middles), strict=True)
    ]
    return Expression("divide", _total([Expression("subtract", constant(2), middles[0]), *steps]), constant(2))


def _rotated(table: Table, x: Expression, y: Expression, degrees: Expression) -> Expression:
    angle = math.radians(float(degrees.value))
    factors = constant(math.cos(angle)), constant(math.sin(angle))
    return _total([Expression("multiply", *pair) for pair in zip(factors, (x, y), strict=True)])


def _gaps(table: Table, *operands: Expression) -> Expression:
    return Expression("missing", *(operands or table.sources() or [constant(0)]))


def _negated(condition: Expression) -> Expression:
    return Expression("equal", condition, constant(0))


def _more_true_than(count: int, conditions: tuple[Expression, ...]) -> Expression:
    """Return whether more than `count` of the conditions hold. One that is missing does not hold."""
    holding = Expression("sum", *(_negated(_negated(each)) for each in conditions))
    return Expression("greater", holding, constant(count))


def _trend(table: Table, count: Expression) -> Expression:
    rise, run = (
        Expression("subtract", table.past(count, _NONE, of_time), table.past(count, count, of_time))
        for of_time in (False, True)
    )
    return Expression("divide", rise, run)


def _of_series(name: str, usage: str, expand: Callable[..., Expression]) -> Primitive:
    return Primitive(name, ("constant",), f"{name}({usage}", expand=expand, needs_time=True)


def _part(name: str, takes: Type, usage: str, part: str = "") -> Primitive:
    return Primitive(name, (takes,), usage, expand=lambda table, source: table.part(source, part or name))


_ONE: tuple[Type, ...] = ("number",)
_TWO: tuple[Type, ...] = ("number", "number")
_WITHIN: tuple[Type, ...] = ("number", "key")
_DECLARED = (
    Primitive("add", _TWO, "a + b", np.add),
    Primitive("subtract", _TWO, "a - b; of two dates, in days", np.subtract),
    Primitive("multiply", _TWO, "a * b", np.multiply),
    Primitive("divide", _TWO, "a / b; missing where b is 0", lambda a, b: finite(np.divide(a, b))),
    Primitive("negative", _ONE, "-a", np.negative),
    Primitive("greater", _TWO, "a > b; 1 or 0", partial(_unless_missing, np.greater)),
    Primitive("equal", ("key", "key"), "a == b; 1 or 0", partial(_unless_missing, np.equal), is_set=True),
    Primitive(
        "at_least", _TWO, "a >= b; 1 or 0", expand=lambda table, a, b: _negated(Expression("greater", b, a))
    ),
    Primitive(
        "unequal",
        ("key", "key"),
        "a != b; 1 or 0",
        expand=lambda table, a, b: _negated(Expression("equal", a, b)),
        is_set=True,
    ),
    Primitive(
        "and",
        _ONE,
        "a and b; a missing value counts as false",
        expand=lambda table, *conditions: _more_true_than(len(conditions) - 1, conditions),
        is_set=True,
    ),
    Primitive(
        "or",
        _ONE,
        "a or b; a missing value counts as false",
        expand=lambda table, *conditions: _more_true_than(0, conditions),
        is_set=True,
    ),
    Primitive("not", _ONE, "not a; 1 or 0", expand=lambda table, a: _negated(a)),
    Primitive(
        "log", _ONE, "log(a); missing unless a is above 0", lambda a: finite(np.log(a)), is_monotone=True
    ),
    Primitive("sqrt", _ONE, "sqrt(a); missing where a is below 0", np.sqrt, is_monotone=True),
    Primitive("square", _ONE, "square(a)", np.square),
    Primitive(
        "power",
        _TWO,
        "a ** b; missing where it is no real number",
        _power,
    ),
    Primitive("exp", _ONE, "exp(a)", lambda a: np.exp(capped(a, _LARGEST_EXPONENT)), is_monotone=True),
    Primitive("tanh", _ONE, "tanh(a)", np.tanh, is_monotone=True),
    Primitive("sin", _ONE, "sin(a); in radians", np.sin),
    Primitive("cos", _ONE, "cos(a); in radians", lambda a: np.sin(a + math.pi / 2)),
    Primitive("fill", ("number", "constant"), "fill(a, 0); a, or 0 where it is missing", fill),
    Primitive("abs", _ONE, "abs(a)", np.absolute),
    Primitive("floor", _ONE, "floor(a); of a date, its day", np.floor, is_monotone=True),
    Primitive(
        "mod", _TWO, "mod(a, 100); the last digits", lambda a, b: a - b * np.floor(finite(np.divide(a, b)))
    ),
    Primitive("min", _ONE, "min(a, b, ...)", partial(_unless_missing, np.minimum), is_set=True),
    Primitive("max", _ONE, "max(a, b, ...)", partial(_unless_missing, np.maximum), is_set=True),
    Primitive(
        "sum",
        _ONE,
        "sum(a, b, ...); a missing value counts as 0",
        lambda *terms: reduce(np.add, [np.where(np.isnan(each), 0.0, each) for each in terms]),
        is_set=True,
    ),
    Primitive(
        "distance",
        _TWO * 2,
        "distance(x1, y1, x2, y2); in a plane",
        lambda x1, y1, x2, y2: np.sqrt(np.square(x1 - x2) + np.square(y1 - y2)),
    ),
    Primitive("rotate", (*_TWO, "constant"), "rotate(x, y, 30); along an axis at 30 degrees", expand=_rotated),
    Primitive(
        "gaps", ("key",), "gaps(a, b, ...); gaps() is of the whole row", expand=_gaps, is_set=True, least=0
    ),
    Primitive("year", ("date",), "year(date)", lambda days: year_month_day(days)[0]),
    _part("month", "date", "month(date)"),
    _part("day", "date", "day(date); of the month"),
    _part("weekday", "date", "weekday(date); Monday is 0"),
    _part("hour", "date", "hour(date)"),
    _part("words", "text", "words(text); how many there are", "(words)"),
    Primitive(
        "bins",
        ("number", "constant"),
        "bins(a, 8); a key of 8 equally full bins",
        expand=_bins,
        is_monotone=True,
    ),
    Primitive("mean", _WITHIN, "mean(a | key, ...)", statistic=_mean),
    Primitive("std", _WITHIN, "std(a | key, ...)", statistic=_std),
    Primitive("rank", _WITHIN, f"rank(a | key, ...); from 0 to 1, in {_RANK_BINS} steps", expand=_rank),
    Primitive("count", ("key",), "count(key, ...); of training rows", statistic=lambda sums: sums.count()),
    Primitive(
        "distinct", ("key", "key"), "distinct(item | key, ...)", statistic=lambda sums, x: sums.distinct(x)
    ),
    Primitive("target", ("key",), "target(key, ...); the mean target, shrunk towards that of all rows"),
    _of_series(
        "lag", "1); the last known target", lambda table, n: table.past(_SINGLE, constant(float(n.value) - 1))
    ),
    _of_series("recent", "6); the mean of the last known targets", lambda table, n: table.past(n, _NONE)),
    _of_series(
        "seasonal", "1); the same, in the row's season", lambda table, n: table.past(n, _NONE, by_season=True)
    ),
    _of_series("trend", "6); the slope from the six targets before the last six to those", _trend),
    _of_series(
        "since",
        "1); the time since the last known targets",
        lambda table, n: Expression("subtract", table.time, table.past(n, _NONE, of_time=True)),
    ),
    Primitive(CROSS, ("key",), is_set=True),
    Primitive("missing", _ONE, compute=lambda *cells: sum(np.isnan(each) * 1.0 for each in cells), is_set=True),
    Primitive("exceeded", _ONE, compute=lambda a, *edges: sum((a > edge for edge in edges), a - a)),
    Primitive("single", _ONE, compute=_single),
    Primitive("shrunk", _WITHIN, statistic=lambda sums, y: sums.mean(y, sums.overall(y), sums.smoothing)),
)
PRIMITIVES = {each.name: each for each in _DECLARED}


def types_of(expression: Expression) -> tuple[Type, ...]:
    """Return the type that each of an expression's operands has to have."""
    if not expression.operands:
        return ()
    primitive = PRIMITIVES[expression.name]
    return primitive.takes[:1] * len(expression.operands) if primitive.is_set else primitive.takes


def is_learned(expression: Expression) -> bool:
    """Return whether an expression's value depends on the training rows."""
    declared = (PRIMITIVES[part.name] for part in expression.walk() if part.name in PRIMITIVES)
    return any(
        each.statistic or each.needs_time or each.name in ("target", "rank", "bins") for each in declared
    )
