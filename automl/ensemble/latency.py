"""What a model costs to predict with, in microseconds for one row of a large batch on one core."""

import math
from collections.abc import Callable

import numpy as np

from automl.ensemble.library import Library
from evolution.trial import Trial
from game.fitted.base import Fitted
from game.fitted.row_cost import row_cost
from game.shape import Shape
from game.template import Template

_READING_US = (0.01, 0.05)
"""The microseconds that it takes to read one number and one category from a frame."""
_AIM = 0.7
"""Selection aims at this share of the user's limit. A timing is the best of a few, selection favours the
models whose timings happened to be low, and a machine's speed varies."""
_TREES_PER_US = {20: 200, 40: 120, 6: 400}
"""About how many boosted trees predict a row in a microsecond, by their number of leaves."""
_UNLIMITED_ROUNDS = 1500
"""Early stopping usually ends a booster before this many rounds, so a higher limit changes nothing."""


def quick_boosters(most_us: float) -> list[str]:
    """Return templates of boosters with as many trees as a limit of `most_us` microseconds a row allows."""
    templates = []
    for leaves, trees_per_us in _TREES_PER_US.items():
        rounds = max(5, round(_AIM * most_us * trees_per_us))
        if rounds < _UNLIMITED_ROUNDS:
            rate = np.clip(20 / rounds, 0.05, 0.4)
            templates.append(f"GBM(rounds={rounds}, rate={rate:.2g}, leaves={leaves})")
    return templates


def members_limit(most_us: float, shape: Shape) -> float:
    """Return the microseconds that the user's limit leaves to the members once the row has been read."""
    reading = float(np.dot(_READING_US, (shape.numbers, shape.categories)))
    return _AIM * max(most_us - reading, most_us / 2)


class Latency:
    """The cost of each fitted model of a search, and the `limit` on the final model's total.

    A cost is worked out from the model's size, so no clock is read and a seed always gives the same ensemble.
    A limit has to hold on this machine, so it comes with a `timer`. One model of each trial is then timed, and
    the costs of all that trial's models are scaled to agree with the timing.
    """

    def __init__(
        self, library: Library, limit: float = math.inf, timer: Callable[[Fitted], float] | None = None
    ) -> None:
        self.limit = limit
        self._library = library
        self._timer = timer
        self._scales: dict[tuple[int, int], float] = {}

    @property
    def is_limited(self) -> bool:
        return self.limit < math.inf

    def row_us(self, trial: Trial, split: int) -> float:
        """Return the cost of the model that a trial has fitted on a split."""
        return self._scale(trial) * self._modelled(trial, split)

    def excess(self, trial: Trial, split: int) -> str:
        """Return why a trial's model on a split is over the limit by itself, or else an empty string."""
        if self.is_limited and (row_us := self.row_us(trial, split)) > self.limit:
            return f"too slow, at {row_us:.3g} microseconds a row"
        return ""

    def cut_down(self, template: Template) -> Template:
        """Return the template that is tried in place of a proposed one. Only a limit on SQL changes any."""
        return template

    def _modelled(self, trial: Trial, split: int) -> float:
        # A worker sends the cost with its result. A journal does not keep it, so it is worked out again.
        return self._library.fits[trial][split].row_us or row_cost(self._library.store.get(trial.number, split))

    def _scale(self, trial: Trial) -> float:
        """Return the timed cost over the modelled one, for the first model of the trial's last stage."""
        if not self._timer:
            return 1.0
        split = self._library.last_splits(trial)[0]
        if (trial.number, split) not in self._scales:
            timed = self._timer(self._library.store.get(trial.number, split))
            self._scales[trial.number, split] = timed / self._modelled(trial, split)
        return self._scales[trial.number, split]
