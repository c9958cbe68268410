"""Computes plans with NumPy, for each example as of its cut-off.

What is the same for every example, such as `quantity * price` and its prefix sums, is computed once for the
whole table. What is not, such as a filter that compares a row with the example, is computed for each pair of an
example and one of its rows. Which way is taken depends on the plan alone, so rows from the future cannot change
it.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from game.expressions.expression import COLUMN, CONSTANT, Expression
from game.expressions.primitives import PRIMITIVES, finite
from game.history.events import EventIndex, Span, count_before
from game.program.calendar import date_parts
from game.related.cache import Cache
from game.related.functions import VISIT_EVERY_ROW, Values, last_rows, pauses
from game.related.joins import BYTES_PER_EVENT, Joins
from game.related.plans import Aggregate, Cell, Cutoff, Literal, Lookup, OfExample, Operation, Plan
from game.related.schema import EXAMPLES, Schema
from game.related.tables import DAY, Categories, Column, Table

_CACHE_BYTES = 800_000_000
_PAIRS_AT_ONCE = 500_000


class TooExpensive(Exception):
    """An aggregate would visit more pairs of an example and a row than the caller allows."""


def evaluate(
    plans: Sequence[Plan], schema: Schema, tables: Mapping[str, Table], examples: Table
) -> list[Column]:
    """Return the values of each plan for the examples. To ask the same tables again, keep an `Evaluator`."""
    return Evaluator(schema, tables).evaluate(plans, examples)


@dataclass(frozen=True, eq=False)
class _Rows:
    """Current rows of one table, each with the cut-off and the example for which it is read."""

    table: str
    numbers: np.ndarray
    cutoffs: np.ndarray
    examples: Table | None
    """None where whole tables are computed once for all examples."""
    owners: np.ndarray
    """For each row, the number of its example."""
    is_whole_table: bool = False
    """Whether these are all rows of the table or of the examples, so that what is found for them is cached."""

    def __len__(self) -> int:
        return len(self.numbers)

    def leading_to(self, table: str, numbers: np.ndarray, sources: np.ndarray) -> "_Rows":
        """Return rows of another table, each of which was reached from the current row at `sources`."""
        return _Rows(table, numbers, self.cutoffs[sources], self.examples, self.owners[sources])


class Evaluator:
    """Computes plans over one set of tables, and keeps their indexes between calls. Threads may share it."""

    def __init__(self, schema: Schema, tables: Mapping[str, Table], most_pairs: float = np.inf) -> None:
        """An aggregate that would visit more than `most_pairs` raises `TooExpensive`."""
        self._schema = schema
        self._tables = tables
        self._most_pairs = most_pairs
        self._cache = Cache(_CACHE_BYTES)
        self._joins = Joins(schema, tables, self._cache)

    def evaluate(self, plans: Sequence[Plan], examples: Table) -> list[Column]:
        """Return the values of each plan for the examples."""
        rows = self._example_rows(examples)
        with np.errstate(all="ignore"):
            return [self._computed(plan, rows) for plan in plans]

    def spans(self, plan: Aggregate, examples: Table) -> tuple[np.ndarray, Span]:
        """Return the rows of an aggregate's table in order, and the span of them in each example's window."""
        index = self._joins.events(plan.route, plan.is_timed, plan.is_ordered)
        return index.rows, self._cached_span(plan, index, self._example_rows(examples))

    def size_of(self, table: str) -> int:
        return self._tables[table].size

    def column(self, plan: Plan, table: str) -> Column:
        """Return a plan's values for all rows of a table, with no cut-off. It must not read the example."""

        def compute() -> Column:
            numbers = np.arange(self._tables[table].size)
            rows = _Rows(table, numbers, np.full(len(numbers), np.inf), None, numbers, is_whole_table=True)
            with np.errstate(all="ignore"):
                return self._computed(plan, rows)

        return self._cache.get(("column", table, plan.identity), compute, lambda values: 8 * len(values))

    def _example_rows(self, examples: Table) -> _Rows:
        numbers = np.arange(examples.size)
        return _Rows(EXAMPLES, numbers, self._cutoffs(examples), examples, numbers, is_whole_table=True)

    def _cutoffs(self, examples: Table) -> np.ndarray:
        time = self._schema.examples.time
        return np.full(examples.size, np.inf) if time is None else np.asarray(examples.columns[time])

    def _values(self, plan: Plan, rows: _Rows) -> Column:
        if rows.table != EXAMPLES and plan.is_static and isinstance(plan, Aggregate | Lookup):
            whole = self.column(plan, rows.table)
            return whole if rows.is_whole_table else whole[rows.numbers]
        return self._computed(plan, rows)

    def _numbers(self, plan: Plan, rows: _Rows) -> np.ndarray:
        return cast(np.ndarray, self._values(plan, rows))

    def _keys(self, plan: Plan, rows: _Rows) -> Categories:
        return cast(Categories, self._values(plan, rows))

    def _computed(self, plan: Plan, rows: _Rows) -> Column:
        if isinstance(plan, Cell):
            return self._cell(plan, rows)
        if isinstance(plan, Aggregate):
            return self._aggregate(plan, rows)
        if isinstance(plan, Lookup):
            return self._lookup(plan, rows)
        if isinstance(plan, Operation):
            return self._operation(plan, rows)
        if isinstance(plan, Literal):
            if isinstance(plan.value, str):
                levels = self._cache.get(("text", plan.value), lambda: np.array([plan.value], object), 0)
                return Categories(np.zeros(len(rows), np.intp), levels)
            return np.full(len(rows), plan.value)
        assert rows.examples is not None
        if isinstance(plan, Cutoff):
            return self._cutoffs(rows.examples)[rows.owners] / DAY
        assert isinstance(plan, OfExample)
        return self.evaluate([plan.value], rows.examples)[0][rows.owners]

    def _cell(self, plan: Cell, rows: _Rows) -> Column:
        if rows.table == EXAMPLES:
            assert rows.examples is not None
            values = rows.examples.columns[plan.column]
        else:
            values = self._joins.column(rows.table, plan.column)
        if not rows.is_whole_table:
            values = values[rows.numbers]
        if isinstance(values, Categories):
            return values
        if plan.is_late:
            is_whole = plan.column in self._schema[rows.table].whole_days
            values = np.where(values < _bound(rows.cutoffs, is_whole), values, np.nan)
        return finite(values / DAY if plan.kind == "date" else values)

    def _operation(self, plan: Operation, rows: _Rows) -> np.ndarray:
        operands = [self._values(each, rows) for each in plan.operands]
        if plan.name in ("equal", "unequal") and isinstance(operands[0], Categories):
            few, many = sorted(cast(list[Categories], operands), key=lambda each: len(each.levels))
            recoded = np.where(few.codes < 0, np.nan, self._joins.recoded(few, many.levels))
            operands = [recoded, many]
        numbers = [_as_numbers(each) for each in operands]
        if plan.name in ("month", "day", "weekday", "hour"):
            # Days hold a time only to a microsecond, which must not move it into the minute before.
            return date_parts(np.round(numbers[0] * DAY, 3))[plan.name]
        placeholders = [Expression(COLUMN, value=place) for place in range(len(numbers))]
        return finite(np.asarray(_cell_by_cell(Expression(plan.name, *placeholders), numbers), float))

    def _lookup(self, plan: Lookup, rows: _Rows) -> Column:
        parents = self._joins.rows_with(self._keys(plan.key, rows), plan.table)
        found = np.flatnonzero(parents >= 0)
        if plan.is_timed:
            times, cutoffs = self._joins.times(plan.table)[parents[found]], rows.cutoffs[found]
            is_whole = self._joins.has_whole_days(plan.table)
            found = found[times <= cutoffs if plan.is_named else times < _bound(cutoffs, is_whole)]
        values = self._values(plan.value, rows.leading_to(plan.table, parents[found], found))
        if isinstance(values, Categories):
            codes = np.full(len(rows), -1)
            codes[found] = values.codes
            return Categories(codes, values.levels)
        numbers = np.full(len(rows), np.nan)
        numbers[found] = values
        return numbers

    def _aggregate(self, plan: Aggregate, rows: _Rows) -> Column:
        static = tuple(each for each in plan.conditions if each.is_static)
        selection = (plan.route, plan.is_timed, plan.is_ordered, *(each.identity for each in static))
        index = self._joins.events(plan.route, plan.is_timed, plan.is_ordered)
        span = self._cached_span(plan, index, rows)
        if static:
            index, kept_before = self._cache.get(
                ("selection", selection),
                partial(self._selected, index, static, plan.table),
                lambda found: BYTES_PER_EVENT * len(found[0]) + found[1].nbytes,
            )
            span = span.narrowed(kept_before)
        is_filtered = len(static) == len(plan.conditions)
        if plan.last is not None and is_filtered:
            span = last_rows(index, span, plan.last, self._has_ties(plan))
        # A running decayed sum covers a key's whole past, so a part of that is summed row by row.
        decays_in_part = plan.half_life is not None and (plan.window is not None or plan.last is not None)
        if not all(each.is_static for each in plan.inner_parts) or decays_in_part:
            if plan.ahead is not None:
                rows = replace(rows, cutoffs=rows.cutoffs + plan.ahead)
            parts = [self._of_pairs(plan, index, span.at(block), rows, block) for block in self._blocks(span)]
            return self._decoded(plan, np.concatenate([results for results, _ in parts]), parts[0][1])

        def prepared() -> tuple[Values, np.ndarray | None]:
            column = None if plan.value is None else self.column(plan.value, plan.table)[index.rows]
            return self._prepared(plan, index, column)

        key = ("values", selection, plan.of_pauses, plan.value and plan.value.identity)
        values, levels = self._cache.get(key, prepared, BYTES_PER_EVENT * len(index))
        blocks = self._blocks(span) if plan.function in VISIT_EVERY_ROW else [slice(None)]
        results = [_reduced(plan, values, span.at(block), rows.cutoffs[block]) for block in blocks]
        return self._decoded(plan, np.concatenate(results), levels)

    def _has_ties(self, plan: Aggregate) -> bool:
        return self._schema[plan.table].key is None

    def _selected(
        self, index: EventIndex, conditions: Sequence[Plan], table: str
    ) -> tuple[EventIndex, np.ndarray]:
        """Return the index of the events that meet static conditions, and what carries spans over to it."""
        is_kept = _all_hold([cast(np.ndarray, self.column(each, table)) for each in conditions])[index.rows]
        return index.where(is_kept), count_before(is_kept)

    def _cached_span(self, plan: Aggregate, index: EventIndex, rows: _Rows) -> Span:
        if not rows.is_whole_table:
            return self._span(plan, index, rows)
        times = (plan.is_timed, plan.window, plan.ahead, plan.skip)
        key = ("span", rows.table, rows.examples, plan.key.identity, plan.route, times)
        return self._cache.get(key, lambda: self._span(plan, index, rows), 16 * len(rows))

    def _span(self, plan: Aggregate, index: EventIndex, rows: _Rows) -> Span:
        """Return for each current row the span of its events in the aggregate's window."""
        levels = self._joins.categories(*plan.route[-1]).levels
        keys = self._joins.recoded(self._keys(plan.key, rows), levels)
        if not plan.is_timed:
            return index.before(keys, np.inf)
        if plan.ahead is not None:
            since, until = rows.cutoffs + plan.skip, rows.cutoffs + plan.ahead
        else:
            since, until = None if plan.window is None else rows.cutoffs - plan.window, rows.cutoffs - plan.skip
        is_whole = self._joins.has_whole_days(*(table for table, _ in plan.route))
        return index.before(keys, _bound(until, is_whole), None if since is None else _bound(since, is_whole))

    def _blocks(self, span: Span) -> Iterator[slice]:
        """Cut the spans into at least one block, each with few enough events to list them in memory."""
        totals = np.cumsum(span.sizes)
        if len(totals) and totals[-1] > self._most_pairs:
            raise TooExpensive
        cuts = (np.flatnonzero(np.diff(totals // _PAIRS_AT_ONCE)) + 1).tolist()
        return map(slice, [0, *cuts], [*cuts, None])

    def _of_pairs(
        self, plan: Aggregate, index: EventIndex, span: Span, rows: _Rows, block: slice
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Aggregate a block of the current rows, by giving each a private copy of its events."""
        owners, positions = span.expanded()
        stops = np.cumsum(span.sizes)
        span = Span(stops - span.sizes, stops)
        index = EventIndex(index.rows[positions], owners, index.times[positions])

        def pairs() -> _Rows:
            return rows.leading_to(plan.table, index.rows, index.keys + block.start)

        if conditions := [each for each in plan.conditions if not each.is_static]:
            unfiltered = pairs()
            is_kept = _all_hold([self._numbers(each, unfiltered) for each in conditions])
            index, span = index.where(is_kept), span.narrowed(count_before(is_kept))
            if plan.last is not None:
                is_kept = np.zeros(len(index), bool)
                is_kept[last_rows(index, span, plan.last, self._has_ties(plan)).expanded()[1]] = True
                index, span = index.where(is_kept), span.narrowed(count_before(is_kept))
        column = None if plan.value is None else self._values(plan.value, pairs())
        values, levels = self._prepared(plan, index, column)
        return _reduced(plan, values, span, rows.cutoffs[block]), levels

    def _prepared(
        self, plan: Aggregate, index: EventIndex, column: Column | None
    ) -> tuple[Values, np.ndarray | None]:
        """Return the events' values as numbers, and the levels if they stand for categories."""
        has_ties = self._has_ties(plan)
        if not isinstance(column, Categories):
            return Values(index, pauses(index) if plan.of_pauses else column, has_ties), None
        if plan.is_ordered:  # Ties go to the greatest or least category, which must not depend on the codes.
            column = Categories(self._joins.ranks(column.levels)[0][column.codes], column.levels)
        return Values(index, _as_numbers(column), has_ties), column.levels

    def _decoded(self, plan: Aggregate, results: np.ndarray, levels: np.ndarray | None) -> Column:
        if levels is None or plan.function not in ("first", "last"):
            return finite(results)
        _, codes_by_rank = self._joins.ranks(levels)
        return Categories(codes_by_rank[np.nan_to_num(results, nan=-1).astype(np.intp)], levels)


def _reduced(plan: Aggregate, values: Values, span: Span, cutoffs: np.ndarray) -> np.ndarray:
    if plan.of_pauses:  # The pause before a span's first event lies outside it.
        span = Span(np.minimum(span.starts + 1, span.stops), span.stops)
    return values.aggregated(plan.function, span, cutoffs, plan.half_life)


def _bound(times: np.ndarray, is_whole: bool) -> np.ndarray:
    """Return the times with which a column is compared: for one of whole days, the starts of their days."""
    return np.floor(times / DAY) * DAY if is_whole else times


def _all_hold(conditions: Sequence[np.ndarray]) -> np.ndarray:
    return np.all([np.abs(each) > 0 for each in conditions], axis=0)


def _as_numbers(column: Column) -> np.ndarray:
    return np.where(column.codes < 0, np.nan, column.codes) if isinstance(column, Categories) else column


def _cell_by_cell(expression: Expression, operands: Sequence[np.ndarray]) -> np.ndarray | float:
    """Compute primitives whose columns are positions in `operands`."""
    if expression.name == COLUMN:
        return operands[int(expression.value)]
    if expression.name == CONSTANT:
        return float(expression.value)
    primitive = PRIMITIVES[expression.name]
    if primitive.expand:
        return _cell_by_cell(primitive.expand(None, *expression.operands), operands)
    assert primitive.compute
    return primitive.compute(*(_cell_by_cell(each, operands) for each in expression.operands))
