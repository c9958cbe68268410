"""The mean of several boosters, scored as one where the rows are so few that each call's set-up is the cost."""

from functools import cached_property

import numpy as np

from game.forms.booster import Booster
from game.forms.booster_text import read_trees
from game.forms.composite import Average
from game.forms.leaf_masks import LeafMasks
from game.forms.links import respond

_FEW_ROWS = 4


class JoinedBoosters:
    def __init__(self, mean: Average, boosters: list[Booster]) -> None:
        self._mean, self._boosters = mean, boosters
        self._centres = np.array([np.reshape(each.centre, (1, -1)) for each in boosters])
        self._spreads = np.array([each.spread for each in boosters])[:, None, None]

    @staticmethod
    def of(mean: Average) -> "JoinedBoosters | None":
        boosters = [each for each in mean.members if isinstance(each, Booster)]
        kinds = {(each.link, np.shape(each.centre)) for each in boosters}
        return JoinedBoosters(mean, boosters) if len(boosters) == len(mean.members) > 1 == len(kinds) else None

    @cached_property
    def _joined(self) -> tuple[LeafMasks, np.ndarray] | None:
        """All the trees, and the round at which each booster's begin."""
        if not all(each.has_small_trees for each in self._boosters):
            return None
        trees = read_trees("".join(each.written for each in self._boosters))
        rounds = np.array([each.written.count("\nnum_leaves=") for each in self._boosters]) // trees.outputs
        return LeafMasks(trees), np.cumsum(rounds) - rounds

    def predict(self, values: np.ndarray) -> np.ndarray:
        if len(values) > _FEW_ROWS or not self._joined:
            return self._mean.predict(values)
        masks, firsts = self._joined
        scores = self._centres + self._spreads * np.add.reduceat(masks.by_round(values), firsts).swapaxes(1, 2)
        each = respond(scores.reshape(-1, scores.shape[2]), self._boosters[0].link)
        return (self._mean.weights @ each.reshape(len(firsts), -1)).reshape(len(values), -1)
