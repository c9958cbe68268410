"""Breeds a front of formulas on some rows: one main population, which fresh populations keep feeding.

A population soon descends from one ancestor. So whenever it stalls, a short run starts again from the constant,
often on the logarithm, square or inverse of the target, and its front migrates to the main population.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import numpy as np

from evolution.formulas.algebra import applied, power
from evolution.formulas.clock import Clock
from evolution.formulas.fitting import Fit
from evolution.formulas.inputs import Inputs
from evolution.formulas.library import Grammar
from evolution.formulas.nodes import SCORES, Node, number
from evolution.formulas.population import Population
from evolution.formulas.reference import helpful_reference, is_small
from evolution.formulas.sample import Sample
from evolution.formulas.stepwise import forward_selected
from game.dataset import Dataset
from game.losses import SquaredError

_FIRST_SHARE, _FIRST_ROWS = 0.45, 2000
"""The first phase takes at most this share of the time, on a sample of this many rows."""
_ROWS_PER_SECOND, _MOST_ROWS = 1000, 30_000
"""The sample of the second phase grows with the time that there is."""
_RESTART_ROWS = 1200
_RESTART_SHARE = 0.2
_SHORTEST_RESTART = 0.08
"""In fewer seconds than this, a fresh population does not get far enough to be of use."""
_FIRST_PATIENCE, _IMITATING_PATIENCE = 40, 120
_PATIENCE = 20
"""A population has stalled when its front has not moved for so many steps."""
_IDLE_RESTARTS = 12
"""The search ends early if so many restarts in a row have not improved the best formula."""
_EXPONENTS = (0.0, 1.0, -1.0, 2.0, 1.0)
"""The powers of the target that restarts learn in turn. As in the Box-Cox family, 0 is the logarithm."""
_LAW_SHARE = 0.03
"""If the best formula leaves less than this share of the constant's deviance, the target may follow a law."""
_LAW_SIZES = (12, 26)
_LAW_RESTART_SECONDS = 0.25
"""The range of size limits, and the least length, of the restarts that look for a law."""


class Bred(NamedTuple):
    front: list[Fit]
    best: Node
    """The formula that fits the real target best."""
    imitates: bool
    """Whether the front imitates a reference, into which `best` is blended."""

    @property
    def formulas(self) -> list[Node]:
        return [self.best, *(fit.formula for fit in self.front)]


@dataclass(frozen=True, eq=False)
class Breeder:
    data: Dataset
    inputs: Inputs
    max_size: int
    breeds: bool
    clock: Clock
    rng: np.random.Generator
    is_linear: bool = False

    def bred(self, rows: np.ndarray, until: float, seeds: Sequence[Node], tries_log_first: bool) -> Bred:
        """Return the best formulas that can be bred on these rows by that time, starting from `seeds`."""
        clock = self.clock
        seconds = until - clock.now
        halfway = clock.after(_FIRST_SHARE, until)
        sample = self._sample(rows, _FIRST_ROWS)
        if self.is_linear:
            front = forward_selected(sample, Grammar(sample, self.rng).plain_library(), self.max_size)
            return Bred(front, front[-1].formula, False)
        main = self._population(sample, self.max_size)
        main.adopt(seeds, halfway)
        if tries_log_first and not seeds and _has_powers(sample):
            main.adopt(self._restart(rows, 0.0, self.max_size, clock.after(_RESTART_SHARE, until)), until)
        main.evolve(halfway, _FIRST_PATIENCE)

        # The large effects show on a few rows, where steps are quick. The finer ones need more.
        most_rows = min(int(_ROWS_PER_SECOND * seconds), _MOST_ROWS)
        if len(rows) > len(sample) and most_rows > _FIRST_ROWS:
            sample, seeds = self._sample(rows, most_rows), [*main.formulas, *seeds]
            main = self._population(sample, self.max_size)
            main.adopt(seeds, clock.after(0.5, until))

        best = main.front[-1]
        may_imitate = seconds > _SHORTEST_RESTART and is_small(self.data)
        smoothed = helpful_reference(sample, best) if may_imitate else None
        if smoothed is not None:
            imitating = self._population(smoothed, self.max_size)
            imitating.adopt(main.formulas, clock.after(0.5, until))
            imitating.evolve(until, _IMITATING_PATIENCE)
            return Bred(imitating.front, best.formula, True)
        is_law = best.deviance < _LAW_SHARE * main.constant.deviance
        if not is_law:
            main.evolve(until, _FIRST_PATIENCE)
        self._keep_restarting(main, rows, until, seconds, is_law)
        return Bred(main.front, main.front[-1].formula, False)

    def _keep_restarting(
        self, main: Population, rows: np.ndarray, until: float, seconds: float, is_law: bool
    ) -> None:
        """Let restarts and the main population take turns.

        Without noise, a wrong form can be patched for ever, and so never stalls. It then gets only short turns.
        """
        clock, idle = self.clock, 0
        first = int(self.rng.integers(len(_EXPONENTS)))
        for exponent in cycle(_EXPONENTS[first:] + _EXPONENTS[:first]):
            if clock.now >= until or idle == _IDLE_RESTARTS:
                return
            before = main.front[-1].merit
            length = min(_RESTART_SHARE * seconds, 0.7 * (until - clock.now))
            size, main_seconds = self.max_size, math.inf
            if is_law:
                # A law is short, and a tight limit keeps a population from patching.
                size = min(size, int(self.rng.integers(*_LAW_SIZES)))
                length = min(length, _LAW_RESTART_SECONDS + seconds / 30)
                main_seconds = max(length / 2, _SHORTEST_RESTART)
            if length > _SHORTEST_RESTART:
                main.adopt(self._restart(rows, exponent, size, clock.now + length), until)
            main.evolve(min(until, clock.now + main_seconds), _PATIENCE)
            idle = idle + 1 if main.front[-1].merit > before - 1 else 0

    def _sample(self, rows: np.ndarray, most: int) -> Sample:
        return Sample.drawn(self.data, self.inputs, rows, most, self.rng)

    def _population(self, sample: Sample, max_size: int) -> Population:
        return Population(sample, max_size, self.breeds, self.clock, self.rng)

    def _restart(self, rows: np.ndarray, exponent: float, max_size: int, until: float) -> list[Node]:
        """Breed a fresh population on a power of the target, and return its front as formulas of the target."""
        sample, undo = _transformed(self._sample(rows, _RESTART_ROWS), exponent)
        fresh = self._population(sample, max_size)
        fresh.evolve(until, _PATIENCE)
        return [Node(SCORES, [undo(each) for each in fit.formula.children]) for fit in fresh.front]


def _has_powers(sample: Sample) -> bool:
    """Return whether the target is a number without a link, and nearly always positive."""
    is_plain = sample.loss.link == "identity" and sample.loss.width == 1 and sample.loss.name != "squared_log"
    positive = sample.target[sample.target > 0]
    return is_plain and len(positive) >= 0.8 * len(sample) and bool(np.ptp(positive))


def _transformed(sample: Sample, exponent: float) -> tuple[Sample, Callable[[Node], Node]]:
    """Return the sample with a power of its target if it has any, and the function that undoes it."""
    if exponent == 1 or not _has_powers(sample):
        return sample, lambda score: score
    is_positive = sample.target > 0
    target = sample.target[is_positive].astype(float)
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
