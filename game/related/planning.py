"""Resolves an expression's names against a schema, and checks its types."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from game.errors import InputError, advice
from game.expressions import paths
from game.expressions.algebra import applied
from game.expressions.expression import AGE, AGGREGATE, COLUMN, CONSTANT, PATH, ROWS, TEXT, Expression, quoted
from game.expressions.notation import parse_related
from game.related.plans import OPERATIONS, Aggregate, Cell, Cutoff, Literal, Lookup, OfExample, Operation, Plan
from game.related.routes import end_of, only_route
from game.related.schema import EXAMPLES, Kind, Schema
from game.related.tables import DAY
from game.related.timing import dated_links, is_dated

_TRUTHS = {"true": 1.0, "false": 0.0}
_DATE_PARTS = ("year", "month", "day", "weekday", "hour")
_COMPARISONS = ("equal", "unequal", "greater", "at_least")
_TAKE_CATEGORIES = ("count", "distinct", "first", "last")
_OUTER_FUNCTIONS = {"count": "sum", "sum": "sum", "min": "min", "max": "max", "recency": "min"}
"""How the results for each row of a path's first brackets combine, if the path has further brackets."""


def plan_of(expression: Expression, schema: Schema, is_label: bool = False, table: str = EXAMPLES) -> Plan:
    """Return the plan that computes an expression for each example, or for each row of `table`.

    Only a label may read the future.
    """
    return _Scope(schema, is_label, table).plan(expression)


def plans_of(texts: Iterable[str], schema: Schema) -> list[Plan]:
    """Return the plans of aggregates that are given by their texts, as a model stores them."""
    return [plan_of(parse_related(text)[0], schema) for text in texts]


