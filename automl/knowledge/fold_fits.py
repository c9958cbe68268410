"""Cross-validation of one template on a sample of a table, fitted as a search would fit it."""

import time
from dataclasses import dataclass

import numpy as np

from automl.execution.fit_task import Folds
from game.context import FitContext
from game.fitted.base import Fitted
from game.template import Template


@dataclass(frozen=True)
class FoldFits:
    models: list[Fitted]
    out_of_fold: np.ndarray
    seconds: float
    """The mean CPU time of fitting and predicting one fold, in seconds."""


def fitted_on(folds: Folds, template: Template, allowance: float) -> FoldFits | None:
    """Cross-validate the template, and return its fold models and out-of-fold predictions, or None on failure.

    Each fold's fit has a time limit of `allowance` seconds.
    """
    models = []
    scored = []
    datasets = list(map(folds.dataset, range(len(folds.splits))))
    start = time.process_time()
    try:
        for data in datasets:
            assert data.eval_set
            context = FitContext(0, time.monotonic() + allowance, keep_rows=False)
            models.append(context.fit_child(template, data))
            scored.append(models[-1].predict(data.eval_set.values))
    except Exception:
        return None
    return FoldFits(models, np.concatenate(scored), (time.process_time() - start) / len(models))
