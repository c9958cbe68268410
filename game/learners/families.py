"""Exponential families: each gives the loss per row, and its derivative, at raw scores."""

from collections.abc import Callable

import numpy as np

Family = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]


def gaussian(scores: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    error = scores - target
    return np.square(error[:, 0]) / 2, error


def categorical(scores: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return losses and gradients: binomial for one column of scores, and multinomial for more."""
    if scores.shape[1] == 1:
        shrunk = np.exp(-np.minimum(np.abs(scores), 40))
        losses = np.log1p(shrunk) + np.maximum(scores, 0) - scores * target
        return losses[:, 0], np.where(scores > 0, 1, shrunk) / (1 + shrunk) - target
    shifted = scores - scores.max(axis=1, keepdims=True)
    shares = np.exp(np.maximum(shifted, -40))
    total = shares.sum(axis=1, keepdims=True)
    return np.log(total[:, 0]) - np.einsum("ij,ij->i", shifted, target), shares / total - target


def tweedie(power: float) -> Family:
    """Return the Tweedie family under a log link. A power of 1 is Poisson, and 2 is gamma."""

    def family(scores: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        scores = np.clip(scores, -50, 50)
        pull, push = target * np.exp((1 - power) * scores), np.exp((2 - power) * scores)
        first = target * scores if power == 1 else pull / (1 - power)
        second = scores if power == 2 else push / (2 - power)
        return (second - first)[:, 0], push - pull

    return family
