"""The mean of several boosters, scored as one where the rows are so few that each call's set-up is the cost."""

from functools import cached_property
from typing import Any

import numpy as np

from game.fitted.base import parts_within
from game.fitted.booster import Booster
from game.fitted.booster_text import numbers_in, read_trees
from game.fitted.composite import Average, Piped
from game.fitted.computed import Applied, Computed, Constants, Featured
from game.fitted.leaf_masks import LeafMasks
from game.fitted.links import respond
from game.fitted.steps import Chain, Combined, Lookup, Picked, Rounded

FEW_ROWS = 4
_JOINABLE = (Booster, Piped, Chain, Combined, Lookup, Picked, Rounded, Featured, Computed, Applied, Constants)
"""Other steps hold encoders, which are better shared with other members."""


def _taken_apart(member: Any) -> tuple[Chain, Booster]:
    steps = []
    while isinstance(member, Piped | Featured):
        steps.append(member.step)
        member = member.model
    return Chain(tuple(steps)), member


class JoinedBoosters:
    """Boosters behind steps of their own read their columns from all the steps' outputs, side by side."""

    def __init__(self, mean: Average) -> None:
        self._mean = mean
        self._chains, self._boosters = zip(*map(_taken_apart, mean.members), strict=True)
        self._has_steps = any(chain.steps for chain in self._chains)
        self._centres = np.array([np.reshape(each.centre, (1, -1)) for each in self._boosters])
        self._spreads = np.array([each.spread for each in self._boosters])[:, None, None]

    @staticmethod
    def of(mean: Average) -> "JoinedBoosters | None":
        boosters = [each for _, each in map(_taken_apart, mean.members) if isinstance(each, Booster)]
        kinds = {(each.link, np.shape(each.centre)) for each in boosters}
        is_plain = all(isinstance(each, _JOINABLE) for each in parts_within(mean.members))
        return (
            JoinedBoosters(mean) if is_plain and len(boosters) == len(mean.members) > 1 == len(kinds) else None
        )

    @cached_property
    def _joined(self) -> tuple[LeafMasks, np.ndarray] | None:
        """Return all the trees, and the round at which each booster's begin."""
        if not all(each.has_small_trees for each in self._boosters):
            return None
        texts = [each.written for each in self._boosters]
        counts = np.array([text.count("\nnum_leaves=") for text in texts])
        widths = (numbers_in(joined := "".join(texts), "max_feature_idx") + 1) * self._has_steps
        trees = read_trees(joined, np.repeat(np.cumsum(widths) - widths, counts))
        return LeafMasks(trees), (np.cumsum(counts) - counts) // trees.outputs

    def predict(self, values: np.ndarray) -> np.ndarray:
        if len(values) > FEW_ROWS or not self._joined:
            return self._mean.predict(values)
        if self._has_steps:
            values = np.hstack([chain.transform(values) for chain in self._chains])
        masks, firsts = self._joined
        scores = self._centres + self._spreads * np.add.reduceat(masks.by_round(values), firsts).swapaxes(1, 2)
        each = respond(scores.reshape(-1, scores.shape[2]), self._boosters[0].link)
        return (self._mean.weights @ each.reshape(len(firsts), -1)).reshape(len(values), -1)
