"""Steps that choose their own features inside the fold, in a few generations of a fixed kind."""

from collections.abc import Callable, Iterable
from itertools import combinations, islice, product

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import Errors, piloted
from game.evaluation.evaluator import SMOOTHING, Evaluator
from game.evaluation.screening import Screen
from game.expressions.algebra import applied, bare, sum_of
from game.expressions.expression import CROSS, Expression, column
from game.features.expressions import fit_behind
from game.features.target_encode import discrete_columns
from game.fitted.base import Fitted
from game.node import Node
from game.parameters import Integer, Real
from game.template import Template

_MOST_ROWS, _MOST_CELLS = 6000, 400_000
_BREEDING = 4
"""So many of a generation's best are combined further."""
_ALIKE_SPREADS = 8
"""Columns whose spreads differ by more than this are taken to have different units."""
Offspring = Callable[[Evaluator, Expression, Expression], Iterable[Expression]]


def _fit(
    template: Template, data: Dataset, context: FitContext, offered: list[int], most: int, offspring: Offspring
) -> Fitted:
    """Combine the `most` of the offered columns that a rough booster uses most, and then the best results."""
    found: list[Expression] = []
    if len(offered) > 1 and not context.out_of_time:
        size = min(_MOST_ROWS, max(500, _MOST_CELLS // len(data.columns)))
        sample = data.take(context.rng.permutation(np.flatnonzero(data.row_weights))[:size])
        predictions, uses = piloted(sample, [], template["rounds"], context, leaves=8)
        leading = sorted(offered, key=lambda place: -uses[place])[:most]
        parents = [column(data.columns[place].name) for place in leading]
        with np.errstate(all="ignore"):
            evaluator, pairs = Evaluator(sample, context), list(combinations(parents, 2))
            screen = Screen(evaluator, Errors.of(sample, predictions), len(sample), context.rng)
            count = max(1, template["columns"] // template["depth"])
            for _ in range(min(template["depth"], template["columns"])):
                children = (child for pair in pairs for child in offspring(evaluator, *pair))
                new = [each for each in dict.fromkeys(children) if each.operands and each not in found]
                shortlist = [new[each] for each in np.argsort(-screen.gains(new), kind="stable")[: 4 * count]]
                found += (chosen := list(islice(screen.chosen(shortlist), count)))
                pairs = [*product(chosen[:_BREEDING], parents), *combinations(chosen[:_BREEDING], 2)]
    return fit_behind(found, template.children[0], data, context, template.get("smoothing", SMOOTHING))


def _arithmetic(evaluator: Evaluator, left: Expression, right: Expression) -> list[Expression]:
    ratio = evaluator.spread(left) / evaluator.spread(right)
    factors = [1.0] * (1 / _ALIKE_SPREADS < ratio < _ALIKE_SPREADS) + [ratio] * (not 0.7 < ratio < 1.4)
    sums = [sum_of([(1, left), (sign * factor, right)]) for factor in factors for sign in (1, -1)]
    # A denominator should keep away from zero.
    over, under = sorted((left, right), key=lambda each: np.mean(evaluator.values(each) > 0))
    return list(map(bare, [*sums, applied("multiply", left, right), applied("divide", over, under)]))


def _crosses(evaluator: Evaluator, *pair: Expression) -> list[Expression]:
    return [applied("target", applied(CROSS, *(each.operands[0] if each.operands else each for each in pair)))]


def _parameters(deepest: int, limit: int) -> tuple[Integer, ...]:
    return (
        Integer("columns", 12, 2, 40, log=True, limits=(1, 500)),
        Integer("depth", 2, 1, deepest, limits=(1, limit)),
        Integer("rounds", 15, 2, 60, log=True, limits=(1, 1000)),
    )


ARITHMETIC = Node(
    "Arithmetic",
    "Adds the sums, differences, products and ratios that best explain a booster's errors after `rounds`.",
    lambda template, data, context: _fit(
        template, data, context, np.flatnonzero(data.levels == 0).tolist(), 12, _arithmetic
    ),
    kind="feature",
    flexible=True,
    parameters=_parameters(4, 10),
    cost=lambda template, shape, costs: (
        (1 + 0.7 * template["columns"] / (shape.columns + 5)) * costs[0]
        + min(shape.scores, 4) * (0.05 + 8e-6 * min(shape.rows, 6000) * (1 + template["depth"]) / 2)
    ),
    useful=lambda shape: False,
    chance=2,
)
CROSSES = Node(
    "Crosses",
    "Adds out-of-fold mean targets of the crossed categories and repeated numbers that best explain errors.",
    lambda template, data, context: _fit(template, data, context, discrete_columns(data), 16, _crosses),
    kind="feature",
    flexible=True,
    parameters=(*_parameters(3, 5), Real("smoothing", 10, 1, 100, log=True, limits=(1e-6, 1e9))),
    cost=lambda template, shape, costs: (
        (1 + 0.7 * template["columns"] * min(shape.scores, 8) / (shape.columns + 5)) * costs[0]
        + min(shape.scores, 4) * (0.01 + 8e-6 * min(shape.rows, 6000))
        + 4e-7 * shape.rows * template["columns"]
    ),
    useful=lambda shape: False,
)
