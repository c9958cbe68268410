"""The GLM that the report compares a model of counts or amounts with, and the summary of both."""

import time
from dataclasses import dataclass, replace

import numpy as np

from automl.fitting.comparison import Comparison
from automl.fitting.plan import Plan
from automl.fitting.run import Run
from automl.model.amounts import AmountSummary, Outcomes, main_factors, reported_deviance
from automl.model.model import Model
from automl.search.result import Result
from game.context import FitContext
from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.composite import Average

_GLM = "Additive(bins=6, pooling=3)"
_TIME_SHARE = 0.08
_LEAST_SECONDS = 0.15
_MOST_SECONDS = 60.0
"""The GLM may take a share of the time limit, within these bounds. A GLM that needs more is left out."""
_MOST_SUMMARISED_ROWS = 200_000


@dataclass(frozen=True, eq=False)
class Reference:
    glm: Fitted
    predictions: np.ndarray
    """The GLM's held-out prediction for each of the table's scored rows, or NaN if it was never held out."""


def reference_seconds(plan: Plan, run: Run) -> float | None:
    """Return the modelled cost of the GLM, or None if the loss has no log link or there is no time for it."""
    data = plan.table.data
    if not plan.search or data.loss.link != "log" or (data.shape.has_series and data.exposure is None):
        return None
    cost = _comparison(plan).seconds
    seconds_left = run.deadline - run.backend.clock()
    return cost if cost <= np.clip(_TIME_SHARE * seconds_left, _LEAST_SECONDS, _MOST_SECONDS) else None


def _comparison(plan: Plan) -> Comparison:
    assert plan.search
    table, schedule = plan.table, plan.search.schedule
    if table.chunks:
        folds = [(np.arange(len(table.data)), np.arange(len(table.scored)))]
    else:
        folds = [schedule.splits[fold] for fold in schedule.folds]
    return Comparison(_GLM, table.data, table.scored, folds)


def reference_glm(plan: Plan, seed: int, seconds: float) -> Reference:
    """Cross-validate a GLM on the search's folds, within about `seconds`."""
    context = FitContext(seed, time.monotonic() + seconds, keep_rows=False)
    models, predictions = _comparison(plan).cross_validated(context)
    return Reference(Average.of(models), predictions[:, 0])


def with_amounts(model: Model, result: Result, reference: Reference | None) -> Model:
    """Return the model with the summary of its held-out predictions, if its loss has a log link."""
    found = result.validation
    if not (found and model.setup.deviance):
        return model
    rows = np.flatnonzero(~np.isnan(found.predictions[:, 0]))
    if found.untouched is not None:
        rows = np.intersect1d(rows, found.untouched)
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_SUMMARISED_ROWS]
    of_glm = reference.predictions[rows] if reference else None
    summary = summary_of(model, found.data.take(rows), found.predictions[rows], of_glm)
    return replace(model, amounts=summary, glm=reference.glm if reference else None)


def summary_of(
    model: Model, data: Dataset, predictions: np.ndarray, of_glm: np.ndarray | None
) -> AmountSummary:
    outcomes = Outcomes.of(data.target, predictions[:, 0], data.exposure, data.weights)
    loss = reported_deviance(model.settings.get("metric"), model.setup.tweedie_power, data.target)
    columns = {place: data.values[:, place] for place in main_factors(model.schema, data.values, outcomes)}
    return AmountSummary.of(outcomes, loss, of_glm, model.schema, columns)
