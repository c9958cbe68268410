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
"""The number of parts into which an eval set is divided, to cross-fit the choice of the best step."""
LEAST_ROWS = 40
"""With fewer rows than this, none can be set aside as an eval set."""
_GROWTH = 0.75
"""The exponent in the assumption that a learner's best number of steps is proportional to rows ** exponent."""


@dataclass(frozen=True, eq=False)
class Stops:
    """The numbers of steps at which a template's learners stopped early, for use in a refit on all rows.

    The refit then needs no eval set. Each number is keyed by its learner's template text, and divided by a
    power of the number of training rows, so that it carries over to a table of another size.
    """

    planned: Mapping[str, float] = field(default_factory=dict)
    _noted: dict[str, list[float]] = field(default_factory=dict)

    @property
    def noted(self) -> dict[str, float]:
        """Each learner's mean stopping step in the fits so far, normalised for the number of rows."""
        return {learner: float(np.mean(own)) for learner, own in self._noted.items()}

    def note(self, learner: object, data: Dataset, steps: float) -> None:
        self._noted.setdefault(str(learner), []).append(steps / len(data) ** _GROWTH)

    def steps_for(self, learner: object, data: Dataset) -> float:
        """Return how many steps the learner should train for on `data`.

        The result is 0 if no number is planned, or if `data` has an eval set on which to stop early.
        """
        return 0 if data.eval_set else self.planned.get(str(learner), 0) * len(data) ** _GROWTH


def with_eval_set(data: Dataset, rng: np.random.Generator) -> Dataset:
    """Return `data` as it is if it has an eval set, or else with some of its rows set aside as one."""
    if data.eval_set or len(data) < LEAST_ROWS:
        return data
    folds = data.folds(int(np.clip(len(data) // 200, 5, 10)), rng)
    # The only rows that differ from the rest must not be set aside, or nothing is left to learn.
    for train, eval_set in folds:
        rest = data.take(train)
        if rest.target_varies:
            return replace(rest, eval_set=data.take(eval_set))
    return data


class EarlyStop(Generic[State]):
    """Tracks a learner's loss on an eval set, and keeps the state with the lowest loss.

    The same rows may also score the model, which would bias that score optimistically. So the choice of step is
    cross-fitted: each part of the rows gets the predictions of the step that was best on the other parts.
    """

    def __init__(self, eval_set: Dataset, loss: Loss) -> None:
        self._eval_set = eval_set
        self._loss = loss
        units = eval_set.groups
        if units is None or len(np.unique(units)) == 1:  # One group would leave no other part to choose by.
            units = np.arange(len(eval_set))
        self._part = np.unique(units, return_inverse=True)[1] % PARTS
        self._best_loss = np.inf
        self._best_of_others = np.full(PARTS, np.inf)
        self._scored = np.tile(eval_set.prior, (len(eval_set), 1))
        self.best_step = 0
        self.best: State | None = None

    def observe(self, step: int, predictions: np.ndarray, state: Callable[[], State]) -> None:
        """Record the predictions for the eval set after a training step.

        They must include any offset. `state` is called only if this step is the best so far, and its result is
        kept as `best`.
        """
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
            if total < self._best_loss * (1 - self._loss.least_gain) - 1e-6 * len(eval_set) * self._loss.miss:
                self.best_step = step
            self._best_loss, self.best = total, state()

    def wrap(self, model: Fitted, data: Dataset) -> Fitted:
        """Return `model`, wrapped to give the cross-fitted predictions when it is asked for the eval set's
        rows.

        If the eval set is the learner's own and not that of `data`, the model is returned as it is.
        """
        if data.eval_set is not self._eval_set:
            return model
        scored = self._scored
        if self._eval_set.offset is not None:
            scored = self._loss.to_predictions(self._loss.to_scores(scored) - self._eval_set.offset)
        return Stopped(model, self._eval_set.values, scored)
