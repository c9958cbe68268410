"""Naive Bayes."""

import numpy as np

from game.context import FitContext
from game.dataset import Dataset
from game.forms.base import Fitted
from game.forms.bayes import Bayes
from game.node import Node
from game.parameters import Real
from game.shape import CLASSIFICATION
from game.templates.tree import Template


def _moments(values: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Per column, the weight of the values that are present, their mean and their variance."""
    mass = weights @ ~np.isnan(values)
    mean = weights @ np.nan_to_num(values) / np.maximum(mass, 1e-300)
    return mass, mean, weights @ np.nan_to_num(values - mean) ** 2 / np.maximum(mass, 1e-300)


def _fit(template: Template, data: Dataset, context: FitContext) -> Fitted:
    weights, values = data.row_weights, np.clip(data.values, -1e100, 1e100)
    _, mean, variance = _moments(values, weights)
    numbers = np.flatnonzero((data.levels == 0) & (variance > 1e-24 * mean**2 + 1e-200))
    members = (data.target == code for code in range(data.classes))
    by_class = [_moments(values[np.ix_(rows, numbers)], weights[rows]) for rows in members]
    mass, means, variances = map(np.array, zip(*by_class, strict=True))
    categories = np.flatnonzero(data.levels)

    def log_shares(column: int) -> np.ndarray:
        counts = np.full((data.levels[column] + 1, data.classes), template["alpha"])
        np.add.at(counts, (np.nan_to_num(values[:, column] + 1).astype(int), data.target), weights)
        return np.log(counts / counts.sum(axis=0))

    return Bayes(
        log_prior=np.log(data.prior),
        numbers=numbers,
        means=np.where(mass > 0, means, mean[numbers]),
        variances=variances + variance[numbers] * np.where(mass > 0, template["smoothing"], 1),
        categories=categories,
        log_shares=tuple(map(log_shares, categories.tolist())),
    )


NAIVE_BAYES = Node(
    "NaiveBayes",
    "Independent columns: normal densities for numbers, and counts for categories.",
    _fit,
    tasks=(CLASSIFICATION,),
    parameters=(
        Real("smoothing", 0.01, 1e-4, 1, log=True, limits=(1e-12, 1e6)),
        Real("alpha", 1, 0.1, 10, log=True, limits=(1e-12, 1e6)),
    ),
    aliases=("NB", "RapidNaiveBayes"),
    simple=True,
)
