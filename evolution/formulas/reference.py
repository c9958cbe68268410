"""A smooth reference model for formulas to imitate, where the target is too noisy to choose terms by.

On a small, noisy table, the terms that fit best are partly those that fit the noise, and their weights are too
large. A Bayesian additive model of all columns suffers from neither, but is too long to read. So formulas are
fitted to the predictions of a blend of that model and the best formula, and inherit its shrinkage. This is
projection predictive selection (Piironen, Paasiniemi and Vehtari, 2020).
"""

import numpy as np

from evolution.formulas.additive import additive_model
from evolution.formulas.fitting import Fit
from evolution.formulas.sample import Sample
from evolution.formulas.validation import informative_rows
from game.dataset import Dataset

_MOST_LEAVES = 250
_MOST_ROWS, _MOST_INFORMATIVE_ROWS = 10_000, 5000
_LEAST_NOISE = 0.25
"""If a formula leaves less than this share of a numeric target's deviance, the target is the better teacher."""
_TRUSTED_SHARE = 0.3
"""A formula with this share in the blend has found much that the additive model lacks."""
_OPTIMISM = 3.0
"""A formula's loss on new rows exceeds its training loss by about this many times what its merit charges."""
_SHARES = np.linspace(0, 1, 21)


def is_small(data: Dataset) -> bool:
    """Return whether a table has so few rows that a reference may be worth its time."""
    return len(data) <= _MOST_ROWS and informative_rows(data) <= _MOST_INFORMATIVE_ROWS


def helpful_reference(sample: Sample, best: Fit) -> Sample | None:
    """Return the sample of `reference`, or None if formulas are better fitted to the target itself."""
    loss = sample.loss
    if loss.score_width > 1 or loss.degree != 2 or len(sample.inputs.leaves) > _MOST_LEAVES:
        return None
    is_clear = not loss.classes and best.deviance < _LEAST_NOISE * sample.constant_deviance
    if is_clear or not best.formula.columns:
        return None
    smoothed, share = reference(sample, best)
    return smoothed if share < _TRUSTED_SHARE else None


def reference(sample: Sample, best: Fit) -> tuple[Sample, float]:
    """Return the sample with the reference's predictions as its target, and the share of `best` in them.

    The share minimises the training misfit plus each part's optimism, as Mallows's model averaging does.
    """
    additive = additive_model(sample)
    difference = sample.scores(best.formula) - additive.scores
    charged = best.merit - sample.misfit(best.deviance) - sample.reading_price * best.formula.bends
    of_formula = _OPTIMISM * charged
    of_additive = 2 * additive.freedom * len(sample) / max(len(sample) - additive.freedom - 1, 1e-9)  # AICc.
    deviances = np.array([sample.deviance(additive.scores + share * difference) for share in _SHARES])
    expected = sample.misfit(deviances) + _SHARES * of_formula + (1 - _SHARES) * of_additive
    share = float(_SHARES[np.argmin(expected)])
    return sample.imitating(additive.scores + share * difference), share
