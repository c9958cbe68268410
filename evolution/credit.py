"""Which ways of making a child have been paying."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from evolution.trial import Trial

_PRIOR_CHILDREN = 6
"""An operator counts as average until it has had about this many children."""


class Credit:
    """An operator earns the loss that its children took from the ensemble's, and is charged their cost.

    Their weight would not do, since a twin under another seed takes half of its parent's.
    """

    def __init__(self) -> None:
        self._children: dict[str, list[Trial]] = defaultdict(list)

    def add(self, operator: str, child: Trial) -> None:
        self._children[operator].append(child)

    def drawn(self, chances: Mapping[str, float], rng: np.random.Generator) -> str:
        shares = np.array([chance * self.factor(operator) for operator, chance in chances.items()])
        return list(chances)[rng.choice(len(shares), p=shares / shares.sum())]

    def factor(self, operator: str) -> float:
        """Return the operator's earnings per cost, over those of all operators."""
        everyone = [child for children in self._children.values() for child in children]
        # A gain on the first rows of a race is mostly luck.
        furthest = max((child.stages_done for child in everyone), default=0)
        earnings = {
            child: child.result.gain**0.5 if child.stages_done == furthest and child.result.gain > 0 else 0.0
            for child in everyone
        }
        if not any(earnings.values()):
            return 1.0
        own = self._children.get(operator, [])
        earned = sum(earnings[child] for child in own) / np.mean([earnings[child] for child in everyone])
        spent = sum(child.cost + 1e-3 for child in own) / np.mean([child.cost + 1e-3 for child in everyone])
        return float((_PRIOR_CHILDREN + earned) / (_PRIOR_CHILDREN + spent))
