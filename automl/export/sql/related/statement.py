"""The parts of a query over related tables: its common table expressions, and values with their joins."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from automl.export.sql.dialects import Dialect
from automl.export.sql.related.idioms import idioms_of

_LONGEST_STEM = 40


@dataclass(frozen=True)
class Join:
    sql: str
    table: str
    """The name of the common table expression that it joins."""


@dataclass(frozen=True)
class Value:
    """An SQL expression, with the joins that it needs, in order."""

    sql: str
    joins: tuple[Join, ...] = ()
    condition: str | None = None
    """If the value is 1 or 0 by a condition, that condition."""

    @property
    def holds(self) -> str:
        """The condition that the value is not zero. It is NULL where the value is missing."""
        return self.condition or f"({self.sql} <> 0)"


def joins_of(values: Iterable[Value]) -> tuple[Join, ...]:
    return tuple(dict.fromkeys(join for value in values for join in value.joins))


@dataclass(frozen=True)
class Select:
    columns: Sequence[str]
    source: str
    """What follows FROM, up to the left joins."""
    reads: Sequence[str] = ()
    """The common table expressions that `columns` and `source` read."""
    joins: Sequence[Join] = ()
    ending: str = ""
    is_distinct: bool = False

    @property
    def sql(self) -> str:
        columns = ",\n    ".join(self.columns)
        lines = [f"SELECT{' DISTINCT' if self.is_distinct else ''}\n    {columns}", f"FROM {self.source}"]
        lines += [join.sql for join in self.joins]
        return "  " + "\n  ".join(filter(None, [*lines, self.ending]))


class Names:
    """Gives out names that need no quotes, and that differ from each other and from the `taken` ones."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._taken = {name.lower() for name in taken}

    def new(self, *words: str) -> str:
        """Return a name made of the words. Two or more words never make one of SQL's keywords."""
        stem = "_".join(re.sub("[^a-z0-9]+", "_", word.lower()).strip("_")[:20] or "x" for word in words)
        stem = stem[:_LONGEST_STEM] if stem[0].isalpha() else f"x{stem[:_LONGEST_STEM]}"
        name, number = stem, 1
        while name in self._taken:
            number += 1
            name = f"{stem}_{number}"
        self._taken.add(name)
        return name


class Statement:
    """Collects common table expressions. Each is written only at the end, since it may still gain columns."""

    def __init__(self, dialect: Dialect, tables: Iterable[str]) -> None:
        self.dialect = dialect
        self.idioms = idioms_of(dialect)
        self.names = Names(tables)
        self._selects: dict[str, Callable[[], Select]] = {}

    def define(self, select: Callable[[], Select], *words: str) -> str:
        """Add a common table expression, and return its name."""
        name = self.names.new(*words)
        self._selects[name] = select
        return name

    def with_clause(self, last: str) -> str:
        """Return the WITH clause that defines `last`, after all that it reads."""
        written: dict[str, str] = {}

        def write(name: str) -> None:
            if name not in written:
                select = self._selects[name]()
                for needed in (*select.reads, *(join.table for join in select.joins)):
                    write(needed)
                written[name] = f"{name} AS {self.idioms.materialized}(\n{select.sql}\n)"

        write(last)
        return "WITH " + ",\n".join(written.values())
