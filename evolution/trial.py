"""Trials, the proposers that ask for them, and the pruners that decide how far they go."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

import numpy as np

from evolution.gain import Gain
from game.template import Template

Origin = Literal["baseline", "portfolio", "predicted", "evolved", "random", "tuned", "user"]
Status = Literal["ok", "failed", "timeout"]


@dataclass(frozen=True)
class TrialResult:
    """A trial's status, its held-out losses and its gain for the ensemble, as far as it has run."""

    status: Status = "ok"
    cause: str = ""
    stage_losses: tuple[float, ...] = ()
    """The held-out loss after each stage of successive halving (subsamples, then folds) that has finished.

    A child may skip the smallest subsamples, which its parent has passed. Those stages have NaN.
    """
    loss: float = float("nan")
    """The loss in the run's metric, on the rows of its last stage."""
    first_loss: float = float("nan")
    """The loss in the run's metric, on the rows of its first stage."""
    gain: float = float("nan")
    """The share of the ensemble's loss that the trial could take away when it ended."""


@dataclass(eq=False)
class Trial:
    """One fully specified model template that a search evaluates, with its progress and results."""

    template: Template
    origin: Origin
    """Which kind of proposer made the trial. A larger version of a member has that member's origin."""
    pruner: "Pruner | None" = None
    """The rule that decides whether the trial gets more data. None stands for the run's `SuccessiveHalving`."""
    parent: "Trial | None" = None
    number: int = 0
    first_stage: int = 0
    """The stage at which the trial starts. For a child, that is the first fold at the latest."""
    seconds: float = 0.0
    cost: float = 0.0
    """Seconds for one fold: measured in a run with a time limit, and modelled in one without."""
    result: TrialResult = TrialResult()

    @property
    def stages_done(self) -> int:
        return len(self.result.stage_losses)

    @property
    def next_stage(self) -> int:
        return self.stages_done or self.first_stage

    def start_where_the_parent_ended(self) -> None:
        """Skip the subsamples that the parent has passed, which favour smaller models and hide features."""
        self.first_stage = max(0, self.parent.stages_done - 1) if self.parent else 0

    def record(self, **changes: Any) -> None:
        """Replace the trial's result by one with these fields changed."""
        self.result = replace(self.result, **changes)

    def close_stage(self, surrogate_loss: float, loss: float) -> None:
        """Record the losses of the stage that the trial has just finished."""
        skipped = (float("nan"),) * (self.next_stage - self.stages_done)
        first_loss = self.result.first_loss if self.stages_done else loss
        losses = (*self.result.stage_losses, *skipped, surrogate_loss)
        self.record(stage_losses=losses, loss=loss, first_loss=first_loss)


@dataclass(frozen=True)
class Prospect:
    """What a pruner is told about a trial that has finished a stage."""

    gain: Gain | None = None
    """What the trial would add to the ensemble now; None while there is no ensemble."""
    later_gain: Gain | None = None
    """The trial's gain to the ensemble on the folds after the first, or on all its rows if it has no others.

    The trial was promoted for doing well on the first fold, which is therefore biased optimistically.
    """
    is_cheap: bool = False
    """Whether all of the trial's folds cost next to nothing, or its learner needs a whole fold to be judged."""
    benefit_of_doubt: float = 1.0
    """How lenient pruning should be: from 1 for a trial that is quick to finish to 0 for an expensive one."""


class Pruner:
    """A rule that decides, once after each of a trial's stages, whether the trial gets the next."""

    name = "racing"
    """A journal stores this name. A resumed run gives the trial the pruner of that name from `new_pruners`."""
    is_capped = True
    """Whether a trial that is expected to cost much is refused."""
    is_optional = True
    """Whether trials may be stopped early. If False, they get all folds at once, whatever the limits."""
    is_surveyed = False
    """Whether the trials belong to the opening survey, in which all get a cheap fit before any is finished."""

    def can_decide(self, trial: Trial) -> bool:
        """Return False to wait for other trials' results. If none can come, the pruner is asked anyway."""
        return True

    def promotes(self, trial: Trial, prospect: Prospect) -> bool:
        raise NotImplementedError


class Admits(Protocol):
    def __call__(self, template: Template, pruner: Pruner | None, parent: Trial | None = None) -> bool:
        """Return whether the run would start this template: it is new, and there is time for it."""


@dataclass(frozen=True)
class RunState:
    """What a proposer is shown of the run."""

    admits: Admits
    weights: Mapping[Trial, float] = field(default_factory=dict)
    """The current weight of each member of the ensemble."""
    time_spent: float = 0.0
    """The share of the time limit that has been used, or 0 without a limit."""
    trials_spent: float = 0.0
    """The share of `max_trials` that has been used, or 0 without a limit."""
    live: Collection[Trial] = ()
    """The trials that have started and not yet ended."""
    out_of_fold: Callable[[np.ndarray], np.ndarray | None] = lambda rows: None
    """Returns the ensemble's held-out predictions for some rows, with NaN where it has none."""
    share_of: Callable[[Trial | None], float] = lambda trial: 0.0
    """Returns the share of the run that all of a trial's folds take."""
    waiting_workers: int = 0
    """How many other workers stay idle until the proposer has answered. It is 0 without a time limit."""

    @property
    def spent(self) -> float:
        return max(self.time_spent, self.trials_spent)


class Proposer(Protocol):
    def ask(self, run: RunState) -> Trial | None:
        """Return a trial to start, or None if there is none for now."""

    def tell(self, trial: Trial) -> None:
        """Learn from a trial that has ended, whichever proposer made it."""