@dataclass(frozen=True)
class _Scope:
    """The table whose row is the current one, in which names are looked up."""

    schema: Schema
    is_label: bool
    table: str
    known_links: tuple[str, ...] = ()
    """A chain of links to parents that are known whenever the current row is, since it was reached by them."""

    def plan(self, expression: Expression) -> Plan:
        name = expression.name
        if name == CONSTANT:
            return Literal(float(expression.value))
        if name == TEXT:
            return Literal(expression.value, kind="category")
        if name == COLUMN:
            return self._column(str(expression.value))
        if paths.leads_to_rows(expression):
            raise InputError(f"{expression} stands for many rows; {paths.HOW_TO_AGGREGATE}")
        if name == PATH:
            return self._followed(expression.operands)
        if name == AGGREGATE:
            return self._aggregate(expression)
        if name == "count":
            raise InputError(f"In {expression}, a table needs brackets; {paths.HOW_TO_AGGREGATE}")
        if name != AGE and (name not in OPERATIONS or not expression.operands):
            raise InputError(f"{expression} cannot be computed from related tables; leave out {name}.")
        return self._operation(expression)

    @property
    def _has_cutoffs(self) -> bool:
        return self.schema.examples.time is not None

    @property
    def _described(self) -> str:
        return "the examples" if self.table == EXAMPLES else f"the table {self.table!r}"

    def _column(self, name: str) -> Plan:
        own = self.schema[self.table]
        if name in own.columns:
            kind = own.columns[name]
            is_late = kind == "date" and name != own.time and name not in own.known_ahead
            is_late = is_late and self._has_cutoffs and self.table != EXAMPLES
            refers_to = own.links.get(name, self.table if name == own.key else None)
            return Cell(name, is_late, kind=kind, refers_to=refers_to)
        known = list(own.columns)
        if self.table == EXAMPLES:
            holders = [link for link, table in own.links.items() if name in self.schema[table].columns]
            if len(holders) > 1:
                cure = " or ".join(f"{quoted(link)}.{quoted(name)}" for link in holders)
                raise InputError(f"More than one of the examples' tables has a column {name!r}; write {cure}.")
            if holders:
                return self._followed([Expression(COLUMN, value=each) for each in (holders[0], name)])
            known += [column for table in own.links.values() for column in self.schema[table].columns]
        if name.lower() in _TRUTHS:
            return Literal(_TRUTHS[name.lower()])
        raise InputError(f"There is no column {name!r} in {self._described}; {advice(name, known)}")

    def _link(self, step: Expression) -> Plan | None:
        """Return the key that a step to one parent follows, or None if the step names no link and no parent."""
        if step.name != COLUMN:
            key = self.plan(step)
            if key.refers_to is None:
                raise InputError(
                    f"{step} is no key of a table, so no path can go on from it; end the path there."
                )
            return key
        name, own = str(step.value), self.schema[self.table]
        links = [name] if name in own.links else [link for link, table in own.links.items() if table == name]
        if len(links) > 1:
            cure = " or ".join(map(quoted, links))
            raise InputError(f"More than one link leads from {self._described} to {name!r}; write {cure}.")
        return self._column(links[0]) if links else None

    def _followed(self, steps: Sequence[Expression], ends_in_key: bool = False) -> Plan:
        """Return the value at the end of steps that each lead to one row."""
        first, *rest = steps
        if not rest and not ends_in_key:
            return self.plan(first)
        if rest and _is_example(first):
            value = replace(self, table=EXAMPLES, known_links=())._followed(rest, ends_in_key)
            return OfExample(value, kind=value.kind, refers_to=value.refers_to)
        key = self._link(first)
        if key is None:
            name, links = str(first.value), self.schema[self.table].links
            if name in self.schema.tables:
                raise InputError(f"No link leads from {self._described} to {name!r}; {paths.HOW_TO_AGGREGATE}")
            known = [*links.values(), *links]
            raise InputError(f"There is no table or link {name!r} for {self._described}; {advice(name, known)}")
        if not rest:
            return key
        assert key.refers_to is not None
        link = key.column if isinstance(key, Cell) else None
        is_on_route = (link,) == self.known_links[:1]
        is_known = is_on_route or (self.table != EXAMPLES and link in dated_links(self.schema, self.table))
        parent = replace(self, table=key.refers_to, known_links=self.known_links[1:] if is_on_route else ())
        value = parent._followed(rest, ends_in_key)
        is_timed = self._has_cutoffs and is_dated(self.schema, parent.table) and not is_known
        is_named = self.table == EXAMPLES and link is not None
        return Lookup(key, parent.table, value, is_timed, is_named, kind=value.kind, refers_to=value.refers_to)

    def _operation(self, expression: Expression) -> Plan:
        name = expression.name
        operands = [self.plan(each) for each in expression.operands]
        if name in _COMPARISONS:
            operands = [_like(own, other) for own, other in zip(operands, operands[::-1], strict=True)]
        kinds = [each.kind for each in operands]
        are_texts = [kind in ("category", "text") for kind in kinds]
        if name in ("equal", "unequal") and len(set(are_texts)) > 1:
            raise InputError(f"{expression} compares a category with a number; compare like with like.")
        if any(are_texts) and name not in ("equal", "unequal", "gaps"):
            category = expression.operands[are_texts.index(True)]
            raise InputError(f"In {expression}, {category} is no number; compare it, as in channel == 'web'.")
        if name in (AGE, *_DATE_PARTS) and kinds != ["date"]:
            raise InputError(f"{expression} needs a date in place of {expression.operands[0]}; give a date.")
        if name == AGE:
            self._require_cutoffs(expression)
            return Operation("subtract", (Cutoff(kind="date"), operands[0]))
        is_date = {
            "add": kinds.count("date") == 1,
            "subtract": kinds == ["date", "number"],
            **dict.fromkeys(("min", "max", "floor"), set(kinds) == {"date"}),
        }
        return Operation(name, tuple(operands), kind="date" if is_date.get(name) else "number")

    def _require_cutoffs(self, expression: Expression) -> None:
        if not self._has_cutoffs:
            raise InputError(f"{expression} needs each example's cut-off; give time_column (--time-column).")

    def _aggregate(self, expression: Expression) -> Plan:
        function, aggregated = str(expression.value), expression.operands[0]
        of_pauses = paths.is_pauses(aggregated)
        steps = paths.steps_of(aggregated.operands[0] if of_pauses else aggregated)
        places = [place for place, step in enumerate(steps) if step.name == ROWS]
        if not places or ((of_pauses or function == "recency") and steps[-1].name != ROWS):
            raise InputError(f"{expression} takes rows and no column; end the path at its brackets.")
        head, bracket, tail = steps[: places[0]], steps[places[0]], steps[places[0] + 1 :]
        if len(places) > 1:
            return self.plan(_nested(expression, paths.path(*head, bracket), paths.path(*tail)))

        given = paths.selectors_of(bracket)
        rows = self._rows(function, head, bracket)
        inner = replace(self, table=rows.table, known_links=tuple(link for _, link in rows.route[:-1]))
        value = inner._followed(tail) if tail else None
        conditions = tuple(inner.plan(each) for each in paths.filters_of(bracket))
        if any(each.kind != "number" for each in conditions):
            raise InputError(f"A filter of {bracket} is no condition; write one like channel == 'web'.")
        needs_time = of_pauses or function in paths.NEED_ORDER or bool(set(given) - {"by"})
        has_times = any(is_dated(self.schema, table) for table, _ in rows.route)
        if needs_time and not has_times:
            raise InputError(f"{expression} needs a time, which {rows.table!r} lacks; declare one in `times`.")
        self._check_use(expression, given, value, of_pauses)
        kind: Kind = "number"
        if value is not None and function in ("first", "last", "min", "max", "mean"):
            kind = value.kind
        return replace(
            rows,
            is_timed=has_times and (needs_time or self._has_cutoffs),
            value=value,
            of_pauses=of_pauses,
            conditions=conditions,
            window=float(given["window"]) if "window" in given else None,
            ahead=float(given["next"]) if "next" in given else None,
            skip=float(given.get("skip", 0)),
            last=int(given["last"]) if "last" in given else None,
            half_life=float(given["decay"]) if "decay" in given else None,
            kind=kind,
            refers_to=value.refers_to if value is not None and function in ("first", "last") else None,
        )

    def _rows(self, function: str, head: Sequence[Expression], bracket: Expression) -> Aggregate:
        """Return an aggregate of all rows that the steps before a bracket, and the bracket's table, lead to.

        The steps first go up to one parent, as far as they can, and then down through its children.
        """
        key = None
        taken = 1 if head and _is_example(head[0]) else 0
        scope = replace(self, table=EXAMPLES) if taken else self
        start = taken
        while taken < len(head) and (link := scope._link(head[taken])):
            taken += 1
            scope = replace(scope, table=str(link.refers_to))
        if taken > start:
            key = self._followed(head[:taken], ends_in_key=True)
        if any(step.name != COLUMN for step in head[taken:]):
            raise InputError(
                f"The path to {bracket} passes many rows without brackets; give each table a pair."
            )
        parents = (
            list(dict.fromkeys(scope.schema.examples.links.values())) if not scope.table else [scope.table]
        )
        by = paths.selectors_of(bracket).get("by")
        route: tuple[tuple[str, str], ...] = ()
        for step in (*head[taken:], bracket):
            own_by = str(by) if step is bracket and by is not None else None
            route = only_route(self.schema, str(step.value), parents, own_by) + route
            parents = [str(step.value)]
        if key is None and scope.table == EXAMPLES:
            named = Expression(COLUMN, value=end_of(self.schema, route))
            key = self._followed([*head[:start], named], ends_in_key=True)
        elif key is None:
            key = self._column(str(self.schema[self.table].key))
        return Aggregate(function, key, route, is_timed=False)

    def _check_use(
        self, expression: Expression, given: dict[str, float | str], value: Plan | None, of_pauses: bool
    ) -> None:
        """Raise InputError if an aggregate's function does not suit its selectors or its value."""
        function = str(expression.value)
        if "next" in given and not self.is_label:
            raise InputError(f"{expression} reads the future, which only a target may do; leave out `next`.")
        if function == "recency" or set(given) - {"by", "last"}:
            self._require_cutoffs(expression)
        if "next" in given and (function == "recency" or "decay" in given):
            raise InputError(
                f"{expression} looks back from the cut-off, so it cannot take `next`; leave it out."
            )
        if "decay" in given and function not in ("count", "sum", "mean"):
            raise InputError(f"In {expression}, only count, sum and mean can decay; use a window.")
        if value is None and not of_pauses and function not in ("count", "recency"):
            raise InputError(f"{expression} needs a column; write it like {function}(orders[90D].amount).")
        if value is not None and value.kind in ("category", "text") and function not in _TAKE_CATEGORIES:
            raise InputError(
                f"{expression} needs numbers; of a category, take distinct, first or last, or a share "
                "such as mean(orders[all].(channel == 'web'))."
            )


