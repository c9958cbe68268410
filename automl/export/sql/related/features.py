"""The query that gives each example its aggregates, as of its cut-off."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from automl.export.sql.dialects import Dialect, DuckDB, Postgres
from automl.export.sql.related import operations
from automl.export.sql.related.history import Context, History, before
from automl.export.sql.related.statement import Join, Select, Statement, Value, joins_of
from automl.export.sql.related.tables import Tables
from automl.export.sql.steps import FEATURES, ROW, Source
from game.related.planning import plans_of
from game.related.plans import Aggregate, Cell, Cutoff, Literal, Lookup, OfExample, Operation, Plan
from game.related.schema import EXAMPLES, Schema
from game.related.tables import DAY
from game.related.timing import has_whole_days

_COST_DIVISIONS = 7
"""How many times PostgreSQL's estimate of the aggregates' cost is divided by ten."""


@dataclass(frozen=True)
class _Row:
    """The current row of a plan."""

    context: Context
    table: str
    alias: str


class FeatureQuery:
    """The aggregates of the rows of one table.

    They are computed once for each distinct combination of keys and cut-off, and then joined to the table.
    """

    def __init__(self, dialect: Dialect, schema: Schema, aggregates: Sequence[str], table: str) -> None:
        """`table` is the quoted name of the table of examples."""
        plans = plans_of(aggregates, schema)
        self._dialect, self._schema, self._table = dialect, schema, table
        self._statement = statement = Statement(dialect, [*schema.tables, *re.findall(r"\w+", table)])
        self._tables = Tables(statement, schema, plans, table)
        self._given = self._tables.columns.get(EXAMPLES, [])
        self._distinct = statement.define(partial(self._tables.as_read, EXAMPLES), "distinct", "examples")
        self._examples = statement.define(self._numbered_examples, "numbered", "examples")
        time = schema.examples.time
        context = Context(
            lambda: (f"{self._examples} AS example", [self._examples]),
            time and f"example.{dialect.identifier(time)}",
        )
        values = [self._value(plan, _Row(context, EXAMPLES, "example")) for plan in plans]
        self.columns = {text: f"feature_{number}" for number, text in enumerate(aggregates, 1)}
        """The name of each aggregate's column in the subquery `FEATURES`."""
        given = [self._matched(name, f"example.{dialect.identifier(name)}") for name in self._given]
        columns = [f"{value} AS given_{number}" for number, value in enumerate(given)]
        columns += [f"{value.sql} AS {name}" for value, name in zip(values, self.columns.values(), strict=True)]
        select = Select(columns, *context.source(), joins_of(values))
        self._features = statement.define(lambda: select, "example", "features")
        self._with_clause = statement.with_clause(self._features)

    def alone(self) -> str:
        """Return the query that gives the table's columns, and then each aggregate under its expression."""
        names = _distinct_names(self._dialect, list(self.columns))
        added = (f"{FEATURES}.{own} AS {name}" for own, name in zip(self.columns.values(), names, strict=True))
        selected = ",\n  ".join([f"SELECT {ROW}.*", *added])
        return f"{self._with_clause}\n{selected}\nFROM {self._joined(self._features, False)}"

    def for_a_model(self) -> Source:
        """Return the table's rows, each with its aggregates, for a model's query to read."""
        features = f"(\n{self._with_clause}\nSELECT * FROM {self._features}\n)"
        return Source(self._joined(features, True), (ROW, FEATURES))

    def _joined(self, features: str, is_for_a_model: bool) -> str:
        """Return what follows FROM for the table with its features. The rows keep their order."""
        given = [self._matched(name, self._tables.read(EXAMPLES, name, ROW)) for name in self._given]
        if not isinstance(self._dialect, DuckDB | Postgres):
            return f"{self._table} AS {ROW}\n{self._join(features, given)}"
        named = {f"given_{number}": value for number, value in enumerate(given)}
        columns = [
            ROW,
            "row_number() OVER () AS place",
            *(f"{value} AS {name}" for name, value in named.items()),
        ]
        numbered = f"(\n{Select(columns, f'{self._table} AS {ROW}').sql}\n) AS numbered"
        joined = f"{numbered}\n{self._join(features, [f'numbered.{name}' for name in named])}\nORDER BY place"
        if isinstance(self._dialect, DuckDB):
            return f"(SELECT {ROW}, {FEATURES} FROM {joined})"
        passed = [ROW, *self.columns.values()]
        rows = f"(SELECT {', '.join(passed)} FROM {joined})"
        if is_for_a_model:
            rows = _seeming_cheap(rows, passed)
        return f"{rows} AS {FEATURES}\nCROSS JOIN LATERAL (SELECT ({FEATURES}.{ROW}).*) AS {ROW}"

    def _join(self, features: str, given: Sequence[str]) -> str:
        examples = self._schema.examples
        tests = []
        for number, (name, value) in enumerate(zip(self._given, given, strict=True)):
            operator = "=" if name == examples.time or name in examples.links else self._statement.idioms.same
            tests.append(f"{FEATURES}.given_{number} {operator} {value}")
        return f"LEFT JOIN {features} AS {FEATURES}\n  ON " + "\n  AND ".join(tests)

    def _matched(self, name: str, value: str) -> str:
        """Return an example's value in the form that is joined on. A missing key must match too, by a hash."""
        return f"COALESCE({value}, '')" if name in self._schema.examples.links else value

    def _numbered_examples(self) -> Select:
        order = ", ".join(map(self._dialect.identifier, self._given))
        return Select(
            ["*", f"row_number() OVER (ORDER BY {order}) AS automl_id"], self._distinct, [self._distinct]
        )

    def _value(self, plan: Plan, row: _Row) -> Value:
        if isinstance(plan, Cell):
            return self._cell(plan, row)
        if isinstance(plan, Aggregate):
            return self._aggregate(plan, row)
        if isinstance(plan, Lookup):
            return self._lookup(plan, row)
        if isinstance(plan, Operation):
            return operations.applied(self._statement, plan, [self._value(each, row) for each in plan.operands])
        if isinstance(plan, Literal):
            is_absent = isinstance(plan.value, str) and not self._dialect.can_hold(plan.value)
            return Value(self._dialect.literal("" if is_absent else plan.value))
        if isinstance(plan, Cutoff):
            return Value(f"({row.context.cutoff} / {DAY:.0f})")
        assert isinstance(plan, OfExample)
        return self._value(plan.value, _Row(row.context, EXAMPLES, "example"))

    def _cell(self, plan: Cell, row: _Row) -> Value:
        cell = f"{row.alias}.{self._dialect.identifier(plan.column)}"
        value = f"({cell} / {DAY:.0f})" if plan.kind == "date" else cell
        if plan.is_late:
            is_whole = plan.column in self._schema[row.table].whole_days
            value = f"CASE WHEN {cell} < {before(str(row.context.cutoff), 0, is_whole)} THEN {value} END"
        return Value(value)

    def _lookup(self, plan: Lookup, row: _Row) -> Value:
        key, cutoff = self._value(plan.key, row), str(row.context.cutoff)
        identity = key.sql, plan.table, plan.is_timed, plan.is_named
        if identity not in row.context.lookups:
            name = self._tables.name_of(plan.table, plan.is_timed)
            alias = self._statement.names.new(plan.table, "row")
            test = f"{self._tables.key_of(plan.table, alias)} = {key.sql}"
            if plan.is_timed:
                is_whole = has_whole_days(self._schema, [plan.table])
                is_known = f"<= {cutoff}" if plan.is_named else f"< {before(cutoff, 0, is_whole)}"
                test += f" AND {self._tables.time_of(plan.table, alias)} {is_known}"
            join = Join(f"LEFT JOIN {name} AS {alias} ON {test}", name)
            row.context.lookups[identity] = Value(alias, (*key.joins, join))
        parent = row.context.lookups[identity]
        value = self._value(plan.value, _Row(row.context, plan.table, parent.sql))
        sql = value.sql
        # Without the parent, a count would be 0, and not missing.
        if not isinstance(plan.value, Cell | Lookup):
            sql = f"CASE WHEN {self._tables.key_of(plan.table, parent.sql)} IS NOT NULL THEN {sql} END"
        return Value(sql, joins_of([parent, value]))

    def _aggregate(self, plan: Aggregate, row: _Row) -> Value:
        key = self._value(plan.key, row)
        reads_example = any(isinstance(part, OfExample) for each in plan.inner_parts for part in each.walk())
        identity = key.sql, plan.route, plan.is_timed, reads_example
        if identity not in row.context.histories:
            examples = self._examples if reads_example else None
            row.context.histories[identity] = History(
                self._statement, self._schema, self._tables, row.context, key, plan, examples
            )
        history = row.context.histories[identity]
        event = _Row(history.context, plan.table, "event")
        value = self._value(plan.value, event) if plan.value else None
        column = history.add(plan, value, [self._value(each, event) for each in plan.conditions])
        sql = f"{history.name}.{column}"
        if plan.function in ("count", "distinct", "sum"):
            sql = f"CAST(COALESCE({sql}, 0) AS float8)"
        tests = " AND ".join(f"{history.name}.{name} = {own}" for name, own in history.groups.items())
        return Value(sql, (*key.joins, Join(f"LEFT JOIN {history.name} ON {tests}", history.name)))


