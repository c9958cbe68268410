"""An expression with its names resolved against a schema. NumPy and SQL both compute from this tree.

A plan gives one value for the *current row* of some table, as of that row's cut-off. At the root the current
row is an example. Inside a `Lookup` it is the parent row, and inside an `Aggregate` each of the aggregated
rows. `game.related.timing` says when a row counts as known.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from game.related.schema import Kind

Route = tuple[tuple[str, str], ...]
"""Links that lead upwards, each as a table and its link column: lines to invoices, invoices to customers."""


@dataclass(frozen=True, kw_only=True)
class Plan:
    """The base class of the nodes."""

    kind: Kind = "number"
    """What the value is. A date is in days since 1970, and a condition is the number 1 or 0."""
    refers_to: str | None = None
    """The table whose keys the value holds, if it is a key or a link."""

    @property
    def parts(self) -> tuple["Plan", ...]:
        return ()

    def walk(self) -> Iterator["Plan"]:
        yield self
        for part in self.parts:
            yield from part.walk()

    @property
    def _reads_the_example(self) -> bool:
        return False

    @cached_property
    def is_static(self) -> bool:
        """Whether a row has the same value for every example and cut-off, so that it is computed once."""
        return not self._reads_the_example and all(part.is_static for part in self.parts)

    @cached_property
    def identity(self) -> str:
        """A text that equal plans share. As the key of a cache, it is quicker to hash than the tree."""
        return repr(self)


@dataclass(frozen=True)
class Literal(Plan):
    value: float | str


@dataclass(frozen=True)
class Cutoff(Plan):
    """The example's cut-off."""

    _reads_the_example = True


@dataclass(frozen=True)
class Cell(Plan):
    """A column of the current row."""

    column: str
    is_late: bool = False
    """Whether this is a date, such as `shipped`, that is missing unless it lies before the cut-off."""

    @property
    def _reads_the_example(self) -> bool:
        return self.is_late


@dataclass(frozen=True)
class OfExample(Plan):
    """A value for which the current row is the example again, at its own cut-off."""

    value: Plan
    _reads_the_example = True

    @property
    def parts(self) -> tuple[Plan, ...]:
        return (self.value,)


@dataclass(frozen=True)
class Operation(Plan):
    """One of the `OPERATIONS`, cell by cell. Only `equal`, `unequal` and `gaps` take categories."""

    name: str
    operands: tuple[Plan, ...]

    @property
    def parts(self) -> tuple[Plan, ...]:
        return self.operands


OPERATIONS = frozenset(
    {
        *("add", "subtract", "multiply", "divide", "negative"),
        *("log", "sqrt", "square", "abs", "floor", "mod", "min", "max", "sum", "distance"),
        *("greater", "at_least", "equal", "unequal", "and", "or", "not", "gaps"),
        *("year", "month", "day", "weekday", "hour"),
    }
)
"""The primitives that learn nothing from training rows, and so can be used with related tables."""
CONDITIONS = ("greater", "at_least", "equal", "unequal", "and", "or", "not", "gaps")
"""The operations that are true or false. `gaps` of one operand is how `is null` is held."""


@dataclass(frozen=True)
class Lookup(Plan):
    """A value of the row of `table` that has the given key. It is missing if no such row is known yet."""

    key: Plan
    table: str
    value: Plan
    is_timed: bool
    """Whether the row's time has to be checked against the cut-off."""
    is_named: bool
    """Whether the example itself holds the key. The row is then known from its own time on, inclusive."""

    @property
    def parts(self) -> tuple[Plan, ...]:
        return self.key, self.value

    @property
    def _reads_the_example(self) -> bool:
        return self.is_timed


@dataclass(frozen=True)
class Aggregate(Plan):
    """A function of the rows whose `route` leads up to the given key. Lengths of time are in seconds.

    The rows are narrowed by time, then by the conditions, then to the `last` ones. Of those, the function skips
    the ones whose value is missing. Without any, `count`, `distinct` and `sum` are 0 and the others are
    missing.

    Rows are ordered by time, and then by their table's key. In a table without a key, rows of one time are
    tied: `last k` keeps all that tie with the k-th, `last` is the greatest of their values, and `first` the
    least.
    """

    function: str
    key: Plan
    route: Route
    is_timed: bool
    """Whether the rows have times that matter. A row whose time is missing is then left out."""
    value: Plan | None = None
    of_pauses: bool = False
    """Whether the values are the days between neighbouring distinct times of the rows."""
    conditions: tuple[Plan, ...] = ()
    """A row is kept if each of these is neither 0 nor missing."""
    window: float | None = None
    """The rows have `cutoff - window <= time < cutoff - skip`."""
    ahead: float | None = None
    """For a label, the rows have `cutoff + skip <= time < cutoff + ahead`.

    That end is then the cut-off for the value and the conditions.
    """
    skip: float = 0.0
    last: int | None = None
    half_life: float | None = None
    """For `count`, `sum` and `mean`, a row weighs `0.5 ** ((cutoff - time) / half_life)`."""

    @property
    def table(self) -> str:
        return self.route[0][0]

    @property
    def is_ordered(self) -> bool:
        """Whether the result depends on how rows of one time are ordered."""
        return self.last is not None or self.function in ("first", "last")

    @property
    def inner_parts(self) -> tuple[Plan, ...]:
        """The plans for which the current row is an aggregated one."""
        return self.conditions if self.value is None else (self.value, *self.conditions)

    @property
    def parts(self) -> tuple[Plan, ...]:
        return self.key, *self.inner_parts

    @property
    def _reads_the_example(self) -> bool:
        return self.is_timed


def label_window(plan: Plan) -> float:
    """Return how many seconds past the cut-off a plan reads. It is 0 for a feature."""
    if isinstance(plan, Aggregate):
        inner = max(map(label_window, plan.inner_parts), default=0.0)
        return max(label_window(plan.key), (plan.ahead or 0.0) + inner)
    return max(map(label_window, plan.parts), default=0.0)
