"""Works out which monotone constraint a constructed feature inherits from the columns that it reads."""

from collections.abc import Mapping

import numpy as np

from game.expressions.expression import COLUMN, CONSTANT, Expression
from game.expressions.primitives import PRIMITIVES

_SIGNS = {
    "add": (1, 1),
    "subtract": (1, -1),
    "negative": (-1,),
    "greater": (1, -1),
    "at_least": (1, -1),
    "floor": (1,),
    "bins": (1, 0),
}
_RISING_SETS = ("min", "max", "sum")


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
    signs = _SIGNS.get(name, (1,) * len(own) if name in _RISING_SETS else None)
    if name in ("multiply", "divide"):
        scales = operands[1:] if name == "divide" else operands
        factors = [each for each in scales if each.name == CONSTANT]
        if factors:
            sign = int(np.sign(float(factors[0].value)))
            signs = (sign, sign)
    if signs is None or None in own:
        return None
    found = {sign * each for sign, each in zip(signs, own, strict=True) if each}
    return found.pop() if len(found) == 1 else None
