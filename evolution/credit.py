"""Which ways of making a child have been paying."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from evolution.trial import Trial

_PRIOR_CHILDREN = 6
"""An operator counts as average until it has had about this many children."""


class Credit:
    """An operator earns the weight that its children now have in the ensemble, and is charged their cost."""

    def __init__(self) -> None:
        self._children: dict[str, list[Trial]] = defaultdict(list)
        self.weights: Mapping[Trial, float] = {}
        """These are the weights of the ensemble's members as they stand."""

    def add(self, operator: str, child: Trial) -> None:
        self._children[operator].append(child)

    def drawn(self, chances: Mapping[str, float], rng: np.random.Generator) -> str:
        shares = np.array([chance * self.factor(operator) for operator, chance in chances.items()])
        return list(chances)[rng.choice(len(shares), p=shares / shares.sum())]

    def factor(self, operator: str) -> float:
        """Return the operator's earnings per cost, over those of all operators."""
        everyone = [child for children in self._children.values() for child in children]
        if self.weights.keys().isdisjoint(everyone):
            return 1.0
        own = self._children.get(operator, [])
        earnings = {child: self.weights.get(child, 0.0) ** 0.5 for child in everyone}
        earned = sum(earnings[child] for child in own) / np.mean([earnings[child] for child in everyone])
        spent = sum(child.cost + 1e-3 for child in own) / np.mean([child.cost + 1e-3 for child in everyone])
        return float((_PRIOR_CHILDREN + earned) / (_PRIOR_CHILDREN + spent))
