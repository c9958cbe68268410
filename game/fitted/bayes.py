"""Naive Bayes over raw columns."""

import numpy as np

from game.fitted.base import form
from game.fitted.links import probabilities


@form("bayes")
class Bayes:
    """Numbers have normal densities, and categories tables. A missing number is left out of the product."""

    log_prior: np.ndarray
    numbers: np.ndarray
    means: np.ndarray
    variances: np.ndarray
    categories: np.ndarray
    log_shares: tuple[np.ndarray, ...]
    """Each category's table has a row for missing, then a row per code, and a column per class."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        scores = np.tile(self.log_prior, (len(values), 1))
        numbers = np.clip(values[:, self.numbers], -1e100, 1e100)
        for code, (mean, variance) in enumerate(zip(self.means, self.variances, strict=True)):
            scores[:, code] -= np.nansum((numbers - mean) ** 2 / variance + np.log(variance), axis=1) / 2
        for column, table in zip(self.categories, self.log_shares, strict=True):
            scores += table[np.nan_to_num(values[:, column] + 1).astype(int)]
        return probabilities(scores)