def _distinct_names(dialect: Dialect, texts: Sequence[str]) -> list[str]:
    """Return the texts as quoted names. One that the engine would confuse with another is cut and numbered."""
    compared = [dialect.compared_name(text) for text in texts]
    names = []
    for number, (text, own) in enumerate(zip(texts, compared, strict=True), 1):
        start = text.encode(errors="replace")[:55].decode(errors="ignore")
        names.append(dialect.identifier(text if compared.count(own) == 1 else f"{start} #{number}"))
    return names


def _seeming_cheap(rows: str, columns: Sequence[str]) -> str:
    """Return the same rows, with an estimated cost too low for PostgreSQL to compile the query.

    Compiling a model would take it many minutes. The planner takes a limit that it cannot foresee to keep a
    tenth of the rows, at a tenth of the cost. The empty first branch makes it spread all of the cost over rows.
    """
    nulls = ", ".join(f"NULL AS {name}" for name in columns)
    nothing = f"SELECT {nulls} FROM generate_series(1, {10**_COST_DIVISIONS}) WHERE (SELECT FALSE)"
    cheap = f"({nothing}\nUNION ALL {rows})"
    for _ in range(_COST_DIVISIONS):
        cheap = f"(SELECT * FROM {cheap} AS whole LIMIT (SELECT NULL::int))"
    return f"/* The limits keep every row. They only prevent just-in-time compilation. */\n{cheap}"
