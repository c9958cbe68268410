"""The rows of a fit whose model is one formula: which it learns from, and which judge it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from automl.fitting.comparison import mean_by_row
from automl.fitting.plan import Plan
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.formulas.binding import Binder
from game.splitting import Split


@dataclass(frozen=True, eq=False)
class FormulaRows:
    learned: Dataset
    """The rows that the final formula's numbers are fitted to."""
    scored: Dataset
    folds: tuple[Split, ...]
    """Pairs of positions: of training rows in `learned`, and of held-out rows in `scored`."""
    has_holdout: bool
    """Whether the held-out rows are never learned from, as validation rows and a large table's holdout are."""

    @staticmethod
    def of(plan: Plan) -> "FormulaRows":
        table = plan.table
        if table.chunks and plan.metric:
            fold = np.arange(len(table.data)), np.arange(len(table.scored))
            return FormulaRows(table.data, table.scored, (fold,), True)
        if table.whole and table.whole.validation_rows:
            [(train, scored)] = plan.formula_folds
            return FormulaRows(table.data.take(train), table.data, ((np.arange(len(train)), scored),), True)
        return FormulaRows(table.data, table.data, plan.formula_folds, False)

    @cached_property
    def binder(self) -> Binder:
        return Binder(self.learned.per_exposure)

    def by_row(self, rows: np.ndarray, rates: np.ndarray) -> np.ndarray:
        """Return a prediction for each scored row, from predictions per unit of exposure for some of them."""
        means = mean_by_row(len(self.scored), rows, rates)
        return means if self.scored.exposure is None else means * self.scored.exposure[:, None]

    def cross_validated(self, fit: Callable[[np.ndarray], Fitted]) -> np.ndarray:
        """Return `by_row` for the models of rates that `fit` makes from each fold's training positions."""
        values = self.scored.per_exposure.values
        rates = [fit(train).predict(values[scored]) for train, scored in self.folds]
        return self.by_row(np.concatenate([scored for _, scored in self.folds]), np.vstack(rates))
