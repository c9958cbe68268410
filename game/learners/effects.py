"""A sparse linear model with an effect for each level of each column, and of crosses of columns."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from game.amounts import balancing_factor
from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import fitted_step
from game.expressions.expression import CROSS, Expression, column, constant
from game.fitted.amounts import Rescaled
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.linear import Linear
from game.fitted.steps import Chain, Picked
from game.learners.random_effects import RandomEffects
from game.node import Node
from game.parameters import Integer, Real
from game.shape import Shape
from game.tasks import CLASSIFICATION, REGRESSION
from game.template import Template

_BINS, _LEAST_REPEATS = 16, 2.5
MOST_COLUMNS, _MOST_CELLS = 60, 12_000_000
_ROUNDS = 4
_ROUNDS_WITH_CROSSES = {REGRESSION: _ROUNDS, CLASSIFICATION: 2}
"""The rounds of fitting effects and penalties in turn, once crosses of columns have been added.

Classification gets fewer, because more would shrink nested crosses too far and make the probabilities
underconfident.
"""
_FIRST_PENALTY = {REGRESSION: 3, CLASSIFICATION: 0.3}
_LEAST_SHARE = 0.01
"""The weakest crosses, which together have this share of all effects' variance, are not stored."""


def _codes(evaluator: Evaluator, expression: Expression) -> np.ndarray:
    """Return, for each level of a categorical key, its row in the table of effects.

    The last entry is for unseen levels. Levels too rare to be stored share that last row.
    """
    is_stored = np.append(evaluator.key(expression).is_stored, False)
    return np.where(is_stored, is_stored.cumsum() - 1, is_stored.sum())


def _effects_of(evaluator: Evaluator, keys: list[Expression], weights: np.ndarray) -> RandomEffects:
    tables = [_codes(evaluator, each) for each in keys]
    codes = (own[evaluator.key(each).codes] for each, own in zip(keys, tables, strict=True))
    return RandomEffects(evaluator.data, codes, [own[-1] + 1 for own in tables], weights)


def single_keys(data: Dataset) -> list[Expression]:
    """Return the single-column keys that get effects: each category, and each number in quantile bins.

    A number with few distinct values is not binned, and a column of often repeated integers is used both ways.
    """
    keys = []
    for place in np.argsort(-data.levels, kind="stable")[:MOST_COLUMNS].tolist():
        own, values = column(data.columns[place].name), np.unique(data.values[:, place])
        if data.levels[place] or len(values) <= _BINS:
            keys.append(own)
            continue
        keys.append(Expression("bins", own, constant(_BINS)))
        if len(values) <= len(data) / _LEAST_REPEATS and not (values % 1 > 0).any():
            keys.append(own)
    return keys


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    with np.errstate(all="ignore"):
        evaluator = Evaluator(data, context)
        weights = context.stored_weights(data)
        keys = single_keys(data)
        penalty = template["alpha"] * _FIRST_PENALTY[data.loss.task] * data.rows_per_event
        effects = _effects_of(evaluator, keys, weights)
        penalties = effects.fit(np.full(len(keys), penalty), _ROUNDS, context)
        leading = [keys[at] for at in np.argsort(-effects.variances(), kind="stable")[: template["crossed"]]]
        sets = [own for size in range(2, template["order"] + 1) for own in combinations(leading, size)]
        room = _MOST_CELLS // (len(data) * data.shape.scores) - len(keys)
        crosses = [Expression(CROSS, *own) for own in sets[: max(0, room)]]
        if crosses and not context.out_of_time:
            usual = penalties.clip(max=20 * penalty).mean()
            rise = (1 + len(crosses) / len(keys)) ** 0.5
            keys = keys + crosses
            effects = _effects_of(evaluator, keys, weights)
            rounds = _ROUNDS_WITH_CROSSES[data.loss.task]
            effects.fit(rise * np.append(penalties, [usual] * len(crosses)), rounds, context)
        return _stored(evaluator, keys, effects)


def _stored(evaluator: Evaluator, keys: list[Expression], effects: RandomEffects) -> Fitted:
    """Return the fitted model, which looks up each key's effect in a table and adds the effects up."""
    data, loss, scaling = evaluator.data, effects.loss, effects.scaling
    looked_up, bias, variances = [], np.zeros(loss.score_width), effects.variances()
    for key, table, own in zip(keys, effects.tables, variances, strict=True):
        by_level = table[_codes(evaluator, key)]
        if key.name == CROSS and variances[variances <= own].sum() < _LEAST_SHARE * variances.sum():
            bias = bias + by_level[evaluator.key(key).codes].mean(axis=0)
        else:
            looked_up += [evaluator.tabulated(key, each) for each in by_level.T]
    step = fitted_step(evaluator, looked_up)
    width = len(data.columns)
    added = Chain((step, Picked(np.arange(width, width + len(looked_up)))))
    sums = np.tile(np.eye(len(bias)), (len(looked_up) // len(bias), 1))
    linear = Linear(sums * scaling.spread, scaling.centre + bias * scaling.spread, loss.link)
    model = loss.finished(Piped(added, linear))
    if loss.link != "log":
        return model
    return Rescaled(model, balancing_factor(data, model.predict(data.values)), 0.0)


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    singles = min(shape.columns, MOST_COLUMNS)
    crossed = min(singles, template["crossed"])
    crosses = sum(math.comb(crossed, size) for size in range(2, template["order"] + 1))
    keys = 2 * singles + crosses if crosses else singles  # With crosses, the single keys are fitted twice.
    cells = min(_MOST_CELLS, shape.rows * shape.scores * keys)
    return 0.02 + 4e-7 * cells + 3e-6 * shape.rows * shape.scores


EFFECTS = Node(
    "Effects",
    "A random-effects model with an effect for each category level and each bin of a number. It also crosses "
    "the `crossed` strongest columns, up to `order` at a time.",
    _fit,
    parameters=(
        Real("alpha", 1, 0.1, 10, log=True),
        Integer("order", 2, 1, 3, limits=(1, 4)),
        Integer("crossed", 9, 3, 12, limits=(2, 30)),
    ),
    cost=_cost,
    useful=lambda shape: shape.has_codes or shape.categories > 1,
)
