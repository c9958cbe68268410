"""Which ways of making a child have been paying."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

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
        factors = self.factors()
        shares = np.array([chance * factors.get(operator, 1) for operator, chance in chances.items()])
        return list(chances)[rng.choice(len(shares), p=shares / shares.sum())]

    def factors(self) -> dict[str, float]:
        """Return each operator's earnings per cost, over those of all operators; none, until one has earned."""
        if len(self._children) < 2:
            return {}
        counts = list(map(len, self._children.values()))
        stages, gains, costs = np.array(
            [(each.stages_done, each.result.gain, each.cost + 1e-3) for each in chain(*self._children.values())]
        ).T
        # A gain at a trial's first stages is mostly noise.
        if not (earnings := np.sqrt(np.fmax(gains, 0)) * (stages == stages.max())).any():
            return {}
        owners = np.repeat(np.arange(len(counts)), counts)
        earned, spent = (
            _PRIOR_CHILDREN + np.bincount(owners, each / each.mean()) for each in (earnings, costs)
        )
        return dict(zip(self._children, earned / spent, strict=True))
