"""What a trial will cost, and whether there is time for it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from automl.execution.tasks import Clock
from evolution.portfolio import core_cost
from evolution.schedule import Schedule
from evolution.trial import Costs, Pruner, Trial
from game.shape import Shape
from game.template import Template
from game.templates.concrete import modelled_cost

_TRIAL_SHARE = 0.12
"""The share of all the cores' time that one searched trial may be expected to take."""
_GROWTH = 1.5
"""A child may cost so many times its parent, whatever the cap."""
_CHEAP_SHARE = 0.05
"""A trial is cheap under this share of what one may take."""
_SCREENING_SHARE, _LATE_SHARE = 0.3, 0.06
_SURELY_SCREENING = 0.2
"""For this share of the time, no dear trial is finished before the other kinds of learner have had a look."""
_PRESSING_SHARE = 0.4
"""A trial that needs this share of the time left can wait no longer."""
_DEAR_SHARE = 0.2
"""A trial that needs this share of the time left gets no benefit of the doubt."""


def _leaves(template: Template) -> list[str]:
    return [part.name for part in template.walk() if not part.children]


class Budget(Costs):
    """With no `end`, costs are modelled and never measured, so that no choice reads the clock.

    If `capped`, a searched trial may cost only so much.
    """

    def __init__(
        self,
        shape: Shape,
        schedule: Schedule,
        cores: int,
        clock: Clock,
        end: float,
        capped: bool,
        core_seconds: float,
    ) -> None:
        self._clock = clock
        self._capped = capped
        self.shape = shape
        self._schedule = schedule
        self._cores = min(cores, len(schedule.folds))
        self.end = end
        self._all_cores, self._reserved = cores, 0.0
        self.core_seconds = core_seconds
        """These are the seconds of all cores together that the run is expected to have."""
        self.timed = end < math.inf
        self._cap = (
            _TRIAL_SHARE * self.left * cores if self.timed else core_cost(shape) / 2 * len(schedule.folds)
        )
        self._seconds = self.left
        self._log_ratios: dict[str, float] = {}

    @property
    def left(self) -> float:
        """The seconds that are left for trials."""
        return self.end - self._clock() - self._reserved

    @property
    def is_late(self) -> bool:
        """Whether what is left would do only for trials too cheap to add anything."""
        return self.left < _LATE_SHARE * self._seconds

    def reserve(self, seconds_needed: Callable[[int, float], float]) -> None:
        """Keep time from trials, for work that says what it needs of these cores and this run's seconds."""
        self._reserved = seconds_needed(self._all_cores, self._seconds) if self.timed else 0.0

    def _modelled(self, template: Template, split: int) -> float:
        return modelled_cost(template, replace(self.shape, rows=self._schedule.training_size(split)))

    def _ratio(self, template: Template) -> float:
        """Return measured over modelled seconds, for this template's leaves on this table and machine."""
        logs = [self._log_ratios.get(name, 0.0) for name in _leaves(template)]
        return math.exp(sum(logs) / len(logs))

    def fold_cost(self, template: Template, parent: Trial | None = None) -> float:
        """Return the seconds of one fold. What a parent with the same learners has taken is the best guide."""
        ratio, fold = self._ratio(template), self._schedule.folds[0]
        if parent and parent.cost and _leaves(parent.template) == _leaves(template):
            ratio = parent.cost / self._modelled(parent.template, fold)
        return ratio * self._modelled(template, fold)

    def share_of(self, trial: Trial | None) -> float:
        return trial.cost * len(self._schedule.folds) / self.core_seconds if trial else 0.0

    def is_pressing(self, trial: Trial) -> bool:
        """Return whether a trial needs so much of the time left that it can wait no longer."""
        return self._share_to_finish(trial) >= _PRESSING_SHARE

    def share_of_run(self, trial: Trial, split: int, seconds: float) -> float:
        """Return the share of the run that one of a trial's fits has taken."""
        return (seconds if self.timed else self._modelled(trial.template, split)) / self.core_seconds

    def observe(self, trial: Trial, split: int, seconds: float) -> None:
        if not self.timed:
            return
        ratio = seconds / self._modelled(trial.template, split)
        measured = ratio * self._modelled(trial.template, self._schedule.folds[0])
        trial.cost = measured if split <= self._schedule.samples else (trial.cost + measured) / 2
        if split <= self._schedule.samples and not trial.template.children:
            known = self._log_ratios.get(trial.template.name, 0.0)
            self._log_ratios[trial.template.name] = known + 0.4 * (math.log(ratio + 1e-3) - known)

    def _wall_seconds(self, fold_cost: float, first_split: int) -> float:
        """Return the seconds from this split to the end of the race."""
        samples = sum(self._share_of_fold(split) for split in range(first_split, self._schedule.samples))
        folds = len(self._schedule.splits) - max(first_split, self._schedule.samples)
        return fold_cost * (samples + math.ceil(folds / self._cores))

    def _share_of_fold(self, split: int) -> float:
        return min(
            1, self._schedule.training_size(split) / self._schedule.training_size(self._schedule.samples)
        )

    def affords_start(
        self, template: Template, pruner: Pruner, has_model: bool, parent: Trial | None = None
    ) -> bool:
        cost, capped = self.fold_cost(template, parent), self._capped and has_model and pruner.is_capped
        if (
            capped
            and cost * len(self._schedule.folds) > self._cap
            and not (parent and cost < _GROWTH * parent.cost)
        ):
            return False
        # With a holdout, a model of a subsample can join the ensemble; and a first model is needed anyway.
        if len(self._schedule.folds) == 1 or not has_model:
            return 1.5 * cost * self._share_of_fold(0) < self.left
        return self._wall_seconds(cost, 0) + cost < self.left

    def affords_split(self, trial: Trial, split: int) -> bool:
        """Iterative learners can be cut a little short, so a near miss is worth the try."""
        if split <= self._schedule.samples:
            return 0.7 * trial.cost * self._share_of_fold(split) < self.left
        return 0.7 * self._wall_seconds(trial.cost, split) < self.left

    def _share_to_finish(self, trial: Trial) -> float:
        split = self._schedule.new_splits(trial.next_stage)[0]
        return self._wall_seconds(trial.cost, split) / max(self.left, 1e-9)

    def affords_waiting(self, waiting: Iterable[Trial]) -> bool:
        in_time = self.left > (1 - _SCREENING_SHARE) * self._seconds
        is_early = self.left > (1 - _SURELY_SCREENING) * self._seconds
        return is_early or (in_time and not any(map(self.is_pressing, waiting)))

    def lenience(self, trial: Trial) -> float:
        return max(0.0, 1 - self._share_to_finish(trial) / _DEAR_SHARE) if len(self._schedule.folds) > 1 else 1

    def is_screened(self, trial: Trial) -> bool:
        return self.timed and trial.stages_done - self._schedule.samples in (0, 1)

    def is_cheap(self, trial: Trial) -> bool:
        return trial.cost * len(self._schedule.folds) < _CHEAP_SHARE * self._cap

    def allowance(self, trial: Trial, split: int, is_optional: bool) -> float:
        """Return a fit's seconds: generous, but leaving time for the trial's other folds."""
        folds_left = len(self._schedule.splits) - max(split, self._schedule.samples)
        first_is_alone = split <= self._schedule.samples and is_optional
        rounds = (
            1 + math.ceil((folds_left - 1) / self._cores)
            if first_is_alone
            else math.ceil(folds_left / self._cores)
        )
        fair = (self.left + self._reserved / 2) / rounds
        if not (is_optional and self.timed):
            return fair
        return min(fair, max(4 * trial.cost, 1.0, 2 * self._cap / len(self._schedule.folds)))
