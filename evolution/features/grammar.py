"""The grammar that draws random feature expressions, both for evolution's new members and for a
random search."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate

import numpy as np

from evolution.features.inventory import Terminal
from game.evaluation.evaluator import Evaluator
from game.expressions.algebra import applied, sum_of
from game.expressions.expression import CROSS, Expression, constant

MOST_SIZE = 21
"""The largest size of an expression, as counted by `Expression.size`."""
MOST_KEYS = 4
"""The largest number of grouping keys that one expression may cross."""
_ALIKE_SPREADS = 8
"""Two terms are taken to have different units if the ratio of their spreads is larger than this."""
_UNRELATED_SPREADS = 30
"""Beyond this ratio of spreads, the smaller term of an unweighted sum has next to no effect."""
_FEW_LEVELS = 24
"""A numeric key with more distinct values than this is sometimes binned before rows are grouped by it."""
_EVEN_SHARE = 0.25
"""The share of the column draws that are uniform, and so ignore how useful each column has been."""


class _TerminalSampler:
    """Draws terminals (the leaves of expressions) from a mixture of the given odds and a uniform
    distribution."""

    def __init__(self, terminals: Sequence[Terminal], odds: Sequence[float], rng: random.Random) -> None:
        self.terminals = terminals
        self._rng = rng
        total = sum(odds) or 1
        self._ends = list(
            accumulate(_EVEN_SHARE / len(odds) + (1 - _EVEN_SHARE) * each / total for each in odds)
        )

    def __len__(self) -> int:
        return len(self.terminals)

    def draw(self) -> Terminal:
        return self._rng.choices(self.terminals, cum_weights=self._ends)[0]


class Grammar:
    """Draws random expressions over a table's columns: arithmetic, group statistics, counts and target
    encodings.

    `merits` holds the importance of each column of the table. Important columns are drawn more often.
    """

    def __init__(
        self, terminals: Sequence[Terminal], merits: np.ndarray, evaluator: Evaluator, rng: random.Random
    ) -> None:
        def sampler(
            suits: Callable[[Terminal], bool], factor: Callable[[Terminal], float] = lambda each: 1
        ) -> _TerminalSampler:
            own = list(filter(suits, terminals))
            return _TerminalSampler(own, [math.sqrt(merits[each.place]) * factor(each) for each in own], rng)

        self.rng = rng
        self._terminals = terminals
        self._by_text = {each.expression.text: each for each in terminals}
        self._evaluator = evaluator
        self._spread = evaluator.spread
        self.direction = evaluator.columns.direction
        self.numbers = sampler(lambda each: each.is_number, lambda each: 1 if each.levels > 2 else 0.3)
        self.keys = sampler(lambda each: each.is_key)
        self._any = sampler(lambda each: True)
        self._dates = sampler(lambda each: each.is_date)
        self._with_missing = sampler(lambda each: each.has_missing)
        self._twinned = sampler(lambda each: bool(each.twins) and each.is_number)
        self._comparable = sampler(lambda each: bool(each.twins) and each.is_key)
        numbers, keys = len(self.numbers), len(self.keys)
        self.kinds: dict[str, tuple[float, Callable[[], Expression]]] = {
            "pair": (3 if numbers > 1 else 0, lambda: self.tree(2)),
            "tree": (2 if numbers > 2 else 0, lambda: self.tree(3 + int(rng.expovariate(0.7)))),
            "twins": (1.5 if self._twinned else 0, self._twins),
            "set": (0.3 if numbers > 2 else 0, self._set),
            "distance": (0.2 if numbers > 1 else 0, self._distance),
            "within": (1.5 if numbers and keys else 0, lambda: self.within(self.number())),
            "count": (0.7 if keys else 0, lambda: applied("count", self.crossed())),
            "distinct": (
                0.07 if keys > 1 else 0,
                lambda: applied("distinct", self.keys.draw().expression, self.crossed()),
            ),
            "target": (1.8 if keys else 0.3, lambda: applied("target", self.crossed(least=1 if keys else 2))),
            "dates": (0.5 if len(self._dates) > 1 else 0, self._between_dates),
            "gaps": (0.05 if len(self._with_missing) > 1 else 0, self._missing_count),
            "equal": (0.1 if self._comparable else 0, self._equal),
            "past": (2 if evaluator.data.shape.has_series else 0, self._past),
            "digits": (0.1 if numbers else 0, self._digits),
        }
        """For each kind of expression, its relative odds and the function that draws one. The odds are 0 if the
        table lacks the columns that the kind needs.
        """

    def lean_to(self, payoffs: Mapping[str, float]) -> None:
        """Shift the odds towards the kinds of expression that lowered the loss on similar tables.

        `payoffs` gives the gain of each kind. Among the kinds that this table allows, half of the odds are
        redistributed in proportion to those gains.
        """
        known = {kind: payoff for kind, payoff in payoffs.items() if self.kinds.get(kind, (0,))[0]}
        if total := sum(known.values()):
            shared = sum(self.kinds[kind][0] for kind in known)
            for kind, payoff in known.items():
                odds, draw = self.kinds[kind]
                self.kinds[kind] = (odds + shared * payoff / total) / 2, draw

    def number(self, like: Expression | None = None) -> Expression:
        """Draw a numeric terminal. If `like` has strongly correlated columns, return one of them half of the
        time.
        """
        own = self._by_text.get(like.text) if like else None
        if own and own.twins and self.rng.random() < 0.5:
            return self._terminals[self.rng.choice(own.twins)].expression
        return self.numbers.draw().expression

    def sums_unrelated_scales(self, expression: Expression) -> bool:
        """Return whether a `sum(...)`, which has no weights, adds terms of very different spreads."""
        if "sum(" not in expression.text:
            return False
        spreads = ([*map(self._spread, part.operands)] for part in expression.walk() if part.name == "sum")
        return any(max(own) > _UNRELATED_SPREADS * min(own) for own in spreads)

    def is_terminal(self, expression: Expression) -> bool:
        return expression.text in self._by_text

    def key(self) -> Expression:
        """Draw a key to group rows by: a category, a number that repeats, a date's day, or a binned number."""
        own = (self.keys if self.keys and self.rng.random() < 0.7 else self._any).draw()
        if own.is_date and not own.is_key and self.rng.random() < 0.7:
            return applied("floor", own.expression)
        if own.is_key and not (own.is_number and own.levels > _FEW_LEVELS and self.rng.random() < 0.3):
            return own.expression
        return applied("bins", own.expression, constant(self.rng.choice((4, 8, 16, 32))))

    def crossed(self, least: int = 1) -> Expression:
        """Draw a combination of up to three grouping keys, from at least `least` draws."""
        count = max(least, self.rng.choice((1, 1, 2, 2, 2, 3)))
        return applied(CROSS, *[self.key() for _ in range(count)])

    def tree(self, leaves: int) -> Expression:
        """Draw an arithmetic expression that has `leaves` numeric terminals."""
        if leaves == 1:
            return self.number()
        left = self.rng.randint(1, leaves - 1)
        operands = [self.tree(own) for own in (left, leaves - left)]
        return self.joined(*(self.bent(each) if self.rng.random() < 0.05 else each for each in operands))

    def bent(self, operand: Expression) -> Expression:
        """Return the operand under a random nonlinear function: log, square root, absolute value or square."""
        return applied(self.rng.choice(("log", "sqrt", "abs", "square")), operand)

    def joined(self, one: Expression, other: Expression) -> Expression:
        """Combine two numeric expressions by a random product, ratio, sum, difference, minimum or maximum.

        Terms of similar spread are often added as they are. Otherwise the second term is scaled to roughly the
        spread of the first.
        """
        draw = self.rng.random()
        if draw < 0.18:
            return applied("multiply", one, other)
        if draw < 0.46:
            return applied("divide", *((one, other) if draw < 0.32 else (other, one)))
        ratio = self._spread(one) / self._spread(other)
        if 1 / _ALIKE_SPREADS < ratio < _ALIKE_SPREADS and self.rng.random() < 0.55:
            if draw > 0.93:
                return applied(self.rng.choice(("min", "max")), one, other)
            ratio = 1
        else:
            ratio = float(f"{ratio * self.rng.lognormvariate(-0.3, 0.6):.1g}")
        return sum_of([(1, one), (self.rng.choice((-ratio, ratio)), other)])

    def within(self, operand: Expression) -> Expression:
        """Draw a group statistic of the operand, or the operand's difference from or ratio to its
        group mean."""
        key = self.key() if self.rng.random() < 0.7 else self.crossed(2)
        draw = self.rng.random()
        if draw < 0.55:
            return applied("subtract" if draw < 0.35 else "divide", operand, applied("mean", operand, key))
        return applied("mean" if draw < 0.85 else "std" if draw < 0.98 else "rank", operand, key)

    def cell(self, operand: Expression) -> Expression:
        """Draw a constant in the range of the operand's values: the rounded midpoint of two random rows."""
        values = self._evaluator.values(operand)
        digits = 2 + max(0, int(math.log10(abs(np.nan_to_num(values[0])) / self._spread(operand) + 1e-9)))
        # A midpoint is used so that the model does not store the value of a single row.
        between = sum(values[self.rng.randrange(len(values))] for _ in range(2)) / 2
        return constant(float(f"{between:.{min(digits + 1, 9)}g}"))

    def _twins(self) -> Expression:
        """Draw an operation on two strongly correlated columns, since learners find their difference hard to
        see.
        """
        own = self._twinned.draw()
        pair = own.expression, self._terminals[self.rng.choice(own.twins)].expression
        draw = self.rng.random()
        if draw < 0.3:
            return self.joined(*pair)
        return applied("subtract" if draw < 0.65 else "divide", *pair)

    def _set(self) -> Expression:
        """Draw the sum, minimum or maximum of adjacent numeric columns, since related columns tend to be
        adjacent.
        """
        numbers = self.numbers.terminals
        count = self.rng.randint(3, min(len(numbers), MOST_SIZE - 1))
        first = self.rng.randint(0, len(numbers) - count)
        members = [each.expression for each in numbers[first : first + count]]
        return applied(self.rng.choice(("sum", "sum", "min", "max")), *members)

    def _distance(self) -> Expression:
        """Draw a distance in the plane, with two adjacent numeric columns as the coordinates of one point.

        The other point is a constant, or is given by the next two columns.
        """
        numbers = [each.expression for each in self.numbers.terminals]
        first = min(self.numbers.terminals.index(self.numbers.draw()), len(numbers) - 2)
        point = numbers[first : first + 2]
        if len(numbers) >= first + 4 and self.rng.random() < 0.3:
            return applied("distance", *point, *numbers[first + 2 : first + 4])
        return applied("distance", *point, *map(self.cell, point))

    def _window(self) -> Expression:
        """Draw a lag, a mean or a slope of the row's series, over a few periods or a few seasons."""
        name = self.rng.choice(("lag", "recent", "recent", "seasonal", "seasonal", "trend"))
        count = self.rng.choice((1, 1, 2, 3, 4, 8))
        if name in ("recent", "trend"):
            count *= self.rng.choice((2, max(3, self._evaluator.history.cycle)))
        return applied(name, constant(count))

    def _past(self) -> Expression:
        """Draw a window of the series' past, alone or joined with another window or with a column."""
        draw = self.rng.random()
        if draw < 0.5:
            return self._window()
        return self.joined(self._window(), self.number() if self.numbers and draw > 0.8 else self._window())

    def _between_dates(self) -> Expression:
        return applied("subtract", self._dates.draw().expression, self._dates.draw().expression)

    def _missing_count(self) -> Expression:
        count = self.rng.choice((0, 2, 3, 5))
        return applied("gaps", *{self._with_missing.draw().expression for _ in range(count)})

    def _equal(self) -> Expression:
        """Draw a test of whether two categorical columns that share their levels are equal."""
        own = self._comparable.draw()
        return applied("equal", own.expression, self._terminals[self.rng.choice(own.twins)].expression)

    def _digits(self) -> Expression:
        """Draw the last digits of an integer column, or the fractional part of another numeric column."""
        own = self.numbers.draw()
        return applied("mod", own.expression, constant(self.rng.choice((10, 100, 1000)) if own.is_whole else 1))
