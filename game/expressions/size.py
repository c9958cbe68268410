"""The size of a formula, which is counted on its printed text."""

import re

from game.expressions.notation import QUOTED, QUOTED_TEXT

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
