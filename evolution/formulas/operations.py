"""The value of each operation of a tree, on arrays of rows or on single numbers.

These lack the guards of the expression language, for speed. The search refuses any formula that needs them.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from evolution.formulas.nodes import FILL, POWER, PRODUCT, SUM

_VALUES: dict[str, Callable[..., Any]] = {
    POWER: lambda base, exponent: np.asarray(base) ** exponent,
    FILL: lambda cells, filler: np.where(np.isnan(cells), filler, cells),
    "exp": np.exp,
    "log": np.log,
    "sin": np.sin,
    "cos": np.cos,
    "tanh": np.tanh,
    "abs": np.abs,
    "min": np.minimum,
    "max": np.maximum,
    "greater": lambda a, b: np.greater(a, b).astype(float),
    "equal": lambda a, b: np.equal(a, b).astype(float),
    "unequal": lambda a, b: np.not_equal(a, b).astype(float),
    "gaps": lambda cells: np.isnan(cells).astype(float),
}


def computed(op: str, operands: Sequence[Any]) -> Any:
    """Return the result of an operation. No operand is changed."""
    if op == SUM:
        result = operands[0] + operands[1]
        for operand in operands[2:]:
            result += operand
        return result
    if op == PRODUCT:
        result = operands[0] * operands[1]
        for operand in operands[2:]:
            result *= operand
        return result
    return _VALUES[op](*operands)
