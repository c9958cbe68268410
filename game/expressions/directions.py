"""Whether an expression follows the columns that have a direction, for all their values."""

from collections.abc import Mapping

import numpy as np

from game.expressions.expression import COLUMN, CONSTANT, Expression
from game.expressions.primitives import PRIMITIVES

_SIGNS = {
    "add": (1, 1),
    "subtract": (1, -1),
    "negative": (-1,),
    "greater": (1, -1),
    "floor": (1,),
    "bins": (1, 0),
}
_RISING_SETS = ("min", "max", "sum")


def direction_of(expression: Expression, directions: Mapping[str, int]) -> int | None:
    """Return the direction that a learner must keep in this expression: 0 if any will do, and None if none.

    A ratio or a logarithm has none, since it turns or goes missing at zero.
    """
    name, operands = expression.name, expression.operands
    if not operands:
        return directions.get(str(expression.value), 0) if name == COLUMN else 0
    if name in PRIMITIVES and PRIMITIVES[name].statistic:  # Of a new row, it reads the key alone.
        operands = operands[-1:]
    own = [direction_of(each, directions) for each in operands]
    if all(each == 0 for each in own):
        return 0
    signs = _SIGNS.get(name, (1,) * len(own) if name in _RISING_SETS else None)
    if name in ("multiply", "divide") and (
        factors := [each for each in operands[name == "divide" :] if each.name == CONSTANT]
    ):
        signs = (int(np.sign(float(factors[0].value))),) * 2
    if signs is None or None in own:
        return None
    found = {sign * each for sign, each in zip(signs, own, strict=True) if each}
    return found.pop() if len(found) == 1 else None
