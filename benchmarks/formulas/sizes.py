"""The size of a formula, counted from its printed text by one rule for every system."""

import re

_PART = re.compile(
    r"""`(?:\\.|[^`\\])*` | '(?:\\.|[^'\\])*'
    | (?P<number>(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)
    | \w+
    | (?P<operator>\*\*|[<>=!]=|[-+*/^<>])
    | (?P<opening>[(,])
    | (?P<closing>\))""",
    re.VERBOSE,
)


def size_of(text: str) -> int:
    """Return the count of numbers, names and operators in a formula's right-hand side.

    Brackets and commas do not count, and the sign of a negative number is a part of that number.

    >>> size_of("-1.5 * max(`net income`, 3e-05) + (city == 'Rome')")
    9
    """
    size = 0
    awaits_operand = True
    follows_sign = False
    for part in _PART.finditer(text):
        kind = part.lastgroup
        if kind not in ("opening", "closing") and not (kind == "number" and follows_sign):
            size += 1
        follows_sign = awaits_operand and part[0] == "-"
        awaits_operand = kind in ("operator", "opening")
    return size
