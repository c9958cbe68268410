"""A formula of tests for two classes as a scorecard: the points that a row gets for each condition it meets."""

from collections import defaultdict
from dataclasses import dataclass

from automl.model.printed import PrintedFormula
from game.expressions.expression import CONSTANT, Expression, constant
from game.expressions.paths import text
from game.fitted.equation import TESTS

Weights = dict[tuple[str, ...], float]
"""A weight for each set of tests that have to hold together. That of no tests is the intercept."""
_LEAST_DIGITS, _MOST_DIGITS = 1, 4
_MOST_RULES = 100


@dataclass(frozen=True)
class Scorecard:
    rules: list[tuple[str, str]]
    """Each condition with its points, after the points that every row starts with."""
    closing: list[str]
    """How the total becomes a probability, and the notes on missing values."""

    @staticmethod
    def of(formula: PrintedFormula) -> "Scorecard | None":
        """Return the scorecard, or None unless the formula has two classes and reads columns only in tests."""
        line = formula.lines[0]
        weights = _weights(line.expression, formula) if len(formula.labels) == 2 else None
        if weights is None or not any(weights):
            return None
        positive = formula.labels[formula.positive]
        if line.label != positive:  # The formula is printed for the other class if that is shorter.
            weights = {tests: -weight for tests, weight in weights.items()}
        # The points are the weights times a power of ten, so that they are whole without being rounded.
        scales = [10**digits for digits in range(_LEAST_DIGITS, _MOST_DIGITS + 1)]
        is_whole = (all(_points(each, scale).is_integer() for each in weights.values()) for scale in scales)
        scale = next((scale for scale, is_so in zip(scales, is_whole, strict=True) if is_so), scales[-1])
        rules = [("every row", f"{_points(weights.pop((), 0.0), scale):+.12g}")]
        rules += [(" and ".join(tests), f"{_points(each, scale):+.12g}") for tests, each in weights.items()]
        total = f"P({text(positive)}) = 1 / (1 + exp(-points / {scale}))"
        return Scorecard(rules, [total, *(f"# {note}" for note in formula.notes_on_inputs())])

    def __str__(self) -> str:
        rows = [("condition", "points"), *self.rules]
        width = max(len(points) for _, points in rows)
        return "\n".join([*(f"{points:>{width}}  {condition}" for condition, points in rows), *self.closing])


def _points(weight: float, scale: int) -> float:
    return float(constant(weight * scale).value) + 0.0  # The sum turns -0 into 0.


def _weights(part: Expression, formula: PrintedFormula) -> Weights | None:
    """Multiply an expression out into weighted products of tests, or return None if it has other parts."""
    if part.name == CONSTANT:
        return {(): float(part.value)}
    if part.text in formula.inputs:
        return None
    if part.name in TESTS:
        return {(f"{part.operands[0]} is missing" if part.name == "gaps" else part.text,): 1.0}
    if part.name not in ("add", "subtract", "negative", "multiply"):
        return None
    operands = [found for each in part.operands if (found := _weights(each, formula)) is not None]
    if len(operands) < len(part.operands):
        return None
    total: Weights = defaultdict(float)
    if part.name == "multiply":
        for tests, weight in operands[0].items():
            for others, other_weight in operands[1].items():
                total[tuple(dict.fromkeys(tests + others))] += weight * other_weight
    else:
        signs = {"add": (1, 1), "subtract": (1, -1), "negative": (-1,)}[part.name]
        for sign, operand in zip(signs, operands, strict=True):
            for tests, weight in operand.items():
                total[tests] += sign * weight
    return total if len(total) <= _MOST_RULES else None
