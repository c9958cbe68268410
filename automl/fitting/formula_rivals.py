"""The linear model and the booster that formulas are compared with, on the same held-out rows."""

import math
import time
from dataclasses import dataclass, replace

import numpy as np

from automl.faults import surviving
from automl.fitting.comparison import Comparison
from automl.fitting.formula_rows import FormulaRows
from automl.fitting.run import Run
from game.context import FitContext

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
    """Cross-validate the rivals that there is time for."""
    left = run.deadline - run.backend.clock()
    if left < _LEAST_SECONDS:
        return []
    found = []
    for name, (text, share) in _RIVALS.items():
        seconds = share * (left if math.isfinite(left) else _UNTIMED_SECONDS)
        rival = _affordable(Comparison(text, rows.learned, rows.scored, rows.folds, stops_early=True), seconds)
        if rival is None or run.stop.requested:
            continue
        context = FitContext(run.seed, time.monotonic() + 2 * share * left)
        with surviving(f"the comparison with {name}"):
            _, predictions = rival.cross_validated(context)
            if not context.out_of_time:  # One that was cut short would make the formulas look too good.
                found.append(RivalPredictions(name, predictions, rival.most_rows or 0))
    return found


def _affordable(rival: Comparison, seconds: float) -> Comparison | None:
    """Return the rival with as many rows as it can learn from in the time, or None if those are too few."""
    count = max(len(train) for train, _ in rival.folds)
    while rival.seconds > seconds:
        count = count * 3 // 4
        if count < _FEWEST_ROWS:
            return None
        rival = replace(rival, most_rows=count)
    return rival
