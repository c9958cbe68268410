"""Works out which monotone constraint a constructed feature inherits from the columns that it reads."""

from collections.abc import Mapping, Sequence

import numpy as np

from game.expressions.expression import COLUMN, COMPARISONS, CONSTANT, Expression
from game.expressions.primitives import PRIMITIVES

_SIGNS = {
    "add": (1, 1),
    "subtract": (1, -1),
    "negative": (-1,),
    "greater": (1, -1),
    "at_least": (1, -1),
    "less": (-1, 1),
    "at_most": (-1, 1),
    "floor": (1,),
    "exp": (1,),
    "tanh": (1,),
    "fill": (1, 0),
    "bins": (1, 0),
}
_RISING_SETS = ("min", "max", "sum")
_NEVER_NEGATIVE = {*COMPARISONS, "gaps", "exp", "square", "abs", "sqrt"}


def direction_of(expression: Expression, directions: Mapping[str, int]) -> int | None:
    """Return the monotone constraint (1 or -1) that a learner needs on this feature to keep its columns'.

    `directions` gives the constrained columns. The result is 0 if the feature needs no constraint, and None if
    no constraint would do: a ratio or a logarithm, for example, jumps or goes missing at zero.
    """
    name = expression.name
    operands = expression.operands
    if not operands:
        return directions.get(str(expression.value), 0) if name == COLUMN else 0
    if name in PRIMITIVES and PRIMITIVES[name].statistic:  # For new rows, a statistic reads only the key.
        operands = operands[-1:]
    own = [direction_of(each, directions) for each in operands]
    if all(each == 0 for each in own):
        return 0
    signs = _slopes(name, operands, own)
    if signs is None or None in own:
        return None
    found = {sign * each for sign, each in zip(signs, own, strict=True) if each} - {0}
    return None if len(found) > 1 else max(found, default=0)


def _slopes(name: str, operands: Sequence[Expression], own: Sequence[int | None]) -> tuple[int, ...] | None:
    """Return the sign of an operation's slope along each operand, or None if that depends on the values.

    `own` has the operands' directions. The slope along an operand whose direction is 0 does not matter.
    """
    if name in _RISING_SETS:
        return (1,) * len(operands)
    if name in ("multiply", "divide"):
        for place in (1,) if name == "divide" else (0, 1):
            if own[place] == 0 and (sign := _sign_of(operands[place])) is not None:
                return sign, sign
    if name in ("log", "sqrt") and _is_above_zero(operands[0]):
        return (1,)
    if name == "power" and operands[1].name == CONSTANT:
        exponent = float(operands[1].value)
        if _is_above_zero(operands[0]) or (exponent > 0 and exponent % 2 == 1):
            return int(np.sign(exponent)), 0
    return _SIGNS.get(name)


def _sign_of(expression: Expression) -> int | None:
    """Return 1 if the expression is never negative, -1 if it is never positive, 0 if both, and else None."""
    if expression.name == CONSTANT:
        return int(np.sign(np.nan_to_num(float(expression.value))))
    if expression.name in ("multiply", "divide"):
        left, right = map(_sign_of, expression.operands)
        return None if left is None or right is None else left * right
    return 1 if expression.name in _NEVER_NEGATIVE else None


def _is_above_zero(expression: Expression) -> bool:
    """Return whether the expression has a floor above zero, as `max(a, 1)` has."""
    floors = [float(each.value) for each in expression.operands if each.name == CONSTANT]
    return expression.name == "max" and max(floors, default=0) > 0
