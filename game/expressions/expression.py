"""A feature's formula as an immutable tree. Two expressions are equal if their text is equal."""

import math
from collections.abc import Iterator

COLUMN = "column"
CONSTANT = "constant"
CROSS = "cross"
SYMBOLS = {
    "equal": "==",
    "unequal": "!=",
    "greater": ">",
    "at_least": ">=",
    "less": "<",
    "at_most": "<=",
    "add": "+",
    "subtract": "-",
    "multiply": "*",
    "divide": "/",
}
"""The operators. Only a formula has `less` and `at_most`; a feature's canonical form turns them round."""
GROUPED = {"mean", "std", "rank", "distinct"}
"""The group statistics, which are written with their grouping keys after a bar: `mean(price | city)`."""

# The nodes below read related tables. `game.expressions.paths` builds them.
TEXT = "text"
"""A constant such as `'web'`."""
AGE = "age"
"""The days from a date to the cut-off."""
ROWS = "rows"
"""Some rows of the table that is named in `value`. The operands are selectors and filters."""
PATH = "path"
"""Steps from table to table, such as `orders[90D].products.price`."""
AGGREGATE = "aggregate"
"""The function that is named in `value`, of the rows that the operand leads to."""
SELECTORS = ("window", "next", "last", "decay", "skip", "by")
"""What a pair of brackets can hold besides filters, in the order in which it is written."""
RELATED = frozenset({AGE, ROWS, PATH, AGGREGATE})
SECONDS = {"D": 86_400, "h": 3600, "min": 60, "s": 1}

_MIRRORED = {"equal": "==", "unequal": "!=", "greater": "<", "at_least": "<=", "less": ">", "at_most": ">="}
COMPARISONS = frozenset(_MIRRORED)
_COMPARISON = 3
_BINDING = {
    "or": 0,
    "and": 1,
    "not": 2,
    **dict.fromkeys(_MIRRORED, _COMPARISON),
    **dict.fromkeys(("add", "subtract"), 4),
    **dict.fromkeys(("multiply", "divide", "negative"), 5),
    "power": 6,
}
_ATOM = 7


class Expression:
    """A node of a feature's formula: a column, a constant, or an operation with its operands.

    Build expressions with `algebra.applied` to get them in canonical form.
    """

    # A search makes thousands a second, which a frozen dataclass would slow down.
    __slots__ = ("name", "operands", "size", "text", "value")

    def __init__(self, name: str, *operands: "Expression", value: float | str = "") -> None:
        self.name = name
        self.operands = operands
        self.value = value
        """A column's name, a constant's number, or what a node for related tables names."""
        own_size = 0 if name in (CROSS, PATH) else 1
        self.size: int = own_size + sum([each.size for each in operands])
        self.text: str = _text(name, operands, value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Expression) and self.text == other.text

    def __hash__(self) -> int:
        return hash(self.text)

    def __lt__(self, other: "Expression") -> bool:
        return (self.size, self.text) < (other.size, other.text)

    def __repr__(self) -> str:
        return self.text

    def walk(self) -> Iterator["Expression"]:
        """Yield this expression and then each of its subexpressions."""
        waiting = [self]
        while waiting:
            part = waiting.pop()
            yield part
            waiting += part.operands[::-1]

    @property
    def columns(self) -> frozenset[str]:
        return frozenset([str(part.value) for part in self.walk() if part.name == COLUMN])

    @property
    def reads_related_tables(self) -> bool:
        return any(part.name in RELATED for part in self.walk())

    @property
    def keys(self) -> tuple["Expression", ...]:
        """The grouping keys that a cross of keys combines, or for any other expression just itself."""
        return self.operands if self.name == CROSS else (self,)


def column(name: str) -> Expression:
    return Expression(COLUMN, value=name)


def constant(number: float) -> Expression:
    """Return a constant expression, rounded to twelve digits to hide rounding errors. Infinity becomes NaN."""
    return Expression(CONSTANT, value=float(f"{number:.12g}") + 0.0 if math.isfinite(number) else math.nan)


