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
    seconds = run.deadline - run.start if math.isfinite(run.deadline) else _UNTIMED_SECONDS
    shape = rows.learned.per_exposure.shape
    all_rows = max(len(train) for train, _ in rows.folds)
    found = []
    for name, (text, share) in _RIVALS.items():
        for template in suited([text], shape):
            count = all_rows
            while (
                count
                and len(rows.folds) * modelled_cost(template, replace(shape, rows=count)) > share * seconds
            ):
                count = count * 3 // 4 if count * 3 // 4 >= _FEWEST_ROWS else 0
            if count and not run.stop.requested:
                with surviving(f"the comparison with {name}"):
                    predictions = _cross_validated(template, rows, count, 2 * share, run)
                    found.append(RivalPredictions(name, predictions, 0 if count == all_rows else count))
    return found


def _cross_validated(template: Template, rows: FormulaRows, count: int, share: float, run: Run) -> np.ndarray:
    learned, scored = rows.learned.per_exposure, rows.scored.per_exposure
    seconds = share * (run.deadline - run.backend.clock()) / len(rows.folds)

    def fit(train: np.ndarray, held_out: np.ndarray) -> Fitted:
        data = replace(learned.take(at_most(count, train, learned, run.seed)), eval_set=scored.take(held_out))
        return FitContext(run.seed, time.monotonic() + seconds).fit_child(template, data)

    with one_thread():
        return rows.cross_validated(fit)
