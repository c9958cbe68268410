"""A feed-forward network."""

import numpy as np

from game.fitted.base import form
from game.fitted.links import respond


def sigmoid(values: np.ndarray) -> np.ndarray:
    gate = np.tanh(values * 0.5)
    gate += 1
    gate *= 0.5
    return gate


def centred_phases(cycles: np.ndarray) -> np.ndarray:
    """Return each value's place within its cycle, from -0.5 to 0.5."""
    return cycles - np.floor(cycles) - 0.5


def wave(phases: np.ndarray) -> np.ndarray:
    """Return a smooth wave between -1 and 1 at these centred phases.

    It is made of two parabolas. That is within 0.06 of a sine, and far quicker to compute.
    """
    return phases * (8 - 16 * np.abs(phases))


@form("network")
class Network:
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    activation: str
    link: str
    centre: np.ndarray
    spread: float
    wave_columns: np.ndarray | None = None
    """For each wave, the input that it is a function of. The first layer reads the waves after the inputs."""
    frequencies: np.ndarray | None = None
    phases: np.ndarray | None = None

    def predict(self, values: np.ndarray, precision: type = np.float64) -> np.ndarray:
        """Return the network's predictions, computed in the given precision.

        Only training uses float32, because in it the rounding of a row's result depends on the row's position
        in the batch.
        """
        hidden: np.ndarray = values.astype(precision, copy=False)
        if self.wave_columns is not None:
            cycles = hidden[:, self.wave_columns] * self.frequencies + self.phases
            hidden = np.hstack([hidden, wave(centred_phases(cycles))])
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = hidden @ weights
            hidden += bias
            hidden *= hidden > 0 if self.activation == "relu" else sigmoid(hidden)
        scores = (hidden @ self.weights[-1] + self.biases[-1]).astype(float)
        return respond(self.centre + self.spread * scores, self.link)
