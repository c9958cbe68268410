"""A LightGBM model, kept as the library's own text."""

import re
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from game.fitted.base import form
from game.fitted.booster_text import numbers_in, read_trees
from game.fitted.leaf_masks import MOST_LEAVES, LeafMasks
from game.fitted.links import respond

_END = "end of trees\n"
_TRAINING_FIGURES = re.compile(r"\n(?:tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*")
_LEAF_VALUES, _EXCESS_DIGITS = re.compile(r"\nleaf_value=.*"), re.compile(r"(?<=\.\d{8})\d+")
"""Scores are of order one, so eight decimals are plenty."""


@form("booster")
class Booster:
    text: np.ndarray
    """These are the bytes of the model's text."""
    link: str
    centre: np.ndarray
    spread: float

    @staticmethod
    def text_of(written: str) -> np.ndarray:
        """Return the model's text without the figures of training, which are half of it and not needed."""
        trees = written[: written.index(_END) + len(_END)]
        trees = _LEAF_VALUES.sub(lambda line: _EXCESS_DIGITS.sub("", line[0]), _TRAINING_FIGURES.sub("", trees))
        return np.frombuffer(trees.encode(), np.uint8)

    @property
    def written(self) -> str:
        return self.text.tobytes().decode()

    @property
    def has_small_trees(self) -> bool:
        return bool(numbers_in(self.written, "num_leaves").max() <= MOST_LEAVES)

    @cached_property
    def _scorer(self) -> Callable[[np.ndarray], Any]:
        if self.has_small_trees:
            return LeafMasks(read_trees(self.written)).scores
        import lightgbm  # Slow to import, and not every model needs it.

        return partial(lightgbm.Booster(model_str=self.written).predict, raw_score=True, num_threads=1)

    def predict(self, values: np.ndarray) -> np.ndarray:
        scores = self._scorer(values).reshape(len(values), -1)
        return respond(self.centre + self.spread * scores, self.link)
