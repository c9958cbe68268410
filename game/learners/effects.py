"""A sparse linear model with an effect for each level of each column, and of crosses of columns."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy.sparse import csr_array

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import fitted_step
from game.expressions.expression import CROSS, Expression, column, constant
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.linear import Constant, Linear
from game.fitted.links import class_scores, respond
from game.fitted.steps import Chain, Picked
from game.learners import families
from game.minimising import quasi_newton
from game.node import Node
from game.parameters import Integer, Real
from game.shape import MANY_LEVELS, Shape
from game.template import Template

_BINS, _LEAST_REPEATS = 16, 2.5
_MOST_COLUMNS, _MOST_CELLS = 60, 12_000_000
_ROUNDS, _STEPS = 3, 12
_LEAST_SHARE = 0.002
"""A cross with less than this share of all effects' variance is not stored."""


@dataclass(frozen=True, eq=False)
class _Effects:
    keys: list[Expression]
    tables: list[np.ndarray]
    """A key's table has a row for each stored level, and a last one that rare and new levels share."""
    penalties: np.ndarray
    variances: np.ndarray


def _codes(evaluator: Evaluator, expression: Expression) -> np.ndarray:
    """Return the row of its table for each level of a key, and last for an unknown one."""
    is_stored = np.append(evaluator.key(expression).is_stored, False)
    return np.where(is_stored, is_stored.cumsum() - 1, is_stored.sum())


def _solved(
    evaluator: Evaluator,
    keys: list[Expression],
    penalties: np.ndarray,
    weights: np.ndarray,
    context: FitContext,
) -> _Effects:
    """Fit the effects and each key's penalty in turn, as the variance of random effects is (MacKay's rule)."""
    data, codes = evaluator.data, [_codes(evaluator, each) for each in keys]
    ends = np.cumsum(sizes := [own[-1] + 1 for own in codes])
    starts, owners = ends - sizes, np.arange(len(keys)).repeat(sizes)
    places = np.empty((len(data), len(keys)), dtype=np.int32)
    for place, (each, own) in enumerate(zip(keys, codes, strict=True)):
        places[:, place] = starts[place] + own[evaluator.key(each).codes]
    rows = np.arange(len(data) + 1, dtype=np.int32) * len(keys)
    design = csr_array((np.ones(places.size, np.float32), places.ravel(), rows), shape=(len(data), ends[-1]))
    family, base = families.categorical if data.classes else families.gaussian, _base(data)
    target = (
        data.target_matrix[:, -len(base) :]
        if data.classes
        else (data.target_matrix - data.prior) / data.target_spread
    )
    effects, noise = np.zeros((ends[-1], len(base))), 1.0

    def scores(effects: np.ndarray) -> np.ndarray:
        return base + design @ effects.astype(np.float32)

    for done in range(1, _ROUNDS + 1):
        shares = (
            respond(scores(effects), "logit")[:, -len(base) :] if data.classes else np.full((len(data), 1), 0.5)
        )
        hessians = design.T @ (weights[:, None] * shares * (1 - shares) * (1 if data.classes else 4)).astype(
            np.float32
        )
        ridge = penalties[owners, None]
        # In units of their diagonal hessians, common and rare levels converge alike.
        units = (hessians + ridge) ** -0.5

        def objective(
            scaled: np.ndarray, ridge: np.ndarray = ridge, units: np.ndarray = units
        ) -> tuple[float, np.ndarray]:
            losses, gradients = family(scores(own := scaled * units), target)
            gradient = design.T @ (weights[:, None] * gradients).astype(np.float32) + ridge * own
            return float(weights @ losses + (ridge * own**2).sum() / 2), units * gradient

        effects = units * quasi_newton(objective, effects / units, _STEPS, lambda _: context.out_of_time)
        if done == _ROUNDS or context.out_of_time:
            break
        freedom = np.bincount(owners, (hessians / (hessians + ridge)).sum(axis=1))
        if not data.classes:
            noise = max(1e-3, float(np.mean(weights * np.square(scores(effects) - target)[:, 0])))
        wanted = noise * (freedom + 1e-3) / (np.bincount(owners, np.square(effects).sum(axis=1)) + 1e-6)
        penalties = np.sqrt(penalties * wanted)
    mass = design.T @ weights.astype(np.float32) / len(data)
    means = np.add.reduceat(mass[:, None] * effects, starts)[owners]
    variances = np.bincount(owners, mass * np.square(effects - means).sum(axis=1))
    return _Effects(keys, np.split(effects, ends[:-1]), penalties, variances)


