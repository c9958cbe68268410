"""Fits the numbers of a formula by the Levenberg-Marquardt method, and rounds them as far as the loss allows.

Every number is a starting value, with a few exceptions that are part of the formula's form: the numbers inside
a test, the filling of a missing value, an exponent that is a multiple of a half, and the 0 of `max(a, 0)`.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from game.dataset import Dataset
from game.expressions.directions import direction_of
from game.expressions.expression import CONSTANT, Expression, column, constant
from game.expressions.verbatim import signed_terms, substituted, sum_in_order
from game.fitted.equation import TESTS, Equation, evaluated, operation

_MOST_STEPS = 100
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 1e-12, 1e-6, 1e6
_LEAST_GAIN = 1e-8
"""The fit ends when a step lowers the loss by less than this share."""
_LEAST_EVIDENCE = 1e-3
"""Under a link, it also ends when the rows' total loss falls by less than this, so no weight runs away."""
_MOST_ROUNDING_SHARE = 0.001
_ROUNDING_ROWS = 0.2
"""Rounding may add this share to the loss, or the loss of so many rows if that is less."""
_MOST_DIGITS = 12

_SLOPES: dict[str, Callable[..., tuple[Any, ...]]] = {
    "add": lambda result, a, b: (1.0, 1.0),
    "subtract": lambda result, a, b: (1.0, -1.0),
    "multiply": lambda result, a, b: (b, a),
    "divide": lambda result, a, b: (1 / b, -result / b),
    "negative": lambda result, a: (-1.0,),
    "power": lambda result, a, b: (b * a ** (b - 1), result * np.log(np.abs(a))),
    "square": lambda result, a: (2 * a,),
    "sqrt": lambda result, a: (0.5 / result,),
    "abs": lambda result, a: (np.sign(a),),
    "log": lambda result, a: (1 / a,),
    "exp": lambda result, a: (result,),
    "sin": lambda result, a: (np.cos(a),),
    "cos": lambda result, a: (-np.sin(a),),
    "tanh": lambda result, a: (1 - result**2,),
    "min": lambda result, a, b: (a <= b, a > b),
    "max": lambda result, a, b: (a >= b, a < b),
}
"""The derivative of each operation by each of its operands."""


@dataclass(eq=False)
class _Part:
    """A part of a formula during its fit: a number to fit, an operation on other parts, or fixed values."""

    expression: Expression
    operands: Sequence["_Part"] = ()
    position: int | None = None
    """For a number to fit, its position among them all."""
    values: Any = None

    def computed(self, numbers: np.ndarray) -> Any:
        if self.position is not None:
            self.values = numbers[self.position]
        elif self.operands:
            self.values = operation(self.expression.name)(*(each.computed(numbers) for each in self.operands))
        return self.values

    def slopes(self, outer: Any = 1.0) -> Iterator[tuple[int, Any]]:
        """Yield each number's position with the derivative by it, at the values that were last computed."""
        if self.position is not None:
            yield self.position, outer
        elif self.operands:
            inner = _SLOPES[self.expression.name](self.values, *(each.values for each in self.operands))
            for operand, slope in zip(self.operands, inner, strict=True):
                if operand.operands or operand.position is not None:
                    yield from operand.slopes(outer * slope)

    def with_numbers(self, numbers: np.ndarray) -> Expression:
        if self.position is not None:
            return constant(numbers[self.position])
        if not self.operands:
            return self.expression
        expression = Expression(self.expression.name, *(each.with_numbers(numbers) for each in self.operands))
        return sum_in_order(signed_terms(expression))


