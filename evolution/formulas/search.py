"""The search for the best formula of each size, and the honest estimate of their losses.

A formula is a tree under the loss's link, most often a sum of terms. Evolution edits it anywhere inside
(`growing`, `shrinking`), estimates the effect of each edit before it pays for a fit (`screening`, `editing`),
fits all weights together (`fitting`), and keeps the Pareto front of merit and size (`population`).

Each worker runs an `island`, which breeds (`breeding`) on the rows that `validation` gives it. Where the target
is noisy, formulas imitate a smoother model of it (`reference`). The islands' results make the `front`.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evolution.formulas.front import Front, Member
from evolution.formulas.island import Finished, Island, IslandResult
from evolution.formulas.nodes import SCORES, Node, number, weight
from evolution.formulas.validation import BySize, formula_splits, out_of_fold
from evolution.formulas.writing import expression_of
from game.anonymity import LEAST_ROWS
from game.context import derived_seed
from game.dataset import Dataset
from game.expressions.size import formula_size
from game.formulas.writing import written
from game.losses import SquaredLogError
from game.splitting import Split

_SECONDS_PER_EFFORT = 10.0
_LINEAR_EFFORT = 0.1
"""Forward selection counts no work, so this only sets the number of rows for its final weights."""
_BRIEF = 1.5
"""A search of fewer seconds has no time to cross-validate a table that can spare a holdout."""
_FIRST_WAVE, _LONGEST_WAVE, _SHORTEST_WAVE = 6.0, 60.0, 0.5
"""The seconds of a wave of jobs, which double from one wave to the next."""
_FINAL_ROWS_PER_SECOND = 4000
_FINAL_ROWS = (4000, 200_000)
_LINK_SIZES = {"identity": 0, "logit": 0, "log": 1, "log1p": 3}


@dataclass(frozen=True)
class Limits:
    max_size: int = 40
    """The most numbers, names and operators in a formula's text."""
    effort: float = 1.0
    """The most work to do. One takes about ten seconds of one core. With a deadline it may be infinite."""
    breeds: bool = True
    """Whether terms are bred. If not, they are only drawn at random, which studies compare with."""
    only_tests: bool = False
    """Whether formulas read their columns only in tests, so that they are scorecards."""
    is_linear: bool = False
    """Whether to stop at the forward selection of plain terms, which takes about a tenth of a second."""

    @property
    def seconds(self) -> float:
        """The effort in modelled seconds of one core."""
        return _SECONDS_PER_EFFORT * self.effort


