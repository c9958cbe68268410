"""The held-out predictions and the fold models of the trials that may yet join the ensemble."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from automl.execution.fit_task import FitResult
from automl.execution.store import Store
from automl.validation.origins import RollingOrigins
from automl.validation.scorer import Scorer
from evolution.schedule import Schedule
from evolution.trial import Trial
from game.dataset import Dataset
from game.metrics import Metric


class Library:
    """The results of the trials' fits. `untouched` lists the rows that the feature search never sees."""

    def __init__(
        self,
        data: Dataset,
        schedule: Schedule,
        metric: Metric,
        store: Store,
        untouched: np.ndarray | None = None,
        origins: RollingOrigins | None = None,
    ) -> None:
        self.schedule = schedule
        self.store = store
        self.scorers = list(
            map(Scorer.on(data, metric, untouched, origins).of, map(schedule.scored_rows, schedule.stages))
        )
        """There is a scorer for the held-out rows of each stage."""
        self.fits: dict[Trial, dict[int, FitResult]] = defaultdict(dict)
        """Each trial's results by split, until it is dropped."""

    def record(self, trial: Trial, split: int, fit: FitResult) -> None:
        self.fits[trial][split] = fit
        if 0 < split <= self.schedule.samples:  # A larger sample's model replaces a smaller one's.
            self.store.drop(trial.number, split - 1)

    def restore(self, trial: Trial, fits: dict[int, FitResult]) -> None:
        """Load a trial's fits from a journal, without those whose model files are needed but missing."""
        replaced = min(self.schedule.samples, max(fits, default=0))
        self.fits[trial] = {
            split: fit
            for split, fit in fits.items()
            if split < replaced or self.store.path(trial.number, split).exists()
        }

    def drop(self, trial: Trial) -> None:
        for split in self.fits.pop(trial, {}):
            self.store.drop(trial.number, split)

    def has_stage(self, trial: Trial, stage: int) -> bool:
        return all(split in self.fits[trial] for split in self.schedule.stages[stage])

    def stages_kept(self, trial: Trial) -> int:
        """Return how many of a restored trial's stages still count: all, unless a model of the last is gone."""
        return trial.stages_done if trial.stages_done and self.has_stage(trial, trial.stages_done - 1) else 0

    def is_finished(self, trial: Trial) -> bool:
        return trial.stages_done == len(self.schedule.stages)

    def last_splits(self, trial: Trial) -> range:
        return self.schedule.stages[trial.stages_done - 1]

    def first_fold_stage(self, trial: Trial) -> int:
        """Return the stage of the first fold, or the trial's last if it did not get so far."""
        return min(trial.stages_done - 1, self.schedule.samples)

    def predictions(self, trial: Trial, splits: range) -> np.ndarray:
        return np.concatenate([self.fits[trial][split].predictions for split in splits])

    def size(self, trial: Trial, splits: Sequence[int]) -> int:
        return sum(self.fits[trial][split].size for split in splits)

    def close_stage(self, trial: Trial) -> None:
        """Score the stage whose last fit has just come in, and record its losses in the trial."""
        stage = trial.next_stage
        scorer, predictions = self.scorers[stage], self.predictions(trial, self.schedule.stages[stage])
        surrogate_loss = scorer.surrogate_loss(predictions)
        trial.close_stage(surrogate_loss if np.isfinite(surrogate_loss) else 1e300, scorer.loss(predictions))
