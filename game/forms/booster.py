"""A LightGBM model, kept as the library's own text."""

from functools import cached_property
from typing import Any

import numpy as np

from game.forms.base import form
from game.forms.links import respond


@form("booster")
class Booster:
    text: np.ndarray
    """The bytes of the model's text."""
    link: str
    centre: np.ndarray
    spread: float

    @cached_property
    def _trees(self) -> Any:
        import lightgbm  # Slow to import, and not every model needs it.

        return lightgbm.Booster(model_str=self.text.tobytes().decode())

    def predict(self, values: np.ndarray) -> np.ndarray:
        scores = self._trees.predict(values, raw_score=True, num_threads=1).reshape(len(values), -1)
        return respond(self.centre + self.spread * scores, self.link)
