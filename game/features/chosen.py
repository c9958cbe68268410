"""The nodes `Arithmetic` and `Crosses`, which select features greedily on their own training rows.

Both run the same selection, `_selected`. They differ in which columns they start from, and in which expressions
they propose for a pair of inputs. The selected expressions are then fitted as in a `Features` node.
"""

from collections.abc import Callable, Iterable
from itertools import combinations, islice, product

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.errors import Residuals, fit_proxy
from game.evaluation.evaluator import SMOOTHING, Evaluator
from game.evaluation.screening import Screen
from game.expressions.algebra import applied, bare, sum_of
from game.expressions.expression import CROSS, Expression, column
from game.features.expressions import fit_with_features
from game.features.target_encode import discrete_columns
from game.fitted.base import Fitted
from game.node import Node
from game.parameters import Integer, Real
from game.template import Template

_MOST_ROWS = 6000
_MOST_CELLS = 400_000
_MOST_NUMBERS = 12
"""The most numeric columns that `Arithmetic` combines."""
_MOST_KEYS = 16
"""The most discrete columns that `Crosses` combines."""
_MOST_PARENTS = 4
"""How many of the features selected at one depth are combined further at the next."""
_ALIKE_SPREADS = 8
"""Two columns whose spreads differ by more than this factor are taken to have different units."""
Combine = Callable[[Evaluator, Expression, Expression], Iterable[Expression]]
"""A function that proposes candidate features for a pair of columns or features."""


def _fit_arithmetic(template: Template, data: Dataset, context: FitContext) -> Fitted:
    numbers = np.flatnonzero(data.levels == 0).tolist()
    features = _selected(template, data, context, numbers, _MOST_NUMBERS, _arithmetic)
    return fit_with_features(features, template.children[0], data, context)


def _fit_crosses(template: Template, data: Dataset, context: FitContext) -> Fitted:
    features = _selected(template, data, context, discrete_columns(data), _MOST_KEYS, _crosses)
    return fit_with_features(
        features, template.children[0], data, context, template.get("smoothing", SMOOTHING)
    )


def _arithmetic(evaluator: Evaluator, left: Expression, right: Expression) -> list[Expression]:
    """Return the sum, difference, product and ratio of two numeric expressions.

    Terms are added as they are if their spreads are comparable, and after rescaling if their spreads differ.
    """
    ratio = evaluator.spread(left) / evaluator.spread(right)
    factors = []
    if 1 / _ALIKE_SPREADS < ratio < _ALIKE_SPREADS:
        factors.append(1.0)
    if not 0.7 < ratio < 1.4:
        factors.append(ratio)
    sums = [sum_of([(1, left), (sign * factor, right)]) for factor in factors for sign in (1, -1)]
    # A denominator should keep away from zero.
    over, under = sorted((left, right), key=lambda each: np.mean(evaluator.values(each) > 0))
    return list(map(bare, [*sums, applied("multiply", left, right), applied("divide", over, under)]))


def _crosses(evaluator: Evaluator, left: Expression, right: Expression) -> list[Expression]:
    """Return the target encoding of the cross of two inputs, each a column or an earlier target encoding."""
    keys = [each.operands[0] if each.operands else each for each in (left, right)]
    return [applied("target", applied(CROSS, *keys))]


def _selected(
    template: Template, data: Dataset, context: FitContext, offered: list[int], most: int, combine: Combine
) -> list[Expression]:
    """Return the features that best explain the residuals of a small booster, by greedy forward selection.

    The first candidates combine pairs of the `most` columns among `offered` that the booster uses most. At each
    further depth, the best features of the last depth are combined with those columns and with each other.
    """
    if len(offered) < 2 or context.out_of_time:
        return []
    size = min(_MOST_ROWS, max(500, _MOST_CELLS // len(data.columns)))
    sample = data.take(context.rng.permutation(np.flatnonzero(data.row_weights))[:size])
    predictions, uses = fit_proxy(sample, [], template["rounds"], context, leaves=8)
    leading = sorted(offered, key=lambda place: -uses[place])[:most]
    columns = [column(data.columns[place].name) for place in leading]

    selected: list[Expression] = []
    pairs = list(combinations(columns, 2))
    per_depth = max(1, template["columns"] // template["depth"])
    with np.errstate(all="ignore"):
        evaluator = Evaluator(sample, context)
        screen = Screen(evaluator, Residuals.of(sample, predictions), len(sample), context.rng)
        for _ in range(min(template["depth"], template["columns"])):
            proposed = dict.fromkeys(each for pair in pairs for each in combine(evaluator, *pair))
            candidates = [each for each in proposed if each.operands and each not in selected]
            ranking = np.argsort(-screen.gains(candidates), kind="stable")
            shortlist = [candidates[place] for place in ranking[: 4 * per_depth]]
            best = list(islice(screen.chosen(shortlist), per_depth))
            selected += best
            parents = best[:_MOST_PARENTS]
            pairs = [*product(parents, columns), *combinations(parents, 2)]
    return selected


def _parameters(deepest: int, limit: int) -> tuple[Integer, ...]:
    return (
        Integer("columns", 12, 2, 40, log=True, limits=(1, 500)),
        Integer("depth", 2, 1, deepest, limits=(1, limit)),
        Integer("rounds", 15, 2, 60, log=True, limits=(1, 1000)),
    )


ARITHMETIC = Node(
    "Arithmetic",
    "Adds the sums, differences, products and ratios that best explain a booster's residuals after `rounds`.",
    _fit_arithmetic,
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
    "Adds target encodings of the crossed categories and repeated numbers that best explain residuals.",
    _fit_crosses,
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
