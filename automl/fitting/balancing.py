"""The last correction of a model with a log link: its total balances, and no row is priced near zero."""

from dataclasses import replace

import numpy as np

from automl.fitting.plan import Plan
from automl.search.result import Result
from game.amounts import MOST_FLOOR_SHARE, balancing_factor, is_mostly_zero
from game.dataset import Dataset, without_values
from game.fitted.amounts import Rescaled


def balanced(result: Result, plan: Plan) -> Result:
    """Return the result with a floor and a factor, both from its held-out predictions, if it has a log link.

    Each learner balances its own training rows, but one that fits their noise predicts less for new rows. The
    factor mends that.
    """
    found = result.validation
    if not (found and plan.metric and found.data.loss.link == "log"):
        return result
    rows = np.flatnonzero(~np.isnan(found.predictions[:, 0]))
    scored = without_values(found.data).take(rows)
    exposure = np.ones(len(rows)) if found.data.exposure is None else found.data.exposure[rows]
    predictions = found.predictions[rows]

    least = 0.0
    if is_mostly_zero(scored.target):
        least = _floor(scored, exposure, predictions[:, 0])
    imbalance = balancing_factor(scored, np.maximum(predictions[:, 0], least * exposure)) - 1
    factor = 1 + _share_to_correct(plan, len(rows)) * imbalance
    model = Rescaled(result.fitted, factor, factor * least, found.data.exposure_place)

    corrected = model.applied(found.predictions, found.data.values)
    before, after = (
        plan.metric.loss(scored.target, each, scored.row_weights) for each in (predictions, corrected[rows])
    )
    estimate = found.estimate.raised_by(after - before, found.estimate.error)
    return replace(result, fitted=model, validation=replace(found, estimate=estimate, predictions=corrected))


def _share_to_correct(plan: Plan, held_out_rows: int) -> float:
    """Return how much of the held-out rows' imbalance to correct.

    That is all of it if every row was held out. The total of a mere holdout is mostly noise, and that of a
    later period is mostly drift. But no chunk has the holdout's rows, so there they count for their share.
    """
    table = plan.table
    if table.roles.validation or table.roles.time_order:
        return 0.0
    if table.chunks:
        return held_out_rows / table.shape.rows
    return 1.0 if held_out_rows == len(table.data) else 0.0


def _floor(scored: Dataset, exposure: np.ndarray, predictions: np.ndarray) -> float:
    """Return the lowest rate that the held-out rows give evidence for.

    That is the least observed rate of any set of lowest-priced rows, as in isotonic regression, after one claim
    of the usual size is added to the set. Some rows that happen to have no claim are no proof that they never
    will.
    """
    order = np.argsort(predictions / exposure, kind="stable")
    claims = (scored.row_weights * scored.target)[order]
    exposed = np.cumsum((scored.row_weights * exposure)[order])
    rates = (np.cumsum(claims) + claims[claims > 0].mean()) / exposed
    return float(min(rates.min(), MOST_FLOOR_SHARE * claims.sum() / exposed[-1]))
