"""A model that is one formula, as its user reads it. The text says everything that the model does."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from automl.model.model import Model
from game.expressions.expression import TEXT, Expression, column, constant
from game.expressions.paths import text
from game.expressions.size import may_lack_a_value, printed_places, size_of
from game.expressions.verbatim import signed_terms, sum_in_order, uses_in
from game.fitted.amounts import rate_model_of
from game.fitted.equation import TESTS, Equation, Input

FALLBACK_NOTE = "If missing or undefined"


@dataclass(frozen=True)
class Line:
    """One equation of a formula: what it gives, and its right-hand side."""

    label: str | None
    """The class that it is about, or None if it gives a number."""
    expression: Expression
    fallback: Expression | None
    """What it gives for a row where the expression has no value, or None if there can be no such row."""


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
        fallbacks = self.equation.fallbacks
        if len(self.labels) > 2:
            places = printed_places(expressions)
            return [self._line(self.labels[place], expressions[place], fallbacks[place]) for place in places]
        [expression], [fallback] = expressions, fallbacks
        if not self.labels:
            return [self._line(None, expression, fallback)]
        opposite = sum_in_order([(-sign, term) for sign, term in signed_terms(expression)])
        if self.positive == 0 and size_of(opposite.text) <= size_of(expression.text):
            return [self._line(self.labels[0], opposite, -fallback)]
        return [self._line(self.labels[1], expression, fallback)]

    def _line(self, label: str | None, expression: Expression, fallback: float) -> Line:
        otherwise = self._times_exposure(constant(fallback)) if may_lack_a_value(expression) else None
        return Line(label, self._times_exposure(expression), otherwise)

    def _times_exposure(self, rate: Expression) -> Expression:
        return Expression("multiply", column(self.exposure), rate) if self.exposure else rate

    @property
    def size(self) -> int:
        """The count of numbers, names and operators to the right of each `=`, in the notes too."""
        sides = [side for line in self.lines for side in (line.expression, line.fallback) if side is not None]
        return sum(size_of(side.text) for side in sides)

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

    @property
    def on_one_line(self) -> str:
        """All that counts in the size: the equations, and in a comment their fallbacks."""
        numbers = [str(line.fallback) for line in self.lines if line.fallback is not None]
        return "; ".join(self.equations) + (f"  # else {', '.join(numbers)}" if numbers else "")

    def __str__(self) -> str:
        return "\n".join([*self.equations, *(f"# {note}" for note in self.notes())])

    def notes(self) -> Iterator[str]:
        """Yield what a reader needs besides the equations, to get the model's answer for any row."""
        if len(self.labels) > 2:
            others = " Any other class scores 0." if len(self.lines) < len(self.labels) else ""
            yield f"A class's probability is exp(score), over the sum of that for all classes.{others}"
        yield from self.notes_on_inputs()
        for line in self.lines:
            if line.fallback is not None:
                yield f"{FALLBACK_NOTE}: {self.left_side(line)} = {line.fallback}"

    def notes_on_inputs(self) -> Iterator[str]:
        inputs = self.equation.inputs
        uses = [use for line in self.lines for use in uses_in(line.expression, self.inputs)]
        as_numbers = {name for name, reader in uses if all(each.name != TEXT for each in reader.operands)}
        for read in inputs:
            if read.kind == "date" and read.text in as_numbers:
                yield f"{read.text} counts the days since 1970-01-01."
            elif read.text in self.durations:
                yield f"{read.text} counts seconds."
            elif read.text.startswith("weekday("):
                yield f"{read.text} is 0 on Mondays."
        tested = {reader.name for _, reader in uses} & TESTS.keys()
        if tested - {"gaps"}:
            exception = ", but != gives 1" if "unequal" in tested else ""
            yield f"A test gives 1 or 0. A comparison with a missing value gives 0{exception}."
