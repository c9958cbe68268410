"""The value and the derivatives of each operation, on arrays of rows or on single numbers."""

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
# For each operand, the derivative as a function of the operation's result and its operands.
_DERIVATIVES: dict[str, tuple[Callable[..., Any], ...]] = {
    POWER: (
        lambda result, base, exponent: (
            -result * result if exponent == -1 else exponent * np.asarray(base) ** (exponent - 1)
        ),
        lambda result, base, exponent: result * np.log(base),
    ),
    FILL: (lambda result, cells, filler: ~np.isnan(cells), lambda result, cells, filler: np.isnan(cells)),
    "exp": (lambda result, a: result,),
    "log": (lambda result, a: 1 / a,),
    "sin": (lambda result, a: np.cos(a),),
    "cos": (lambda result, a: -np.sin(a),),
    "tanh": (lambda result, a: 1 - result * result,),
    "abs": (lambda result, a: np.sign(a),),
    "min": (lambda result, a, b: a <= b, lambda result, a, b: a > b),
    "max": (lambda result, a, b: a >= b, lambda result, a, b: a < b),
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


def chained(op: str, place: int, operands: Sequence[Any], result: Any, adjoint: Any) -> Any:
    """Return the formula's derivative by one operand, given `adjoint`, its derivative by the result."""
    if op == SUM:
        return adjoint
    if op != PRODUCT:
        return adjoint * _DERIVATIVES[op][place](result, *operands)
    for other, operand in enumerate(operands):
        if other != place:
            is_one = type(adjoint) is float and adjoint == 1
            adjoint = operand if is_one else adjoint * operand
    return adjoint