def _is_example(step: Expression) -> bool:
    return step.name == COLUMN and step.value == paths.EXAMPLE


def _nested(expression: Expression, outer: Expression, inner: Expression) -> Expression:
    """Rewrite an aggregate over a path with several brackets as an aggregate of aggregates."""

    def over_both(function: str) -> Expression:
        return paths.aggregate(_OUTER_FUNCTIONS[function], paths.path(outer, paths.aggregate(function, inner)))

    function = str(expression.value)
    if function not in (*_OUTER_FUNCTIONS, "mean") or paths.is_pauses(expression.operands[0]):
        raise InputError(f"{expression} can have only one pair of brackets; write it like orders.lines[90D].")
    if function == "mean":
        return applied("divide", over_both("sum"), over_both("count"))
    return over_both(function)


def _like(own: Plan, other: Plan) -> Plan:
    """Return a constant as the kind of value that it is compared with, such as '2024-01-31' as a date."""
    if not isinstance(own, Literal):
        return own
    if other.kind == "date" and isinstance(own.value, str):
        try:
            moment = datetime.fromisoformat(own.value)
        except ValueError:
            raise InputError(f"{own.value!r} is no date; write it like '2024-01-31'.") from None
        return Literal(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() / DAY, kind="date")
    if other.kind in ("category", "text") and not isinstance(own.value, str):
        return Literal(f"{own.value:.12g}", kind="category")
    return own
