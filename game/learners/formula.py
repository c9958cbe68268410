"""The `Formula` node, whose model is the expression in its brackets: `Formula(1 + 2 * log(area))`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.errors import InputError
from game.expressions.expression import Expression, constant
from game.expressions.paths import text
from game.expressions.verbatim import sum_in_order
from game.fitted.equation import Equation
from game.formulas.binding import Binder
from game.formulas.numbers import is_monotone, with_fitted_numbers
from game.formulas.writing import column_size, linked, unlinked, written_column
from game.losses import SquaredLogError
from game.node import Node
from game.parameters import Choice
from game.shape import Shape
from game.template import FORMULA, Template

_MOST_ROWS = 200_000
"""A formula has few numbers, so more rows than these would not change their printed digits much."""
_MOST_LINEAR_TERMS = 40
_MOST_LINEAR_LEVELS = 8


def _fit(template: Template, data: Dataset, context: FitContext) -> Equation:
    link = "log1p" if isinstance(data.loss, SquaredLogError) else data.loss.link
    equation = Binder(data).bound(template.formula or _linear(data))
    is_fitted = template["fit"] or not template.formula
    if not is_fitted and link == "log" and unlinked(equation.expressions[0], link) is None:
        raise InputError(
            f"The metric {data.loss.name} needs predictions above zero; write the formula as exp(...)."
        )
    if len(data) > _MOST_ROWS:
        data = data.take(data.subsample(_MOST_ROWS, context.rng))
    scores = [unlinked(each, link) or each for each in equation.expressions]
    with np.errstate(all="ignore"):
        if not is_monotone(scores, equation, data):
            raise InputError(
                "The formula cannot keep a monotone effect for all values; give each weight the sign of its "
                "column's direction, and write the logarithm of such a column as log(max(a, 1))."
            )
        if not is_fitted:
            return equation
        scores = with_fitted_numbers(scores, equation, data, lambda: context.out_of_time)
    return replace(equation, texts=tuple(linked(each, link).text for each in scores))


def _linear(data: Dataset) -> list[Expression]:
    """Return a weighted sum of the first columns and of their commonest levels, with weights of zero."""
    inputs = []
    for column in data.columns:
        expression = written_column(column)
        if expression is None or column_size(column) is None:
            continue
        labels = column.labels[:_MOST_LINEAR_LEVELS]
        inputs += [Expression("equal", expression, text(label)) for label in labels] or [expression]
    terms = [Expression("multiply", constant(0), each) for each in inputs[:_MOST_LINEAR_TERMS]]
    return [sum_in_order([(1, each) for each in (constant(0), *terms)])] * data.loss.score_width


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    size = (
        sum(each.size for each in template.formula) or 4 * min(shape.width, _MOST_LINEAR_TERMS) * shape.scores
    )
    return 0.002 + size * (4e-4 + 3e-7 * min(shape.rows, _MOST_ROWS))


FORMULA_NODE = Node(
    FORMULA,
    "The formula in its brackets, whose numbers are fitted and rounded. With none, it is linear.",
    _fit,
    parameters=(Choice("fit", (True, False), searched=False),),
    cost=_cost,
    useful=lambda shape: False,  # Formulas have a search of their own.
    simple=True,
    keeps_monotone=True,
    reads_time=True,  # A date that it names is never replaced by zero, since its text would then mislead.
)
