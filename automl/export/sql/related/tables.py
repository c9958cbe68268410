"""One common table expression for each related table: its needed columns, read once, and each row's time."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from automl.export.sql.related.columns import ColumnReader, integer_of, is_integer, label, trimmed_text
from automl.export.sql.related.idioms import filled
from automl.export.sql.related.statement import Join, Select, Statement
from automl.related.formats import Format, clock_of
from game.related.plans import Cell, Literal, Operation, Plan
from game.related.reading import needed_columns
from game.related.schema import EXAMPLES, Schema
from game.related.timing import END_OF_DAY, dated_links, has_whole_days

_INHERITED_TIME = "automl_time"


class Tables:
    """Defines the tables of one statement as they are first asked for."""

    def __init__(self, statement: Statement, schema: Schema, plans: Sequence[Plan], examples: str) -> None:
        """`examples` is the quoted name of the table of examples."""
        self._statement = statement
        self._schema = schema
        self._examples = examples
        self.columns = {name: sorted(own) for name, own in needed_columns(plans, schema).items()}
        self._literals = _literals_by_column(plans)
        self._defined: dict[tuple[str, bool], str] = {}

    def read(self, table: str, column: str, alias: str, is_trimmed: bool = False) -> str:
        """Return the expression that reads a column of the raw table, which has the given alias.

        `is_trimmed` says that its keys and categories have already been made text and trimmed.
        """
        dialect, own = self._statement.dialect, self._schema[table]
        cell = f"{alias}.{dialect.identifier(column)}"
        if self._is_label(table, column):
            text = cell if is_trimmed else trimmed_text(dialect, cell)
            literals = () if column == own.key or column in own.links else self._literals[column]
            name = dialect.identifier(column)
            return label(dialect, text, self._raw(table), name, literals, respells=table != EXAMPLES)
        kind = own.columns[column]
        reader = ColumnReader(dialect, cell, f"{table}.{column}" if table != EXAMPLES else column)
        if table != EXAMPLES:
            written = Format.of(own, column)
            return reader.date(written) if kind == "date" else reader.number(written)
        clock = clock_of(self._schema.tables)
        if column == own.time:
            is_dated = any(each.time for each in self._schema.tables.values())
            cutoff = reader.date(clock if is_dated else Format(zone="UTC"))
            return f"COALESCE({cutoff},\n      {reader.failure('a cut-off in every row')})"
        return reader.date(Format(zone=clock.zone or "UTC")) if kind == "date" else reader.number(Format())

    def name_of(self, table: str, is_timed: bool) -> str:
        """Return the name of a related table's expression. With `is_timed`, `time_of` can be used on it."""
        inherits = is_timed and bool(dated_links(self._schema, table))
        if (table, inherits) not in self._defined:
            select, word = (self._with_inherited_time, "timed") if inherits else (self.as_read, "read")
            self._defined[table, inherits] = self._statement.define(partial(select, table), table, word)
        return self._defined[table, inherits]

    def time_of(self, table: str, alias: str, among_whole_days: bool = True) -> str:
        """Return the time of a dated table's row. Among exact times, a whole day stands for its end."""
        own = self._schema[table].time
        time = f"{alias}.{self._statement.dialect.identifier(own) if own else _INHERITED_TIME}"
        if has_whole_days(self._schema, [table]) and not among_whole_days:
            return f"({time} + {self._statement.dialect.double(END_OF_DAY)})"
        return time

    def key_of(self, table: str, alias: str) -> str:
        return f"{alias}.{self._statement.dialect.identifier(str(self._schema[table].key))}"

    def key_as_number(self, table: str, alias: str) -> str:
        """Return a row's key as a number if all keys of its table are whole numbers, and otherwise NULL."""
        other = self.key_of(table, "other")
        has_texts = (
            f"EXISTS (SELECT 1 FROM {self.name_of(table, False)} AS other WHERE NOT {is_integer(other)})"
        )
        return f"CASE WHEN NOT {has_texts} THEN {integer_of(self.key_of(table, alias))} END"

    def latest(self, times: Sequence[str]) -> str:
        """Return the latest of some times, none of which is NULL."""
        latest, *others = times
        for time in others:
            latest = filled(self._statement.dialect.greatest, latest, time)
        return latest

    def as_read(self, table: str) -> Select:
        """Return the SELECT that reads the needed columns of a related table, or of the examples."""
        dialect = self._statement.dialect
        names = {column: dialect.identifier(column) for column in self.columns[table]}
        picked = [
            f"{trimmed_text(dialect, f'raw.{name}')} AS {name}"
            if self._is_label(table, column)
            else f"raw.{name}"
            for column, name in names.items()
        ]
        source = "(SELECT " + ",\n    ".join(picked) + f"\n    FROM {self._raw(table)} AS raw) AS raw"
        columns = [f"{self.read(table, column, 'raw', True)} AS {name}" for column, name in names.items()]
        return Select(columns, source, is_distinct=table == EXAMPLES)

    def _raw(self, table: str) -> str:
        return self._examples if table == EXAMPLES else self._statement.dialect.identifier(table)

    def _is_label(self, table: str, column: str) -> bool:
        return self._schema[table].columns[column] in ("category", "text")

    def _with_inherited_time(self, table: str) -> Select:
        """Give each row the latest time of its parents. An empty link is ignored, and a broken one is not."""
        dialect = self._statement.dialect
        is_whole, never = has_whole_days(self._schema, [table]), dialect.double(-math.inf)
        joins, times, are_known = [], [], []
        for number, link in enumerate(dated_links(self._schema, table), 1):
            parent, alias = self._schema[table].links[link], f"parent_{number}"
            name, own = self.name_of(parent, True), f"child.{dialect.identifier(link)}"
            joins.append(Join(f"LEFT JOIN {name} AS {alias} ON {self.key_of(parent, alias)} = {own}", name))
            times.append(self.time_of(parent, alias, is_whole))
            are_known.append(f"({own} IS NULL OR {times[-1]} IS NOT NULL)")
        time = times[0]
        if len(times) > 1:
            latest = self.latest([f"COALESCE({each}, {never})" for each in times])
            time = f"CASE WHEN {' AND '.join(are_known)} THEN NULLIF({latest}, {never}) END"
        name = self.name_of(table, False)
        return Select(["child.*", f"{time} AS {_INHERITED_TIME}"], f"{name} AS child", [name], joins)


def _literals_by_column(plans: Sequence[Plan]) -> dict[str, set[str]]:
    """Return the texts that the plans compare something with, by the names of the columns in it."""
    literals: dict[str, set[str]] = defaultdict(set)
    for comparison in (part for plan in plans for part in plan.walk() if isinstance(part, Operation)):
        texts = {each.value for each in comparison.operands if isinstance(each, Literal)}
        for cell in comparison.walk():
            if isinstance(cell, Cell):
                literals[cell.column] |= {text for text in texts if isinstance(text, str)}
    return literals
