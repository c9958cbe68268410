"""The terms that add up to a raw score: a key's effects, and a pair of keys' latent factors.

Each is fitted in turn to what the others leave, by weighted least squares. The factors' update is that of Lim
and Teh, "Variational Bayesian Approach to Movie Rating Prediction" (2007). It is alternating least squares in
which each side allows for the uncertainty of the other, and so does not overfit.
"""

from dataclasses import dataclass

import numpy as np

from game.factors.cells import Cells
from game.factors.keys import Key
from game.factors.posterior import Posterior
from game.fitted.factorised import FactorPair

_FIRST_EFFECT_VARIANCE = 0.1
_FIRST_PRODUCT_VARIANCE = 0.3
"""The variance that a pair's term is first expected to have, on the scale of the standardised target."""
_ROWS_AT_ONCE = 4096
_FACTOR_STEP = 2.0**-9
"""Stored factors are multiples of this, which makes a model's file and its SQL several times smaller."""


@dataclass(eq=False)
class Residuals:
    """A quadratic model of the loss around the rows' raw scores, in units of the log likelihood."""

    scores: np.ndarray
    pulls: np.ndarray
    """The negative gradient for each row, which is its curvature times its working residual."""
    curvatures: np.ndarray
    reach: float
    """How far the scores may move in one update before the quadratic can no longer be trusted."""

    def move(self, change: np.ndarray) -> None:
        self.scores += change
        self.pulls -= self.curvatures * change


class EffectTerm:
    """One number for each level of a key."""

    def __init__(self, key: Key) -> None:
        self._key = key
        self.posterior = Posterior(key.features, 1, _FIRST_EFFECT_VARIANCE)

    def update(self, residuals: Residuals) -> float:
        """Fit the term again. Return the sum over the rows of its posterior variance times their curvature."""
        codes, before = self._key.codes, self.posterior.means
        grams, pulls = (
            np.bincount(codes, each, self._key.size)[:, None]
            for each in (residuals.curvatures, residuals.pulls)
        )
        self.posterior.update(grams, pulls + grams * before, residuals.reach)
        after = self.posterior.means.astype(float)
        residuals.move((after - before)[:, 0].take(codes))
        return self.posterior.expected_square(grams) - float((grams * after**2).sum())


class PairTerm:
    """A vector for each level of two keys, whose dot product is the term."""

    def __init__(
        self, keys: list[Key], pair: tuple[int, int], rank: int, residuals: Residuals, rng: np.random.Generator
    ) -> None:
        left, right = (keys[place] for place in pair)
        shape = left.with_factors + 1, right.with_factors + 1
        rank = min(rank, *shape)
        variance = (_FIRST_PRODUCT_VARIANCE / rank) ** 0.5
        self._pair = pair
        self._codes = left.factor_codes, right.factor_codes
        self._cells = Cells(*self._codes, shape)
        self._left, self._right = (Posterior(key.factor_features, rank, variance) for key in (left, right))
        self._values = np.zeros(len(left.codes))
        # Zero is a saddle point, to which the factors would shrink from a random start.
        _, start = self._cells.leading_vectors(residuals.pulls, residuals.curvatures, rank, rng)
        self._right.start_from(variance**0.5 * start)

    def update(self, residuals: Residuals) -> float:
        """Fit the term again. Return the sum over the rows of its posterior variance times their curvature."""
        left, right = self._left, self._right
        curvatures = self._cells.matrix(residuals.curvatures)
        targets = self._cells.matrix(residuals.pulls + residuals.curvatures * self._values)
        left.update(curvatures @ right.squares, targets @ right.means, residuals.reach / _size(right))
        grams = curvatures.T @ left.squares
        right.update(grams, targets.T @ left.means, residuals.reach / _size(left))
        before, self._values = self._values, self._products()
        residuals.move(self._values - before)
        return right.expected_square(grams) - float(residuals.curvatures @ self._values**2)

    def _products(self) -> np.ndarray:
        products = np.empty(len(self._values))
        for first in range(0, len(products), _ROWS_AT_ONCE):
            block = slice(first, first + _ROWS_AT_ONCE)
            left = self._left.means.take(self._codes[0][block], axis=0)
            right = self._right.means.take(self._codes[1][block], axis=0)
            products[block] = np.einsum("ij,ij->i", left, right)
        return products

    def strength(self, residuals: Residuals) -> float:
        """Return the term's variance over the rows, as a share of the variance of their noise."""
        return float(np.mean(residuals.curvatures * np.square(self._values - self._values.mean())))

    def remove(self, residuals: Residuals) -> None:
        residuals.move(-self._values)

    def fitted(self, output: int) -> FactorPair:
        return FactorPair(np.array(self._pair), (self._left.means, self._right.means), output)


def _size(side: Posterior) -> float:
    """Return about how far a score moves when the vector that it multiplies these by moves by one."""
    return float(np.sqrt(np.square(side.means).mean(axis=0).max())) + 1e-9


def compressed(pair: FactorPair, keys: list[Key], tolerance: float) -> FactorPair | None:
    """Return nearly the same term in as few dimensions as it needs, or None if it needs none.

    This is the SVD of the term over all combinations of levels, each weighted by its two levels' rows. The
    dimensions that are dropped have a mean square of `tolerance` at most, together.
    """
    roots = []
    for place, table in zip(pair.columns.tolist(), pair.tables, strict=True):
        shares = np.bincount(keys[place].factor_codes, minlength=len(table)) / len(keys[place].codes)
        roots.append(np.linalg.qr(np.sqrt(shares)[:, None] * table).R)
    left_axes, sizes, right_axes = np.linalg.svd(roots[0] @ roots[1].T)
    rank = np.count_nonzero(np.cumsum(sizes[::-1] ** 2) > tolerance)
    if not rank:
        return None
    rotations = roots[1].T @ right_axes[:rank].T, roots[0].T @ left_axes[:, :rank]
    tables = tuple(
        rounded(table @ rotation / np.sqrt(sizes[:rank]), _FACTOR_STEP)
        for table, rotation in zip(pair.tables, rotations, strict=True)
    )
    return FactorPair(pair.columns, tables, pair.output)


def rounded(table: np.ndarray, step: float) -> np.ndarray:
    return (np.round(table / step) * step + 0.0).astype(np.float32)  # Adding zero makes -0.0 plain zero.
