"""Bayesian optimisation: the next point to try is the one that maximises an acquisition function of a surrogate
model.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

from evolution.tuning.axes import Box, History, Point, at_random
from evolution.tuning.surrogates import Surrogate, forest

Acquisition = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""An acquisition function. It maps the predicted improvement on the best loss so far, and that prediction's
standard deviation, to a score of zero or more.
"""
_MARGIN = 0.01
_CONFIDENCE = 2.0
_MOST_POINTS = 120
_STARTS, _NEIGHBOURS, _SPREADS = 6, 25, (0.2, 0.1, 0.03)


def probability_of_improvement(lead: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return ndtr((lead - _MARGIN) / spread)


def expected_improvement(lead: np.ndarray, spread: np.ndarray) -> np.ndarray:
    score = lead / spread
    return lead * ndtr(score) + spread * np.exp(-(score**2) / 2) / np.sqrt(2 * np.pi)


def confidence_bound(lead: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Return how far the lower confidence bound lies below the best loss so far.

    A softplus keeps the result positive, so that it can be divided by a cost.
    """
    return np.logaddexp(0, 10 * (lead + _CONFIDENCE * spread)) / 10


ACQUISITIONS: dict[str, Acquisition] = {
    each.__name__: each for each in (expected_improvement, probability_of_improvement, confidence_bound)
}


def warm_up(box: Box) -> int:
    """Return the number of random points that are evaluated before a surrogate model is used."""
    return int(np.clip(2 * len(box.axes), 5, 12))


def _expected_seconds(
    box: Box, history: History, rng: np.random.Generator
) -> Callable[[np.ndarray], np.ndarray]:
    belief = forest(rng)(box.encoded(history.points), np.log(history.seconds + 1e-3))
    return lambda points: np.exp(belief(box.encoded(points))[0])


@dataclass(frozen=True)
class ModelBased:
    """A sampler that suggests the points with the highest acquisition score under a surrogate model of the
    loss.

    With `per_second`, scores are divided by the predicted fit time. `random_share` is the probability of a
    random suggestion.
    """

    box: Box
    surrogate: Surrogate
    rng: np.random.Generator
    acquisition: Acquisition = expected_improvement
    per_second: bool = False
    random_share: float = 0.0
    local: bool = False
    """If true, only points near the best ones so far are suggested, and none from the whole box."""

    def __call__(self, history: History) -> Iterator[Point]:
        if len(history) >= warm_up(self.box) and self.rng.random() >= self.random_share:
            yield from self._ranked(history)
        while self.local and len(history):
            yield self.box.near(history.points[[history.losses.argmin()]], _SPREADS[0], self.rng)[0]
        yield from at_random(self.box, self.rng)(history)

    def _ranked(self, history: History) -> np.ndarray:
        """Return candidate points, highest acquisition score first, from a local search around good and random
        points.
        """
        box, rng = self.box, self.rng
        worth_of = self._worth(history)
        points = history.points[np.argsort(history.losses, kind="stable")[: _STARTS // 2]]
        points = box.near(np.repeat(points, _NEIGHBOURS, axis=0), _SPREADS[0], rng)
        points = points if self.local else np.vstack([points, box.drawn(300, rng)])
        worth = worth_of(points)
        spreads = _SPREADS[2:] if self.local else _SPREADS
        for spread in spreads:
            starts = points[np.argsort(-worth, kind="stable")[:_STARTS]]
            neighbours = box.near(np.repeat(starts, _NEIGHBOURS, axis=0), spread, rng)
            points, worth = np.vstack([points, neighbours]), np.append(worth, worth_of(neighbours))
        return points[np.argsort(-worth, kind="stable")[:30]]

    def _worth(self, history: History) -> Callable[[np.ndarray], np.ndarray]:
        """Fit the surrogate to the history, and return a function that gives the acquisition score
        of points."""
        order = np.argsort(history.losses, kind="stable")
        # The best, and an even pick of the rest, since a Gaussian process takes cubic time.
        kept = order[np.unique((np.linspace(0, 1, _MOST_POINTS) ** 1.5 * (len(order) - 1)).astype(int))]
        kept = order if len(order) <= _MOST_POINTS else kept
        above = history.losses[kept] - history.losses.min()
        # A logarithm, so that a few terrible points do not flatten the differences among the good.
        losses = np.log1p(above / (np.median(above) or above.max() or 1))
        belief = self.surrogate(self.box.encoded(history.points[kept]), losses)
        seconds = _expected_seconds(self.box, history, self.rng) if self.per_second else None

        def worth_of(points: np.ndarray) -> np.ndarray:
            mean, spread = belief(self.box.encoded(points))
            worth = self.acquisition(-mean, spread + 1e-9)
            return worth / seconds(points) if seconds else worth

        return worth_of
