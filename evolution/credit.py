"""Adaptive operator selection: variation operators whose children improved the ensemble are drawn
more often."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import chain

import numpy as np

from evolution.trial import Trial

_PRIOR_CHILDREN = 6
"""The strength, in children, of the prior that an operator has the average gain and cost."""
_REFRESH_SHARE = 0.01
"""The operators' factors are worked out again once their children have grown by this share.

That takes a pass over all children, of which a search on many cores has tens of thousands.
"""


class Credit:
    """Tracks for each variation operator how much its children lowered the ensemble's loss, and what they cost.

    A child's weight in the ensemble would be a poor reward, since a mere copy with another seed takes half of
    its parent's weight.
    """

    def __init__(self) -> None:
        self._children: dict[str, list[Trial]] = defaultdict(list)
        self._count = self._count_at_refresh = 0
        self._factors: dict[str, float] = {}

    def add(self, operator: str, child: Trial) -> None:
        self._children[operator].append(child)
        self._count += 1

    def drawn(self, chances: Mapping[str, float], rng: np.random.Generator) -> str:
        """Draw an operator's name, with its odds in `chances` scaled by its gain per cost so far."""
        if self._count - self._count_at_refresh >= int(_REFRESH_SHARE * self._count):
            self._factors, self._count_at_refresh = self.factors(), self._count
        factors = self._factors
        shares = np.array([chance * factors.get(operator, 1) for operator, chance in chances.items()])
        return list(chances)[rng.choice(len(shares), p=shares / shares.sum())]

    def factors(self) -> dict[str, float]:
        """Return each operator's gain per cost, relative to the average. The result is empty until some child
        has gained.
        """
        if len(self._children) < 2:
            return {}
        counts = list(map(len, self._children.values()))
        stages, gains, costs = np.array(
            [(each.stages_done, each.result.gain, each.cost + 1e-3) for each in chain(*self._children.values())]
        ).T
        # A gain at a trial's first stages is mostly noise.
        earnings = np.sqrt(np.fmax(gains, 0)) * (stages == stages.max())
        if not earnings.any():
            return {}
        owners = np.repeat(np.arange(len(counts)), counts)
        earned, spent = (
            _PRIOR_CHILDREN + np.bincount(owners, each / each.mean()) for each in (earnings, costs)
        )
        return dict(zip(self._children, earned / spent, strict=True))
