"""The priority queue of the trials that have finished a stage and are paused before the next."""

from collections.abc import Callable, Iterator

from automl.ensemble.ensemble import Ensemble
from automl.faults import surviving
from automl.search.budget import Budget
from evolution.gain import Gain
from evolution.trial import Prospect, Trial
from game.registry import node_named


class PromotionQueue:
    """Paused trials, the most promising first.

    A cheap step comes before any other. Then comes the trial that has got furthest, so that one trial is
    finished before the next is begun, and the next is judged against a stronger ensemble. Among equals, it is
    the one that would add most. Gains change with the ensemble, so the order is worked out at each `pop`.
    """

    def __init__(self, ensemble: Ensemble, budget: Budget) -> None:
        self._ensemble = ensemble
        self._budget = budget
        self._trials: list[Trial] = []

    def __iter__(self) -> Iterator[Trial]:
        return iter(self._trials)

    def __len__(self) -> int:
        return len(self._trials)

    def push(self, trial: Trial) -> None:
        self._trials.append(trial)

    def pop(self, is_eligible: Callable[[Trial], bool]) -> Trial | None:
        """Remove and return the first eligible trial, if there is one."""
        best = max(filter(is_eligible, self._trials), key=self._priority, default=None)
        if best:
            self._trials.remove(best)
        return best

    def is_cheap_step(self, trial: Trial) -> bool:
        """Return whether the trial's next stage is a subsample, or is not worth weighing against its cost."""
        return trial.next_stage < self._ensemble.library.schedule.samples or self._goes_on(trial)

    def _goes_on(self, trial: Trial) -> bool:
        """Return whether all the trial's stages cost next to nothing, or it cannot be judged yet.

        A learner such as latent factors shows little on a subsample, where most levels have too few rows.
        """
        has_only_subsamples = trial.next_stage <= self._ensemble.library.schedule.samples
        needs_all_rows = trial.origin == "portfolio" and node_named(trial.template.name).needs_all_rows
        return (has_only_subsamples and needs_all_rows) or self._budget.is_cheap(trial)

    def prospect(self, trial: Trial) -> Prospect:
        gain, later_gain = self.gain(trial), self.gain(trial, past_first_fold=True)
        return Prospect(gain, later_gain, self._goes_on(trial), self._budget.benefit_of_doubt(trial))

    def gain(self, trial: Trial, past_first_fold: bool = False) -> Gain | None:
        """Return what a trial would add to the ensemble, or None if that cannot be said."""
        with surviving("the estimate of a trial's gain"):
            return self._ensemble.gain(trial, past_first_fold)
        return None

    def _priority(self, trial: Trial) -> tuple[bool, int, float]:
        gain = self.gain(trial)
        merit = gain.mean if gain else -trial.result.stage_losses[-1]
        return self.is_cheap_step(trial), trial.stages_done, merit
