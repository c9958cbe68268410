"""A LightGBM model, kept as the library's own text."""

import re
from functools import cached_property
from typing import Any

import numpy as np

from game.forms.base import form
from game.forms.links import respond

_END = "end of trees\n"
_TRAINING_FIGURES = re.compile(r"\n(?:tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*")
_LEAF_VALUES, _SPARE_DIGITS = re.compile(r"\nleaf_value=.*"), re.compile(r"(?<=\.\d{8})\d+")
"""Scores are of order one, so eight decimals are plenty."""


@form("booster")
class Booster:
    text: np.ndarray
    """The bytes of the model's text."""
    link: str
    centre: np.ndarray
    spread: float

    @staticmethod
    def text_of(written: str) -> np.ndarray:
        """Without the figures of training, which are half of the text and which LightGBM can do without."""
        trees = written[: written.index(_END) + len(_END)]
        trees = _LEAF_VALUES.sub(lambda line: _SPARE_DIGITS.sub("", line[0]), _TRAINING_FIGURES.sub("", trees))
        return np.frombuffer(trees.encode(), np.uint8)

    @cached_property
    def _trees(self) -> Any:
        import lightgbm  # Slow to import, and not every model needs it.

        return lightgbm.Booster(model_str=self.text.tobytes().decode())

    def predict(self, values: np.ndarray) -> np.ndarray:
        scores = self._trees.predict(values, raw_score=True, num_threads=1).reshape(len(values), -1)
        return respond(self.centre + self.spread * scores, self.link)
