"""What a search has measured of how its templates gain from more rows, and of what they cost."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from evolution.schedule import Schedule
from evolution.trial import Trial
from game.template import Template

_DECAY = 0.5
"""The part of a loss that more rows can remove is taken to fall with this power of the rows."""
_MOST_REMOVABLE = 0.9


@dataclass(frozen=True)
class LearningCurve:
    """One template's held-out losses after training on more and more rows, with the cost of a fit."""

    template: Template
    origin: str
    weight: float
    """The template's weight in the search's ensemble."""
    rows: tuple[int, ...]
    losses: tuple[float, ...]
    """The surrogate loss for each of `rows`, always on the same held-out rows."""
    fold_rows: int
    fold_seconds: float
    """The seconds that one core takes for a fit on `fold_rows` rows."""

    def loss_at(self, rows: float) -> float:
        """Extrapolate the loss by an inverse power law through the last two points. One point is flat."""
        if len(self.rows) < 2:
            return self.losses[-1]
        last_gain = max(0.0, self.losses[-2] - self.losses[-1])
        removable = last_gain / ((self.rows[-1] / self.rows[-2]) ** _DECAY - 1)
        removable = min(removable, _MOST_REMOVABLE * self.losses[-1])
        return self.losses[-1] - removable * (1 - (self.rows[-1] / rows) ** _DECAY)


def learning_curves(
    trials: Iterable[Trial], weights: Mapping[Trial, float], schedule: Schedule
) -> tuple[LearningCurve, ...]:
    """Return the curves of the trials that have a loss, from their subsamples and their first fold."""
    fold_rows = schedule.training_size(schedule.samples)
    curves = []
    for trial in trials:
        losses = trial.result.stage_losses[: schedule.samples + 1]
        # Subsamples of whole groups may be equally large, and then the later one counts.
        points = {schedule.training_size(at): loss for at, loss in enumerate(losses) if math.isfinite(loss)}
        if points and trial.result.status != "failed":
            weight = weights.get(trial, 0.0)
            rows, losses = tuple(points), tuple(points.values())
            curves.append(
                LearningCurve(trial.template, trial.origin, weight, rows, losses, fold_rows, trial.cost)
            )
    return tuple(curves)
