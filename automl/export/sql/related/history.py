"""The aggregates over one path of links, which share one join of the examples with their earlier rows.

Each path has these common table expressions:

- `..._asked`: the distinct keys and cut-offs for which the aggregates are wanted.
- `..._before`: each of those with its rows from before the cut-off, and the values that the aggregates read.
- `..._ranked`, only where needed: the same rows with window functions, such as the rank for `last 5`.
- `..._aggregates`: one row for each key and cut-off. An aggregate's own window and conditions are its FILTER.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial

from automl.export.sql.related.columns import integer_of, is_integer
from automl.export.sql.related.idioms import filled
from automl.export.sql.related.statement import Names, Select, Statement, Value, joins_of
from automl.export.sql.related.tables import Tables
from game.related.plans import Aggregate, Cell
from game.related.schema import Schema
from game.related.tables import DAY
from game.related.timing import has_whole_days, is_dated

_MOST_HALF_LIVES = 960
"""An older row has no weight. PostgreSQL would raise an error where the weight underflows."""
_RANKS, _PAUSES, _STATISTICS = range(3)
"""The layers of window functions. Each can read those before it."""


@dataclass(frozen=True, eq=False)
class Context:
    """Rows for which values are computed: the examples, or the rows of one path, each with its cut-off."""

    source: Callable[[], tuple[str, list[str]]]
    """Returns what follows FROM, and the common table expressions that it reads."""
    cutoff: str | None
    lookups: dict[object, Value] = field(default_factory=dict)
    histories: dict[object, "History"] = field(default_factory=dict)


def before(cutoff: str, seconds: float, is_whole: bool) -> str:
    """Return the time so long before the cut-off. For whole days, it is the start of that time's day."""
    length = f"{seconds / DAY:.0f} * {DAY:.0f}" if seconds % DAY == 0 else repr(seconds)
    time = f"({cutoff} - {length})" if seconds else cutoff
    return f"floor({time} / {DAY:.0f}) * {DAY:.0f}" if is_whole else time


