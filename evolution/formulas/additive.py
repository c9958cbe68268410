"""A Bayesian additive model: a smooth curve for each column, shrunk as far as the evidence asks.

Each column has a prior variance of its own, which MacKay's fixed-point updates fit together with the weights.
This is automatic relevance determination (MacKay, 1994). Under a link, it uses Laplace's approximation.
"""

from typing import NamedTuple

import numpy as np

from evolution.formulas.sample import Sample
from game.ranks import mean_ranks

_STEPS = 7
_HALVINGS = 8
_FIRST_VARIANCE = 0.09
"""A weight's first prior variance, as a share of one row's noise, before it is divided among the weights."""
_COLUMN_POOLING, _OVERALL_POOLING = 1.5, 0.5
"""A variance is updated as if so many more weights had agreed with the variance that it is pooled with."""
_MOST_CURVED = 50
"""With more numeric columns than this, each gets only a straight line."""
_LEAST_TEST_SPREAD = 0.3
"""A rare level's effect is no larger than a common one's, so its test is not scaled up in full."""


class Additive(NamedTuple):
    scores: np.ndarray
    """The raw score of each of the sample's rows, as one column."""
    freedom: float
    """The effective number of weights."""


def additive_model(sample: Sample) -> Additive:
    """Fit the model to a sample whose loss has one raw score."""
    design, columns = _design(sample)
    scores = constant = sample.scores(sample.constant)
    if not len(design):
        return Additive(scores, 1.0)
    noise = sample.chance_gain(sample.constant_deviance)
    overall = _FIRST_VARIANCE * noise / np.square(sample.working(constant)[0]).mean() / np.sqrt(len(design))
    relevances = np.ones(columns.max() + 1)
    for _ in range(_STEPS):
        variances = overall * relevances[columns]
        proposed, squares, determined = _posterior(sample, scores, design, variances, noise)
        scores = _safe_step(sample, scores, proposed)
        freedom = 1 + float(determined.sum())
        noise = sample.chance_gain(sample.deviance(scores) * len(sample) / max(len(sample) - freedom, 1))
        growth = (squares.sum() + _OVERALL_POOLING) / (determined.sum() + _OVERALL_POOLING)
        overall *= growth
        relevances = (relevances * np.bincount(columns, squares) / growth + _COLUMN_POOLING) / (
            np.bincount(columns, determined) + _COLUMN_POOLING
        )
    return Additive(scores, freedom)


def _posterior(
    sample: Sample, scores: np.ndarray, design: np.ndarray, variances: np.ndarray, noise: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Take a Newton step from `scores`, with these prior variances of the weights and a free intercept.

    Return the new scores, each weight's square over its prior variance, and the share of each weight that the
    rows determine, as opposed to the prior.
    """
    (scales,), (residuals,) = sample.working(scores)
    wanted, emphasis = scores[:, 0] + residuals / scales, np.square(scales) / np.square(scales).sum()
    intercept = emphasis @ wanted
    # In these units, each weight's prior is the standard normal distribution.
    terms = (design - (design @ emphasis)[:, None]) * np.sqrt(variances)[:, None]
    weighted = terms * scales
    covariance = np.linalg.inv(weighted @ weighted.T / noise + np.eye(len(design)))
    weights = covariance @ (weighted @ (scales * (wanted - intercept))) / noise
    return (intercept + weights @ terms)[:, None], np.square(weights), np.clip(1 - covariance.diagonal(), 0, 1)


def _safe_step(sample: Sample, scores: np.ndarray, proposed: np.ndarray) -> np.ndarray:
    """Shorten a step until it is no worse than a constant. Under a log link, Newton's method can overshoot."""
    for _ in range(_HALVINGS):
        if sample.deviance(proposed) <= sample.constant_deviance:
            return proposed
        proposed = (scores + proposed) / 2
    return scores


def _design(sample: Sample) -> tuple[np.ndarray, np.ndarray]:
    """Return the model's terms, one in each row, and for each a number that stands for its column."""
    inputs = sample.inputs
    terms: list[np.ndarray] = []
    places: list[int] = []
    for position, leaf in enumerate(inputs.leaves):
        values = sample.values(leaf)
        if not np.ptp(values):
            continue
        if position >= len(inputs.numbers):
            own = [values / max(values.std(), _LEAST_TEST_SPREAD)]
        elif len(inputs.numbers) <= _MOST_CURVED and len(np.unique(values)) > 2:
            own = _curves(values)
        else:
            own = [values / values.std()]
        terms += own
        places += [min(leaf.places)] * len(own)
    return np.array(terms), np.unique(places, return_inverse=True)[1]


def _curves(values: np.ndarray) -> list[np.ndarray]:
    """Return a line, two rising curves and two valleys. Their factors make straight effects the likeliest."""
    standardised = (values - values.mean()) / values.std()
    ranks = mean_ranks(values)
    quantiles = (ranks - ranks.mean()) / len(values)  # From -0.5 to 0.5.
    return [
        0.7 * standardised,
        2.4 * quantiles,
        0.5 * np.tanh(standardised),
        0.4 * np.abs(standardised),
        0.4 * np.cos(2 * np.pi * quantiles),
    ]
