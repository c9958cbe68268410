"""What a forward check found: how a model does on rows later than those that it learned from."""

import numpy as np

from automl.model.held_out import HeldOut
from game.forms.base import form


@form("forward")
class Forward:
    column: str
    """The date column that orders the rows."""
    place: int
    """The encoded column that holds its time."""
    latest: float
    loss: float
    error: float
    held_out: HeldOut

    def later(self, values: np.ndarray) -> np.ndarray:
        """For each row, whether it is later than all training rows."""
        return values[:, self.place] > self.latest
