"""Ridge regression on one-hot keys, in which each key's penalty is learned as its random effects' variance."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from game.context import FitContext
from game.dataset import Dataset
from game.minimising import quasi_newton

_STEPS = 15


class RandomEffects:
    """An additive model with a ridge-penalised effect for each level of several categorical keys.

    `codes` has each row's level for each key, and `sizes` has each key's number of levels. The sum of a row's
    effects is a standardised output, which `loss` and `scaling` turn into a prediction.
    """

    def __init__(
        self, data: Dataset, codes: Iterable[np.ndarray], sizes: list[int], weights: np.ndarray
    ) -> None:
        self._starts, self._owners = np.cumsum(sizes) - sizes, np.arange(len(sizes)).repeat(sizes)
        places = np.empty((len(data), len(sizes)), np.int32)
        for column, own, start in zip(places.T, codes, self._starts, strict=True):
            column[:] = own + start
        rows = np.arange(len(data) + 1, dtype=np.int32) * len(sizes)
        ones = np.ones(places.size, np.float32)
        self._design = csr_array((ones, places.ravel(), rows), shape=(len(data), sum(sizes)))
        self._weights = weights[:, None].astype(np.float32)
        self.loss = data.loss if data.loss.link == "log" else data.loss.for_least_squares
        self.scaling = self.loss.scaling(data.target, data.row_weights)
        self._target = self.loss.standardised(data.target, self.scaling)
        self._effects = np.zeros((sum(sizes), self.loss.score_width))

    @property
    def tables(self) -> list[np.ndarray]:
        return np.split(self._effects, self._starts[1:])

    def variances(self) -> np.ndarray:
        """Return the variance of each key's effects over the rows."""
        shares = self._design.T @ self._weights / (self._weights.sum() or 1)
        means = np.add.reduceat(shares * self._effects, self._starts)[self._owners]
        return self._by_key(shares * np.square(self._effects - means))

    def fit(self, penalties: np.ndarray, rounds: int, context: FitContext) -> np.ndarray:
        """Fit the effects and each key's ridge penalty in turn, from the given `penalties`.

        Return the final ones.
        """
        for left in reversed(range(rounds)):
            hessians, ridge = self._row_hessians(), penalties[self._owners, None]
            self._solve(ridge, self._design.T @ hessians, context)
            if not left or context.out_of_time:
                break
            penalties = np.sqrt(penalties * self._likeliest_penalties(ridge, hessians))
        return penalties

    def _scores(self, effects: np.ndarray) -> np.ndarray:
        return self.scaling.start + self._design @ effects.astype(np.float32)

    def _by_key(self, values: np.ndarray) -> np.ndarray:
        return np.bincount(self._owners, values.sum(axis=1))

    def _row_hessians(self) -> np.ndarray:
        return (self._weights * self.loss.hessian(self._scores(self._effects), self._target)).astype(np.float32)

    def _solve(self, ridge: np.ndarray, hessians: np.ndarray, context: FitContext) -> None:
        units = (hessians + ridge) ** -0.5  # In these units, common and rare levels converge alike.

        def objective(scaled: np.ndarray) -> tuple[float, np.ndarray]:
            effects = scaled * units
            losses, gradients = self.loss.loss_and_gradient(self._scores(effects), self._target)
            gradient = self._design.T @ (self._weights * gradients).astype(np.float32) + ridge * effects
            return float(self._weights[:, 0] @ losses + (ridge * effects**2).sum() / 2), units * gradient

        self._effects = units * quasi_newton(
            objective, self._effects / units, _STEPS, lambda _: context.out_of_time
        )

    def _likeliest_penalties(self, ridge: np.ndarray, hessians: np.ndarray) -> np.ndarray:
        """Return a new ridge penalty for each key, by MacKay's evidence update.

        It is the noise variance times the key's effective degrees of freedom, divided by the sum of its squared
        effects.
        """
        design = self._design
        counts = np.bincount(design.indices, minlength=design.shape[1]).clip(1)[:, None]
        # The keys share a row's degree of freedom, by how unsure each is of its level without that row.
        variances = (1 / (design.T @ hessians * (1 - 1 / counts) + ridge)).astype(np.float32)
        freedom = self._by_key(variances * (design.T @ (hessians / (1 + hessians * (design @ variances)))))
        noise = self.loss.dispersion(self._scores(self._effects), self._target, self._weights[:, 0])
        return noise * (freedom + 1e-3) / (self._by_key(np.square(self._effects)) + 1e-6)
