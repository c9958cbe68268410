"""The cell-by-cell operations of `game.related.plans` as SQL. A result that is not finite is missing."""

from collections.abc import Sequence
from functools import reduce

from automl.export.sql.related.idioms import filled
from automl.export.sql.related.statement import Statement, Value, joins_of
from game.related.plans import Aggregate, Operation
from game.related.tables import DAY

_TEMPLATES = {
    "add": "({0} + {1})",
    "subtract": "({0} - {1})",
    "multiply": "({0} * {1})",
    "divide": "({0} / NULLIF({1}, 0))",
    "negative": "(0 - {0})",
    "log": "CASE WHEN {0} > 0 THEN ln({0}) END",
    "sqrt": "CASE WHEN {0} >= 0 THEN sqrt({0}) END",
    "square": "({0} * {0})",
    "abs": "abs({0})",
    "floor": "floor({0})",
    "mod": "({0} - {1} * floor({0} / NULLIF({1}, 0)))",
    "distance": "sqrt(power({0} - {2}, 2) + power({1} - {3}, 2))",
}
_COMPARISONS = {"greater": ">", "at_least": ">=", "equal": "=", "unequal": "<>"}
_LOGARITHMS = {"multiply": "{0} + {1}", "divide": "{0} - {1}", "square": "2 * {0}"}
"""The logarithm of a result, from those of its operands."""


def applied(statement: Statement, plan: Operation, operands: Sequence[Value]) -> Value:
    joins = joins_of(operands)
    if condition := _condition(plan.name, operands):
        return Value(_as_number(condition), joins, condition)
    texts = [each.sql for each in operands]
    number = _number(statement, plan.name, texts)
    has_decay = any(isinstance(part, Aggregate) and part.half_life for part in plan.walk())
    if has_decay and plan.name in _LOGARITHMS and statement.dialect.raises_on_overflow:
        # A decayed sum can be as small as 1e-289.
        logarithm = filled(_LOGARITHMS[plan.name], *(f"ln(NULLIF(abs({each}), 0))" for each in texts))
        number = f"CASE WHEN {logarithm} < -744 THEN 0 WHEN {logarithm} > 709 THEN NULL ELSE {number} END"
    return Value(number, joins)


def _as_number(condition: str) -> str:
    return f"CAST(CAST({condition} AS INTEGER) AS float8)"


def _condition(name: str, operands: Sequence[Value]) -> str | None:
    """Return the operation as a condition, or None if it is none."""
    if name in _COMPARISONS:
        return f"({operands[0].sql} {_COMPARISONS[name]} {operands[1].sql})"
    if name in ("and", "or"):  # A missing operand counts as false.
        return f"(({f' {name.upper()} '.join(each.holds for each in operands)}) IS TRUE)"
    if name == "not":
        return f"(NOT {operands[0].holds})"
    if name == "gaps" and len(operands) == 1:
        return f"({operands[0].sql} IS NULL)"
    return None


def _number(statement: Statement, name: str, operands: list[str]) -> str:
    if name in _TEMPLATES:
        return filled(_TEMPLATES[name], *operands)
    if name == "sum":
        return f"({' + '.join(f'COALESCE({each}, 0)' for each in operands)})"
    if name == "gaps":
        return f"({' + '.join(_as_number(f'({each} IS NULL)') for each in operands)})"
    if name in ("min", "max"):
        template = statement.dialect.least if name == "min" else statement.dialect.greatest
        extreme = reduce(lambda one, other: filled(template, one, other), operands)
        return f"CASE WHEN {' AND '.join(f'{each} IS NOT NULL' for each in operands)} THEN {extreme} END"
    return _date_part(statement, name, operands[0])


def _date_part(statement: Statement, name: str, days: str) -> str:
    # Days hold a time only to a microsecond, which must not move it into the second before.
    seconds = f"floor({days} * {DAY:.0f} + 5e-4)"

    def part(own: str) -> str:
        return filled(statement.idioms.date_part, seconds, statement.idioms.parts[own])

    if name == "hour":
        return f"({part('hour')} + {part('minute')} / 60)"
    if name == "weekday":  # The engines count from Sunday.
        return f"CASE {part('weekday')} WHEN 0 THEN 6 ELSE {part('weekday')} - 1 END"
    return part(name)
