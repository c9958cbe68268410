"""One worker's part of a search for formulas. Islands exchange nothing until their results are merged."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from evolution.formulas.breeding import Bred, Breeder
from evolution.formulas.clock import Clock
from evolution.formulas.fitting import Fit, fitted
from evolution.formulas.inputs import Inputs
from evolution.formulas.nodes import Node
from evolution.formulas.population import fit_seconds
from evolution.formulas.reference import reference
from evolution.formulas.sample import Sample, Table
from evolution.formulas.soundness import is_sound
from evolution.formulas.tape import TreeTape
from game.dataset import Dataset
from game.formulas.descent import converge
from game.formulas.rounding import round_weights
from game.splitting import Split

ALL_ROWS = -1
_FOLDS_SHARE = 0.42
"""The share of the time for breeding that a cross-validation's folds get."""
_FITS_TO_FINISH = 100
"""Refitting and rounding a whole front takes about as long as this many fits."""
_MOST_FINISHING_SHARE = 0.3
_FINAL_STEPS = 8


class Finished(NamedTuple):
    """A formula with rounded weights from all rows."""

    formula: Node
    merit: float
    held_out: np.ndarray | None
    """Its predictions from before it saw the holdout, or None if the search is cross-validated."""


class IslandResult(NamedTuple):
    formulas: list[Finished]
    bred: dict[int, list[Node]]
    """The front that was bred on each split's training rows, by the split's number, or on `ALL_ROWS`."""
    predictions: dict[int, dict[int, np.ndarray]]
    """For each fold of a cross-validation, the held-out predictions of its front, by size."""
    has_converged: bool
    """Whether the search had stopped making progress long before its time was up."""
    best_merit: float
    """The merit of the formula that fits the real target best, on the final rows."""
    imitates: bool
    """Whether the formulas imitate a reference. Their merits then cannot be compared with other islands'."""


@dataclass(frozen=True, eq=False)
class Island:
    """A job that breeds formulas on one core."""

    splits: dict[int, Split]
    is_cross_validated: bool
    """Whether the splits only measure the search, which then runs once more on all rows."""
    seeds: dict[int, list[Node]]
    """The formulas that earlier jobs bred on the same rows, as in `IslandResult.bred`."""
    max_size: int
    breeds: bool
    work: float
    """The most modelled seconds that it takes."""
    final_rows: int
    final_seed: int
    """All islands draw the same rows for the final weights, so that their merits can be compared."""
    seed: int
    number: int
    only_tests: bool
    is_linear: bool

    def run(self, data: Dataset, deadline: float = math.inf) -> IslandResult:
        """Return the island's formulas by `deadline`, which is a reading of `time.monotonic()`."""
        with np.errstate(all="ignore"):  # Many candidates overflow, and are then dropped.
            return self._run(Clock(self.work, deadline), data.per_exposure)

    def _run(self, clock: Clock, data: Dataset) -> IslandResult:
        """Breed on each split, and under cross-validation on all rows too. Then finish the last front."""
        inputs, everything, end = Inputs(data, self.only_tests), np.arange(len(data)), clock.seconds
        final = Sample.drawn(data, inputs, everything, self.final_rows, np.random.default_rng(self.final_seed))
        finishing = _FITS_TO_FINISH * fit_seconds(final, min(self.max_size, 60) // 2)
        bred_by = max(end - finishing, clock.after(1 - _MOST_FINISHING_SHARE, end))
        rng = np.random.default_rng(self.seed)
        breeder = Breeder(data, inputs, self.max_size, self.breeds, clock, rng, self.is_linear)

        bred: dict[int, Bred] = {}
        predictions: dict[int, dict[int, np.ndarray]] = {}
        splits_by = clock.after(_FOLDS_SHARE, bred_by) if self.is_cross_validated else bred_by
        for done, (split, (train, held_out)) in enumerate(self.splits.items()):
            until = clock.after(1 / (len(self.splits) - done), splits_by)
            tries_log_first = (self.number + done) % 2 == 0
            last = bred[split] = breeder.bred(train, until, self.seeds.get(split, []), tries_log_first)
            table = Table(data.values[held_out])
            predictions[split] = {
                fit.size: data.loss.to_predictions(table.scores(fit.formula)) for fit in last.front
            }
        on_holdout = {} if self.is_cross_validated else predictions.popitem()[1]
        if self.is_cross_validated:
            seeds = [*self.seeds.get(ALL_ROWS, []), *(seed for each in bred.values() for seed in each.formulas)]
            last = bred[ALL_ROWS] = breeder.bred(everything, bred_by, seeds, self.number % 2 == 0)
        has_converged = clock.now < bred_by / 2

        best = fitted(TreeTape(last.best, final), steps=2)
        front = last.front if best is None or _is_significant(best, final) else []
        imitates = last.imitates and best is not None
        if best and imitates:
            final = reference(final, best)[0]
        return IslandResult(
            _finished(front, final, on_holdout, clock),
            {split: each.formulas for split, each in bred.items()},
            predictions,
            has_converged,
            best.merit if best else math.inf,
            imitates,
        )


def _is_significant(best: Fit, sample: Sample) -> bool:
    """Return whether the best formula gains more than the luckiest of so many columns would on pure noise.

    With the formula's own price, this is about Bonferroni's correction of a test at a level of 2%.
    """
    constant = fitted(TreeTape(sample.constant, sample))
    if constant is None:
        return True
    # That the best formula blows up is no sign of noise, and no reason to drop the smaller ones.
    merit = best.merit - sample.blow_up(best.formula, sample.scores(best.formula))
    return constant.merit - merit > 2 + 1.5 * math.log(2 + len(sample.inputs.leaves))


def _finished(
    front: list[Fit], final: Sample, on_holdout: dict[int, np.ndarray], clock: Clock
) -> list[Finished]:
    """Refit and round as many formulas as there is time for."""
    formulas: list[Finished] = []
    longest = 0.0
    for fit in _most_useful_first(front):
        start = clock.now
        if formulas and start + 1.5 * longest > clock.seconds:
            break
        formulas.append(Finished(*_refitted(fit, final), on_holdout.get(fit.size)))
        longest = max(longest, clock.now - start)
    return formulas


def _most_useful_first(front: list[Fit]) -> list[Fit]:
    """Return the best formula and then the others, spread over the sizes, in case time runs out."""
    varying = [fit for fit in reversed(front) if fit.formula.columns]
    return varying[::4] + varying[2::4] + varying[1::2]


def _refitted(fit: Fit, final: Sample) -> tuple[Node, float]:
    """Return a formula with rounded weights from the final rows, and its merit on them."""
    tape = TreeTape(fit.formula, final)
    converge(tape, _FINAL_STEPS)
    refitted = fitted(tape, steps=0)
    if refitted is None or not is_sound(refitted.formula, final):
        # The weights from the rows that bred it are known to be sound.
        tape = TreeTape(fit.formula, final)
        refitted = fitted(tape, steps=0)
    round_weights(tape)
    return tape.formula, refitted.merit if refitted else math.inf
