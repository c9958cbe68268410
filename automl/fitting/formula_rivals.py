"""The linear model and the booster that formulas are compared with, on the same held-out rows."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from automl.cores import one_thread
from automl.faults import surviving
from automl.fitting.formula_rows import FormulaRows
from automl.fitting.run import Run
from automl.validation.folds import at_most
from evolution.portfolio import suited
from game.context import FitContext
from game.fitted.base import Fitted
from game.template import Template
from game.templates.concrete import modelled_cost

_RIVALS = {"a linear model": ("GLM", 0.02), "a booster": ("GBM(rate=0.12, leaves=20, rounds=600)", 0.06)}
"""Each one's template, and the share of the time limit that it may take."""
_UNTIMED_SECONDS = 30.0
"""The time limit that stands in for none."""
_LEAST_SECONDS = 3.0
"""With less time left than this, the search needs all of it."""
_FEWEST_ROWS = 1000
"""A rival that would have to be cut down to fewer rows than these is left out."""


@dataclass(frozen=True, eq=False)
class RivalPredictions:
    name: str
    predictions: np.ndarray
    rows: int
    """The most rows that it learned from, or 0 if it had them all."""


def rival_predictions(rows: FormulaRows, run: Run) -> list[RivalPredictions]:
    """Cross-validate the rivals that there is time for. Modelled costs decide, so an untimed fit repeats."""
    left = run.deadline - run.backend.clock()
    if left < _LEAST_SECONDS:
        return []
    all_rows = max(len(train) for train, _ in rows.folds)
    found = []
    for name, (text, share) in _RIVALS.items():
        [template] = suited([text], rows.learned.per_exposure.shape)
        seconds = share * (left if math.isfinite(left) else _UNTIMED_SECONDS)
        count = _affordable_rows(template, rows, all_rows, seconds)
        if not count or run.stop.requested:
            continue
        context = FitContext(run.seed, time.monotonic() + 2 * share * left)
        with surviving(f"the comparison with {name}"), one_thread():
            predictions = _cross_validated(template, rows, count, context)
            if not context.out_of_time:  # One that was cut short would make the formulas look too good.
                found.append(RivalPredictions(name, predictions, 0 if count == all_rows else count))
    return found


def _affordable_rows(template: Template, rows: FormulaRows, count: int, seconds: float) -> int:
    """Return how many of `count` rows each fold's model can learn from in the time, or 0 if too few."""
    shape = rows.learned.per_exposure.shape
    while len(rows.folds) * modelled_cost(template, replace(shape, rows=count)) > seconds:
        count = count * 3 // 4
        if count < _FEWEST_ROWS:
            return 0
    return count


def _cross_validated(template: Template, rows: FormulaRows, count: int, context: FitContext) -> np.ndarray:
    learned, scored = rows.learned.per_exposure, rows.scored.per_exposure

    def fit(train: np.ndarray, held_out: np.ndarray) -> Fitted:
        data = learned.take(at_most(count, train, learned, context.run_seed))
        return context.fit_child(template, replace(data, eval_set=scored.take(held_out)))

    return rows.cross_validated(fit)
