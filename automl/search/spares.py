"""With a holdout, a member is one model that has missed some rows. Late in a run, it gets more.

They are fitted on spare folds, which judge nothing, and the member is the mean of them all.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from automl.search.budget import Budget
from automl.search.library import Library
from automl.search.refitting import ran_its_course
from automl.search.work import Outcome, Unit
from automl.validation.selection import MOST_BYTES
from evolution.trial import Trial

_MARGIN = 1.25


class Spares:
    def __init__(self, splits: range, library: Library, budget: Budget) -> None:
        self.splits = splits
        self._library = library
        self._budget = budget
        self._started: dict[Trial, int] = defaultdict(int)

    def next_unit(self) -> Unit | None:
        left, stages = self._budget.left, len(self._library.schedule.stages)
        members = [
            trial
            for trial in self._library.candidates
            if trial.weight
            and len(trial.stage_losses) == stages
            and self._started[trial] < len(self.splits)
            and _MARGIN * trial.cost < left
        ]
        if not members:
            return None
        trial = max(members, key=self._worth)
        self._started[trial] += 1
        return Unit(trial.number, self.splits[self._started[trial] - 1], trial.template, left)

    def _worth(self, trial: Trial) -> float:
        """The variance of a mean of n falls by 1 / n(n + 1) with one more."""
        models = 1 + self._started[trial]
        return trial.weight / (models * (models + 1)) / (trial.cost + 0.01) ** 0.5

    def take(self, trial: Trial, unit: Unit, outcome: Outcome) -> None:
        if ran_its_course(unit, outcome) and trial in self._library.candidates:
            self._library.record(trial, unit.split, outcome)

    def joined(self, parts: Mapping[Trial, range]) -> dict[Trial, Sequence[int]]:
        """The members' splits with their spare ones, as far as the model file has room."""
        size = sum(self._library.size(trial, splits) for trial, splits in parts.items())
        spare = self.splits[: max(0, MOST_BYTES // (size or 1) - 1)]
        return {
            trial: [*splits, *(split for split in spare if split in self._library.outcomes(trial))]
            for trial, splits in parts.items()
        }
