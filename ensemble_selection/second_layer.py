"""A stacking layer that corrects an ensemble's weighted mean, with coefficients that may be negative.

A mean can only lie between its members. Where they share a bias, as regularised learners do, a better
prediction lies beyond them, away from a model that has more of that bias. Classes are corrected in log
probabilities, and counts and amounts in logarithms.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

_FLOOR = 1e-4
_LEAST_AMOUNT = 1e-30
_PENALTY = 60.0
"""The ridge penalty on the layer's coefficients, relative to the log likelihood of all rows."""
_LEAST_GAIN = 0.5
"""The log likelihood, in nats, that a model outside the ensemble must add to be included in the layer."""
MOST_HELPERS = 6
_MOST_CELLS = 100_000
_LEAST_ROWS = 100
_BLOCKS = 5
_LEAST_SHARE = 0.15
"""The layer is dropped if cross-validation supports less than this share of its correction."""
_FULL_SHARE = 0.55
"""The layer is applied in full if cross-validation supports this share of its correction.

It is below one because the check is pessimistic: the mean itself was selected on all the rows.
"""
_USUAL = 0.998
"""The quantile of a model's absolute differences from the mean at which they are clipped."""


class MeanLoss(Protocol):
    """A loss whose best prediction is the mean. Its gradient is proportional to (mean - target) / variance."""

    def per_row(self, target: np.ndarray, predictions: np.ndarray) -> np.ndarray: ...

    def variance(self, means: np.ndarray) -> np.ndarray: ...


@dataclass(frozen=True, eq=False)
class Layer:
    """A fitted linear correction to an ensemble's mean, from each model's difference from that mean."""

    coefficients: np.ndarray
    """The weight of each model's difference from the ensemble's mean.

    The last entry rescales the mean itself: around `centre` for numbers, and in log probabilities for classes.
    """
    limits: np.ndarray
    """The bound at which each difference is clipped, so that one model's wild prediction does no harm."""
    centre: float
    multiplies: bool = False
    """Whether the correction is a factor. The last coefficient is then the logarithm of a constant factor."""

    def only(self, models: np.ndarray) -> "Layer":
        kept = [*models, -1]
        return replace(self, coefficients=self.coefficients[kept], limits=self.limits[kept])

    def applied(self, mean: Any, library: Sequence[Any]) -> Any:
        """Return the corrected predictions, from the weighted mean and the predictions of all models."""
        scale, models = _scale_of(mean, self.multiplies), np.flatnonzero(self.coefficients[:-1])
        scores, used = scale.scores(mean), self.only(models)
        departures = scale.departures(mean, [library[each] for each in models.tolist()], self.centre)
        for coefficient, limit, departure in zip(used.coefficients, used.limits, departures, strict=True):
            scores = scores + coefficient * np.minimum(np.maximum(departure, -limit), limit)
        return scale.predictions(scores, mean)


