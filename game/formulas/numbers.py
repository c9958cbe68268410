"""Fits and rounds the numbers of a written formula.

Every number is a starting value, with a few exceptions that are part of the formula's form: the numbers inside
a test, the filling of a missing value, an exponent that is a multiple of a half, and the 0 of `max(a, 0)`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from game.dataset import Dataset
from game.expressions.directions import direction_of
from game.expressions.expression import CONSTANT, Expression, column, constant
from game.expressions.verbatim import signed_terms, substituted, sum_in_order
from game.fitted.equation import TESTS, Equation, evaluated, operation
from game.formulas.descent import converge
from game.formulas.objective import Objective
from game.formulas.rounding import round_weights
from game.formulas.tape import Tape

_MOST_STEPS = 100


def with_fitted_numbers(
    scores: Sequence[Expression], equation: Equation, data: Dataset, is_late: Callable[[], bool]
) -> list[Expression]:
    """Return raw scores, which read the inputs of `equation`, with numbers that are fitted and rounded.

    Rows for which the starting formula has no value are not learned from.
    """
    is_learned = data.row_weights > 0
    for score in scores:
        is_learned &= np.isfinite(evaluated(score, equation.inputs_by_text, data.values)).ravel()
    if not is_learned.any():
        return list(scores)
    tape = ExpressionTape(scores, equation, data.take(np.flatnonzero(is_learned)))
    converge(tape, _MOST_STEPS, is_late)
    round_weights(tape)
    return tape.expressions(tape.weights)


def is_monotone(scores: Sequence[Expression], equation: Equation, data: Dataset) -> bool:
    """Return whether the form of these raw scores keeps every column's direction, whatever the rows' values."""
    directions = _directions(equation, data)

    def as_column(part: Expression) -> Expression | None:
        return column(part.text) if part.text in equation.inputs_by_text else None

    return not directions or all(
        direction_of(substituted(each, as_column), directions) in (0, 1) for each in scores
    )


def _directions(equation: Equation, data: Dataset) -> dict[str, int]:
    """Return the monotone constraint of each input that has one, by the input's text."""
    directions = {each.text: data.columns[each.place].direction for each in equation.inputs}
    return {text: direction for text, direction in directions.items() if direction}


class ExpressionTape(Tape):
    """The tape of written raw scores. A part that has no number to fit takes one slot."""

    def __init__(self, scores: Sequence[Expression], equation: Equation, data: Dataset) -> None:
        super().__init__(Objective(data.target, data.row_weights / data.row_weights.mean(), data.loss))
        self._equation, self._data = equation, data
        self._is_constrained = bool(_directions(equation, data))
        self._parts: list[Expression] = []
        # Among several classes, a score of 0 is the one that the others are measured from.
        self._close([self._record(each, len(scores) > 1 and each == constant(0)) for each in scores])
        self.limits = self._sign_limits()

    @staticmethod
    def _computed(op: str, operands: Sequence[Any]) -> Any:
        return operation(op)(*operands)

    def allows(self, weights: np.ndarray) -> bool:
        return not self._is_constrained or is_monotone(self.expressions(weights), self._equation, self._data)

    def expressions(self, weights: np.ndarray) -> list[Expression]:
        """Return the raw scores with these weights. A term with a negative weight is subtracted."""
        parts = list(self._parts)
        for slot, value in zip(self.weight_slots, weights.tolist(), strict=True):
            parts[slot] = constant(value)
        for slot in self._operations:
            changed = Expression(parts[slot].name, *(parts[each] for each in self.operands[slot]))
            parts[slot] = sum_in_order(signed_terms(changed))
        return [parts[slot] for slot in self.roots]

    def _record(self, part: Expression, is_fixed: bool) -> int:
        if is_fixed or not self._has_weights(part):
            values = evaluated(part, self._equation.inputs_by_text, self._data.values)
            slot = self._append(part.name, [], np.squeeze(values), needs_adjoint=False)
        elif part.name == CONSTANT:
            slot = self._append(part.name, [], float(part.value), needs_adjoint=True)
            self.weight_slots.append(slot)
        else:
            operands = [
                self._record(each, _is_part_of_the_form(part, place))
                for place, each in enumerate(part.operands)
            ]
            slot = self._append(part.name, operands, None, needs_adjoint=True)
        self._parts.append(part)
        return slot

    def _has_weights(self, part: Expression) -> bool:
        if part.text in self._equation.inputs_by_text or part.name in TESTS or part.name == "fill":
            return False
        return part.name == CONSTANT or any(
            self._has_weights(each) and not _is_part_of_the_form(part, place)
            for place, each in enumerate(part.operands)
        )

    def _sign_limits(self) -> dict[int, tuple[float, float]]:
        """Return the limits of the weights that have to keep their sign under a monotone constraint."""

        def allows_sign(place: int, sign: float) -> bool:
            tried = self.weights.copy()
            tried[place] = sign * (abs(tried[place]) or 1)
            return self.allows(tried)

        return {
            place: (-math.inf if allows_sign(place, -1) else 0.0, math.inf if allows_sign(place, 1) else 0.0)
            for place in range(len(self.weights) if self._is_constrained else 0)
        }


def _is_part_of_the_form(part: Expression, place: int) -> bool:
    """Return whether an operand of `part` is a number that stays as it is."""
    operand = part.operands[place]
    if operand.name != CONSTANT:
        return False
    if part.name == "power":
        return place == 1 and (2 * float(operand.value)).is_integer()
    return part.name in ("min", "max") and operand.value == 0