def quoted(name: str) -> str:
    """Return a column's name as written in an expression: in backticks, unless it is a plain identifier.

    Unprintable characters are escaped, so that printing the name cannot control a terminal.
    """
    if name.isidentifier() and name.replace("_", "a").isalnum():
        return name
    return _enclosed(name, "`")


def duration_text(seconds: float) -> str:
    """Return a whole number of seconds in the largest unit that divides it, such as `90D` or `36h`."""
    unit = next(unit for unit, length in SECONDS.items() if seconds % length == 0)
    return f"{int(seconds) // SECONDS[unit]}{unit}"


def _enclosed(text: str, mark: str) -> str:
    escaped = text.replace("\\", "\\\\").replace(mark, f"\\{mark}")
    return mark + "".join(each if each.isprintable() else f"\\u{{{ord(each):x}}}" for each in escaped) + mark


def _text(name: str, operands: tuple[Expression, ...], value: float | str) -> str:
    if name in SYMBOLS:
        binding = _BINDING[name]
        left, right = operands
        if binding != _COMPARISON:
            return f"{_operand(left, binding)} {SYMBOLS[name]} {_operand(right, binding + 1)}"
        if left.name == TEXT or (left.name == CONSTANT and right.reads_related_tables):
            return _comparison(right, _MIRRORED[name], left)
        return _comparison(left, SYMBOLS[name], right)
    if name == COLUMN:
        return quoted(str(value))
    if name == CONSTANT:
        return f"{value:.12g}" if value == value else "(0 / 0)"
    if name == "power":
        base, exponent = operands
        base_text = f"({base.text})" if base.text.startswith("-") else _operand(base, _ATOM)
        return f"{base_text} ** {_operand(exponent, _ATOM)}"
    if name == "negative":
        return f"-{_operand(operands[0], _BINDING[name])}"
    if name in ("and", "or"):
        return f" {name} ".join([_condition(each, _BINDING[name] + 1) for each in operands])
    if name == "not":
        return f"not ({_condition(operands[0])})"
    if name in (TEXT, ROWS, PATH, AGGREGATE) or name in SELECTORS:
        return _related_text(name, operands, value)
    listed = (" | " if name in GROUPED else ", ").join([each.text for each in operands])
    return listed if name == CROSS else f"{name}({listed})"


def _related_text(name: str, operands: tuple[Expression, ...], value: float | str) -> str:
    if name == TEXT:
        return _enclosed(str(value), "'")
    if name == AGGREGATE:
        return f"{value}({operands[0].text})"
    if name == PATH:
        return ".".join([_step(each) for each in operands])
    if name == ROWS:
        listed = ["`all`" if each.text == "all" else _condition(each) for each in operands]
        if not any(each.name in ("window", "next", "last", "decay") for each in operands):
            listed.insert(0, "all")
        return f"{quoted(str(value))}[{', '.join(listed)}]"
    if name == "by":
        is_keyword = str(value).lower() in ("and", "or")
        return f"by {_enclosed(str(value), '`') if is_keyword else quoted(str(value))}"
    if name == "last":
        return f"last {int(value)}"
    duration = duration_text(float(value))
    return duration if name == "window" else f"{name} {duration}"


def _step(step: Expression) -> str:
    return f"({_condition(step)})" if step.name in _BINDING or step.name in (CONSTANT, TEXT) else step.text


def _condition(condition: Expression, least_binding: int = 0) -> str:
    """Return a condition's text with a constant on the right, as people write it: `position < 4`."""
    if condition.name in _MIRRORED and condition.operands[0].name == CONSTANT:
        left, right = condition.operands
        return _comparison(right, _MIRRORED[condition.name], left)
    return _operand(condition, least_binding)


def _comparison(left: Expression, symbol: str, right: Expression) -> str:
    return f"{_operand(left, _COMPARISON + 1)} {symbol} {_operand(right, _COMPARISON + 1)}"


def _operand(operand: Expression, least_binding: int) -> str:
    return operand.text if _BINDING.get(operand.name, _ATOM) >= least_binding else f"({operand.text})"
