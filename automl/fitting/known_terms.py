"""Adapts a formula to the table of a refit, which may lack a column or a level, or have other classes."""

from dataclasses import replace

import pandas as pd

from automl.fitting.reading import TrainingTable
from automl.model.model import Model
from automl.notes import warn
from game.errors import InputError
from game.expressions.expression import Expression, constant
from game.expressions.verbatim import signed_terms, sum_in_order
from game.formulas.binding import Vocabulary
from game.template import Template

_NEW_CLASS = constant(-1)
"""The score with which a class starts that the formula did not know."""


def with_known_terms(
    template: Template, table: TrainingTable, earlier: Model | None, warns: bool = True
) -> Template:
    """Return the template without the terms of its formula that this table cannot give, for its classes."""
    if not (template.formula and earlier):
        return template
    vocabulary = Vocabulary(table.data.columns)
    for expression in template.formula if warns else ():
        try:
            vocabulary.check(expression)
        except InputError as error:
            warn(
                f"{str(error).rpartition(';')[0]}, so its term is left out.",
                "A term of the formula is left out.",
            )
    formula = [vocabulary.without_unknown_terms(each) for each in template.formula]
    if earlier.target.classes:
        formula = _for_classes(
            formula, earlier.target.encode(pd.Series(table.target.labels)).astype(int).tolist()
        )
    return replace(template, formula=tuple(formula))


def _for_classes(formula: list[Expression], codes: list[int]) -> list[Expression]:
    """Return the formula for classes that had these codes, or -1 if they are new."""
    earlier = [constant(0), *formula] if len(formula) == 1 else formula
    scores = [earlier[code] if code >= 0 else _NEW_CLASS for code in codes]
    if len(scores) > 2:
        return scores
    first, second = ([] if each == constant(0) else signed_terms(each) for each in (scores[0], scores[-1]))
    return [sum_in_order([*second, *((-sign, term) for sign, term in first)])]
