"""A model that is one formula, as its user reads it. The text says everything that the model does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from automl.model.model import Model
from game.expressions.expression import TEXT, Expression, column, constant
from game.expressions.paths import text
from game.expressions.size import size_of
from game.expressions.verbatim import is_leaf, signed_terms, sum_in_order, uses_in
from game.fitted.amounts import rate_model_of
from game.fitted.equation import TESTS, Equation, Input

_PARTIAL = ("divide", "log", "sqrt")


@dataclass(frozen=True)
class Line:
    """One equation of a formula: what it gives, and its right-hand side."""

    label: str | None
    """The class that it is about, or None if it gives a number."""
    expression: Expression
    fallback: Expression
    """What it gives for a row where the expression has no value."""


@dataclass(frozen=True)
class PrintedFormula:
    equation: Equation
    target: str
    labels: tuple[str, ...]
    """The classes in the order of their codes, or none for a numeric target."""
    positive: int
    exposure: str
    sources: dict[str, str]
    """The name of the user's column behind each of the `inputs`."""
    durations: frozenset[str]
    """How the formula writes the columns that are durations, which it reads in seconds."""

    @staticmethod
    def of(model: Model) -> "PrintedFormula | None":
        """Return the model's formula, or None if the model is anything more than one formula."""
        equation = rate_model_of(model.fitted)
        if not isinstance(equation, Equation) or model.bounds:
            return None
        labels = () if model.target.labels is None else tuple(map(str, model.target.label_list))
        durations = frozenset(column(each.name).text for each in model.schema.fields if each.kind == "duration")
        exposure = model.schema.exposure
        columns = [each for each in model.schema.columns if not each.is_exposure]
        sources = {
            each.text: columns[each.place].source or columns[each.place].name for each in equation.inputs
        }
        if exposure:
            sources[column(exposure).text] = exposure
        return PrintedFormula(equation, model.target.name, labels, model.positive, exposure, sources, durations)

    @cached_property
    def lines(self) -> list[Line]:
        """The equations. With three or more classes, those whose score is just 0 have none."""
        expressions = self.equation.expressions
        fallbacks = [constant(each) for each in self.equation.fallbacks]
        if len(self.labels) > 2:
            lines = [Line(*each) for each in zip(self.labels, expressions, fallbacks, strict=True)]
            return [each for each in lines if each.expression != constant(0)] or lines[:1]
        [expression], [fallback] = expressions, fallbacks
        if not self.labels:
            return [Line(None, self._times_exposure(expression), self._times_exposure(fallback))]
        opposite = sum_in_order([(-sign, term) for sign, term in signed_terms(expression)])
        if self.positive == 0 and size_of(opposite.text) <= size_of(expression.text):
            return [Line(self.labels[0], opposite, constant(-float(fallback.value)))]
        return [Line(self.labels[1], expression, fallback)]

    def _times_exposure(self, rate: Expression) -> Expression:
        return Expression("multiply", column(self.exposure), rate) if self.exposure else rate

    @property
    def size(self) -> int:
        """The count of numbers, names and operators on the right-hand sides."""
        return sum(size_of(line.expression.text) for line in self.lines)

    @cached_property
    def inputs(self) -> dict[str, Input]:
        """What the lines read, by its text. That includes any exposure, which has no place among the others."""
        exposure = {column(self.exposure).text: Input(column(self.exposure).text, -1, "number")}
        return self.equation.inputs_by_text | (exposure if self.exposure else {})

    def left_side(self, line: Line) -> str:
        if line.label is None:
            return column(self.target).text
        return f"{'log_odds' if len(self.labels) == 2 else 'score'}({text(line.label)})"

    @property
    def equations(self) -> list[str]:
        return [f"{self.left_side(line)} = {line.expression}" for line in self.lines]

    def __str__(self) -> str:
        return "\n".join([*self.equations, *(f"# {note}" for note in self.notes())])

    def notes(self) -> Iterator[str]:
        """Yield what a reader needs besides the equations, to get the model's answer for any row."""
        if len(self.labels) > 2:
            others = " Any other class scores 0." if len(self.lines) < len(self.labels) else ""
            yield f"A class's probability is exp(score), over the sum of that for all classes.{others}"
        yield from self.notes_on_inputs()
        undefined = [line for line in self.lines if self.may_be_undefined(line.expression)]
        if undefined:
            yield "If undefined: " + ", ".join(
                f"{self.left_side(each)} = {each.fallback}" for each in undefined
            )

    def notes_on_inputs(self) -> Iterator[str]:
        inputs = self.equation.inputs
        uses = [use for line in self.lines for use in uses_in(line.expression, self.inputs)]
        as_numbers = {name for name, reader in uses if all(each.name != TEXT for each in reader.operands)}
        for read in inputs:
            if read.kind == "date" and (read.text in as_numbers or not math.isnan(read.stand_in)):
                yield f"{read.text} counts the days since 1970-01-01."
            elif read.text in self.durations:
                yield f"{read.text} counts seconds."
            elif read.text.startswith("weekday("):
                yield f"{read.text} is 0 on Mondays."
        if stand_ins := [
            f"{each.text} = {constant(each.stand_in)}" for each in inputs if not math.isnan(each.stand_in)
        ]:
            yield "If missing: " + ", ".join(stand_ins)
        tested = {reader.name for name, reader in uses if math.isnan(self.inputs[name].stand_in)} & TESTS.keys()
        if tested - {"gaps"}:
            exception = ", but != gives 1" if "unequal" in tested else ""
            yield f"A test gives 1 or 0. A comparison with a missing value gives 0{exception}."

    def may_be_undefined(self, part: Expression) -> bool:
        """Return whether some row could give an expression no value, as a division by zero does."""
        if part.text in self.inputs or is_leaf(part) or part.name in TESTS or part.name == "fill":
            return False
        last = part.operands[-1]
        is_number = not last.operands and last.text not in self.inputs
        if part.name == "power" and not (
            is_number and float(last.value) >= 0 and float(last.value).is_integer()
        ):
            return True
        if part.name in _PARTIAL and not (is_number and float(last.value) > 0):
            return True
        return any(map(self.may_be_undefined, part.operands))
