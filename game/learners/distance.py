"""A distance between rows, learned as a Gaussian process does: by the marginal likelihood of the target.

Each step climbs the likelihood of a small batch of rows, so the cost does not grow with the table.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from game.context import FitContext
from game.features.pca import spectrum

STEPS = 40
MOST_AXES = 96
"""The largest number of input dimensions. Wider inputs are reduced to this many principal components."""
_MOST_OUTPUTS = 10
_RATE, _TURNING_RATE = 0.2, 0.1
_MOMENTUM, _SQUARE_MOMENTUM = 0.7, 0.9
_STRETCH_PRIOR = 1.0
"""The precision of the normal prior, centred on zero, on the logarithm of each input's scale factor."""
_TURN_PRIOR = 10.0
"""The least precision of the normal prior, centred on zero, on each weight that mixes two inputs."""
_TURN_PRIOR_AN_AXIS = 0.7
"""The precision that each input adds to the prior on the mixing weights.

With more inputs there are more such weights, so each is shrunk harder.
"""
_JITTER = 2e-4
_SAME_ROW = 3e-3


@dataclass(frozen=True)
class Gradients:
    """The gradients of a Gaussian process's log marginal likelihood.

    They are taken with respect to the points' coordinates, and to the logarithms of the signal variance and the
    noise variance.
    """

    points: np.ndarray
    signal: float
    noise: float


def likelihood_gradients(
    points: np.ndarray, target: np.ndarray, signal: float, noises: np.ndarray, kernel: str
) -> Gradients | None:
    """Return the gradients under the covariance `signal` exp(-d²) or exp(-d), or None if that is singular."""
    squares = np.einsum("ij,ij->i", points, points)
    exponent = np.maximum(points @ (-2 * points.T) + squares + squares[:, None], 0)
    np.fill_diagonal(exponent, 0)
    if kernel == "laplace":
        np.sqrt(exponent, out=exponent)
    similarity = signal * np.exp(-np.minimum(exponent, 30))
    covariance = similarity.copy()
    covariance[np.diag_indices_from(covariance)] += noises + _JITTER * signal
    factorise, invert = lapack.get_lapack_funcs(("potrf", "trtri"), (covariance,))
    lower, failed = factorise(covariance.T, lower=True, overwrite_a=True)
    if failed:
        return None
    root = invert(lower, lower=True, overwrite_c=True)[0]
    root[np.abs(root) < 1e-12] = 0  # Their products would be subnormal, and very slow.
    inverse = root.T @ root
    solved = inverse @ target
    surprise = solved @ solved.T - target.shape[1] * inverse
    pulls = surprise * similarity
    by_signal = float(pulls.sum()) / 2
    if kernel == "laplace":
        pulls /= 2 * np.where(exponent > _SAME_ROW, exponent, np.inf)
    by_points = 2 * (pulls @ points - pulls.sum(axis=1)[:, None] * points)
    return Gradients(by_points, by_signal, float(surprise.diagonal() @ noises) / 2)


class _Adam:
    """Gradient ascent by Adam on one array.

    `softness` adds a share of the mean squared gradient to each entry's own, so that entries with relatively
    small gradients move less.
    """

    def __init__(self, shape: tuple[int, ...], rate: float, softness: float) -> None:
        self.value, self._mean, self._square = np.zeros((3, *shape))
        self._rate, self._softness = rate, softness

    def climb(self, gradient: np.ndarray, step: int) -> None:
        self._mean += (1 - _MOMENTUM) * (gradient - self._mean)
        self._square += (1 - _SQUARE_MOMENTUM) * (gradient**2 - self._square)
        square = (self._square + self._softness * self._square.mean()) / (1 - _SQUARE_MOMENTUM**step)
        rate = self._rate * min(1, 2 * (1 - (step - 1) / STEPS))
        self.value += rate * self._mean / (1 - _MOMENTUM**step) / (np.sqrt(square) + 1e-8)


def _batch(inputs: np.ndarray, stretches: np.ndarray, size: int, near: bool, context: FitContext) -> np.ndarray:
    """Return the positions of a batch of rows: a random row's nearest neighbours if `near`, or else random
    rows.

    Random rows show the broad shape of the target, and neighbours show the detail.
    """
    if near and size < len(inputs):
        distances = np.square(inputs - inputs[context.rng.integers(len(inputs))]) @ np.square(stretches)
        return np.argpartition(distances, size)[:size]
    return context.rng.permutation(len(inputs))[:size]


def learned_distance(
    inputs: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    kernel: str,
    turns: bool,
    size: int,
    context: FitContext,
) -> tuple[np.ndarray, float]:
    """Learn a linear map of the inputs by maximising a Gaussian process's marginal likelihood.

    Return the map's matrix, after which the kernel has a gamma of 1, and the ratio of the signal variance to
    the noise variance. Each input gets a scale factor, and if `turns` is true the inputs are also mixed.
    `target` must be centred, and `size` is the number of rows in a batch.
    """
    principal = None
    if inputs.shape[1] > MOST_AXES:
        principal = spectrum((inputs[:4000] - inputs.mean(axis=0)).astype(float))[1][:, :MOST_AXES]
        inputs = inputs @ principal.astype(inputs.dtype)
    target = target[:, np.argsort(-target.var(axis=0), kind="stable")[:_MOST_OUTPUTS]]
    target = np.clip(target / (target.std() or 1), -6, 6).astype(np.float32)
    width, share = inputs.shape[1], min(1, size / len(inputs))
    start = (4 * float(inputs.var(axis=0, dtype=float).sum()) or 1) ** -0.5
    stretch, overall = _Adam((width,), _RATE, 0.05), _Adam((3,), _RATE, 0)
    turn = _Adam((width, width), _TURNING_RATE / width**0.5, 0.3)
    overall.value[2] = np.log(0.3)
    turn_prior = max(_TURN_PRIOR, _TURN_PRIOR_AN_AXIS * width)

    def stretches() -> np.ndarray:
        return (start * np.exp(stretch.value + overall.value[0])).astype(np.float32)

    for step in range(1, STEPS + 1):
        if context.out_of_time:
            break
        rows = _batch(inputs, stretches(), size, step % 2 == 1, context)
        stretched = inputs[rows] * stretches()
        stretched -= stretched.mean(axis=0)
        mixing = (np.eye(width) + turn.value).astype(np.float32)
        signal, noise = np.exp(overall.value[1:]).tolist()
        gradients = likelihood_gradients(
            stretched @ mixing, target[rows], signal, noise / weights[rows], kernel
        )
        if gradients is None:
            overall.value[2] += 0.7
            continue
        by_stretch = np.einsum("ij,ij->j", gradients.points @ mixing.T, stretched)
        stretch.climb(by_stretch - _STRETCH_PRIOR * share * stretch.value, step)
        overall.climb(np.array([by_stretch.sum(), gradients.signal, gradients.noise]), step)
        if turns:
            turn.climb(stretched.T @ gradients.points - turn_prior * share * turn.value, step)
    axes = stretches()[:, None] * (np.eye(width) + turn.value)
    return axes if principal is None else principal @ axes, float(np.exp(overall.value[1] - overall.value[2]))
