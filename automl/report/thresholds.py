"""With two classes: what flagging the rows of the highest scores would bring."""

from dataclasses import dataclass

import numpy as np

from automl.model.costs import mean_cost
from automl.model.model import Model

_SHARES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.75)
_FEWEST_FLAGGED = 20


@dataclass(frozen=True)
class Cut:
    threshold: float
    flagged: float
    precision: float | None
    recall: float
    lift: float | None
    cost: float
    """Without `costs`, each error costs 1."""
    is_the_models: bool


def cut_at(threshold: float, model: Model, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> Cut:
    is_flagged, is_hit = outputs[:, model.positive] > threshold, truth == model.positive
    flagged, hits, both = (
        float(np.average(each, weights=weights)) for each in (is_flagged, is_hit, is_flagged & is_hit)
    )
    decided = np.where(is_flagged, model.positive, 1 - model.positive)
    cost = mean_cost(1 - np.eye(2) if model.costs is None else model.costs, truth, decided, weights)
    precision, lift = (both / flagged, both / flagged / hits) if flagged else (None, None)
    return Cut(threshold, flagged, precision, both / hits, lift, cost, threshold == model.threshold)


def threshold_for(share: float, chances: np.ndarray, weights: np.ndarray) -> float:
    """Return a short number above which about this share of the rows lies."""
    found = float(np.quantile(chances, 1 - share, method="inverted_cdf", weights=weights))
    return float(f"{found:.2g}") if found < 0.5 else round(1 - float(f"{1 - found:.2g}"), 12)


def cuts(model: Model, truth: np.ndarray, outputs: np.ndarray, weights: np.ndarray) -> list[Cut]:
    """Return a cut for each of some shares of the rows, and the model's own. Both classes have to occur."""
    shares = [each for each in _SHARES if each * len(truth) >= _FEWEST_FLAGGED]
    thresholds = {threshold_for(each, outputs[:, model.positive], weights) for each in shares} | {
        model.threshold or 0.0
    }
    return [cut_at(each, model, truth, outputs, weights) for each in sorted(thresholds, reverse=True)]
