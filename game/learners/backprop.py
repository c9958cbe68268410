"""Training a network in float32: backpropagation, AdamW or Muon, and an average of the weights."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from game.fitted.network import centred_phases, sigmoid, wave

_MOMENTUM, _SQUARE_MOMENTUM = 0.9, 0.99
_MASK_POOL = 1 << 17
_QUINTIC = (3.4445, -4.775, 2.0315)
"""The coefficients of the Newton-Schulz polynomial, for the first, third and fifth power."""
_QUINTIC_ROUNDS = 4
_MUON_SIZE = 0.2
"""The typical change of a weight in one Muon step, in learning rates. It is about the same as Adam's."""
_WAVE_RATE = 0.5
"""The learning rate of the waves' frequencies and phases, as a multiple of that of the weights."""


@dataclass(frozen=True)
class Waves:
    """A periodic embedding of some inputs (Gorishniy, Rubachev and Babenko, 2022).

    Each wave is a further input, which is a periodic function of one column with a learned frequency and phase.
    """

    columns: np.ndarray
    """The column of each wave."""
    frequency: float
    """The standard deviation of the first frequencies, in cycles for each unit of a column."""


class Layers:
    """The weights, biases, input gains and waves of a network.

    They are views of one flat array, so that an optimiser can update all of them in a few vectorised
    operations.
    """

    def __init__(self, sizes: Sequence[int], precision: type = np.float32, waves: int = 0) -> None:
        shapes = [(sizes[0],), *pairwise(sizes), *((size,) for size in sizes[1:]), (2, waves)]
        ends = np.cumsum([np.prod(shape) for shape in shapes])
        self.flat: np.ndarray = np.zeros(ends[-1], dtype=precision)
        views = [
            part.reshape(shape) for part, shape in zip(np.split(self.flat, ends[:-1]), shapes, strict=True)
        ]
        self.gains, self.weights, self.biases = views[0], views[1 : len(sizes)], views[len(sizes) : -1]
        self.waves = views[-1]
        """A row of the waves' frequencies, and a row of their phases."""
        self.all_weights = self.flat[sizes[0] : ends[len(sizes) - 1]]

    def folded(self) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
        """Return copies of the weights and biases, with each input's gain taken into the first layer."""
        weights = (self.weights[0] * self.gains[:, None], *map(np.copy, self.weights[1:]))
        return weights, tuple(map(np.copy, self.biases))


