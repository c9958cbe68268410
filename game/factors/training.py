"""Trains a latent factor model under any loss, by iteratively reweighted least squares.

A sweep replaces the loss by a quadratic around the present scores, and fits each term to that once.
"""

import numpy as np
from scipy.special import expit

from game.context import FitContext
from game.dataset import Dataset
from game.evaluation.evaluator import MOST_ENCODED_CLASSES
from game.factors.keys import Key
from game.factors.terms import EffectTerm, PairTerm, Residuals
from game.fitted.factorised import Factorised
from game.losses.base import TINY

_SWEEPS_OF_EFFECTS = 2
"""The factors join after this many sweeps, and start from what the effects have left."""
_LONGEST_STEP = 1.5
"""The trust region under a link, where Newton's step is far too long for a level with many rare events."""
_KINK_WIDTH = 0.2
"""The kink of a piecewise linear loss is rounded off over this share of the mean absolute residual."""
_LEAST_NOISE = 1e-4
_LEAST_NOISE_OF_CLASSES = 0.3
"""In theory their noise is 1. A lower estimate makes up for a posterior that shrinks log odds too far."""
_LEAST_STRENGTH = 1e-4
"""A pair is dropped once its term's variance has shrunk below this share of the noise."""


class _Output:
    """The terms of one raw score, and what is known of its noise."""

    def __init__(self, keys: list[Key]) -> None:
        self.effects = [EffectTerm(key) for key in keys]
        self.pairs: list[PairTerm] = []
        self.noise = 1.0
        """What the loss is divided by to be a negative log likelihood."""
        self.uncertainty = 0.0
        """The mean posterior variance of the rows' scores, as a share of the noise."""


class Trainer:
    """Holds the terms of all raw scores. `shrinkage` multiplies the noise, and so all learned penalties."""

    def __init__(
        self,
        data: Dataset,
        weights: np.ndarray,
        keys: list[Key],
        pairs: list[tuple[int, int]],
        rank: int,
        shrinkage: float,
    ) -> None:
        self.loss = data.loss
        self.scaling = self.loss.scaling(data.target, data.row_weights, data.offset)
        self.sweeps = 0
        self._target = self.loss.standardised(data.target, self.scaling)
        self._weights = weights
        self._keys, self._pairs, self._rank, self._shrinkage = keys, pairs, rank, shrinkage
        width = self.loss.score_width
        self._scores = np.asfortranarray(np.zeros((len(data), width)) + self.scaling.start)
        self._outputs = [_Output(keys) for _ in range(width)]
        self._commonest_first = np.argsort(-data.prior[-width:], kind="stable").tolist()

    @property
    def is_starting(self) -> bool:
        """Whether the factors are yet to show what they can do, so that it is too early to stop."""
        return self.sweeps < _SWEEPS_OF_EFFECTS + 3

    @property
    def noise(self) -> float:
        return min(output.noise for output in self._outputs)

    def sweep(self, context: FitContext) -> float:
        """Fit each term once, as far as there is time. Return the mean squared change of the scores."""
        before = self._scores.copy()
        for turn, number in enumerate(self._commonest_first):
            # Classes move each other's gradients. Rare ones hardly do, and have too few rows for factors.
            is_common = turn < MOST_ENCODED_CLASSES
            if turn <= MOST_ENCODED_CLASSES:
                gradients, hessians = self._derivatives()
            residuals = self._residuals(number, gradients[:, number], hessians[:, number])
            self._update(self._outputs[number], residuals, is_common, context)
            if context.out_of_time:
                break
        self.sweeps += 1
        return float(np.mean(np.square(self._scores - before)))

    def _update(self, output: _Output, residuals: Residuals, has_factors: bool, context: FitContext) -> None:
        # Small keys go first, or a key that is nested in one, as a film is in its genre, would take its part.
        smallest_first = np.argsort([key.size for key in self._keys], kind="stable")
        uncertainty = sum(output.effects[place].update(residuals) for place in smallest_first)
        is_first = has_factors and self.sweeps == _SWEEPS_OF_EFFECTS
        for place in range(len(self._pairs) if is_first else len(output.pairs)):
            if context.out_of_time:
                return
            if is_first:
                output.pairs.append(
                    PairTerm(self._keys, self._pairs[place], self._rank, residuals, context.rng)
                )
            uncertainty += output.pairs[place].update(residuals)
        for pair in [each for each in output.pairs if each.strength(residuals) < _LEAST_STRENGTH]:
            pair.remove(residuals)
            output.pairs.remove(pair)
        output.uncertainty = max(0.0, uncertainty) / np.count_nonzero(self._weights)

    def _derivatives(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the gradient and the hessian of each row's loss, with a column for each raw score."""
        loss, scores, target = self.loss, self._scores, self._target
        if loss.degree != 1:
            return loss.gradient(scores, target), loss.hessian(scores, target)
        # Such a loss has no curvature but at its kink. Its expected curvature is the residuals' density there.
        errors = scores - target
        width = _KINK_WIDTH * np.average(np.abs(errors), axis=0, weights=self._weights) + _LEAST_NOISE
        is_above = expit(errors / width)
        density = np.average(is_above * (1 - is_above), axis=0, weights=self._weights) / width
        gradients = is_above - np.array(loss.quantiles or (0.5,))
        return gradients, np.broadcast_to(density + _LEAST_NOISE, scores.shape)

    def _residuals(self, number: int, gradients: np.ndarray, hessians: np.ndarray) -> Residuals:
        """Estimate one raw score's noise again, and return the quadratic model of its log likelihood."""
        output, weights = self._outputs[number], self._weights
        gradients, hessians = weights * gradients, weights * hessians
        # The variance of the gradients over their slope is the dispersion under any loss and weights. Training
        # residuals understate it, by the posterior variance of the scores.
        seen = gradients @ gradients / max(hessians.sum(), TINY)
        least = _LEAST_NOISE_OF_CLASSES if self.loss.classes else _LEAST_NOISE
        output.noise = max(least, float(seen + output.noise * min(output.uncertainty, 1)))
        reach = np.inf if self.loss.link == "identity" else _LONGEST_STEP
        divisor = self._shrinkage * output.noise
        return Residuals(self._scores[:, number], -gradients / divisor, hessians / divisor, reach)

    def fitted(self) -> Factorised:
        effects = zip(*(output.effects for output in self._outputs), strict=True)
        return Factorised(
            tuple(np.hstack([term.posterior.means for term in terms]) for terms in effects),
            tuple(pair.fitted(number) for number, output in enumerate(self._outputs) for pair in output.pairs),
        )