class _Numbers:
    """The layer for squared error, which moves the predictions themselves."""

    def scores(self, mean: Any) -> Any:
        return mean

    def predictions(self, scores: Any, mean: Any) -> Any:
        return scores

    def departures(self, mean: Any, library: Sequence[Any], centre: float) -> list[Any]:
        """Return each model's difference from the mean, and last the mean's own from the centre."""
        return [each - mean for each in library] + [mean - centre]

    def effective(self, departures: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the members' differences from the mean, less any part that would not change a prediction."""
        return departures

    def likelihood(
        self, mean: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the log likelihood's gradients and curvatures by the scores, and the whole loss in nats."""
        residuals = target[:, None] - mean
        precision = weights[:, None] / (np.average(residuals[:, 0] ** 2, weights=weights) + 1e-300)
        return residuals * precision, precision, len(target) / 2


class _Classes:
    """The layer for log loss, which moves log probabilities. It has the same methods as `_Numbers`."""

    def scores(self, mean: Any) -> Any:
        return np.log(np.maximum(mean, 1e-15))

    def predictions(self, scores: Any, mean: Any) -> Any:
        powers = np.exp(scores - scores.max(axis=1, keepdims=True))
        return powers / powers.sum(axis=1, keepdims=True)

    def departures(self, mean: Any, library: Sequence[Any], centre: float) -> list[Any]:
        floored = mean + _FLOOR
        return [np.log((each + _FLOOR) / floored) for each in library] + [self.scores(mean)]

    def effective(self, departures: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return departures - np.einsum("mrc,rc->mr", departures, mean)[:, :, None]

    def likelihood(
        self, mean: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        residuals = (target[:, None] == np.arange(mean.shape[1])) - mean
        loss = -weights @ self.scores(mean)[np.arange(len(target)), target.astype(int)]
        return residuals * weights[:, None], mean * weights[:, None], loss


@dataclass(frozen=True)
class _Amounts:
    """The layer for a log link, whose score is the logarithm of a factor on the mean.

    It reads only ratios of predictions, so it stays proportional to an exposure if its members are.
    """

    loss: MeanLoss | None = None

    def scores(self, mean: Any) -> Any:
        return 0 * mean

    def predictions(self, scores: Any, mean: Any) -> Any:
        return mean * np.exp(scores)

    def departures(self, mean: Any, library: Sequence[Any], centre: float) -> list[Any]:
        floored = np.maximum(mean, _LEAST_AMOUNT)
        return [np.log(np.maximum(each, _LEAST_AMOUNT) / floored) for each in library] + [0 * mean + 1]

    def effective(self, departures: np.ndarray, mean: np.ndarray) -> np.ndarray:
        """Return the departures less their effect on the total, which the layer has to keep."""
        return departures - np.einsum("mrc,rc->m", departures, mean / mean.sum())[:, None, None]

    def likelihood(
        self, mean: np.ndarray, target: np.ndarray, weights: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, float]:
        assert self.loss
        mean = np.maximum(mean, _LEAST_AMOUNT)
        slopes = weights[:, None] * mean / self.loss.variance(mean)
        gradients, hessians = (target[:, None] - mean) * slopes, mean * slopes
        dispersion = np.square(gradients).sum() / hessians.sum() + 1e-300
        nats = weights @ self.loss.per_row(target, mean) / (2 * dispersion)
        return gradients / dispersion, hessians / dispersion, float(nats)


def _scale_of(
    predictions: Any, multiplies: bool, loss: MeanLoss | None = None
) -> _Numbers | _Classes | _Amounts:
    """Return the arithmetic for amounts, for other numbers if one column is predicted, or else for classes."""
    if multiplies:
        return _Amounts(loss)
    return _Numbers() if predictions.shape[1] == 1 else _Classes()


@dataclass(frozen=True, eq=False)
class _Quadratic:
    """This is a quadratic model of the log likelihood around the mean, for each block of rows."""

    gradients: np.ndarray
    hessians: np.ndarray
    prices: np.ndarray
    """The extra log likelihood that each model must add to be included, to pay for its prediction time."""

    def solved(self, blocks: np.ndarray, members: list[int], offered: list[int]) -> np.ndarray:
        """Return the ridge coefficients, fitted on `blocks`, of `members` and the best `offered` models.

        The offered models are added by forward selection, and all other coefficients are zero.
        """
        gradient = self.gradients[blocks].sum(axis=0)
        hessian = self.hessians[blocks].sum(axis=0) + _PENALTY * np.eye(len(gradient))
        chosen, rest = list(members), list(offered)
        while rest and len(chosen) < len(members) + MOST_HELPERS:
            cross = hessian[np.ix_(chosen, rest)]
            explained = np.linalg.solve(hessian[np.ix_(chosen, chosen)], cross)
            left = hessian[rest, rest] - (cross * explained).sum(axis=0)
            gains = (gradient[rest] - gradient[chosen] @ explained) ** 2 / (2 * left)
            gains -= self.prices[rest]
            if not gains.max() >= _LEAST_GAIN:
                break
            chosen.append(rest.pop(gains.argmax()))
        coefficients = np.zeros(len(gradient))
        coefficients[chosen] = np.linalg.solve(hessian[np.ix_(chosen, chosen)], gradient[chosen])
        return coefficients

    def trusted_share(self, members: list[int], offered: list[int]) -> float:
        """Return the best factor on the layer's correction, by leave-one-block-out cross-validation."""
        blocks = np.arange(len(self.gradients))
        rise, curvature = 0.0, 0.0
        for block in blocks:
            step = self.solved(blocks != block, members, offered)
            rise += step @ self.gradients[block]
            curvature += step @ self.hessians[block] @ step
        return float(rise / curvature) if curvature > 0 else 0.0


def fit_layer(
    library: Sequence[np.ndarray],
    shares: np.ndarray,
    offered: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    prices: np.ndarray | float = 0.0,
    log_link_loss: MeanLoss | None = None,
) -> Layer | None:
    """Fit a correction to an ensemble's mean by one Newton step, or return None if cross-validation rejects it.

    `library` has each model's held-out predictions, and `shares` has its weight in the mean. `offered` marks
    further models that may be included, if they lower the loss by the share given in `prices`. The loss is log
    loss or squared error, unless `log_link_loss` is given: then it is a factor that keeps the total.
    """
    outputs = library[0].shape[1]
    rows = np.linspace(0, len(target) - 1, min(len(target), _MOST_CELLS // outputs)).astype(int)
    if len(rows) < _LEAST_ROWS or not weights[rows].any():
        return None
    library, target, weights = [each[rows] for each in library], target[rows], weights[rows]
    weights = weights / weights.mean()
    mean = np.tensordot(shares, library, 1)
    centre = float(np.average(mean[:, 0], weights=weights))
    multiplies = log_link_loss is not None
    # No factor corrects a prediction of zero or less. The trials of an earlier release's run may have some.
    if multiplies and not (mean > 0).all():
        return None
    scale = _scale_of(mean, multiplies, log_link_loss)
    departures = np.array(scale.departures(mean, library, centre))
    limits = np.quantile(np.abs(departures[:, :: 1 + len(rows) // 4000]).max(axis=2), _USUAL, axis=1)
    departures = np.clip(departures, -limits[:, None, None], limits[:, None, None], out=departures)
    departures = scale.effective(departures, mean)
    row_gradients, row_hessians, loss = scale.likelihood(mean, target, weights)
    gradients, hessians = [], []
    # Neighbouring rows come from one fold, so a block keeps groups and periods together.
    for block in np.array_split(np.arange(len(rows)), _BLOCKS):
        own = departures[:, block[0] : block[-1] + 1].reshape(len(departures), -1)
        gradients.append(own @ row_gradients[block].ravel())
        own = own * np.sqrt(row_hessians[block].ravel())
        hessians.append(own @ own.T)
    fit = _Quadratic(np.array(gradients), np.array(hessians), np.full(len(library), loss) * prices)
    members = [*np.flatnonzero(shares).tolist(), len(library)]
    others = np.flatnonzero(offered & (shares == 0))
    if not np.isfinite(fit.hessians).all() or fit.hessians.max() > 1e12:  # The mean has next to no error.
        return None
    share = fit.trusted_share(members, others.tolist())
    if share < _LEAST_SHARE:
        return None
    coefficients = min(1, share / _FULL_SHARE) * fit.solved(np.arange(_BLOCKS), members, others.tolist())
    layer = Layer(coefficients, limits, centre, multiplies)
    if not multiplies:
        return layer
    growth = (weights @ layer.applied(mean, library)) / (weights @ mean)
    return replace(layer, coefficients=np.append(coefficients[:-1], coefficients[-1] - np.log(growth)))
