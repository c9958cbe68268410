"""The Pareto front of a search for formulas: the best formula of each size, with all that makes it a model."""

from dataclasses import fields

import numpy as np

from automl.model.amounts import AmountSummary
from automl.model.backtest import Backtest
from automl.model.conformal import ConformalScores
from automl.model.forward import Forward
from automl.model.selection_bias import SelectionBias
from automl.model.slices import Slice
from automl.model.summary import Summary
from game.errors import InputError
from game.fitted.base import Fitted, form


@form("sized_formula")
class SizedFormula:
    """One formula of the front. The fields from `fitted` on are those of a `Model` of that formula."""

    size: int
    template: str
    decision: np.ndarray | None
    """The factors on the class probabilities that were tuned for the metric, as in `Setup.decision`."""
    fitted: Fitted
    estimated_loss: float
    estimated_loss_error: float
    constant_loss: float
    conformal_scores: ConformalScores | None
    summary: Summary | None
    selection_bias: SelectionBias | None
    forward: Forward | None
    backtest: Backtest | None
    slices: tuple[Slice, ...] | None
    amounts: AmountSummary | None


@form("rival")
class Rival:
    """A usual model that the formulas are compared with, on the same held-out rows."""

    name: str
    loss: float
    rows: int
    """The most rows that it learned from, or 0 if it had as many as the formulas."""


@form("formula_front")
class FormulaFront:
    formulas: tuple[SizedFormula, ...]
    """The formulas by rising size."""
    chosen: int
    """The size of the model's own formula. For an ensemble, it is the size that the search would choose."""
    rivals: tuple[Rival, ...] = ()

    @property
    def chosen_formula(self) -> SizedFormula:
        return self.within(self.chosen)

    def within(self, size: int) -> SizedFormula:
        """Return the best formula of at most this size, which is the largest."""
        smallest = self.formulas[0].size
        if isinstance(size, bool) or not (isinstance(size, int | np.integer) and size >= smallest):
            raise InputError(
                f"The size (--size) cannot be {size!r}; give a whole number of {smallest} or more."
            )
        return [each for each in self.formulas if each.size <= size][-1]


MODEL_FIELDS = tuple(each.name for each in fields(SizedFormula))[3:]
"""The fields of a `Model` that differ from one formula to the next."""
