"""Landmarking meta-features: the held-out squared error of very cheap learners, relative to a constant's."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve

from game.dataset import Dataset

_MOST_TRAINING_ROWS, _MOST_SCORED_ROWS = 600, 600
_MOST_CLASSES = 10
_MOST_INPUTS = 400


def landmarks(shuffled: Dataset) -> dict[str, float]:
    """Return the log of each cheap learner's held-out error relative to a constant's, and differences between
    them.

    The differences show which kind of model suits the table. The rows must be in random order, since the first
    ones are used for training.
    """
    cut = min(_MOST_TRAINING_ROWS, max(1, 2 * len(shuffled) // 3))
    data = shuffled.take(np.arange(min(len(shuffled), cut + _MOST_SCORED_ROWS)))
    target = data.target_matrix[:, np.argsort(-data.prior, kind="stable")[:_MOST_CLASSES]].astype(float)
    target -= target[:cut].mean(axis=0)
    plain, ramps = (
        data.encoded("robust", bins, levels=8)[1][:, :_MOST_INPUTS].astype(float) for bins in (0, 4)
    )
    plain, ramps = plain - plain[:cut].mean(axis=0), ramps - ramps[:cut].mean(axis=0)
    norms = np.square(plain).sum(axis=1)
    distances = np.maximum(norms[:, None] + norms[:cut] - 2 * plain @ plain[:cut].T, 0)
    distances /= distances.mean() or 1
    nearest = np.argsort(distances[cut:], axis=1)
    predictions = {
        "linear": _ridge(plain, target[:cut]),
        "additive": _ridge(ramps, target[:cut]),
        "stump": _stump(plain, target[:cut]),
        "one_neighbour": target[nearest[:, 0]],
        "five_neighbours": target[nearest[:, :5]].mean(axis=1),
        "many_neighbours": target[nearest[:, :25]].mean(axis=1),
        "wide_kernel": _kernel(np.exp(-0.3 * distances), target[:cut], 0.3),
        "narrow_kernel": _kernel(np.exp(-3 * distances), target[:cut], 0.3),
        "close_kernel": _kernel(np.exp(-distances), target[:cut], 0.01),
    }
    constant = np.square(target[cut:]).sum() or 1.0
    errors = {
        name: float(np.log(np.clip(np.square(prediction - target[cut:]).sum() / constant, 1e-3, 10)))
        for name, prediction in predictions.items()
    }
    compared = {
        "linear": "narrow_kernel",
        "additive": "linear",
        "stump": "linear",
        "one_neighbour": "five_neighbours",
        "five_neighbours": "many_neighbours",
        "wide_kernel": "narrow_kernel",
        "close_kernel": "wide_kernel",
    }
    return {f"landmark_{name}": error for name, error in errors.items()} | {
        f"landmark_{first}_less_{second}": errors[first] - errors[second] for first, second in compared.items()
    }


def _solved(symmetric: np.ndarray, penalty: float, right: np.ndarray) -> np.ndarray:
    return cho_solve(cho_factor(symmetric + penalty * np.eye(len(symmetric))), right)


def _ridge(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fit ridge regression on the first `len(target)` rows of `inputs`, and return its predictions for the
    other rows.
    """
    seen, scored = np.split(inputs, [len(target)])
    return scored @ _solved(seen.T @ seen, 3 + inputs.shape[1] / 4, seen.T @ target)


def _kernel(similarity: np.ndarray, target: np.ndarray, penalty: float) -> np.ndarray:
    """Fit kernel ridge regression on the first `len(target)` rows, and return its predictions for the other
    rows.
    """
    seen, scored = np.split(similarity, [len(target)])
    return scored @ _solved(seen, penalty, target)


def _stump(inputs: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Fit one split at a quartile of one input on the first `len(target)` rows, and return predictions for the
    other rows.
    """
    quartiles = np.quantile(inputs[: len(target)], [0.25, 0.5, 0.75], axis=0)
    sides = np.hstack([inputs > quartile for quartile in quartiles]).astype(float)
    seen, scored = np.split(sides - sides[: len(target)].mean(axis=0), [len(target)])
    sums, sizes = seen.T @ target, np.square(seen).sum(axis=0) + 1e-9
    best = (np.square(sums).sum(axis=1) / sizes).argmax()
    return scored[:, [best]] * sums[best] / sizes[best]
