"""One trainer for every curve: least squares on inputs that are only shifted and scaled."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from game.anonymity import LEAST_ROWS
from game.context import FitContext
from game.curves.solvers import CurveProblem, gradient_only, least_squares, marquardt, off_the_plateau
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.curve import Curve
from game.fitted.formulas.formula import Formula
from game.fitted.linear import Constant
from game.node import Node
from game.parameters import Integer, Parameter, Real
from game.shape import Shape
from game.tasks import REGRESSION
from game.template import Template

_MOST_FOR_MARQUARDT = 200
_LEVELS = 12
_ROWS_FOR_STARTS = 600
_ROWS_FOR_WARMING = 4000
_PATIENCE = 10
_VALIDATION = Real("validation", 0, 0, 0.3, limits=(0, 0.9), searched=False)


def curve_node(
    formula: Formula,
    summary: str,
    aliases: tuple[str, ...],
    parameters: tuple[Parameter, ...] = (),
    per_input: int = 1,
    chance: float = 0.1,
) -> Node:
    """Return a curve's node. An input has `per_input` coefficients, times any `degree` parameter."""
    parameters += (Real("alpha", 1e-7, 1e-8, 1, log=True), _VALIDATION)
    if formula.starts:
        parameters += (Integer("iterations", 30, 5, 150, log=True, searched=False),)
    return Node(
        formula.name,
        summary,
        partial(_fit, formula),
        tasks=(REGRESSION,),
        parameters=parameters,
        aliases=aliases,
        cost=partial(_cost, formula, per_input),
        chance=chance,
        simple=True,
    )


def _fit(formula: Formula, template: Template, data: Dataset, context: FitContext) -> Fitted:
    encoder, matrix = data.encoded("plain", levels=_LEVELS)
    low, span = _target_scale(formula, data.target, context.keep_rows)
    inputs = np.asfortranarray(matrix, dtype=float)
    problem = CurveProblem(
        formula, inputs, (data.target - low) / span, np.sqrt(data.row_weights), template["alpha"]
    )
    withheld = None
    if split := data.holdout(template["validation"], context.rng):
        problem, withheld = map(problem.take, split)
    if formula.starts:
        path = _descent(problem, withheld, template["iterations"], context)
    else:
        size = inputs.shape[1] * template.get("degree", 1) + 1
        extra_ridges = (0, 0.1, 1, 10, 100) if withheld else (0,)
        path = least_squares(problem, size, [problem.ridge + extra for extra in extra_ridges])
    found = min(path, key=partial(_misfit, withheld)) if withheld else path[-1]
    holds_rows = formula.has_centre and _is_spike(formula.value(inputs[data.distinct_weights > 0], found))
    if holds_rows and not context.keep_rows:
        return Constant(data.prior)
    return Piped(encoder, Curve(formula.name, found, low, span, holds_rows))


def _is_spike(heights: np.ndarray) -> bool:
    """Tell whether a bell is so narrow that it covers only a few rows, which its centre then gives away."""
    rises = np.abs(heights - np.median(heights))
    return bool(rises.sum() ** 2 < LEAST_ROWS * (rises @ rises))


def _target_scale(formula: Formula, target: np.ndarray, keep_rows: bool) -> tuple[float, float]:
    """Return the shift and scale that map the target into the range of a curve's values.

    A target that already lies in a bounded curve's range is left as it is.
    """
    lowest, highest = float(target.min()), float(target.max())
    least, most = formula.reach or (0.0, 1.0)
    if formula.reach and lowest > least - 0.1 and highest < most + 0.1 and highest - lowest > 0.1:
        return 0.0, 1.0
    if not keep_rows:
        # The extremes of a fold are two rows' targets, so they are rounded outwards.
        step = 2.0 ** np.floor(np.log2((highest - lowest) / 100))
        lowest, highest = float(np.floor(lowest / step) * step), float(np.ceil(highest / step) * step)
    span = (highest - lowest) / (most - least)
    return lowest - least * span, span


def _misfit(withheld: CurveProblem, position: np.ndarray) -> float:
    return float(np.nan_to_num(np.square(withheld.residuals(position)).sum(), nan=np.inf))


def _descent(
    problem: CurveProblem, withheld: CurveProblem | None, steps: int, context: FitContext
) -> list[np.ndarray]:
    """Fit a nonlinear curve iteratively, and return its coefficients after each step.

    The best starting point is chosen on a small sample. On a large table, most steps are also taken on a
    sample, where they are cheap.
    """
    assert problem.formula.starts
    rows = len(problem.target)
    misfits: list[float] = []

    def sample(size: int) -> CurveProblem:
        return problem if size >= rows else problem.take(context.rng.choice(rows, size, replace=False))

    def should_stop(position: np.ndarray) -> bool:
        path.append(position.copy())
        misfits.append(_misfit(withheld, position) if withheld else -len(path))
        return context.out_of_time or len(misfits) - int(np.argmin(misfits)) > _PATIENCE

    few = sample(_ROWS_FOR_STARTS)
    weights = np.square(few.root_weights) + 1e-12
    start = min(
        problem.formula.starts(few.inputs, few.target, weights / weights.sum(), context.rng), key=few.loss
    )
    solve = marquardt if len(start) <= _MOST_FOR_MARQUARDT else gradient_only
    size = max(_ROWS_FOR_WARMING, 100 * len(start))
    if rows > 3 * size:
        start = solve(sample(size), start, steps, lambda position: context.out_of_time)
        steps = (steps + 3) // 4
    path = [start]
    end = solve(problem, start, steps, should_stop)
    if solve is marquardt and not context.out_of_time:
        jumped = off_the_plateau(sample(_ROWS_FOR_WARMING), end)
        if jumped is not end and problem.loss(jumped) < problem.loss(end) and not should_stop(jumped):
            solve(problem, jumped, steps, should_stop)
    return path


def _cost(
    formula: Formula, per_input: int, template: Template, shape: Shape, members: Sequence[float]
) -> float:
    width = shape.numbers + min(shape.levels, _LEVELS * shape.categories) + 1
    size = width * per_input * template.get("degree", 1)
    if formula.starts is None:
        steps = 1
    elif size <= _MOST_FOR_MARQUARDT:
        steps = 12
    else:
        steps = 60
    per_row = 3e-8 + size * (3e-9 * per_input + 3e-11 * min(size, _MOST_FOR_MARQUARDT))
    return 0.002 * per_input + steps * (1e-4 + shape.rows * per_row)
