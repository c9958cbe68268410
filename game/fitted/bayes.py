"""Naive Bayes over raw columns."""

import numpy as np

from game.fitted.base import form
from game.fitted.links import probabilities
from game.program.operations import constant, fill, guarded, take


@form("bayes")
class Bayes:
    """A naive Bayes classifier, with normal densities for numbers and frequency tables for categories.

    A missing number is left out of the likelihood.
    """

    log_prior: np.ndarray
    numbers: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    categories: np.ndarray
    log_shares: tuple[np.ndarray, ...]
    """The log likelihoods of each categorical column, as a table with a column per class.

    The first row is for a missing value, and then there is a row per category code.
    """

    def predict(self, values: np.ndarray) -> np.ndarray:
        numbers = guarded(values[:, self.numbers], -1e100, 1e100)
        misfits = [
            fill(np.square(numbers - mean) / variance + np.log(variance), 0).sum(axis=1, keepdims=True)
            for mean, variance in zip(self.means, self.variances, strict=True)
        ]
        scores = constant(values, self.log_prior) - np.hstack(misfits) / 2
        for column, table in zip(self.categories, self.log_shares, strict=True):
            scores = scores + take(fill(values[:, [column]] + 1, 0), table)
        return probabilities(scores)
