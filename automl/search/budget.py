"""What a trial will cost, and whether there is time for it."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

from automl.execution.tasks import Clock
from evolution.portfolio import core_cost
from evolution.schedule import Schedule
from evolution.trial import Pruner, Trial
from game.shape import Shape
from game.template import Template
from game.templates.concrete import modelled_cost

_TRIAL_SHARE = 0.12
"""The cap on a searched trial's expected cost, as a share of the time of all cores together."""
_FORECAST_SHARE = 0.35
_FORECAST_SECONDS = 2.0
"""A forecast's trial may cost this share, up to these seconds. In a short run, one global model is worth more
than many cheap rules.
"""
_GROWTH = 1.5
"""A trial evolved from a parent may cost this many times the parent, even above the cap on a trial's cost."""
_CHEAP_SHARE = 0.05
"""A trial is cheap if all its folds take less than this share of the cap on a trial's cost."""
_EXPENSIVE_SHARE = 0.4
"""A trial is expensive if finishing it takes this share of the time left."""
_SHORTEST_SURVEY = 0.2
"""The share of the time for the survey (the opening phase of cheap first fits) if an expensive trial waits."""
_LONGEST_SURVEY = 0.3
"""The share of the time for the survey (the opening phase of cheap first fits) if no expensive trial waits."""
_LATE_SHARE = 0.06
"""In this last share of the time, refits come before trials."""
_CORES_FOR_REFITS = 4
"""The refits of an ensemble's members keep about this many cores busy."""
_SLACK = 2.0
"""A trial has ample time if this many times its expected seconds are left."""


def _leaves(template: Template) -> list[str]:
    return [part.name for part in template.walk() if not part.children]


