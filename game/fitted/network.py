"""A feed-forward network."""

import numpy as np

from game.fitted.base import form
from game.fitted.links import respond


def sigmoid(values: np.ndarray) -> np.ndarray:
    gate = np.tanh(values * 0.5)
    gate += 1
    gate *= 0.5
    return gate


@form("network")
class Network:
    weights: tuple[np.ndarray, ...]
    biases: tuple[np.ndarray, ...]
    activation: str
    link: str
    centre: np.ndarray
    spread: float

    def predict(self, values: np.ndarray, precision: type = np.float64) -> np.ndarray:
        """Return the network's predictions, computed in the given precision.

        Only training uses float32, because in it the rounding of a row's result depends on the row's position
        in the batch.
        """
        hidden: np.ndarray = values.astype(precision, copy=False)
        for weights, bias in zip(self.weights[:-1], self.biases[:-1], strict=True):
            hidden = hidden @ weights
            hidden += bias
            hidden *= hidden > 0 if self.activation == "relu" else sigmoid(hidden)
        scores = (hidden @ self.weights[-1] + self.biases[-1]).astype(float)
        return respond(self.centre + self.spread * scores, self.link)
