"""Drawing expressions at random. Evolution's newcomers and all of a random search come from here."""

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
MOST_KEYS = 4
_ALIKE_SPREADS = 8
"""Terms whose spreads differ by more than this are taken to have different units."""
_FEW_LEVELS = 24
"""A number with more values than this is often binned before it is crossed."""
_EVEN_SHARE = 0.25
"""This share of the draws takes no account of how useful a column has been."""


class _TerminalSampler:
    def __init__(self, terminals: Sequence[Terminal], odds: Sequence[float], rng: random.Random) -> None:
        self.terminals, self._rng, total = terminals, rng, sum(odds) or 1
        self._ends = list(
            accumulate(_EVEN_SHARE / len(odds) + (1 - _EVEN_SHARE) * each / total for each in odds)
        )

    def __len__(self) -> int:
        return len(self.terminals)

    def draw(self) -> Terminal:
        return self._rng.choices(self.terminals, cum_weights=self._ends)[0]


class Grammar:
    """`merits` says for each of the table's columns how useful it seems."""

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
        self._spread, self.direction = evaluator.spread, evaluator.columns.direction
        self.numbers = sampler(lambda each: each.is_number, lambda each: 1 if each.levels > 2 else 0.3)
        self.keys = sampler(lambda each: each.is_key)
        self._any = sampler(lambda each: True)
        self._dates = sampler(lambda each: each.is_date)
        self._with_missing = sampler(lambda each: each.has_missing)
        self._twinned = sampler(lambda each: bool(each.twins) and each.is_number)
        self._comparable = sampler(lambda each: bool(each.twins) and each.is_key)
        numbers, keys = len(self.numbers), len(self.keys)
        self.kinds: dict[str, tuple[float, Callable[[], Expression]]] = {
            "pair": (3 * (numbers > 1), lambda: self.tree(2)),
            "tree": (2 * (numbers > 2), lambda: self.tree(3 + int(rng.expovariate(0.7)))),
            "twins": (1.5 * bool(self._twinned), self._twins),
            "set": (0.3 * (numbers > 2), self._set),
            "distance": (0.2 * (numbers > 1), self._distance),
            "within": (1.5 * bool(numbers and keys), lambda: self.within(self.number())),
            "count": (0.7 * bool(keys), lambda: applied("count", self.crossed())),
            "distinct": (
                0.07 * (keys > 1),
                lambda: applied("distinct", self.keys.draw().expression, self.crossed()),
            ),
            "target": (1.5 * bool(keys) + 0.3, lambda: applied("target", self.crossed(least=1 + (not keys)))),
            "dates": (0.5 * (len(self._dates) > 1), self._between_dates),
            "gaps": (0.05 * (len(self._with_missing) > 1), self._missing_count),
            "equal": (0.1 * bool(self._comparable), self._equal),
            "digits": (0.1 * bool(numbers), self._digits),
        }
        """Each kind of expression has its odds, which are 0 if the table lacks its columns, and its draw."""

    def lean_to(self, payoffs: Mapping[str, float]) -> None:
        """Share half of the odds of these kinds by what each has brought elsewhere, if the table has it."""
        known = {kind: payoff for kind, payoff in payoffs.items() if self.kinds.get(kind, (0,))[0]}
        if total := sum(known.values()):
            shared = sum(self.kinds[kind][0] for kind in known)
            for kind, payoff in known.items():
                odds, draw = self.kinds[kind]
                self.kinds[kind] = (odds + shared * payoff / total) / 2, draw

    def number(self, like: Expression | None = None) -> Expression:
        """Draw a numeric terminal; half of the time a twin of `like`, if that has any."""
        own = self._by_text.get(like.text) if like else None
        if own and own.twins and self.rng.random() < 0.5:
            return self._terminals[self.rng.choice(own.twins)].expression
        return self.numbers.draw().expression

    def is_terminal(self, expression: Expression) -> bool:
        return expression.text in self._by_text

    def key(self) -> Expression:
        own = (self.keys if self.keys and self.rng.random() < 0.7 else self._any).draw()
        if own.is_date and not own.is_key and self.rng.random() < 0.7:
            return applied("floor", own.expression)
        if own.is_key and not (own.is_number and own.levels > _FEW_LEVELS and self.rng.random() < 0.3):
            return own.expression
        return applied("bins", own.expression, constant(self.rng.choice((4, 8, 16, 32))))

    def crossed(self, least: int = 1) -> Expression:
        count = max(least, self.rng.choice((1, 1, 2, 2, 2, 3)))
        return applied(CROSS, *[self.key() for _ in range(count)])

    def tree(self, leaves: int) -> Expression:
        """Draw arithmetic on so many terminals."""
        if leaves == 1:
            return self.number()
        left = self.rng.randint(1, leaves - 1)
        operands = [self.tree(own) for own in (left, leaves - left)]
        return self.joined(*(self.bent(each) if self.rng.random() < 0.05 else each for each in operands))

    def bent(self, operand: Expression) -> Expression:
        return applied(self.rng.choice(("log", "sqrt", "abs", "square")), operand)

    def joined(self, one: Expression, other: Expression) -> Expression:
        """Draw an operation on two numbers. In a sum, they keep their units, or get like spreads."""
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
        key, draw = self.key() if self.rng.random() < 0.7 else self.crossed(2), self.rng.random()
        if draw < 0.55:
            return applied("subtract" if draw < 0.35 else "divide", operand, applied("mean", operand, key))
        return applied("mean" if draw < 0.85 else "std" if draw < 0.98 else "rank", operand, key)

    def cell(self, operand: Expression) -> Expression:
        """Draw a constant from among an expression's values."""
        values = self._evaluator.values(operand)
        digits = 2 + max(0, int(math.log10(abs(np.nan_to_num(values[0])) / self._spread(operand) + 1e-9)))
        # It lies between two rows, and so is neither's own.
        between = sum(values[self.rng.randrange(len(values))] for _ in range(2)) / 2
        return constant(float(f"{between:.{min(digits + 1, 9)}g}"))

    def _twins(self) -> Expression:
        """What two nearly equal columns do not share is hard for any learner to see."""
        own = self._twinned.draw()
        pair = own.expression, self._terminals[self.rng.choice(own.twins)].expression
        return (
            self.joined(*pair)
            if (draw := self.rng.random()) < 0.3
            else applied("subtract" if draw < 0.65 else "divide", *pair)
        )

    def _set(self) -> Expression:
        """Draw a sum or an extreme over neighbouring columns, as a table's related ones tend to be."""
        numbers = self.numbers.terminals
        count = self.rng.randint(3, min(len(numbers), MOST_SIZE - 1))
        first = self.rng.randint(0, len(numbers) - count)
        members = [each.expression for each in numbers[first : first + count]]
        return applied(self.rng.choice(("sum", "sum", "min", "max")), *members)

    def _distance(self) -> Expression:
        """Draw the distance from a point in two neighbouring columns to a fixed one, or to the next."""
        numbers = [each.expression for each in self.numbers.terminals]
        first = min(self.numbers.terminals.index(self.numbers.draw()), len(numbers) - 2)
        point = numbers[first : first + 2]
        if len(numbers) >= first + 4 and self.rng.random() < 0.3:
            return applied("distance", *point, *numbers[first + 2 : first + 4])
        return applied("distance", *point, *map(self.cell, point))

    def _between_dates(self) -> Expression:
        return applied("subtract", self._dates.draw().expression, self._dates.draw().expression)

    def _missing_count(self) -> Expression:
        count = self.rng.choice((0, 2, 3, 5))
        return applied("gaps", *{self._with_missing.draw().expression for _ in range(count)})

    def _equal(self) -> Expression:
        own = self._comparable.draw()
        return applied("equal", own.expression, self._terminals[self.rng.choice(own.twins)].expression)

    def _digits(self) -> Expression:
        own = self.numbers.draw()
        return applied("mod", own.expression, constant(self.rng.choice((10, 100, 1000)) if own.is_whole else 1))
