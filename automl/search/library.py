"""The predictions of the trials that may yet join the ensemble, and the ensemble as it stands."""

from collections import defaultdict

import numpy as np

from automl.search.latency import Latency
from automl.search.store import Store
from automl.search.work import Outcome
from automl.validation.selection import MOST_BYTES, Judge, Selection, blend
from evolution.racing import Gain, blend_gain
from evolution.schedule import Schedule
from evolution.trial import Trial
from game.dataset import Dataset
from game.metrics import Metric

_MOST_CANDIDATES = 48
_MOST_UNFINISHED = 4
_EARLIEST = 12
_QUICK = Selection(size=12, bags=1, inclusion=1)


class Library:
    """Candidates have predicted every judged row. A few good trials that have not are kept as a reserve."""

    def __init__(
        self, data: Dataset, schedule: Schedule, metric: Metric, store: Store, latency: Latency | None = None
    ) -> None:
        self.schedule = schedule
        self.latency = latency
        self._store = store
        stage_rows = map(schedule.judged_rows, schedule.stages)
        self.judges = list(map(Judge.on(data, metric).of, stage_rows))
        self._outcomes: dict[Trial, dict[int, Outcome]] = defaultdict(dict)
        self.candidates: list[Trial] = []
        self.reserve: list[Trial] = []
        self.loss = float("nan")
        self.earliest: list[np.ndarray] = []
        """The predictions of the first candidates, which outlast their eviction."""
        self._references: dict[int, np.ndarray] = {}

    def record(self, trial: Trial, split: int, outcome: Outcome) -> None:
        self._outcomes[trial][split] = outcome
        if 0 < split <= self.schedule.samples:
            self._store.drop(trial.number, split - 1)

    def outcomes(self, trial: Trial) -> dict[int, Outcome]:
        """Empty once it is evicted."""
        return self._outcomes.get(trial, {})

    def restore(self, trial: Trial, outcomes: dict[int, Outcome]) -> None:
        """Take a trial from a journal, if its fold models are still there."""
        if outcomes and all(
            self._store.path(trial.number, split).exists() for split in self.last_splits(trial)
        ):
            self._outcomes[trial] = outcomes
            self.admit(trial, promising=True)

    def has_stage(self, trial: Trial, stage: int) -> bool:
        return all(split in self._outcomes[trial] for split in self.schedule.stages[stage])

    def predictions(self, trial: Trial, splits: range) -> np.ndarray:
        return np.concatenate([self._outcomes[trial][split].predictions for split in splits])

    def last_splits(self, trial: Trial) -> range:
        return self.schedule.stages[len(trial.stage_losses) - 1]

    def size(self, trial: Trial, splits: range) -> int:
        return sum(self._outcomes[trial][split].size for split in splits)

    def excess(self, trial: Trial) -> str:
        """The limit that keeps it out of any ensemble, if there is one."""
        splits = self.last_splits(trial)
        if self.size(trial, splits) * len(self.schedule.folds) / len(splits) > MOST_BYTES:
            return "too large for the model file"
        if self.latency and (row_us := self.latency.of(trial, splits[0])) > self.latency.budget:
            return f"too slow, at {row_us:.3g} microseconds a row"
        return ""

    def close_stage(self, trial: Trial) -> None:
        stage = trial.next_stage
        judge, predictions = self.judges[stage], self.predictions(trial, self.schedule.stages[stage])
        loss, guide_loss = judge.loss(predictions), judge.guide_loss(predictions)
        trial.loss, trial.first_loss = loss, trial.first_loss if trial.stage_losses else loss
        trial.stage_losses += [np.nan] * (stage - len(trial.stage_losses))
        trial.stage_losses.append(guide_loss if np.isfinite(guide_loss) else 1e300)

    def gain(self, trial: Trial) -> Gain | None:
        """What the trial adds to the ensemble's members as they were at the same stage, if there are any."""
        stage = len(trial.stage_losses) - 1
        judge, splits = self.judges[stage], self.schedule.stages[stage]
        if stage not in self._references:
            members = [each for each in self.candidates if each.weight and self.has_stage(each, stage)]
            if not members:
                return None
            columns = [judge.deciding(self.predictions(member, splits)) for member in members]
            self._references[stage] = np.average(columns, axis=0, weights=[each.weight for each in members])
        newcomer = judge.deciding(self.predictions(trial, splits))
        return blend_gain(judge.metric.guide, judge.target, judge.weights, self._references[stage], newcomer)

    def admit(self, trial: Trial, promising: bool) -> None:
        """Take a trial whose race is over."""
        finished = len(trial.stage_losses) == len(self.schedule.stages)
        if trial.stage_losses and promising and (finished or len(self.schedule.folds) == 1):
            self.candidates.append(trial)
            if len(self.earliest) < _EARLIEST:
                self.earliest.append(self.predictions(trial, self.last_splits(trial)))
            self._update([each for each in self.candidates if each.weight or each is trial])
            if len(self.candidates) > _MOST_CANDIDATES:
                spare = [each for each in self.candidates if not each.weight]
                self._evict(max(spare, key=lambda each: each.stage_losses[-1]), self.candidates)
        elif trial.stage_losses and promising:
            self.reserve.append(trial)
            if len(self.reserve) > _MOST_UNFINISHED:
                self._evict(max(self.reserve, key=self.first_fold_loss), self.reserve)
        else:
            self._evict(trial, [trial])

    def first_fold_stage(self, trial: Trial) -> int:
        return min(len(trial.stage_losses) - 1, self.schedule.samples)

    def first_fold_loss(self, trial: Trial) -> float:
        return trial.stage_losses[self.first_fold_stage(trial)]

    def _evict(self, trial: Trial, shelf: list[Trial]) -> None:
        shelf.remove(trial)
        for split in self._outcomes.pop(trial, {}):
            self._store.drop(trial.number, split)

    def _update(self, trials: list[Trial]) -> None:
        library = [self.predictions(trial, self.last_splits(trial)) for trial in trials]
        weights = self.judges[-1].guided_weights(library, _QUICK, 0, lambda: False)
        if all(trial.weight == weight for trial, weight in zip(trials, weights, strict=True)):
            return
        for trial, weight in zip(trials, weights, strict=True):
            trial.weight = float(weight)
        self.loss = self.judges[-1].loss(blend(library, weights))
        self._references.clear()
