"""A LightGBM model, kept as the library's own text."""

import re
from functools import cached_property

import numpy as np

from game.fitted.base import form
from game.fitted.booster_text import BoostedTrees, read_trees
from game.fitted.links import respond
from game.program.operations import LARGE_BLOCK, fill, in_blocks, tree_sums

_END = "end of trees\n"
_TRAINING_FIGURES = re.compile(r"\n(?:tree_sizes|split_gain|leaf_weight|leaf_count|internal_\w+)=.*")
_LEAF_VALUES = re.compile(r"\nleaf_value=.*")
_EXCESS_DIGITS = re.compile(r"(?<=\.\d{8})\d+")
"""Matches the decimals after the eighth, which are cut from leaf values to make the model smaller."""


@form("booster")
class Booster:
    text: np.ndarray
    """The model in LightGBM's text format, as UTF-8 bytes."""
    link: str
    centre: np.ndarray
    spread: float

    @staticmethod
    def text_of(written: str) -> np.ndarray:
        """Return LightGBM's model text as bytes, without the training statistics that prediction does
        not need.
        """
        trees = written[: written.index(_END) + len(_END)]
        trees = _LEAF_VALUES.sub(lambda line: _EXCESS_DIGITS.sub("", line[0]), _TRAINING_FIGURES.sub("", trees))
        return np.frombuffer(trees.encode(), np.uint8)

    @property
    def written(self) -> str:
        return self.text.tobytes().decode()

    @cached_property
    def _boosted(self) -> BoostedTrees:
        return read_trees(self.written)

    def predict(self, values: np.ndarray) -> np.ndarray:
        trees, columns, fillings = self._boosted

        def sums(rows: np.ndarray) -> np.ndarray:
            return tree_sums(fill(rows[:, columns], fillings), trees)

        scores = in_blocks(sums, values, len(columns), LARGE_BLOCK)
        return respond(self.centre + self.spread * scores, self.link)
