"""A feature's formula as an immutable tree. Two expressions are equal if their text is equal."""

import math
from collections.abc import Iterator

COLUMN = "column"
CONSTANT = "constant"
CROSS = "cross"
SYMBOLS = {"equal": "==", "greater": ">", "add": "+", "subtract": "-", "multiply": "*", "divide": "/"}
GROUPED = {"mean", "std", "rank", "distinct"}
"""The group statistics, which are written with their grouping keys after a bar: `mean(price | city)`."""
_BINDING = {"equal": 0, "greater": 0, "add": 1, "subtract": 1, "multiply": 2, "divide": 2, "negative": 2}
_ATOM = 3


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
        """A column's name, or a constant's number."""
        own_size = 0 if name == CROSS else 1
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
    escaped = name.replace("\\", "\\\\").replace("`", "\\`")
    return "`" + "".join(each if each.isprintable() else f"\\u{{{ord(each):x}}}" for each in escaped) + "`"


def _text(name: str, operands: tuple[Expression, ...], value: float | str) -> str:
    if name in SYMBOLS:
        binding = _BINDING[name]
        left, right = operands
        return f"{_operand(left, binding or 1)} {SYMBOLS[name]} {_operand(right, binding + 1)}"
    if name == COLUMN:
        return quoted(str(value))
    if name == CONSTANT:
        return f"{value:.12g}" if value == value else "(0 / 0)"
    if name == "negative":
        return f"-{_operand(operands[0], _BINDING[name])}"
    listed = (" | " if name in GROUPED else ", ").join([each.text for each in operands])
    return listed if name == CROSS else f"{name}({listed})"


def _operand(operand: Expression, least_binding: int) -> str:
    return operand.text if _BINDING.get(operand.name, _ATOM) >= least_binding else f"({operand.text})"
