"""Rules for learning counts and amounts: exposure, positive predictions, and totals that balance.

With an exposure, a node never sees that column. It learns the target per unit of exposure, with the exposure as
a weight, and its predictions are multiplied by the column. For Poisson deviance that is exactly an offset.
"""

import math

import numpy as np

from game.dataset import Dataset
from game.fitted.amounts import Exposed, Rescaled, is_positive
from game.fitted.base import Fitted
from game.fitted.composite import Piped
from game.fitted.linear import Constant
from game.fitted.steps import Picked

_UNSEEN_EVENTS = 5
"""The floor of a model without a log link adds at most as much to its total as this many events."""
MOST_FLOOR_SHARE = 0.03
"""A floor is at most this share of the mean rate. Above that, the model's own ranking is trusted."""


def is_mostly_zero(target: np.ndarray) -> bool:
    """Return whether a numeric target is never negative, and zero in most rows but not in all."""
    return bool(0 < np.count_nonzero(target) < len(target) / 2 and target.min() >= 0)


def times_exposure(rate_model: Fitted, data: Dataset) -> Fitted:
    """Return a model of `data`, from a model of `data.per_exposure`."""
    place = data.exposure_place
    if place is None:
        return rate_model
    others = np.delete(np.arange(len(data.columns)), place)
    if len(others) and not isinstance(rate_model, Constant):
        rate_model = Piped(Picked(others), rate_model)
    return Exposed(rate_model, place)


def constant_model(data: Dataset) -> Fitted:
    """Return the best constant prediction as a model. With an exposure, it is the best constant rate."""
    return times_exposure(Constant(data.per_exposure.prior), data)


def balancing_factor(data: Dataset, predictions: np.ndarray) -> float:
    """Return the factor that makes the predictions for `data` add up to its targets, under its weights.

    A Poisson fit with an intercept does so by itself, but a Tweedie or gamma fit, or a booster, does not.
    """
    actual = float(data.row_weights @ data.target)
    predicted = float(data.row_weights @ predictions.ravel())
    return actual / predicted if actual > 0 and 0 < predicted < math.inf else 1.0


def floor_share(data: Dataset) -> float:
    """Return the least share of the mean target that a model without a log link may predict."""
    events = int(np.count_nonzero(data.target))
    share = min(MOST_FLOOR_SHARE, _UNSEEN_EVENTS / max(events, 1))
    if events == len(data):
        # A power of two does not disclose the smallest target.
        share = min(share, 2.0 ** math.floor(math.log2(data.target.min() / data.prior[0]) - 1))
    return share


def kept_positive(model: Fitted, data: Dataset) -> Fitted:
    """Return the model, with a floor above zero if the loss has a log link and the model could go below it."""
    if data.loss.link != "log" or is_positive(model):
        return model
    return Rescaled(model, 1.0, floor_share(data) * float(data.prior[0]))
