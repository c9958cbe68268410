"""A fitted formula. It stores its printed text, and predicts by evaluating that text."""

from collections.abc import Callable, Mapping
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np

from game.expressions.expression import CONSTANT, TEXT, Expression
from game.expressions.primitives import PRIMITIVES, capped
from game.expressions.verbatim import parse_formulas
from game.fitted.base import form
from game.fitted.links import probabilities
from game.program.operations import constant, fill

EPOCH = date(1970, 1, 1)
_LARGEST = 1e300
"""What stands for a result that has overflowed."""
TESTS: dict[str, Callable[..., Any]] = {
    "greater": lambda a, b: np.greater(a, b) * 1.0,
    "at_least": lambda a, b: np.greater_equal(a, b) * 1.0,
    "less": lambda a, b: np.less(a, b) * 1.0,
    "at_most": lambda a, b: np.less_equal(a, b) * 1.0,
    "equal": lambda a, b: np.equal(a, b) * 1.0,
    "unequal": lambda a, b: 1.0 - np.equal(a, b) * 1.0,
    "gaps": lambda a: np.isnan(a) * 1.0,
}
"""The operations that give 1 or 0. Unlike in a feature, a comparison with a missing value is just false."""


def operation(name: str) -> Callable[..., Any]:
    """Return the function that computes one of a formula's operations, on arrays or on traced columns."""
    compute = TESTS.get(name) or PRIMITIVES[name].compute
    assert compute
    return compute


@form("equation_input")
class Input:
    """An encoded column that a formula reads."""

    text: str
    """How the formula writes it, such as `area`, `month(sold)` or `count(orders[90D])`."""
    place: int
    kind: str
    """`number`, `category`, or `date`, whose value is its days since 1970."""
    codes: tuple[tuple[str, int], ...] = ()
    """The labels that the formula tests a category for, with their codes."""

    def read(self, values: Any) -> Any:
        return values[:, [self.place]].astype(float)

    def number_of(self, label: str) -> float:
        """Return the encoded value of a label, or of a date such as 2024-03-01."""
        return float(
            (date.fromisoformat(label) - EPOCH).days if self.kind == "date" else dict(self.codes)[label]
        )


def evaluated(expression: Expression, inputs: Mapping[str, Input], values: Any) -> Any:
    """Return an expression's column of values for encoded rows, or a number if it reads no input."""
    if expression.text in inputs:
        return inputs[expression.text].read(values)
    if expression.name == CONSTANT:
        return np.float64(expression.value)
    first = expression.operands[0]
    operands = [
        inputs[first.text].number_of(str(each.value)) if each.name == TEXT else evaluated(each, inputs, values)
        for each in expression.operands
    ]
    return operation(expression.name)(*operands)


@form("equation")
class Equation:
    """A formula of the user's columns, with nothing around it but the softmax that classes need."""

    texts: tuple[str, ...]
    """The predicted number; or the log odds of the second of two classes; or a score for each class."""
    inputs: tuple[Input, ...]
    has_classes: bool
    fallbacks: tuple[float, ...]
    """What each expression gives for a row where it has no value, as when an input is missing."""

    @cached_property
    def expressions(self) -> tuple[Expression, ...]:
        return parse_formulas(", ".join(self.texts))

    @cached_property
    def inputs_by_text(self) -> dict[str, Input]:
        return {each.text: each for each in self.inputs}

    def results(self, values: Any) -> Any:
        """Return a column for each expression, with NaN where it has no value."""
        zeros = constant(values, np.zeros(1))
        with np.errstate(all="ignore"):
            return np.hstack(
                [zeros + evaluated(each, self.inputs_by_text, values) for each in self.expressions]
            )

    def predict(self, values: np.ndarray) -> np.ndarray:
        results = capped(fill(self.results(values), np.array(self.fallbacks)), _LARGEST)
        return probabilities(results) if self.has_classes else results
