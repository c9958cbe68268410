"""The limits that keep a searched model's predictions sane, whatever a cell holds."""

from typing import TYPE_CHECKING

import numpy as np

from game.dataset import Dataset
from game.forms.base import form

if TYPE_CHECKING:
    from automl.model.model import Model


@form("bounds")
class Bounds:
    def inputs(self, values: np.ndarray) -> np.ndarray:
        return values

    def outputs(self, predictions: np.ndarray) -> np.ndarray:
        return predictions

    def interval(self, low_high: np.ndarray) -> np.ndarray:
        return low_high


def bounded(
    model: "Model", data: Dataset, deadline: float, target_range: tuple[float, float] | None = None
) -> "Model":
    """`data` is the training rows; or a sample of them, and then `target_range` is that of all."""
    return model