class History:
    """The rows that lead up to one key by one route, and all aggregates of them."""

    def __init__(
        self,
        statement: Statement,
        schema: Schema,
        tables: Tables,
        outer: Context,
        key: Value,
        first: Aggregate,
        examples: str | None,
    ) -> None:
        """`first` is any of the aggregates. If they read the example, `examples` names the examples' table."""
        self._statement, self._schema, self._tables = statement, schema, tables
        self._route, self._is_timed, self._examples = first.route, first.is_timed, examples
        self._is_whole = has_whole_days(schema, [table for table, _ in first.route])
        self._windows: list[float | None] = []
        self._names = Names()
        self._values: dict[str, Value] = {}
        self._layers: list[dict[str, str]] = [{}, {}, {}]
        self._results: dict[str, str] = {}
        self._known: dict[str, str] = {}

        self.groups = {"owner_key": key.sql}
        """The columns that the rows are grouped by, each with its value in the outer context."""
        if outer.cutoff:
            self.groups["cutoff"] = outer.cutoff
        if examples:
            self.groups["example_id"] = "example.automl_id"

        def asked() -> Select:
            columns = [f"{value} AS {name}" for name, value in self.groups.items()]
            return Select(columns, *outer.source(), key.joins, is_distinct=True)

        self._asked = statement.define(asked, first.table, "asked")
        self._before = statement.define(self._rows, first.table, "before")
        self.name = statement.define(self._grouped, first.table, "aggregates")
        self.context = Context(self._source, "asked.cutoff" if outer.cutoff else None)

    @property
    def _aliases(self) -> list[str]:
        return ["event", *(f"via_{step}" for step in range(1, len(self._route)))]

    @property
    def _times(self) -> list[str]:
        """The times of a row and of the rows through which it is reached, as far as they have any."""
        steps = zip(self._route, self._aliases, strict=True)
        dated = [(table, alias) for (table, _), alias in steps if is_dated(self._schema, table)]
        return [self._tables.time_of(table, alias, self._is_whole) for table, alias in dated]

    def _source(self) -> tuple[str, list[str]]:
        """Return the join of the keys with their rows. It has no row that lies outside every window."""
        lines, reads = [f"{self._asked} AS asked"], [self._asked]
        if self._examples:
            lines.append(f"JOIN {self._examples} AS example ON example.automl_id = asked.example_id")
            reads.append(self._examples)
        key = "asked.owner_key"
        for (table, link), alias in reversed(list(zip(self._route, self._aliases, strict=True))):
            reads.append(self._tables.name_of(table, self._is_timed))
            lines.append(
                f"JOIN {reads[-1]} AS {alias} ON {alias}.{self._statement.dialect.identifier(link)} = {key}"
            )
            key = self._tables.key_of(table, alias)
        if self._is_timed:
            cutoff = self.context.cutoff
            is_known = f"< {before(cutoff, 0, self._is_whole)}" if cutoff else "IS NOT NULL"
            lines += [f"  AND {time} {is_known}" for time in self._times]
            if cutoff and None not in self._windows:
                earliest = before(cutoff, max(filter(None, self._windows)), self._is_whole)
                lines.append(f"  AND {self._tables.latest(self._times)} >= {earliest}")
        return "\n  ".join(lines), reads

    def _rows(self) -> Select:
        columns = [f"asked.{name}" for name in self.groups]
        if self._is_timed:
            columns.append(f"{self._tables.latest(self._times)} AS event_time")
        columns += [f"{value.sql} AS {name}" for name, value in self._values.items()]
        return Select(columns, *self._source(), joins_of(self._values.values()))

    def _grouped(self) -> Select:
        source = self._before
        for layer in filter(None, self._layers):
            columns = ["*", *(f"{sql} AS {name}" for name, sql in layer.items())]
            source = self._statement.define(
                partial(Select, columns, source, [source]), self._route[0][0], "ranked"
            )
        columns = [*self.groups, *(f"{sql} AS {name}" for name, sql in self._results.items())]
        return Select(columns, source, [source], ending=f"GROUP BY {', '.join(self.groups)}")

    def _value(self, value: Value, *words: str) -> str:
        """Return the name of a column of the rows that holds this value."""
        if value.sql not in self._known:
            self._known[value.sql] = name = self._names.new(*words)
            self._values[name] = value
        return self._known[value.sql]

    def _over(self, layer: int, function: str, word: str, apart: str = "", order: str = "") -> str:
        """Return the name of a column that holds a window function of each key's rows."""
        partition = ", ".join([*self.groups, *([f"({apart})"] if apart else [])])
        sql = f"{function} OVER (PARTITION BY {partition}{f' ORDER BY {order}' if order else ''})"
        if sql not in self._known:
            self._known[sql] = name = self._names.new("row", word)
            self._layers[layer][name] = sql
        return self._known[sql]

    def add(self, plan: Aggregate, value: Value | None, conditions: Sequence[Value]) -> str:
        """Add an aggregate, given its value and its conditions in `context`. Return the name of its column."""
        self._windows.append(plan.window)
        tests = [self._value(Value(each.holds, each.joins), "meets", "filter") for each in conditions]
        if plan.window is not None:
            tests.append(f"event_time >= {before('cutoff', plan.window, self._is_whole)}")
        if plan.skip:
            tests.append(f"event_time < {before('cutoff', plan.skip, self._is_whole)}")
        if plan.last is not None:
            rank = self._over(_RANKS, "rank()", "rank", " AND ".join(tests), self._order("DESC"))
            tests.append(f"{rank} <= {plan.last}")
        subject = plan.value.column if isinstance(plan.value, Cell) else "value"
        column = self._value(value, "event", subject) if value else None
        if plan.of_pauses:
            previous = self._over(_PAUSES, "lag(event_time)", "previous", " AND ".join(tests), "event_time")
            column, subject = f"(NULLIF(event_time - {previous}, 0) / {DAY:.0f})", "pause"
        sql = self._function(plan, column, tests)
        if sql not in self._known:
            self._known[sql] = name = self._names.new(plan.function, subject if column else "rows")
            self._results[name] = sql
        return self._known[sql]

    def _order(self, direction: str, ties: Sequence[str] = ()) -> str:
        """Return the order of the rows: by time, and then by their key or, without one, by `ties`."""
        table = self._route[0][0]
        if self._schema[table].key:
            ties = [
                self._value(Value(self._tables.key_as_number(table, "event")), "key", "number"),
                self._value(Value(self._tables.key_of(table, "event")), "key", "text"),
            ]
        nulls = "LAST" if direction == "DESC" else "FIRST"
        return ", ".join([f"event_time {direction}", *(f"{each} {direction} NULLS {nulls}" for each in ties)])

    def _function(self, plan: Aggregate, x: str | None, tests: list[str]) -> str:
        """Return the aggregate function of the column `x`, over the rows that pass the tests."""
        function = plan.function
        only = _filter(tests)
        present = tests if x is None else [*tests, f"{x} IS NOT NULL"]
        if plan.half_life is not None:
            return self._with_decay(plan, x, _filter(present))
        if function == "recency":
            return f"(cutoff - max(event_time){only}) / {DAY:.0f}"
        if function == "count":
            return f"count({x or '*'}){only}"
        assert x
        if function == "distinct":
            return f"count(DISTINCT {x}){only}"
        if function in ("first", "last"):
            return self._first_or_last(plan, x, " AND ".join(present))
        if function in ("std", "trend"):
            return self._spread_or_trend(function, x, _filter(present))
        return f"{'avg' if function == 'mean' else function}({x}){only}"

    def _with_decay(self, plan: Aggregate, x: str | None, only: str) -> str:
        # A mean weighs its rows against the latest of them, so that old rows do not all have no weight.
        now = (
            self._over(_STATISTICS, f"max(event_time){only}", "latest") if plan.function == "mean" else "cutoff"
        )
        age = f"({now} - event_time) / {plan.half_life!r}"
        weight = f"CASE WHEN {age} BETWEEN 0 AND {_MOST_HALF_LIVES} THEN power(5e-1, {age}) ELSE 0 END"
        if plan.function == "count":
            return f"sum({weight}){only}"
        total = f"sum({x} * {weight}){only}"
        return total if plan.function == "sum" else f"{total} / sum({weight}){only}"

    def _first_or_last(self, plan: Aggregate, x: str, is_kept: str) -> str:
        ties = [f"CASE WHEN {is_integer(x)} THEN {integer_of(x)} END", x] if plan.refers_to else [x]
        order = self._order("DESC" if plan.function == "last" else "ASC", ties)
        if template := self._statement.idioms.first_in_order:
            return filled(template, x, order, is_kept)
        kept = f"CASE WHEN {is_kept} THEN {x} END"
        first = self._over(_STATISTICS, f"first_value({kept})", plan.function, order=f"{kept} IS NULL, {order}")
        return f"max({first})"

    def _spread_or_trend(self, function: str, x: str, only: str) -> str:
        """Return the standard deviation or the slope by day. Equal values give exactly 0, however large."""
        if self._statement.idioms.has_statistics:
            found = f"stddev_samp({x}){only}" if function == "std" else f"regr_slope({x}, event_time){only}"
        else:
            rise = f"({x} - {self._over(_STATISTICS, f'avg({x}){only}', 'mean')})"
            if function == "std":
                found = f"sqrt(sum({rise} * {rise}){only} / (count(*){only} - 1))"
            else:
                run = f"(event_time - {self._over(_STATISTICS, f'avg(event_time){only}', 'mean_time')})"
                found = f"sum({rise} * {run}){only} / sum({run} * {run}){only}"
        is_defined = f"count(*){only} > 1"
        if function == "trend":
            is_defined, found = f"min(event_time){only} < max(event_time){only}", f"{DAY:.0f} * {found}"
        return (
            f"CASE WHEN {is_defined} THEN CASE WHEN min({x}){only} = max({x}){only} THEN 0 ELSE {found} END END"
        )


def _filter(tests: Sequence[str]) -> str:
    return f" FILTER (WHERE {' AND '.join(tests)})" if tests else ""