class NumberFit:
    """The fit of the numbers in a formula's raw scores, which read the inputs of `equation`, to a table."""

    def __init__(self, scores: Sequence[Expression], equation: Equation, data: Dataset) -> None:
        self._data = data
        self._inputs = equation.inputs_by_text
        self._start: list[float] = []
        is_reference = [len(scores) > 1 and each == constant(0) for each in scores]
        self._scores = [self._part(*pair) for pair in zip(scores, is_reference, strict=True)]
        directions = {each.text: data.columns[each.place].direction for each in equation.inputs}
        self._directions = {text: direction for text, direction in directions.items() if direction}

    def _part(self, expression: Expression, is_fixed: bool = False) -> _Part:
        name = expression.name
        if name == CONSTANT and not is_fixed:
            self._start.append(float(expression.value))
            return _Part(expression, position=len(self._start) - 1)
        if not (is_fixed or expression.text in self._inputs or name in TESTS or name == "fill"):
            pairs = enumerate(expression.operands)
            operands = [self._part(each, _is_part_of_the_form(name, place, each)) for place, each in pairs]
            if any(each.operands or each.position is not None for each in operands):
                return _Part(expression, operands)
        return _Part(expression, values=evaluated(expression, self._inputs, self._data.values))

    @property
    def start(self) -> np.ndarray:
        return np.array(self._start)

    def expressions(self, numbers: np.ndarray) -> list[Expression]:
        return [each.with_numbers(numbers) for each in self._scores]

    def is_monotone(self, numbers: np.ndarray) -> bool:
        """Return whether the formula's form keeps every column's direction, whatever the rows' values."""
        if not self._directions:
            return True

        def as_column(part: Expression) -> Expression | None:
            return column(part.text) if part.text in self._inputs else None

        scores = (substituted(each, as_column) for each in self.expressions(numbers))
        return all(direction_of(each, self._directions) in (0, 1) for each in scores)

    def _raw_scores(self, numbers: np.ndarray) -> np.ndarray:
        zeros = np.zeros((len(self._data), 1))
        return np.hstack([zeros + each.computed(numbers) for each in self._scores])

    def loss(self, numbers: np.ndarray, rows: np.ndarray) -> float:
        """Return the mean loss of the rows in a mask, or infinity if the formula has no value for one."""
        data, scores = self._data, self._raw_scores(numbers)[rows]
        if not (len(scores) and np.isfinite(scores).all()):
            return math.inf
        loss = data.loss.mean(data.target[rows], data.loss.to_predictions(scores), data.row_weights[rows])
        return loss if math.isfinite(loss) else math.inf

    def defined_rows(self) -> np.ndarray:
        """Return a mask of the rows to learn from, which are those where the formula starts with a value."""
        return np.isfinite(self._raw_scores(self.start)).all(axis=1) & (self._data.row_weights > 0)

    def fitted(self, rows: np.ndarray, is_late: Callable[[], bool]) -> np.ndarray:
        """Return the numbers of least loss on these rows that steps downhill from the start reach."""
        numbers, damping = self.start, _FIRST_DAMPING
        loss = self.loss(numbers, rows)
        if not (len(numbers) and math.isfinite(loss)):
            return numbers
        lowest, highest = self._limits()
        enough = 0.0 if self._data.loss.link == "identity" else _LEAST_EVIDENCE / rows.sum()
        for _ in range(_MOST_STEPS):
            gradient, hessian = self._derivatives(numbers, rows)
            is_held = ((numbers <= lowest) & (gradient > 0)) | ((numbers >= highest) & (gradient < 0))
            while damping <= _MOST_DAMPING:
                moved = np.clip(numbers + _step(gradient, hessian, ~is_held, damping), lowest, highest)
                new_loss = self.loss(moved, rows)
                if new_loss <= loss and self.is_monotone(moved):
                    break
                damping *= 10
            else:
                break
            gain, numbers, loss = loss - new_loss, moved, new_loss
            damping = max(damping / 10, _LEAST_DAMPING)
            if gain <= _LEAST_GAIN * loss + enough or is_late():
                break
        return numbers

    def _limits(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the least and the greatest value of each number. Under `monotone`, some keep their sign."""
        start = self.start
        limits = np.tile([[-np.inf], [np.inf]], len(start))
        for position in range(len(start)):
            for side, sign in enumerate((-1.0, 1.0)):
                tried = np.where(np.arange(len(start)) == position, sign * (abs(start[position]) or 1), start)
                if not self.is_monotone(tried):
                    limits[side, position] = 0.0
        return limits[0], limits[1]

    def _derivatives(self, numbers: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the loss's gradient by the numbers, and the Gauss-Newton approximation of its Hessian."""
        data, loss = self._data, self._data.loss.smoothed
        scaling = loss.scaling(data.target, data.row_weights)
        scores = (self._raw_scores(numbers)[rows] - scaling.centre) / scaling.spread + scaling.start
        target, weights = loss.standardised(data.target[rows], scaling), data.row_weights[rows, None]
        by_score = weights * loss.gradient(scores, target)
        curvatures = weights * loss.hessian(scores, target)

        jacobian = np.zeros((len(data), len(numbers)))
        owners = np.zeros(len(numbers), dtype=int)
        for owner, score in enumerate(self._scores):
            for position, slope in score.slopes():
                jacobian[:, [position]] = slope
                owners[position] = owner
        jacobian = np.nan_to_num(jacobian[rows] / scaling.spread, posinf=0.0, neginf=0.0)
        hessian = (jacobian * curvatures[:, owners]).T @ jacobian
        if len(self._scores) > 1:  # Under the softmax, one class's score also moves the others' probabilities.
            shared = jacobian * loss.to_predictions(scores)[:, owners]
            hessian = np.where(owners[:, None] == owners, hessian, -(weights * shared).T @ shared)
        return (jacobian * by_score[:, owners]).sum(axis=0), hessian

    def rounded(self, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return each number with the fewest digits at which the loss stays within a tolerance."""
        data, loss = self._data, self.loss(numbers, rows)
        if not math.isfinite(loss):
            return numbers
        of_constant = data.loss.mean(data.target, np.tile(data.prior, (len(data), 1)), data.row_weights)
        tolerance = loss * min(_MOST_ROUNDING_SHARE, _ROUNDING_ROWS / len(data)) + 1e-20 * of_constant
        for position, number in enumerate(numbers.tolist()):
            allowed = loss + tolerance * (position + 1) / len(numbers)
            for digits in range(1, _MOST_DIGITS):
                tried = numbers.copy()
                tried[position] = float(f"{number:.{digits}g}")
                if self.loss(tried, rows) <= allowed and self.is_monotone(tried):
                    numbers = tried
                    break
        return numbers


def _is_part_of_the_form(operation_name: str, place: int, operand: Expression) -> bool:
    if operand.name != CONSTANT:
        return False
    if operation_name == "power":
        return place == 1 and (2 * float(operand.value)).is_integer()
    return operation_name in ("min", "max") and operand.value == 0


def _step(gradient: np.ndarray, hessian: np.ndarray, is_free: np.ndarray, damping: float) -> np.ndarray:
    """Return Marquardt's step for the free numbers. His scaling makes it the same in any units."""
    step = np.zeros(len(gradient))
    scales = np.sqrt(np.diag(hessian))
    free = np.flatnonzero(is_free & (scales > 0) & np.isfinite(scales) & np.isfinite(gradient))
    correlations = hessian[np.ix_(free, free)] / scales[free] / scales[free, None]
    damped = np.nan_to_num(correlations) + damping * np.eye(len(free))
    step[free] = -np.linalg.solve(damped, gradient[free] / scales[free]) / scales[free]
    return step
