"""From a library's held-out predictions to ensemble weights."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np

from automl.validation.scorer import Scorer
from ensemble_selection import caruana_weights
from ensemble_selection.shrunk import shrunk_weights
from game.amounts import is_mostly_zero
from game.losses import SquaredError

_LEAST_WEIGHT = 0.012
_SHARES = np.linspace(0, 1, 6)
MOST_BYTES = 47_000_000
_MOST_GOOD_MODELS = 8
_GOOD_MARGIN = 0.6
"""A model is good if its loss is at most this share above the best single model's."""
_SHRINKAGE = 0.65
"""The share of a forecast's weight that goes to the plain mean of its good models."""
_MOST_HARM = 0.3
"""That share is smaller if it would raise the held-out squared error by more than this share."""
_ALIKE = 0.15
"""Two forecasts that differ by under this share of their error are one for that mean."""


@dataclass(frozen=True)
class Selection:
    """The settings of Caruana's greedy ensemble selection, as `caruana_weights` takes them."""

    size: int = 30
    initial: int = 1
    bags: int = 10
    inclusion: float = 0.8


def surrogate_weights(
    scorer: Scorer, library: list[np.ndarray], how: Selection, seed: int, out_of_time: Callable[[], bool]
) -> np.ndarray:
    values = np.array([scorer.scored_values(predictions) for predictions in library])
    select: Callable[..., np.ndarray] = partial(caruana_weights, **asdict(how), seed=seed)
    loss = scorer.metric.surrogate
    if how.size > 1 and (loss.link == "log" or (loss == SquaredError() and is_mostly_zero(scorer.target))):
        exposure = 1.0 if scorer.exposure is None else np.average(scorer.exposure, weights=scorer.weights)
        rate = np.average(scorer.target, weights=scorer.weights) / exposure
        constant_loss = scorer.surrogate_loss(scorer.predictions_of_constant(np.array([rate])))
        return shrunk_weights(values, scorer.target, scorer.weights, loss, constant_loss, select)
    return select(values, scorer.surrogate_losses, out_of_time=out_of_time)


def selected(
    scorer: Scorer, library: list[np.ndarray], how: Selection, seed: int, out_of_time: Callable[[], bool]
) -> np.ndarray:
    """Return the ensemble's weight for each model, selected on the surrogate loss and, if needed, on the
    metric.
    """
    weights = surrogate_weights(scorer, library, how, seed, out_of_time)
    # Labels at an untuned threshold say little of those at the tuned one.
    if scorer.metric.follows_surrogate or scorer.metric.tunes_decision:
        return weights
    return _refined(scorer, library, weights, out_of_time)


def _refined(
    scorer: Scorer, library: list[np.ndarray], weights: np.ndarray, out_of_time: Callable[[], bool]
) -> np.ndarray:
    """Return weights selected on the metric itself, from the ensemble `weights` and the best single models."""

    def losses(candidates: np.ndarray) -> np.ndarray:
        return np.array([np.inf if out_of_time() else scorer.loss(each) for each in candidates])

    best = np.argsort([np.inf if out_of_time() else scorer.loss(each) for each in library], kind="stable")[:8]
    recipes = np.vstack([weights, np.eye(len(library))[best]])
    blends = np.array([blend(library, recipe) for recipe in recipes])
    return caruana_weights(blends, losses, size=8, out_of_time=out_of_time) @ recipes


def good_models(
    losses: Sequence[float], are_alike: Callable[[int, int], bool] = lambda one, other: False
) -> list[int]:
    """Return the positions of the few best models that are not far behind the first, nor like a better one."""
    best, *others = np.argsort(losses, kind="stable").tolist()
    good = [best]
    for model in others:
        if len(good) == _MOST_GOOD_MODELS or not losses[model] <= (1 + _GOOD_MARGIN) * losses[best]:
            break
        if not any(are_alike(model, each) for each in good):
            good.append(model)
    return good


def shrunk(scorer: Scorer, library: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    """Return the weights moved towards a plain mean of the good models.

    A few past periods say little about which forecast will be best in the next. So equal weights often beat
    fitted ones, which is known as the forecast combination puzzle.
    """

    def are_alike(one: int, other: int) -> bool:
        distance = np.abs(library[one] - library[other])[:, 0] @ scorer.weights
        return bool(distance < _ALIKE * np.abs(library[other][:, 0] - scorer.target) @ scorer.weights)

    # The limits are for a squared error, so an absolute one is squared.
    power = 2 if scorer.metric.surrogate.degree == 1 else 1
    good = good_models([abs(scorer.surrogate_loss(each)) ** power for each in library], are_alike)
    plain = np.bincount(good, minlength=len(weights)) / len(good)
    shares = np.linspace(0, _SHRINKAGE, 14)
    fitted, even = (scorer.scored_values(blend(library, each)) for each in (weights, plain))
    losses = np.abs(scorer.surrogate_losses(fitted + shares[:, None] * (even - fitted))) ** power
    share = shares[losses <= (1 + _MOST_HARM) * losses[0]].max(initial=0)
    return (1 - share) * weights + share * plain


def blend(library: list[np.ndarray], weights: np.ndarray) -> np.ndarray:
    return np.sum([weight * each for weight, each in zip(weights, library, strict=True) if weight], axis=0)


def mixed(scorer: Scorer, library: list[np.ndarray], one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the mixture of two sets of weights that has the least surrogate loss."""
    first, second = (scorer.scored_values(blend(library, weights)) for weights in (one, other))
    share = _SHARES[scorer.surrogate_losses(first + _SHARES[:, None] * (second - first)).argmin()]
    return (1 - share) * one + share * other


def trimmed(weights: np.ndarray, sizes: np.ndarray, most: float = MOST_BYTES) -> np.ndarray:
    """Return the ensemble's weights, renormalised after dropping tiny ones, and models beyond `most` in all."""
    weights = np.where(weights >= min(_LEAST_WEIGHT, weights.max()), weights, 0)
    while np.sum(sizes * (weights > 0)) > most and np.count_nonzero(weights) > 1:
        weights[np.where(weights > 0, weights**2 / sizes, np.inf).argmin()] = 0
    return weights / weights.sum()