class Trainer:
    """Trains a feed-forward network on mini-batches, and keeps a moving average of its weights.

    Each input is multiplied by a learned gain. The gains have a higher learning rate, so useless columns are
    muted early. `sizes` starts with the number of inputs, without the `waves`.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: str,
        dropout: float,
        rng: np.random.Generator,
        precision: type = np.float32,
        waves: Waves | None = None,
    ) -> None:
        self.wave_columns = waves.columns if waves else np.arange(0)
        count = len(self.wave_columns)
        sizes = [sizes[0] + count, *sizes[1:]]
        self.layers, self.gradient, self.average = (Layers(sizes, precision, count) for _ in range(3))
        if waves:
            self.layers.waves[:] = rng.normal(0, waves.frequency, count), rng.random(count)
        self.layers.gains[:] = 1
        for weights, bias in zip(self.layers.weights[:-1], self.layers.biases[:-1], strict=True):
            weights[:] = rng.normal(0, len(weights) ** -0.5, weights.shape)
            bias[:] = rng.normal(0, 0.3, len(bias))
        self._means, self._moves = (Layers(sizes, precision, count) for _ in range(2))
        self._mean, self._square = self._means.flat, np.zeros_like(self.layers.flat)
        self._relu = activation == "relu"
        self._rng = rng
        self._keep = 1 - dropout
        self._masks: np.ndarray = np.empty(0, dtype=precision)
        self._sizes = sizes
        self._limits: tuple[Layers, ...] = ()
        self.steps = 0

    def keep_directions(self, directions: np.ndarray) -> None:
        """Make the scores monotone in the inputs, under a rising activation and with no waves.

        Each unit rises, falls or ignores the directed inputs, and each weight is held to the sign that fits.
        """
        low, high = (Layers(self._sizes, self.layers.flat.dtype.type) for _ in range(2))
        self._limits = (low, high)
        low.flat[:], high.flat[:] = -np.inf, np.inf
        low.gains[directions != 0] = 0
        hidden = [np.resize([1, -1, 1, -1, 0], size) for size in self._sizes[1:-1]]
        for depth, (own, following) in enumerate(pairwise([directions, *hidden, np.ones(self._sizes[-1])])):
            signs, is_directed = np.outer(own, following), (own != 0)[:, None]
            low.weights[depth][is_directed & (signs >= 0)] = high.weights[depth][is_directed & (signs <= 0)] = 0
            np.copyto(
                self.layers.weights[depth], signs * np.abs(self.layers.weights[depth]) / 2, where=is_directed
            )

    def _mask(self, like: np.ndarray) -> np.ndarray:
        """Return a dropout mask.

        It is a random slice of a pool of masks, since drawing a new one would cost more than computing the
        layer.
        """
        if len(self._masks) < 2 * like.size:
            kept = self._rng.random(2 * like.size + _MASK_POOL, dtype=np.float32) < self._keep
            self._masks = (kept / self._keep).astype(like.dtype)
        first = self._rng.integers(len(self._masks) - like.size)
        return self._masks[first : first + like.size].reshape(like.shape)

    def forward(self, inputs: np.ndarray) -> np.ndarray:
        layers = self.layers
        if len(self.wave_columns):
            self._waved = inputs[:, self.wave_columns]
            self._phases = centred_phases(self._waved * layers.waves[0] + layers.waves[1])
            inputs = np.hstack([inputs, wave(self._phases)])
        self._seen, self._derivatives = [inputs], []
        for weights, bias in zip(
            [layers.weights[0] * layers.gains[:, None], *layers.weights[1:-1]], layers.biases[:-1], strict=True
        ):
            hidden = self._seen[-1] @ weights
            hidden += bias
            gate = (hidden > 0).astype(hidden.dtype) if self._relu else sigmoid(hidden)
            closed = None if self._relu else 1 - gate
            if self._keep < 1:
                gate *= self._mask(gate)
            hidden *= gate
            if closed is not None:
                closed *= hidden
                gate += closed
            self._seen.append(hidden)
            self._derivatives.append(gate)
        return self._seen[-1] @ layers.weights[-1] + layers.biases[-1]

    def backward(self, error: np.ndarray) -> None:
        """Fill `gradient` from the loss's derivative at the scores of the last `forward`."""
        layers, gradient = self.layers, self.gradient
        ones = np.ones(len(error), dtype=error.dtype)
        for depth in range(len(layers.weights) - 1, -1, -1):
            np.dot(self._seen[depth].T, error, out=gradient.weights[depth])
            np.dot(ones, error, out=gradient.biases[depth])
            if depth:
                error = np.dot(error, layers.weights[depth].T)
                error *= self._derivatives[depth - 1]
        if count := len(self.wave_columns):
            by_phase = np.dot(error, (layers.weights[0][-count:] * layers.gains[-count:, None]).T)
            by_phase *= 8 - 32 * np.abs(self._phases)  # The slope of `wave`.
            gradient.waves[:] = ones @ (by_phase * self._waved), ones @ by_phase
        np.einsum("ij,ij->i", gradient.weights[0], layers.weights[0], out=gradient.gains)
        gradient.weights[0] *= layers.gains[:, None]

    def step(self, rate: float, decay: float, gain_rate: float, muon: bool = False) -> None:
        """Update the weights from `gradient` by AdamW or Muon, and every fourth step update their average."""
        self.steps += 1
        gradient, scratch = self.gradient.flat, self._moves.flat
        # The moments are kept as discounted sums; their scale is in `size`.
        self._mean *= _MOMENTUM
        self._mean += gradient
        self._square *= _SQUARE_MOMENTUM
        self._square += np.square(gradient, out=scratch)
        np.sqrt(self._square, out=scratch)
        scratch += 1e-7
        np.divide(self._mean, scratch, out=scratch)
        size = (1 - _MOMENTUM) / (1 - _MOMENTUM**self.steps)
        size *= ((1 - _SQUARE_MOMENTUM**self.steps) / (1 - _SQUARE_MOMENTUM)) ** 0.5
        scratch *= rate * size
        scratch[: len(self.layers.gains)] *= gain_rate
        self._moves.waves *= _WAVE_RATE
        if muon:
            self._orthogonalise_moves(rate)
        self.layers.flat -= scratch
        if self._limits:
            low, high = self._limits
            np.clip(self.layers.flat, low.flat, high.flat, out=self.layers.flat)
        if self.steps % 4 == 1:
            self.layers.all_weights *= max(0.0, 1 - 4 * rate * decay)
            np.subtract(self.layers.flat, self.average.flat, out=scratch)
            scratch *= min(1.0, 4 / (3 + self.steps / 6))
            self.average.flat += scratch
        if self.steps % 128 == 0:
            # What belongs to a dead unit decays into subnormal numbers, which are very slow.
            for array in (self._mean, self._square, self.layers.flat, self.average.flat):
                array[np.abs(array) < 1e-18] = 0

    def _orthogonalise_moves(self, rate: float) -> None:
        """Apply Muon (Jordan and others, 2024) to all weights but the last layer's."""
        for depth, move in enumerate(self._moves.weights[:-1]):
            ahead = self.gradient.weights[depth] + _MOMENTUM * self._means.weights[depth]
            np.multiply(orthogonalised(ahead), rate * _MUON_SIZE * max(move.shape) ** 0.5, out=move)


def orthogonalised(matrix: np.ndarray) -> np.ndarray:
    """Return the matrix with its singular values brought near one, by a Newton-Schulz iteration."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    linear, cubic, quintic = _QUINTIC
    matrix = matrix / (np.linalg.norm(matrix) + 1e-20)
    matrix[np.abs(matrix) < 1e-9] = 0  # Their products would be subnormal, and very slow.
    for _ in range(_QUINTIC_ROUNDS):
        gram = matrix @ matrix.T
        factor = quintic * (gram @ gram) + cubic * gram
        factor.flat[:: len(factor) + 1] += linear
        matrix = factor @ matrix
    return matrix