def _base(data: Dataset) -> np.ndarray:
    return class_scores(data.prior[None])[0] if data.classes else np.zeros(1)


def _single_keys(data: Dataset) -> list[Expression]:
    """Return the categories, the numbers in bins, and whole numbers that repeat as they are too."""
    keys = []
    for place in np.argsort(-data.levels, kind="stable")[:_MOST_COLUMNS].tolist():
        own, values = column(data.columns[place].name), np.unique(data.values[:, place])
        if data.levels[place] or len(values) <= _BINS:
            keys.append(own)
            continue
        keys.append(Expression("bins", own, constant(_BINS)))
        keys += [own] * bool(len(values) <= len(data) / _LEAST_REPEATS and not (values % 1 > 0).any())
    return keys


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    if not data.columns:
        return Constant(data.prior)
    with np.errstate(all="ignore"):
        evaluator, weights, keys = Evaluator(data, context), context.stored_weights(data), _single_keys(data)
        penalty = template["alpha"] * (1 if data.classes else 5)
        found = _solved(evaluator, keys, np.full(len(keys), penalty), weights, context)
        leading = [keys[at] for at in np.argsort(-found.variances, kind="stable")[: template["crossed"]]]
        sets = [own for size in range(2, template["order"] + 1) for own in combinations(leading, size)]
        room = _MOST_CELLS // (len(data) * data.shape.scores) - len(keys)
        if (crosses := [Expression(CROSS, *own) for own in sets[: max(0, room)]]) and not context.out_of_time:
            rise = (1 + len(crosses) / len(keys)) ** 0.5
            penalties = rise * np.append(
                found.penalties, np.full(len(crosses), found.penalties.clip(max=20 * penalty).mean())
            )
            found = _solved(evaluator, keys + crosses, penalties, weights, context)
    return _stored(evaluator, found)


def _stored(evaluator: Evaluator, found: _Effects) -> Fitted:
    """Return the effects as lookups of a program, and their sum."""
    data, looked_up, bias = evaluator.data, [], _base(evaluator.data)
    for key, table, variance in zip(found.keys, found.tables, found.variances, strict=True):
        by_level = table[_codes(evaluator, key)]
        if key.name == CROSS and variance < _LEAST_SHARE * found.variances.sum():
            bias = bias + by_level[evaluator.key(key).codes].mean(axis=0)
        else:
            looked_up += [evaluator.tabulated(key, own) for own in by_level.T]
    step, _ = fitted_step(evaluator, looked_up)
    width = len(data.columns)
    added = Chain((step, Picked(np.arange(width, width + len(looked_up)))))
    sums = np.tile(np.eye(len(bias)), (len(looked_up) // len(bias), 1))
    if data.classes:
        return Piped(added, Linear(sums, bias, "logit"))
    return Piped(added, Linear(sums * data.target_spread, data.prior + bias * data.target_spread, "identity"))


def _cost(template: Template, shape: Shape, member_costs: Sequence[float]) -> float:
    singles = min(shape.columns, _MOST_COLUMNS)
    crossed = min(singles, template["crossed"])
    crosses = sum(math.comb(crossed, size) for size in range(2, template["order"] + 1))
    cells = min(_MOST_CELLS, shape.rows * shape.scores * (singles + (singles + crosses) * bool(crosses)))
    return 0.02 + 4e-7 * cells + 3e-6 * shape.rows * shape.scores


EFFECTS = Node(
    "Effects",
    "A sparse linear model of levels, and of crosses of `order` of the `crossed` strongest columns.",
    _fit,
    parameters=(
        Real("alpha", 1, 0.1, 10, log=True),
        Integer("order", 2, 1, 3, limits=(1, 4)),
        Integer("crossed", 9, 3, 12, limits=(2, 30)),
    ),
    cost=_cost,
    useful=lambda shape: shape.has_identifiers or shape.most_levels > MANY_LEVELS,
)
