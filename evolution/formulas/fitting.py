"""Fits all weights of a formula at once, by the Levenberg-Marquardt method.

If the formula is linear in its weights, the first step is least squares, or Newton's step under a link.
"""

import math
from dataclasses import dataclass

import numpy as np

from evolution.formulas.nodes import Node
from evolution.formulas.tape import Quadratic, Tape, inverted, solved

_ATTEMPTS = 4
_MOST_LEVERAGE = 0.98
"""A row with more leverage than this has a weight to itself."""


@dataclass(eq=False)
class Fit:
    """A formula with fitted weights."""

    formula: Node
    deviance: float
    merit: float
    """The misfit that is expected on new rows: that of leaving one out, plus the price of the structure."""

    @property
    def size(self) -> int:
        return self.formula.size


def fitted(tape: Tape, steps: int = 6, tolerance: float = 0.3, bar: float = math.inf) -> Fit | None:
    """Fit a tape's weights, and leave it at the best ones.

    It stops when a step gains less than `tolerance` times what a needless weight would. The result is None if
    the formula is undefined in some row, rests on one row, or shows no promise of a merit below `bar`.
    """
    sample, formula = tape.sample, tape.nodes[-1]
    price = sample.price(formula.columns, formula.bends)
    if not math.isfinite(tape.deviance):
        return None
    optimism, damping, is_stalled = 0.0, 0.0, False
    for step in range(steps + 1 if formula.weights else 0):
        model = Quadratic(tape)
        promised = float(model.pull @ solved(model.gram, model.pull))
        if not math.isfinite(promised) or sample.misfit(max(tape.deviance - 3 * promised, 0)) + price > bar:
            return None
        least, before = tolerance * sample.chance_gain(tape.deviance), tape.deviance
        if promised > least and step < steps and not is_stalled:
            damping = _descend(tape, model, damping)
            is_stalled = before - tape.deviance < least
        if tape.deviance == before:
            optimism = _optimism(tape, model)
            break
    merit = float(sample.misfit(tape.deviance + optimism)) + price
    return Fit(tape.nodes_with(tape.weights)[-1], tape.deviance, merit) if merit < bar else None


def _descend(tape: Tape, model: Quadratic, damping: float) -> float:
    """Take one step that lowers the deviance, if there is one, and return the damping for the next."""
    start, before = tape.weights, tape.deviance
    for _ in range(_ATTEMPTS):
        step = solved(model.gram, model.pull, damping)
        tape.set_weights(start + step / model.lengths)
        if tape.deviance < before:
            return damping / 30
        damping = max(30 * damping, 1e-4)
    tape.set_weights(start)
    return damping


def _optimism(tape: Tape, model: Quadratic) -> float:
    """Return how much higher the deviance would be if each row were left out of its own fit.

    For one raw score that is Allen's PRESS statistic, and for several it is Takeuchi's approximation.
    """
    inverse = inverted(model.gram)
    if len(model.residuals) > 1:
        gradients = model.jacobian * model.residuals[tape.owners]
        return 2 * float(np.vdot(inverse @ gradients, gradients))
    leverages = np.einsum("ij,ij->j", inverse @ model.jacobian, model.jacobian)
    if not leverages.max() < _MOST_LEVERAGE:
        return math.inf
    return float(np.square(model.residuals[0]) @ (1 / np.square(1 - leverages) - 1))
