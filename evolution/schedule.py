"""The stages of a trial: nested subsamples of the first fold, that fold, a few folds, and all of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.dataset import Dataset, without_values
from game.splitting import Split

_LEAST_EVENTS = 200
"""A subsample with fewer claims than this says too little of how a learner does on all rows."""


@dataclass(frozen=True)
class Ladder:
    """The sizes of the subsamples for successive halving.

    There are up to `steps` subsamples, each `growth` times the last, and none has under `smallest` rows.
    """

    steps: int = 12
    growth: int = 4
    smallest: int = 1500


@dataclass(frozen=True, eq=False)
class Schedule:
    """The train and validation splits of a search, grouped into the stages of successive halving."""

    splits: tuple[Split, ...]
    """Pairs of training and validation rows: first the subsamples of the first fold, and then the folds."""
    samples: int
    """How many of the splits are subsamples, which is also the index of the first full fold."""

    @staticmethod
    def over(folds: list[Split], data: Dataset, seed: int, ladder: Ladder) -> "Schedule":
        train, scored = folds[0]
        sizes = [len(train) // ladder.growth**step for step in range(ladder.steps, 0, -1)]
        smallest = max(ladder.smallest, 20 * data.classes)
        if data.rows_per_event > 1:
            smallest = max(smallest, round(_LEAST_EVENTS * data.rows_per_event))
        sizes = [size for size in sizes if size >= smallest]
        first = without_values(data).take(train)
        samples = [(train[first.subsample(size, np.random.default_rng(seed))], scored) for size in sizes]
        return Schedule((*samples, *folds), len(samples))

    @property
    def folds(self) -> range:
        return range(self.samples, len(self.splits))

    @cached_property
    def stages(self) -> list[range]:
        """Return each stage's splits, which include the folds of the earlier stages."""
        count = len(self.folds)
        sizes = sorted({1, count, *([round(0.35 * count)] if count >= 5 else [])})
        return [range(step, step + 1) for step in range(self.samples)] + [self.folds[:size] for size in sizes]

    def new_splits(self, stage: int) -> range:
        """Return the splits that a stage adds to those of the stage before it."""
        return range(self.stages[stage - 1].stop if stage else 0, self.stages[stage].stop)

    def scored_rows(self, splits: range) -> np.ndarray:
        return np.concatenate([self.splits[split][1] for split in splits])

    def training_size(self, split: int) -> int:
        return len(self.splits[split][0])
