"""Writes an expression in an infix notation, with only the brackets that it needs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from game.expressions.expression import Expression

ANY, SUM, PRODUCT, POWER, ATOM = range(5)
"""How tightly a piece of text binds, from the loosest to the tightest."""


@dataclass(frozen=True)
class Form:
    """How a notation writes one operation."""

    pattern: str
    """A format string with a field for each operand."""
    binding: int = ATOM
    needs: tuple[int, ...] = (ANY, ANY)
    """How tightly each operand has to bind, to go without brackets."""


ARITHMETIC = {
    "add": Form("{} + {}", SUM, (SUM, PRODUCT)),
    "subtract": Form("{} - {}", SUM, (SUM, PRODUCT)),
    "multiply": Form("{} * {}", PRODUCT, (PRODUCT, POWER)),
    "divide": Form("{} / {}", PRODUCT, (PRODUCT, POWER)),
    # In a spreadsheet, a sign binds more tightly than a power does.
    "negative": Form("-{}", PRODUCT, (ATOM,)),
}


@dataclass(frozen=True)
class Infix:
    forms: Mapping[str, Form]
    special: Callable[[Expression], str | None]
    """Gives the text of numbers, inputs and whatever else has no form, and None for all other parts."""
    brackets: str = "({})"

    def text(self, expression: Expression, needed: int = ANY) -> str:
        """Return the expression's text, in brackets if it binds less tightly than `needed`."""
        text, binding = self.special(expression), ATOM
        if text is None:
            form = self.forms[expression.name]
            operands = [self.text(*pair) for pair in zip(expression.operands, form.needs, strict=False)]
            text, binding = form.pattern.format(*operands), form.binding
        if text.startswith("-") and needed > PRODUCT:
            binding = PRODUCT
        return text if binding >= needed else self.brackets.format(text)
