"""A smooth reference model for formulas to imitate, where the target is too noisy to choose terms by.

On a small, noisy table, the terms that fit best are partly those that fit the noise, and their weights are too
large. A ridge regression on all columns suffers from neither, but is too long to read. So formulas are fitted
to the predictions of a blend of that regression and the best formula, and inherit its shrinkage. This is
projection predictive selection (Piironen, Paasiniemi and Vehtari, 2020).
"""

import numpy as np

from evolution.formulas.fitting import Fit
from evolution.formulas.sample import Sample

_MOST_LEAVES = 250
_MOST_CURVED = 50
_CURVATURE = 0.4
"""The prior scale of a column's bends, as a share of that of its slope."""
_NEWTON_STEPS = 6
_PENALTIES = np.geomspace(1e-4, 3, 16)
"""The ridge penalties that are tried, as shares of a standardised column's information."""
_OPTIMISM = 2.0
"""A formula's loss on new rows exceeds its training loss by about this many times what its merit charges."""
_SHARES = np.linspace(0, 1, 21)


def has_reference(sample: Sample) -> bool:
    leaves = len(sample.inputs.leaves)
    return sample.loss.score_width == 1 and sample.loss.degree == 2 and 0 < leaves <= _MOST_LEAVES


def reference(sample: Sample, best: Fit) -> tuple[Sample, float]:
    """Return the sample with the reference's predictions as its target, and the share of `best` in them.

    The share minimises the training misfit plus each part's optimism, as Mallows's model averaging does.
    """
    ridge, freedom = _ridge_scores(sample)
    own = sample.scores(best.formula)
    charged = best.merit - sample.misfit(best.deviance) - sample.reading_price * best.formula.bends
    optimism = _OPTIMISM * charged
    deviances = np.array([sample.deviance(ridge + share * (own - ridge)) for share in _SHARES])
    place = int(np.argmin(sample.misfit(deviances) + _SHARES * optimism + (1 - _SHARES) * 2 * freedom))
    return sample.imitating(ridge + _SHARES[place] * (own - ridge)), float(_SHARES[place])


def _design(sample: Sample) -> np.ndarray:
    """Return a row for each standardised leaf, and two for the bends of each number."""
    inputs = sample.inputs
    rows = []
    for place, leaf in enumerate(inputs.leaves):
        values = sample.values(leaf)
        spread = values.std()
        if not spread:
            continue
        if place >= len(inputs.numbers):
            # A rare level's effect is no larger than a common one's, so it is not scaled up in full.
            rows.append((values - values.mean()) / max(spread, 0.3))
            continue
        standardised = (values - values.mean()) / spread
        rows.append(standardised)
        if len(inputs.numbers) <= _MOST_CURVED:
            rows += [2 * _CURVATURE * np.tanh(standardised), _CURVATURE * np.abs(standardised)]
    return np.array(rows).reshape(-1, len(sample))


def _ridge_scores(sample: Sample) -> tuple[np.ndarray, float]:
    """Return the raw scores of a ridge regression, and its degrees of freedom. AICc chooses the penalty."""
    design, scores = _design(sample), sample.scores(sample.constant)
    freedom = 1.0
    for _ in range(1 if sample.loss.is_quadratic else _NEWTON_STEPS):
        (scales,), (residuals,) = sample.working(scores)
        wanted, emphasis = scores[:, 0] + residuals / scales, np.square(scales)
        mean = np.average(wanted, weights=emphasis)
        centred = design - np.average(design, weights=emphasis, axis=1)[:, None]
        weighted = centred * scales
        strengths, axes = np.linalg.eigh(weighted @ weighted.T)
        damped = np.maximum(strengths, 0)[:, None] + _PENALTIES * emphasis.sum()
        slopes = axes @ ((axes.T @ (weighted @ (scales * (wanted - mean))))[:, None] / damped)
        options = mean + slopes.T @ centred
        freedoms = 1 + (strengths[:, None] / damped).sum(axis=0)
        deviances = np.array([sample.deviance(each[:, None]) for each in options])
        corrected = 2 * freedoms * len(sample) / np.maximum(len(sample) - freedoms - 1, 1e-9)
        best = int(np.argmin(sample.misfit(deviances) + corrected))
        scores, freedom = options[best][:, None], float(corrected[best] / 2)
    return scores, freedom
