"""The size of a formula, which is counted on its printed text."""

import re
from collections.abc import Sequence

from game.expressions.expression import COMPARISONS, CONSTANT, Expression, constant
from game.expressions.notation import QUOTED, QUOTED_TEXT
from game.expressions.verbatim import is_leaf

EXPOSURE_SIZE = 4
"""An exposure adds its name and a multiplication to a formula, and again to the formula's fallback."""
_ALWAYS_DEFINED = (*COMPARISONS, "gaps", "fill")
_PARTIAL = ("divide", "log", "sqrt")
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?[A-Za-z]*"
"""A number, with the unit of a window such as `90D`."""
_OPERATOR = r"\*\*|[=!<>]=|[-+*/<>^]"
_TOKEN = re.compile(rf"{QUOTED}|{QUOTED_TEXT}|(?P<number>{_NUMBER})|\w+|(?P<operator>{_OPERATOR})|[(\[,]|[)\]]")
_OPENING = ("(", "[", ",")
_CLOSING = (")", "]")


def size_of(text: str) -> int:
    """Return how many numbers, names, labels and operators an expression's text has.

    Brackets and commas are free, and the sign of a negative number is part of that number.

    >>> size_of("-1.5 + 2 * log(`floor area`) - 3 * (city == 'Le Mans')")
    12
    """
    size = 0
    awaits_operand = True
    follows_sign = False
    for match in _TOKEN.finditer(text):
        token = match[0]
        if token not in _OPENING + _CLOSING and not (follows_sign and match["number"]):
            size += 1
        follows_sign = awaits_operand and token == "-"
        awaits_operand = bool(match["operator"]) or token in _OPENING
    return size


def formula_size(scores: Sequence[Expression]) -> int:
    """Return the size of all that is printed of a formula: its scores, and the fallbacks that they need."""
    return sum(
        size_of(scores[place].text) + may_lack_a_value(scores[place]) for place in printed_places(scores)
    )


def printed_places(scores: Sequence[Expression]) -> list[int]:
    """Return which of a formula's scores are printed. A class whose score is just 0 needs no line."""
    return [place for place, score in enumerate(scores) if score != constant(0)] or [0]


def may_lack_a_value(part: Expression) -> bool:
    """Return whether some row could give an expression no value, by a missing input or a division by zero."""
    if part.name == CONSTANT or part.name in _ALWAYS_DEFINED:
        return False
    if is_leaf(part):
        return True
    last = part.operands[-1]
    number = float(last.value) if last.name == CONSTANT else None
    if part.name == "power" and not (number is not None and number >= 0 and number.is_integer()):
        return True
    if part.name in _PARTIAL and not (number is not None and number > 0):
        return True
    return any(map(may_lack_a_value, part.operands))
