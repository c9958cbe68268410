"""An additive model of some inputs on top of a booster's predictions, which is cheap to refit without any.

It is fitted once. The fit without an input then follows from the covariance of the coefficients, as in fast
backward elimination (Lawless and Singhal, 1978). So judging thirty inputs costs about as much as judging one.
"""

from collections.abc import Collection, Sequence

import numpy as np
from scipy.linalg import block_diag

from game.context import FitContext
from game.losses import Loss
from game.shrinkage import Prior, ShrunkRegression, curve_precision

_RAMPS = (8, 14)
"""The fewest and the most linear pieces of a curve. Between those, they grow as the cube root of the rows."""
_SMOOTHNESS = 0.6
"""The prior correlation between a curve's rises over two neighbouring pieces."""
_POOLING = 2.0
_UPDATES = (0, 2, 2)
"""The number of updates of the prior's variances before each Newton step."""


class Curves:
    """Corrects a booster's predictions of one output by a piecewise linear curve of each input.

    The arguments are for the training rows, and then the held-out rows. `target` and `weights` are only for the
    former. Their predictions have to be out of fold, and a row whose prediction is NaN is not learned from.
    """

    def __init__(
        self,
        inputs: Sequence[np.ndarray],
        predictions: np.ndarray,
        loss: Loss,
        target: np.ndarray,
        weights: np.ndarray,
    ) -> None:
        learned = np.flatnonzero(~np.isnan(predictions[: len(target)]) & (weights > 0))
        rows = np.append(learned, np.arange(len(target), len(predictions)))
        self._loss = loss
        self._scaling = loss.scaling(target, weights)
        whole = np.column_stack([1 - predictions, predictions]) if loss.classes else predictions[:, None]
        booster = (loss.to_scores(whole[rows])[:, 0] - self._scaling.centre) / self._scaling.spread

        count = int(np.clip(len(learned) ** (1 / 3) / 1.7, *_RAMPS))
        bases = [_basis(each[rows], len(learned), count) for each in inputs]
        # The booster's own weight is fitted too, since a strong input can make most of its work needless.
        design = np.column_stack([np.ones(len(rows), np.float32), booster.astype(np.float32), *bases])
        widths = [1, *(each.shape[1] for each in bases)]
        terms = np.repeat(np.arange(len(widths)), widths)
        self._input_of = np.append(-1, terms - 1)
        precision = block_diag(*(curve_precision(width, _SMOOTHNESS) for width in widths))
        prior = Prior(np.unique(terms, return_inverse=True)[1], precision, _POOLING)

        self._held_out, self._booster = design[len(learned) :], booster[len(learned) :]
        offsets = self._scaling.start + booster[: len(learned)]
        standardised = loss.standardised(target[learned], self._scaling)
        regression = ShrunkRegression(
            design[: len(learned)], standardised, weights[learned], loss.smoothed, prior, offsets
        )
        # The steps are few, and take no deadline: a fit that was cut short would drop good features.
        posterior = regression.fit(_UPDATES, FitContext())
        self._coefficients, self._covariance = posterior.coefficients, np.linalg.inv(posterior.precision)

    def predictions_without(self, absent: Collection[int]) -> np.ndarray:
        """Return the held-out rows' predictions if the model is fitted without the inputs at these places."""
        coefficients, covariance = self._coefficients, self._covariance
        zeroed = np.flatnonzero(np.isin(self._input_of, list(absent)))
        pull = np.linalg.solve(covariance[np.ix_(zeroed, zeroed)], coefficients[zeroed])
        coefficients = coefficients - pull @ covariance[zeroed]
        outputs = self._booster + self._held_out @ coefficients.astype(np.float32)
        return self._loss.to_predictions(self._scaling.centre + self._scaling.spread * outputs[:, None])[:, -1]


def _basis(values: np.ndarray, learned: int, count: int) -> np.ndarray:
    """Return up to `count` ramps between quantiles of the learned values, and a flag if any is missing."""
    is_known = np.isfinite(values)
    ordered = np.sort(values[:learned][is_known[:learned]])
    if not len(ordered):
        return np.empty((len(values), 0), np.float32)
    # The pieces are shorter in the tails, where a ratio or a rare event's rate changes fastest.
    levels = (1 - np.cos(np.linspace(0, np.pi, count + 1))) / 2
    knots = np.unique(ordered[np.rint(levels * (len(ordered) - 1)).astype(int)])
    filled = np.where(is_known, values, ordered[len(ordered) // 2])
    ramps = np.clip((filled[:, None] - knots[:-1]) / np.diff(knots), 0, 1)
    return (ramps if len(ordered) == learned else np.column_stack([ramps, ~is_known])).astype(np.float32)