class Budget:
    """The time of one search, and the expected cost of its trials.

    A cost starts from the template's modelled seconds, and is corrected by the fits that have been timed. With
    no `end` it is never corrected, so that no choice depends on the clock. If `capped`, a searched trial may
    cost only a share of the run.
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
        self.clock = clock
        self._capped = capped
        self.shape = shape
        self._schedule = schedule
        self._parallel_folds = min(cores, len(schedule.folds))
        self.end = end
        self.cores = cores
        self._refit_seconds = 0.0
        """How long before the end the refits have to start."""
        self._reserved = 0.0
        """The seconds at the end that trials cannot use."""
        self.core_seconds = core_seconds
        """The seconds of all cores together that the run is expected to have."""
        self.timed = end < math.inf
        self._cap = (
            _TRIAL_SHARE * self.left * cores if self.timed else core_cost(shape) / 2 * len(schedule.folds)
        )
        if self.timed and shape.has_series:
            self._cap = max(self._cap, min(_FORECAST_SHARE * self.left * cores, _FORECAST_SECONDS))
        self._seconds = self.left
        self._log_ratios: dict[str, float] = {}

    @property
    def left(self) -> float:
        """The seconds that are left for trials."""
        return self.end - self.clock() - self._reserved

    @property
    def is_late(self) -> bool:
        """Whether the search is in its last few percent of time, in which refits come before new trials."""
        return self.end - self.clock() - self._refit_seconds < _LATE_SHARE * self._seconds

    def reserve(self, seconds_needed: Callable[[int, float], float], beside_trials: bool = False) -> None:
        """Keep time from trials for the refits. `seconds_needed` gets the cores and the run's seconds.

        A few refits occupy only a few of many cores. If they may run `beside_trials`, the trials lose only
        the refits' work, spread over all cores, and not the whole time that the longest refit takes.
        """
        if not self.timed:
            return
        self._reserved = self._refit_seconds = seconds_needed(self.cores, self._seconds)
        if beside_trials and self.cores > _CORES_FOR_REFITS:
            work = _CORES_FOR_REFITS * seconds_needed(_CORES_FOR_REFITS, self._seconds)
            self._reserved = min(self._refit_seconds, work / self.cores)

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
        """Return the share of the run that all of a trial's folds take."""
        return trial.cost * len(self._schedule.folds) / self.core_seconds if trial else 0.0

    def share_of_run(self, trial: Trial, split: int, seconds: float) -> float:
        """Return the share of the run that one of a trial's fits has taken."""
        return (seconds if self.timed else self._modelled(trial.template, split)) / self.core_seconds

    def observe(self, trial: Trial, split: int, seconds: float) -> None:
        """Correct the trial's cost, and that of its kind of learner, by the seconds that a fit has taken."""
        if not self.timed:
            return
        ratio = seconds / self._modelled(trial.template, split)
        measured = ratio * self._modelled(trial.template, self._schedule.folds[0])
        trial.cost = measured if split <= self._schedule.samples else (trial.cost + measured) / 2
        if split <= self._schedule.samples and not trial.template.children:
            # An exponential moving average, since one template says only so much about the next.
            known = self._log_ratios.get(trial.template.name, 0.0)
            self._log_ratios[trial.template.name] = known + 0.4 * (math.log(ratio + 1e-3) - known)

    def _wall_seconds(self, fold_cost: float, first_split: int) -> float:
        """Return the seconds from this split to the end of the last fold."""
        samples = sum(self._share_of_fold(split) for split in range(first_split, self._schedule.samples))
        folds = len(self._schedule.splits) - max(first_split, self._schedule.samples)
        return fold_cost * (samples + math.ceil(folds / self._parallel_folds))

    def _share_of_fold(self, split: int) -> float:
        return min(
            1, self._schedule.training_size(split) / self._schedule.training_size(self._schedule.samples)
        )

    def affords_start(
        self, template: Template, pruner: Pruner, has_model: bool, parent: Trial | None = None
    ) -> bool:
        """Return whether a new trial is within the cap on cost, and has time to give a usable model."""
        cost = self.fold_cost(template, parent)
        is_over_the_cap = cost * len(self._schedule.folds) > self._cap
        is_like_its_parent = parent is not None and cost < _GROWTH * parent.cost
        if self._capped and pruner.is_capped and has_model and is_over_the_cap and not is_like_its_parent:
            return False
        # With a holdout, a model of a subsample can join the ensemble; and a first model is needed anyway.
        if len(self._schedule.folds) == 1 or not has_model:
            return 1.5 * cost * self._share_of_fold(0) < self.left
        return self._wall_seconds(cost, 0) + cost < self.left

    def affords_next_stage(self, trial: Trial) -> bool:
        """Return whether there is time for the next subsample, the first fold, or else all the other folds.

        Iterative learners can be cut a little short, so 70% of the expected time is enough.
        """
        split = self._next_split(trial)
        if split <= self._schedule.samples:
            return 0.7 * trial.cost * self._share_of_fold(split) < self.left
        return 0.7 * self._wall_seconds(trial.cost, split) < self.left

    def has_no_time_for_stages(self, trial: Trial) -> bool:
        """Return whether a trial may finish only if all its folds start together, and the cores allow that."""
        stages_left = len(self._schedule.stages) - trial.next_stage
        return self.cores > len(self._schedule.folds) and _SLACK * stages_left * trial.cost > self.left

    def _next_split(self, trial: Trial) -> int:
        return self._schedule.new_splits(trial.next_stage)[0]

    def _share_to_finish(self, trial: Trial) -> float:
        if trial.next_stage == len(self._schedule.stages):
            return 0.0
        return self._wall_seconds(trial.cost, self._next_split(trial)) / max(self.left, 1e-9)

    def is_cheap(self, trial: Trial) -> bool:
        return trial.cost * len(self._schedule.folds) < _CHEAP_SHARE * self._cap

    def is_expensive(self, trial: Trial) -> bool:
        return self._share_to_finish(trial) >= _EXPENSIVE_SHARE

    def affords_survey(self, paused: Iterable[Trial]) -> bool:
        """Return whether the survey may go on, given the paused trials.

        The survey is the opening phase of a search, in which new trials get a cheap first fit and expensive
        promotions wait. With no time limit every trial can be finished, so there is no survey.
        """
        share = _SHORTEST_SURVEY if any(map(self.is_expensive, paused)) else _LONGEST_SURVEY
        return self.timed and self.left > (1 - share) * self._seconds

    def benefit_of_doubt(self, trial: Trial) -> float:
        """Return how lenient pruning should be: from 1 for a trial that is quick to finish to 0 for a slow one.

        With a single holdout it is always 1, since only fits on subsamples are known, which understate many
        models.
        """
        if len(self._schedule.folds) == 1:
            return 1.0
        return max(0.0, 1 - self._share_to_finish(trial) / _EXPENSIVE_SHARE)

    def allowance(self, trial: Trial, split: int, is_optional: bool, has_more_stages: bool = False) -> float:
        """Return the seconds that one fit may take: generous, but leaving time for the trial's other folds.

        With `has_more_stages`, the trial was given several stages at once.
        """
        folds_left = len(self._schedule.splits) - max(split, self._schedule.samples)
        if is_optional and split <= self._schedule.samples and not has_more_stages:
            # The first fold runs before the others, alone.
            waves = 1 + math.ceil((folds_left - 1) / self._parallel_folds)
        else:
            waves = math.ceil(folds_left / self._parallel_folds)
        fair_share = (self.left + self._reserved / 2) / waves
        if not (is_optional and self.timed):
            return fair_share
        # A fit that takes far longer than expected is stopped, unless it is still cheap beside the cap.
        return min(fair_share, max(4 * trial.cost, 1.0, 2 * self._cap / len(self._schedule.folds)))