class FormulaSearch:
    """Hands out waves of jobs that can run at the same time, and merges their results into a front.

    One split is a holdout, and several are folds. Without `splits`, they depend only on the data and `seed`, so
    a search with another `attempt` can be merged with this one.
    """

    def __init__(
        self, data: Dataset, limits: Limits, seed: int, attempt: int = 0, splits: list[Split] | None = None
    ) -> None:
        self._data = data = data.per_exposure
        self._seed, self._attempt, self._limits = seed, attempt, limits
        self._link = "log1p" if isinstance(data.loss, SquaredLogError) else data.loss.link
        self._max_size = limits.max_size - _LINK_SIZES[self._link]
        self._splits = formula_splits(data, seed) if splits is None else splits
        self._is_cross_validated = len(self._splits) != 1
        self._work_left = limits.seconds
        self.share_done = 0.0
        """The share of the work that has been handed out."""
        self._waves, self._final_rows = 0, 0
        self._formulas: list[Finished] = []
        self._imitates = False
        self._bred: dict[int, list[Node]] = {}
        self._predictions: dict[int, BySize] = {}
        has_enough_rows = np.count_nonzero(data.row_weights) >= 2 * LEAST_ROWS
        self._is_over = not (self._splits and has_enough_rows and data.columns and data.target_varies)

    def next_wave(self, islands: int, seconds: float) -> tuple[list[Island], float]:
        """Return the next jobs, or none at the end, and how many of the `seconds` left each of them may take.

        A long search has several waves, so that islands share what they have found, and an interrupt loses
        only the latest wave.
        """
        work = self._work_left / islands
        left = min(work, seconds)
        if self._is_over or left < (_SHORTEST_WAVE if self._waves else 0):
            return [], 0.0
        length = min(_FIRST_WAVE * 2**self._waves, _LONGEST_WAVE)
        share = 1.0 if left < 2 * length else length / left
        self._is_over = share == 1
        self.share_done += share * (1 - self.share_done)
        if math.isfinite(work):
            self._work_left *= 1 - share
        self._final_rows = self._final_rows or int(
            np.clip(_FINAL_ROWS_PER_SECOND * min(left, _LONGEST_WAVE), *_FINAL_ROWS)
        )
        self._waves += 1
        numbered = list(enumerate(self._splits))
        jobs = [
            Island(
                splits=dict(numbered[island::islands] if self._is_cross_validated else numbered),
                is_cross_validated=self._is_cross_validated,
                seeds=self._bred,
                max_size=self._max_size,
                breeds=self._limits.breeds,
                work=work * share,
                final_rows=self._final_rows,
                final_seed=self._seed,
                seed=derived_seed(self._seed, self._attempt, self._waves, island),
                number=island,
                only_tests=self._limits.only_tests,
                is_linear=self._limits.is_linear,
            )
            for island in range(islands)
        ]
        return jobs, seconds * share

    def take(self, results: Sequence[IslandResult]) -> None:
        """Receive the results of a wave's jobs, in their order. Those that failed are left out."""
        bred: dict[int, list[Node]] = {}
        for result in results:
            self._predictions |= result.predictions
            for split, formulas in result.bred.items():
                bred.setdefault(split, []).extend(formulas)
        self._bred = self._bred | bred
        if results:
            # A merit against one island's reference cannot be compared with any other, so that island is alone.
            best = min(results, key=lambda result: result.best_merit)
            comparable = [best] if best.imitates else [result for result in results if not result.imitates]
            earlier = [] if best.imitates or self._imitates else self._formulas
            self._formulas = _best_by_size(
                earlier + [each for result in comparable for each in result.formulas]
            )
            self._imitates = best.imitates
        self._is_over |= all(result.has_converged for result in results)

    def front(self) -> Front:
        """Return the front of all that has been found so far."""
        data = self._data
        splits = self._splits or [(np.arange(len(data)), np.arange(len(data)))]
        constants = [
            np.tile(data.loss.best_constant(data.target[train], data.row_weights[train]), (len(scored), 1))
            for train, scored in splits
        ]
        folds = [self._predictions.get(fold) for fold in range(len(splits))]
        members = [self._member(self._constant(), np.concatenate(constants))]
        next_sizes = [*(each.formula.size for each in self._formulas), self._max_size + 1][1:]
        for (formula, _, predictions), next_size in zip(self._formulas, next_sizes, strict=True):
            if predictions is None:
                predictions = out_of_fold(folds, constants, formula.size, next_size)
            members.append(self._member(formula, predictions))
        held_out_rows = np.concatenate([scored for _, scored in splits])
        return Front.of(members, held_out_rows, data, self._is_cross_validated)

    def _constant(self) -> Node:
        """Return the best constant, rounded to about a hundredth of the target's spread."""
        data = self._data
        scores = data.loss.to_scores(data.prior[None])[0]
        spread = data.target_spread if self._link == "identity" else 1.0
        decimals = 2 - math.floor(math.log10(spread)) if data.target_varies else 12
        if data.classes <= 2:
            return Node(SCORES, [weight(round(each, decimals)) for each in scores])
        differences = np.round(scores - scores.max(), decimals)
        return Node(SCORES, [weight(each) if each else number(0) for each in differences])

    def _member(self, formula: Node, predictions: np.ndarray) -> Member:
        """Return a member whose loss is still to be filled in."""
        names = [each.name for each in self._data.columns]
        scores = tuple(expression_of(each, names) for each in formula.children)
        size = formula_size(written(scores, self._link, self._data.columns))
        return Member(scores, self._link, size, math.nan, math.nan, predictions)


def search_formulas(data: Dataset, limits: Limits, seed: int = 0, deadline: float = math.inf) -> Front:
    """Run a whole search in this thread, and return by `deadline`, which is a reading of `time.monotonic()`."""
    seconds = deadline - time.monotonic()
    end = deadline - min(0.05 * seconds, 0.1)
    splits = formula_splits(data.per_exposure, seed, is_brief=min(seconds, limits.seconds) < _BRIEF)
    search = FormulaSearch(data, limits, seed, splits=splits)
    while True:
        jobs, allowance = search.next_wave(1, end - time.monotonic())
        if not jobs:
            return search.front()
        search.take([job.run(data, time.monotonic() + allowance) for job in jobs])


def linear_front(data: Dataset, limits: Limits, seed: int, splits: list[Split] | None = None) -> Front:
    """Return the front of plain weighted sums. It is found at once in this thread, whatever the time."""
    search = FormulaSearch(data, replace(limits, effort=_LINEAR_EFFORT, is_linear=True), seed, splits=splits)
    jobs, _ = search.next_wave(1, math.inf)
    search.take([job.run(data) for job in jobs])
    return search.front()


def _best_by_size(formulas: list[Finished]) -> list[Finished]:
    """Return the formulas whose merit is better than that of all smaller ones, by rising size."""
    best: list[Finished] = []
    for each in sorted(formulas, key=lambda each: (each.formula.size, each.merit)):
        if each.merit < (best[-1].merit if best else math.inf):
            best.append(each)
    return best
