"""Resolves the column names in feature expressions against a table, and checks the expressions' types."""

from collections.abc import Sequence

from game.dataset import Column
from game.errors import InputError, advice
from game.expressions.directions import direction_of
from game.expressions.expression import COLUMN, Expression, column, constant, quoted
from game.expressions.notation import is_aggregate
from game.expressions.primitives import PRIMITIVES, Type, types_of

TIME = "time"
"""The name of the encoded part of a date column that holds its days since 1970."""
LENGTH = "(words)"
"""The name of the encoded part of a text column that holds its number of words."""
SCORE = "score #"
"""The start of the names of a text column's encoded parts that hold a linear model's scores."""
_CURES = {
    "key": "is a category; use it as a key, as in count({0}) or target({0})",
    "text": "is a text; use words({0})",
}


class Columns:
    """The names, types and positions of the columns that feature expressions may refer to.

    A date column goes by the user's name for it, and its value is its days since 1970.
    """

    def __init__(self, columns: Sequence[Column]) -> None:
        self.all = columns
        self.directions = {each.name: each.direction for each in columns if each.direction}
        self.types: dict[str, Type] = {each.source: "text" for each in columns if each.source}
        self.places: dict[str, int] = {}
        self._parts = {(each.source, each.part): each.name for each in columns}
        for place, each in reversed(list(enumerate(columns))):
            self.types[each.name] = "key" if each.levels else "number"
            self.places[each.name] = place
        for place, each in enumerate(columns):
            if each.part == TIME and (each.source, LENGTH) not in self._parts:
                self.types[each.source] = "date"
                self.places[each.source] = place

    @property
    def time(self) -> Expression | None:
        return next((column(each.source or each.name) for each in self.all if each.calendar), None)

    def part(self, source: Expression, part: str) -> Expression:
        """Return the encoded column for one part of a date or a text, such as a date's month.

        A part that was constant in training has no column, and gives a NaN constant.
        """
        name = self._parts.get((str(source.value), part))
        return constant(float("nan")) if name is None else column(name)

    def sources(self) -> list[Expression]:
        names = dict.fromkeys(each.source or each.name for each in self.all)
        return [column(name) for name in names if name in self.places]

    def type_of(self, expression: Expression) -> Type:
        if expression.name != COLUMN:
            return "number"
        name = str(expression.value)
        if name not in self.types and is_aggregate(name):
            raise InputError(
                f"A feature reads {name}, which needs related tables in which it varies; "
                "give them as related= (--related)."
            )
        if name not in self.types:
            known = dict.fromkeys(each.source or each.name for each in self.all)
            raise InputError(f"A feature names {name!r}, which is no input that varies; {advice(name, known)}")
        return self.types[name]

    def direction(self, expression: Expression) -> int | None:
        return direction_of(expression, self.directions) if self.directions else 0

    def check(self, expression: Expression) -> None:
        """Raise InputError if the expression has an unknown column or a type error, or breaks monotonicity."""
        self._check_types(expression, "number")
        if self.direction(expression) is None:
            raise InputError(f"The feature {expression} cannot keep a monotone effect for all values; drop it.")

    def _check_types(self, expression: Expression, wanted: Type) -> None:
        found = self.type_of(expression)
        if expression.operands and PRIMITIVES[expression.name].needs_time and self.time is None:
            raise InputError(f"The feature {expression} needs a time column; give time_column (--time-column).")
        if wanted in ("date", "text") and found != wanted:
            raise InputError(f"A feature needs a {wanted} in place of {expression}; give a {wanted} column.")
        if (found, wanted) in (("key", "number"), ("text", "number"), ("text", "key")):
            name = quoted(str(expression.value))
            raise InputError(f"In a feature, {name} {_CURES[found].format(name)}.")
        if (
            expression.name in ("equal", "unequal")
            and len({self.type_of(each) == "key" for each in expression.operands}) > 1
        ):
            raise InputError(
                f"The feature {expression} compares a category with a number; compare like with like."
            )
        for operand, own in zip(expression.operands, types_of(expression), strict=True):
            self._check_types(operand, own)

    def admits(self, expression: Expression) -> bool:
        try:
            self.check(expression)
        except InputError:
            return False
        return True
