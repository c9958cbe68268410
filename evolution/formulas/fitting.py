"""Fits a candidate formula, and estimates how well it would do on new rows."""

import math
from dataclasses import dataclass

import numpy as np

from evolution.formulas.nodes import Node
from evolution.formulas.tape import TreeTape
from game.formulas.descent import descent
from game.formulas.tape import Quadratic, inverted

_TOLERANCE = 0.3
"""A candidate's fit ends when a step gains less than this share of what a needless weight would."""
_MOST_SURPRISE = 3.0
"""A fit is given up if it would miss its bar even with this multiple of the gain that is promised."""
_MOST_LEVERAGE = 0.98
"""A row with more leverage than this has a weight to itself."""


@dataclass(eq=False)
class Fit:
    """A formula with fitted weights."""

    formula: Node
    deviance: float
    merit: float
    """The misfit to expect on new rows: that of leaving one out, plus the structure's price and any blow-up."""

    @property
    def size(self) -> int:
        return self.formula.size


def fitted(tape: TreeTape, steps: int = 6, bar: float = math.inf) -> Fit | None:
    """Fit a tape's weights roughly, and leave it at the best ones.

    The result is None if the formula is undefined in some row, rests on one row, or shows no promise of a
    merit below `bar`.
    """
    sample, formula = tape.sample, tape.nodes[-1]
    price = sample.price(formula.columns, formula.bends)
    if not math.isfinite(tape.deviance):
        return None
    optimism = 0.0
    if formula.weights:
        for model in descent(tape, steps, _TOLERANCE):
            at_best = max(tape.deviance - _MOST_SURPRISE * model.promised, 0)
            if not math.isfinite(model.promised) or sample.misfit(at_best) + price > bar:
                return None
        optimism = _optimism(tape, model)
    merit = float(sample.misfit(tape.deviance + optimism)) + price
    if not merit < bar:
        return None
    formula = tape.formula
    merit += sample.blow_up(formula, tape.scores)
    return Fit(formula, tape.deviance, merit) if merit < bar else None


def _optimism(tape: TreeTape, model: Quadratic) -> float:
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
