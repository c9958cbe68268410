"""Precision, recall, lift and cost of a binary classifier at several probability thresholds."""

from dataclasses import dataclass

import numpy as np

from automl.model.model import Model
from automl.model.summary import ProbabilityBins


@dataclass(frozen=True)
class Cut:
    """The result of flagging as positive every row whose probability is above `threshold`."""

    threshold: float
    flagged: float
    precision: float | None
    recall: float
    lift: float | None
    cost: float
    """The mean cost of the decisions per row. If the model has no cost matrix, each error costs 1."""
    is_the_models: bool


def cut_at(threshold: float, model: Model, bins: ProbabilityBins) -> Cut:
    is_flagged = bins.above(threshold)
    # A row for each true class and a column for each decision, with the negative class first.
    shares = np.column_stack([bins.shares[~is_flagged].sum(axis=0), bins.shares[is_flagged].sum(axis=0)])
    shares /= shares.sum()
    codes = [1 - model.positive, model.positive]
    costs = 1 - np.eye(2) if model.costs is None else model.costs[np.ix_(codes, codes)]
    flagged = float(shares[:, 1].sum())
    positives = float(shares[1].sum())
    both = float(shares[1, 1])
    precision, lift = (both / flagged, both / flagged / positives) if flagged else (None, None)
    cost = float((costs * shares).sum())
    return Cut(threshold, flagged, precision, both / positives, lift, cost, threshold == model.threshold)


def cuts(model: Model, bins: ProbabilityBins) -> list[Cut]:
    """Return the results at the model's own threshold and at a few standard ones, the highest first."""
    thresholds = {*bins.offered.tolist(), model.threshold or 0.0}
    return [cut_at(each, model, bins) for each in sorted(thresholds, reverse=True)]


def cut_nearest(share: float, model: Model, bins: ProbabilityBins) -> Cut | None:
    """Return the result at the threshold that flags most nearly `share` of the rows."""
    found = [cut_at(each, model, bins) for each in bins.edges.tolist()]
    return min(found, key=lambda cut: abs(cut.flagged - share), default=None)
