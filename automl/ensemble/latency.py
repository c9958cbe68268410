"""A limit on the time that a prediction takes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from automl.execution.store import Store
from automl.execution.timing import Timer
from evolution.trial import Trial
from game.dataset import Dataset

_READING_US = (0.01, 0.05)
"""What it takes to read a number and a category from a frame."""
_TREES_PER_US = (25, 12, 40)
_ALIKE = 1.1
_AIM = 0.7
"""Of the limit. A timing is the best of a few, selection favours lucky ones, and a machine's speed varies."""


def quick_boosters(most_us: float) -> list[str]:
    """Left alone, a booster grows trees while they help, whatever they cost. These stop near the limit."""
    counts = [max(5, round(_AIM * most_us * trees)) for trees in _TREES_PER_US]
    return [
        f"GBM(rounds={count}, rate={np.clip(20 / count, 0.05, 0.4):.2g}, leaves={leaves})"
        for count, leaves in zip(counts, (20, 40, 6), strict=True)
        if count < 1500
    ]


@dataclass
class Latency:
    """The cost per row of trials, each of which is timed once on one fold model."""

    most_us: float
    data: Dataset
    store: Store
    timer: Timer
    _measured: dict[tuple[int, int], float] = field(default_factory=dict, init=False)

    @property
    def budget(self) -> float:
        """What is left for the members, once the row is read."""
        reading = np.dot(_READING_US, (self.data.shape.numbers, self.data.shape.categories))
        return _AIM * max(self.most_us - float(reading), self.most_us / 2)

    def of(self, trial: Trial, split: int) -> float:
        if (key := (trial.number, split)) not in self._measured:
            self._measured[key] = self.timer(self.store.get(*key), self.data.values, self.budget)
        return self._measured[key]

    def _alike(self, trial: Trial, splits: Sequence[int]) -> list[int]:
        """Only the first split's model is timed, and a booster that stopped later is larger and slower."""
        sizes = [self.store.path(trial.number, split).stat().st_size for split in splits]
        return [split for split, size in zip(splits, sizes, strict=True) if size <= _ALIKE * sizes[0]]

    def thinned(
        self, offered: Mapping[Trial, Sequence[int]], weights: Mapping[Trial, float]
    ) -> dict[Trial, list[int]]:
        """Return a split for each member, and more where they take away most variance for their cost."""
        parts = {trial: self._alike(trial, offered[trial]) for trial in weights}
        costs = {trial: self.of(trial, parts[trial][0]) for trial in weights}
        counts, left = dict.fromkeys(weights, 1), self.budget - sum(costs.values())

        def merit(trial: Trial) -> float:
            return weights[trial] ** 2 / (counts[trial] * (counts[trial] + 1) * (costs[trial] + 1e-3))

        while fitting := [each for each in weights if counts[each] < len(parts[each]) and costs[each] <= left]:
            counts[chosen := max(fitting, key=merit)] += 1
            left -= costs[chosen]
        # Members start at different folds, so that together they have learned from every row.
        firsts = {each: turn % (len(parts[each]) - counts[each] + 1) for turn, each in enumerate(weights)}
        return {trial: parts[trial][first : first + counts[trial]] for trial, first in firsts.items()}
