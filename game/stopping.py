"""Early stopping that leaves the eval set's predictions free of optimistic bias."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from game.dataset import Dataset
from game.fitted.base import Fitted, Stopped
from game.losses import Loss

State = TypeVar("State")
PARTS = 8
LEAST_ROWS = 40
"""With fewer rows than this, none can be set aside as an eval set."""
_GROWTH = 0.75
"""A learner's best number of steps grows with about this power of its rows."""


@dataclass(frozen=True, eq=False)
class Stops:
    """Where a template's learners stop early, so that a refit can learn from every row and stop there too.

    A stop is kept under its learner's text, as the steps that it would take on one row.
    """

    planned: Mapping[str, float] = field(default_factory=dict)
    _noted: dict[str, list[float]] = field(default_factory=dict)

    @property
    def noted(self) -> dict[str, float]:
        return {learner: float(np.mean(own)) for learner, own in self._noted.items()}

    def note(self, learner: object, data: Dataset, steps: float) -> None:
        self._noted.setdefault(str(learner), []).append(steps / len(data) ** _GROWTH)

    def steps_for(self, learner: object, data: Dataset) -> float:
        """Return the planned steps, or 0 if there are none or an eval set can decide."""
        return 0 if data.eval_set else self.planned.get(str(learner), 0) * len(data) ** _GROWTH


def with_eval_set(data: Dataset, rng: np.random.Generator) -> Dataset:
    """Return `data` as it is if it has an eval set, or else with some of its rows set aside as one."""
    if data.eval_set or len(data) < LEAST_ROWS:
        return data
    folds = data.folds(int(np.clip(len(data) // 200, 5, 10)), rng)
    # The only rows that differ from the rest must not be set aside, or nothing is left to learn.
    for train, eval_set in folds:
        if (rest := data.take(train)).target_varies:
            return replace(rest, eval_set=data.take(eval_set))
    return data


class EarlyStop(Generic[State]):
    """Early stopping keeps the learner's state that was best on the eval set.

    Its rows may also score the trial. So each of their parts is given the predictions of the step that
    was best on the *other* parts, and no row has a say in its own score.
    """

    def __init__(self, eval_set: Dataset, loss: Loss) -> None:
        self._eval_set = eval_set
        self._loss = loss
        units = np.arange(len(eval_set)) if eval_set.groups is None else eval_set.groups
        self._part = np.unique(units, return_inverse=True)[1] % PARTS
        self._best_loss = np.inf
        self._best_of_others = np.full(PARTS, np.inf)
        self._scored = np.tile(eval_set.prior, (len(eval_set), 1))
        self.best_step = 0
        self.best: State | None = None

    def observe(self, step: int, predictions: np.ndarray, state: Callable[[], State]) -> None:
        """Take the predictions for the eval set after a step, with their offset applied."""
        eval_set = self._eval_set
        losses = self._loss.per_row(eval_set.target, predictions)
        by_part = np.bincount(self._part, losses * eval_set.row_weights, PARTS)
        total = by_part.sum()
        improved = total - by_part < self._best_of_others
        if improved.any():
            self._best_of_others[improved] = (total - by_part)[improved]
            np.copyto(self._scored, predictions, where=improved[self._part, None])
        if total < self._best_loss:
            # A vanishing gain is kept, but it earns no more patience.
            if total < self._best_loss * (1 - 1e-4) - 1e-6 * len(eval_set) * self._loss.miss:
                self.best_step = step
            self._best_loss, self.best = total, state()

    def wrap(self, model: Fitted, data: Dataset) -> Fitted:
        """Return `model`, which answers for the caller's eval set with those unbiased predictions."""
        if data.eval_set is not self._eval_set:
            return model
        scored = self._scored
        if self._eval_set.offset is not None:
            scored = self._loss.to_predictions(self._loss.to_scores(scored) - self._eval_set.offset)
        return Stopped(model, self._eval_set.values, scored)
