"""Binds a formula to a table: finds the columns that it reads, and settles what their missing values mean.

A column that has missing values in training is read only in ways that the formula itself defines: in a test,
or through `fill`. A row that lacks any other gets the formula's fallback, which is printed under it.
"""

import math
from collections.abc import Sequence
from datetime import date

import numpy as np

from game.anonymity import stored_quantiles
from game.dataset import Column, Dataset
from game.errors import InputError, advice
from game.evaluation.columns import TIME
from game.expressions.expression import COMPARISONS, CONSTANT, RELATED, TEXT, Expression, constant, quoted
from game.expressions.verbatim import DATE_PARTS, signed_terms, substituted, sum_in_order, uses_in
from game.fitted.equation import TESTS, Equation, Input
from game.formulas.writing import as_aggregate, linked, unlinked, written_column

_MOST_ROWS = 20_000
"""The rows from which the number in a `fill` is computed."""


class Vocabulary:
    """The inputs that a formula can read in a table, by the text that names each."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.places: dict[str, int] = {}
        for place, column in enumerate(columns):
            if expression := written_column(column):
                self.places.setdefault(expression.text, place)
                if not column.source:  # An aggregate, or a name with dots, can go with backticks or without.
                    self.places.setdefault(quoted(column.name), place)
                    self.places.setdefault((as_aggregate(column.name) or expression).text, place)

    def kind_of(self, expression: Expression) -> str:
        if expression.text not in self.places:
            return "number"
        column = self.columns[self.places[expression.text]]
        if column.levels:
            return "category"
        return "date" if column.part == TIME else "number"

    def check(self, expression: Expression) -> None:
        """Raise an InputError if the expression reads something that the table lacks, or misuses a category."""
        name, operands = expression.name, expression.operands
        if self.kind_of(expression) == "category":
            label = self.columns[self.places[expression.text]].labels[0]
            example = Expression("equal", expression, Expression(TEXT, value=label))
            raise InputError(f"In a formula, {expression} is a category; test it, as in ({example}).")
        if expression.text in self.places or name == CONSTANT:
            return
        if name == TEXT:
            raise InputError(
                f"A formula can use {expression} only on the right of a test of a category or a date; "
                "put a column's name in backticks."
            )
        if name in RELATED:
            raise InputError(
                f"The formula reads {expression}, which needs related tables in which it varies; "
                "give them as related= (--related)."
            )
        if not operands or name in DATE_PARTS:
            cure = advice(expression.text, self.places)
            raise InputError(f"The formula reads {expression}, which is no input that varies; {cure}")
        if name == "fill" and operands[1].name != CONSTANT:
            raise InputError(f"In {expression}, fill needs a number; write it like fill(a, 0).")
        if name in COMPARISONS and operands[1].name == TEXT and operands[0].text in self.places:
            self._check_label(expression)
        elif not (name == "gaps" and operands[0].text in self.places):
            for operand in operands:
                self.check(operand)

    def _check_label(self, test: Expression) -> None:
        tested, label = test.operands[0], str(test.operands[1].value)
        kind = self.kind_of(tested)
        if kind == "date":
            try:
                date.fromisoformat(label)
            except ValueError:
                raise InputError(f"In {test}, {label!r} is no date; write it like '2024-03-01'.") from None
        elif kind == "number":
            raise InputError(f"In {test}, {tested} is a number; compare it with a number.")
        elif test.name not in ("equal", "unequal"):
            raise InputError(f"In {test}, {tested} is a category, which has no order; test it with == or !=.")
        elif label not in (labels := self.columns[self.places[tested.text]].labels):
            raise InputError(f"{tested} has no value {label!r} that repeats; {advice(label, labels)}")

    def admits(self, expression: Expression) -> bool:
        try:
            self.check(expression)
        except InputError:
            return False
        return True

    def without_unknown_terms(self, formula: Expression) -> Expression:
        """Return the formula without the terms of its sum that cannot be computed from this table."""
        for link in ("log1p", "log"):
            if score := unlinked(formula, link):
                return linked(self.without_unknown_terms(score), link)
        terms = [(sign, term) for sign, term in signed_terms(formula) if self.admits(term)]
        return sum_in_order(terms) if terms else constant(1)


class Binder:
    """Makes models of formulas, with their numbers as they are, for a table that has no exposure column."""

    def __init__(self, data: Dataset) -> None:
        self._data = data
        self._vocabulary = Vocabulary(data.columns)
        self._summaries: dict[int, tuple[float, bool]] = {}

    def bound(self, expressions: Sequence[Expression]) -> Equation:
        data, vocabulary = self._data, self._vocabulary
        if len(expressions) != data.loss.score_width:
            wanted = f"one for each of the {data.classes} classes" if data.classes > 2 else "one"
            raise InputError(f"The formula has {len(expressions)} expressions; give {wanted}.")
        readers: dict[str, list[Expression]] = {}
        for expression in expressions:
            vocabulary.check(expression)
            for text, reader in uses_in(expression, vocabulary.places):
                readers.setdefault(text, []).append(reader)

        inputs = []
        fillings = {}
        for text, own in readers.items():
            place = vocabulary.places[text]
            column = data.columns[place]
            if column.levels:
                labels = {str(each.operands[1].value) for each in own if each.name != "gaps"}
                codes = tuple((label, column.labels.index(label)) for label in sorted(labels))
                inputs.append(Input(text, place, "category", codes=codes))
                continue
            usual, has_missing = self._summary(place)
            inputs.append(Input(text, place, "date" if column.part == TIME else "number"))
            if has_missing or any(each.name in ("fill", "gaps") for each in own):
                fillings[text] = constant(usual)

        prior = data.loss.to_scores(data.prior[None])[0] if data.classes else data.prior
        fallbacks = tuple(float(f"{each:.3g}") for each in prior)
        texts = tuple(_with_fills(each, fillings, vocabulary).text for each in expressions)
        return Equation(texts, tuple(inputs), bool(data.classes), fallbacks)

    def _summary(self, place: int) -> tuple[float, bool]:
        """Return a column's usual value, and whether it has missing ones."""
        if place not in self._summaries:
            cells = self._data.values[:, place]
            self._summaries[place] = _usual_value(cells, self._data.row_weights), bool(np.isnan(cells).any())
        return self._summaries[place]


def _usual_value(cells: np.ndarray, weights: np.ndarray) -> float:
    """Return about the median of a column, rounded to the second digit of its spread."""
    step = len(cells) // _MOST_ROWS + 1
    cells, weights = cells[::step], weights[::step]
    is_known = ~np.isnan(cells) & (weights > 0)
    if not is_known.any():
        return 0.0
    low, middle, high = stored_quantiles(cells[is_known], (0.25, 0.5, 0.75), weights[is_known]).tolist()
    spread = min(high - low, abs(middle) or math.inf) or abs(middle) or 1.0
    return float(constant(round(middle, 1 - math.floor(math.log10(spread)))).value)


def _with_fills(expression: Expression, fillings: dict[str, Expression], vocabulary: Vocabulary) -> Expression:
    """Return the expression with `fill` around each of these inputs, wherever arithmetic would read it bare."""

    def filled(part: Expression) -> Expression | None:
        if part.text in vocabulary.places:
            return Expression("fill", part, fillings[part.text]) if part.text in fillings else part
        if part.name != "fill" and part.name not in TESTS:
            return None
        operands = (
            each if each.text in vocabulary.places else substituted(each, filled) for each in part.operands
        )
        return Expression(part.name, *operands)

    return substituted(expression, filled)
