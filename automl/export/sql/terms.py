"""Scalar SQL expressions as a graph, in which an expression that is used twice exists once.

A missing value is NULL, and never NaN, which each engine compares in its own way.
"""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import accumulate

from automl.export.sql.dialects import Dialect

_PLACEHOLDER = re.compile(r"\{(\d+)\}")
_BRACKET = re.compile(r"[()]|\bCASE\b|\bEND\b")
MINUS = "-"
_TERMS_IN_A_SUM = 48
"""A longer sum is split into partial sums, since DuckDB and SQLite limit the depth of an expression."""
_TERMS_IN_ONE_STEP = 400
"""The partial sums of a longer sum become columns, so that its terms need not all be at hand in one step."""


@dataclass(frozen=True)
class Range:
    """What is known of a number before the query runs. A guard is written only where its range needs one."""

    low: float = -math.inf
    high: float = math.inf
    may_be_null: bool = True
    tiniest: float = 0.0
    """An estimate of the smallest magnitude other than zero. It says whether a product may underflow."""

    @staticmethod
    def of(values: Iterable[float]) -> "Range":
        values = list(values)
        present = [value for value in values if not math.isnan(value)]
        tiniest = min((abs(value) for value in present if value), default=math.inf)
        return Range(min(present, default=0.0), max(present, default=0.0), len(present) < len(values), tiniest)

    @property
    def largest(self) -> float:
        return max(-self.low, self.high)

    @property
    def may_be_infinite(self) -> bool:
        return self.largest == math.inf

    @property
    def may_be_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def union(self, other: "Range") -> "Range":
        return Range(
            min(self.low, other.low),
            max(self.high, other.high),
            self.may_be_null or other.may_be_null,
            min(self.tiniest, other.tiniest),
        )


ANYTHING = Range()


@dataclass(frozen=True, eq=False, repr=False)
class Term:
    """One SQL expression. It can stand as an operand as it is, so it has its own brackets if it needs any."""

    parts: tuple["str | Term", ...]
    """The expression's text, with other terms where its operands stand."""
    range: Range = ANYTHING
    nesting: int = 0
    """How deeply its own brackets and CASE expressions are nested."""
    value: float | None = None
    """The number itself, if the term is a numeric constant."""
    condition: "Term | None" = None
    """For a term that is 1 where a condition holds and otherwise 0, that condition."""
    is_column: bool = False
    """Whether it gets a column even if it is used only once."""
    is_lazy: bool = False
    """Whether it may be computed only where a CASE around it leads to it, since it could raise an error.

    Such a term never becomes a column, which would be computed for every row.
    """

    @cached_property
    def operands(self) -> tuple["Term", ...]:
        return tuple(dict.fromkeys(part for part in self.parts if isinstance(part, Term)))

    @property
    def sql(self) -> str:
        """The expression with all its operands written out in it, which suits only a small one."""
        return "".join(part if isinstance(part, str) else part.sql for part in self.parts)


class Writer:
    """Makes the terms of one query in one dialect, and reuses an existing term for an equal one."""

    def __init__(self, dialect: Dialect, computed: Mapping[str, str] | None = None) -> None:
        self.dialect = dialect
        self.computed = computed or {}
        """The SQL for each of the model's columns that is not in the user's table, such as an aggregate."""
        self._known: dict[tuple[str | Term, ...], Term] = {}

    def term(
        self,
        template: str,
        *operands: "str | Term",
        range: Range = ANYTHING,
        condition: Term | None = None,
        is_lazy: bool = False,
    ) -> Term:
        """Return the term for a template such as `ln({0})`.

        An operand is a term or finished SQL. A user's text must come as an operand, quoted by the dialect, and
        never as a part of the template.
        """
        pieces, nesting = _parsed(template)
        parts = [operands[piece] if isinstance(piece, int) else piece for piece in pieces]
        return self.joined(parts, nesting, range, condition, is_lazy)

    def joined(
        self,
        parts: Sequence["str | Term"],
        nesting: int,
        range: Range = ANYTHING,
        condition: Term | None = None,
        is_lazy: bool = False,
    ) -> Term:
        """Return the term that is these pieces of SQL and these operands, one after another."""
        key = tuple(parts)
        if key not in self._known:
            self._known[key] = Term(key, range, nesting, condition=condition, is_lazy=is_lazy)
        return self._known[key]

    def number(self, value: float) -> Term:
        """Return a constant of the type double. NaN becomes NULL."""
        value = float(value)
        key = (self.dialect.double(value),)
        if key not in self._known:
            self._known[key] = Term(key, Range.of([value]), value=value)
        return self._known[key]

    def flag(self, condition: Term) -> Term:
        """Return 1 where the condition is true, and 0 where it is false or NULL."""
        one, zero = self.number(1), self.number(0)
        template = "CASE WHEN {0} THEN {1} ELSE {2} END"
        return self.term(template, condition, one, zero, range=Range.of([0, 1]), condition=condition)

    def first_present(self, terms: Sequence[Term]) -> Term:
        """Return the first of the terms that is not NULL."""
        if len(terms) == 1:
            return terms[0]
        return self.joined(["COALESCE(", *separated([[term] for term in terms], ","), ")"], 1)

    def total(self, summands: Sequence[Sequence["str | Term"]], nesting: int, range: Range) -> Term:
        """Return the sum of the summands. Each is the parts of a term, which may begin with `MINUS`."""
        if len(summands) <= _TERMS_IN_A_SUM:
            parts: list[str | Term] = ["(", *summands[0]]
            for summand in summands[1:]:
                parts += summand if summand[0] == MINUS else ["+", *summand]
            return self.joined([*parts, ")"], nesting + 1, range)
        partial_sums = [self.total(group, nesting, ANYTHING) for group in _groups(summands)]
        if len(summands) > _TERMS_IN_ONE_STEP:
            partial_sums = [replace(each, is_column=True) for each in partial_sums]
        return self.total([[each] for each in partial_sums], 0, range)


def separated(items: Iterable[Sequence["str | Term"]], separator: str) -> list["str | Term"]:
    """Return the parts of all items, with the separator between one item and the next."""
    parts: list[str | Term] = []
    for item in items:
        parts += [separator, *item]
    return parts[1:]


def _groups(summands: Sequence[Sequence["str | Term"]]) -> list[Sequence[Sequence["str | Term"]]]:
    return [summands[first : first + _TERMS_IN_A_SUM] for first in range(0, len(summands), _TERMS_IN_A_SUM)]


@lru_cache(maxsize=128)
def _parsed(template: str) -> tuple[list[str | int], int]:
    """Return a template's texts and the numbers of its placeholders, in order, and its depth of nesting."""
    split = _PLACEHOLDER.split(template)
    pieces = [int(piece) if place % 2 else piece for place, piece in enumerate(split) if piece]
    steps = (1 if bracket in ("(", "CASE") else -1 for bracket in _BRACKET.findall(template))
    return pieces, max(accumulate(steps, initial=0))
