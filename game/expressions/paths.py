"""Builds the nodes of expressions that read related tables, such as `sum(orders[90D].amount)`.

These functions check only what can be checked without a database. `game.related.planning` does the rest.
"""

import re
from collections.abc import Sequence

from game.errors import InputError, advice
from game.expressions.expression import AGGREGATE, PATH, ROWS, SECONDS, SELECTORS, TEXT, Expression

FUNCTIONS = ("count", "sum", "mean", "min", "max", "std", "first", "last", "recency", "distinct", "trend")
NEED_ORDER = ("first", "last", "recency", "trend")
"""The functions that only rows with times can have."""
PAUSES = "pauses"
"""`pauses(rows)` gives the days between neighbouring rows, for another function to aggregate."""
EXAMPLE = "example"
"""As the first step of a path inside an aggregate, this name leads back to the example."""
HOW_TO_AGGREGATE = "write an aggregate like count(orders[all]) or mean(orders[90D].amount)."

_UNITS = {**SECONDS, "d": SECONDS["D"], "H": SECONDS["h"], "W": 7 * SECONDS["D"], "w": 7 * SECONDS["D"]}
_LONGEST_SECONDS = 1e11
_MOST_LAST_ROWS = 1e9


def text(value: str) -> Expression:
    return Expression(TEXT, value=value)


def selector(name: str, value: float | str) -> Expression:
    """Return one of the `SELECTORS`. Its value is a link's name, a number of rows, or whole seconds."""
    return Expression(name, value=value)


def parsed_selector(name: str, written: str) -> Expression:
    """Return the selector for what a user wrote in brackets, such as `last` and `5`."""
    if name not in SELECTORS:
        raise InputError(f"Brackets cannot hold `{name} {written}`; {advice(name, SELECTORS[1:])}")
    if name == "by":
        return selector(name, written)
    if name != "last":
        return selector(name, _seconds(written))
    if not (written.isdecimal() and 1 <= float(written) <= _MOST_LAST_ROWS):
        raise InputError(
            f"`last {written}` is no number of rows; write it like orders[last 5], or a time like orders[90D]."
        )
    return selector(name, int(written))


def _seconds(written: str) -> int:
    match = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?)([A-Za-z]+)", written)
    seconds = float(match[1]) * _UNITS.get(match[2], 0) if match else 0
    if not 1 <= seconds <= _LONGEST_SECONDS:
        raise InputError(
            f"{written!r} is no length of time; write it like 30s, 15min, 12h, 90D or 4W, "
            "and give months and years in days."
        )
    return round(seconds)


def rows(table: str, *parts: Expression) -> Expression:
    """Return some rows of a table. The `parts` are selectors and filters, in any order."""
    selectors = [each for each in parts if each.name in SELECTORS]
    selectors.sort(key=lambda each: SELECTORS.index(each.name))
    filters = sorted({each for each in parts if each.name not in SELECTORS})
    made = Expression(ROWS, *selectors, *filters, value=table)
    given = selectors_of(made)
    if len(given) < len(selectors) or {"window", "next"} <= set(given):
        raise InputError(f"{made} has two selectors of one kind; keep one.")
    reach = given.get("window", given.get("next"))
    if reach is not None and float(given.get("skip", 0)) >= float(reach):
        raise InputError(f"{made} skips its whole window; skip less, as in orders[365D, skip 337D].")
    return made


def selectors_of(bracket: Expression) -> dict[str, float | str]:
    return {each.name: each.value for each in bracket.operands if each.name in SELECTORS}


def filters_of(bracket: Expression) -> tuple[Expression, ...]:
    return tuple(each for each in bracket.operands if each.name not in SELECTORS)


def path(*steps: Expression) -> Expression:
    """Return the path that takes these steps, or the step itself if there is only one."""
    flat = [inner for each in steps for inner in steps_of(each)]
    return Expression(PATH, *flat) if len(flat) > 1 else flat[0]


def steps_of(expression: Expression) -> tuple[Expression, ...]:
    return expression.operands if expression.name == PATH else (expression,)


def is_pauses(expression: Expression) -> bool:
    return expression.name == AGGREGATE and expression.value == PAUSES


def leads_to_rows(expression: Expression) -> bool:
    """Return whether an expression stands for many rows or values, so that it has to be aggregated."""
    return is_pauses(expression) or any(each.name == ROWS for each in steps_of(expression))


def aggregate(function: str, aggregated: Expression) -> Expression:
    if function not in (*FUNCTIONS, PAUSES):
        raise InputError(f"There is no aggregate {function!r}; {advice(function, FUNCTIONS)}")
    return Expression(AGGREGATE, aggregated, value=function)


def rebuilt(node: Expression, operands: Sequence[Expression]) -> Expression:
    """Return a node for related tables with other operands, in canonical form."""
    if node.name == ROWS:
        return rows(str(node.value), *operands)
    if node.name == PATH:
        return path(*operands)
    return Expression(node.name, *operands, value=node.value)
