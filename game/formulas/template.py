"""The template of a formula."""

from collections.abc import Sequence

from game.expressions.expression import Expression
from game.template import FORMULA, Template


def formula_template(expressions: Sequence[Expression]) -> Template:
    """Return the concrete template that fits the numbers of this formula again, starting from their values."""
    return Template(FORMULA, (("fit", True),), formula=tuple(expressions))
