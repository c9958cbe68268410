"""Breeds a front of formulas on some rows: one main population, which fresh populations keep feeding.

A population soon descends from one ancestor. So short runs start again from the constant, some on the
logarithm, square or inverse of the target, and their fronts migrate to the main population.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np

from evolution.formulas.algebra import applied, power
from evolution.formulas.clock import Clock
from evolution.formulas.fitting import Fit
from evolution.formulas.inputs import Inputs
from evolution.formulas.nodes import SCORES, Node, number
from evolution.formulas.population import Population
from evolution.formulas.sample import Sample
from game.dataset import Dataset
from game.losses import SquaredError

_ROWS_PER_SECOND = 1000
_RESTART_ROWS = 1500
_MOST_ROWS = 30_000
_RESTART_SHARE = 0.12
_MAIN_SHARE = 0.25
_SHORTEST_RESTART = 0.08
"""In fewer seconds than this, a fresh population does not get far enough to be of use."""
_RESTART_PATIENCE = 25
_MAIN_PATIENCE = 60
_IDLE_RESTARTS = 12
"""The search ends early if so many restarts in a row have not improved the best formula."""
_EXPONENTS = (1.0, 0.0, 1.0, -1.0, 0.0, 2.0)
"""The powers of the target that restarts learn in turn. As in the Box-Cox family, 0 is the logarithm."""


@dataclass(frozen=True, eq=False)
class Breeder:
    data: Dataset
    inputs: Inputs
    max_size: int
    breeds: bool
    clock: Clock
    rng: np.random.Generator

    def front(self, rows: np.ndarray, until: float, seeds: Sequence[Node] = ()) -> list[Fit]:
        """Return the best formulas that can be bred on these rows by that time, starting from `seeds`."""
        clock = self.clock
        seconds = until - clock.now
        main = self._population(
            self._sample(rows, int(np.clip(_ROWS_PER_SECOND * seconds, _RESTART_ROWS, _MOST_ROWS)))
        )
        main.adopt(sorted(seeds, key=lambda formula: -formula.size), clock.after(0.5, until))
        restart_seconds, idle = _RESTART_SHARE * seconds, 0
        for turn, exponent in enumerate(cycle(_EXPONENTS)):
            if restart_seconds < _SHORTEST_RESTART or until - clock.now < 2 * restart_seconds:
                break
            before = main.front[-1].merit
            main.adopt(self._restart(rows, exponent, clock.now + restart_seconds), until)
            if turn:
                main.evolve(min(until, clock.now + _MAIN_SHARE * seconds), _MAIN_PATIENCE)
            idle = idle + 1 if main.front[-1].merit > before - 1 else 0
            if idle == _IDLE_RESTARTS:
                return main.front
        main.evolve(until, 5 * _MAIN_PATIENCE)
        return main.front

    def _sample(self, rows: np.ndarray, most: int) -> Sample:
        return Sample.drawn(self.data, self.inputs, rows, most, self.rng)

    def _population(self, sample: Sample) -> Population:
        return Population(sample, self.max_size, self.breeds, self.clock, self.rng)

    def _restart(self, rows: np.ndarray, exponent: float, until: float) -> list[Node]:
        """Breed a fresh population on a power of the target, and return its front as formulas of the target."""
        sample, undo = _transformed(self._sample(rows, _RESTART_ROWS), exponent)
        fresh = self._population(sample)
        fresh.evolve(until, _RESTART_PATIENCE)
        return [Node(SCORES, [undo(each) for each in fit.formula.children]) for fit in reversed(fresh.front)]


def _transformed(sample: Sample, exponent: float) -> tuple[Sample, Callable[[Node], Node]]:
    """Return the sample with a power of its target if that is positive, and the function that undoes it."""
    target, loss = sample.target, sample.loss
    is_plain = loss.link == "identity" and loss.width == 1 and loss.name != "squared_log"
    is_positive = target > 0
    if exponent == 1 or not is_plain or is_positive.mean() < 0.8 or np.ptp(target[is_positive]) == 0:
        return sample, lambda score: score
    target = target[is_positive].astype(float)
    # Rows are weighted by the transformation's slope, so that an error counts about as it does in the target.
    # The weights are capped, since they would otherwise favour the rows whose noise is positive.
    emphasis = np.clip(target, *np.quantile(target, [0.25 if exponent > 1 else 0, 0.75])) ** (2 - 2 * exponent)
    weights = sample.weights[is_positive] * emphasis
    learned = target**exponent if exponent else np.log(target)
    changed = Sample(
        sample.inputs, sample.cells[is_positive], learned, weights / weights.mean(), SquaredError()
    )
    if exponent:
        return changed, lambda score: power(score, number(1 / exponent))
    return changed, lambda score: applied("exp", [score])
