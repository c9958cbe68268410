"""The derivatives of a formula's operations, on arrays of rows or on single numbers."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np


def _by_base(result: Any, base: Any, exponent: Any) -> Any:
    if isinstance(exponent, float) and exponent == -1:  # A divisor is common, and a general power is slow.
        return -result * result
    return exponent * np.asarray(base) ** (exponent - 1)


_DERIVATIVES: dict[str, tuple[Callable[..., Any], ...]] = {
    "subtract": (lambda result, a, b: 1.0, lambda result, a, b: -1.0),
    "divide": (lambda result, a, b: np.divide(1, b), lambda result, a, b: -np.divide(result, b)),
    "negative": (lambda result, a: -1.0,),
    "power": (_by_base, lambda result, base, exponent: result * np.log(np.abs(base))),
    "square": (lambda result, a: 2 * a,),
    "sqrt": (lambda result, a: np.divide(0.5, result),),
    "abs": (lambda result, a: np.sign(a),),
    "log": (lambda result, a: np.divide(1, a),),
    "exp": (lambda result, a: result,),
    "sin": (lambda result, a: np.cos(a),),
    "cos": (lambda result, a: -np.sin(a),),
    "tanh": (lambda result, a: 1 - result * result,),
    "min": (lambda result, a, b: a <= b, lambda result, a, b: a > b),
    "max": (lambda result, a, b: a >= b, lambda result, a, b: a < b),
    "fill": (lambda result, cells, filler: ~np.isnan(cells), lambda result, cells, filler: np.isnan(cells)),
}
"""For each operand of an operation, the derivative as a function of the result and the operands."""


def chained(op: str, place: int, operands: Sequence[Any], result: Any, adjoint: Any) -> Any:
    """Return the formula's derivative by one operand, given `adjoint`, its derivative by the result.

    `add` and `multiply` may have any number of operands.
    """
    if op == "add":
        return adjoint
    if op != "multiply":
        return adjoint * _DERIVATIVES[op][place](result, *operands)
    for other, operand in enumerate(operands):
        if other != place:
            is_one = type(adjoint) is float and adjoint == 1
            adjoint = operand if is_one else adjoint * operand
    return adjoint
