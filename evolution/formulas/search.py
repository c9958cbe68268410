"""The search for the best formula of each size, and the honest estimate of their losses.

A formula is a tree under the loss's link, most often a sum of terms. Evolution edits it anywhere inside
(`growing`, `shrinking`), estimates the effect of each edit before it pays for a fit (`screening`, `editing`),
fits all weights together (`fitting`), and keeps the Pareto front of merit and size (`population`).

A large table has one holdout, which no formula sees until it has been scored. A small table cannot spare those
rows. There the whole search is cross-validated, as the pruning of a CART tree is: a formula bred on all
rows gets the held-out loss of the formulas of its size that were bred on the folds. Where the
target is noisy, formulas imitate a smoother model of it (`reference`).
"""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evolution.formulas.front import Front, HeldOut, Member
from evolution.formulas.island import Finished, Island, IslandResult
from evolution.formulas.nodes import SCORES, Node, number, weight
from evolution.formulas.writing import expression_of
from game.anonymity import LEAST_ROWS
from game.context import derived_seed
from game.dataset import Dataset, without_values
from game.expressions.size import size_of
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
_HOLDOUT_SHARE = 0.2
_MOST_HELD_OUT = 30_000
_CROSS_VALIDATED_ROWS = (200, 1500)
"""Tables below the first number of rows are always cross-validated, and below the second if there is time."""
_FOLDS = 4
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
        self._predictions: dict[int, dict[int, np.ndarray]] = {}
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
                dict(numbered[island::islands] if self._is_cross_validated else numbered),
                self._is_cross_validated,
                self._bred,
                self._max_size,
                self._limits.breeds,
                work * share,
                self._final_rows,
                self._seed,
                derived_seed(self._seed, self._attempt, self._waves, island),
                island,
                self._limits.only_tests,
                self._limits.is_linear,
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
        held_out = HeldOut(data, np.concatenate([scored for _, scored in splits]))
        constants = [
            np.tile(data.loss.best_constant(data.target[train], data.row_weights[train]), (len(scored), 1))
            for train, scored in splits
        ]
        folds = [self._predictions.get(fold, {}) for fold in range(len(splits))]
        members = [self._member(self._constant(), np.concatenate(constants))]
        ends = [*(each.formula.size for each in self._formulas), self._max_size + 1][1:]
        for (formula, _, predictions), end in zip(self._formulas, ends, strict=True):
            if predictions is None:
                # This formula is the search's answer for every size limit up to the next formula's size.
                limits = {formula.size} | {size for each in folds for size in each if formula.size < size < end}
                options = [_out_of_fold(folds, constants, limit) for limit in sorted(limits)]
                predictions = min(options, key=lambda each: held_out.mean(held_out.losses(each)))
            members.append(self._member(formula, predictions))
        return Front.of(members, held_out.rows, data)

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
        size = size_of(", ".join(each.text for each in written(scores, self._link, self._data.columns)))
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


def formula_splits(data: Dataset, seed: int, is_brief: bool = False) -> list[Split]:
    """Return the splits to judge formulas on. A brief search cross-validates only the smallest tables."""
    rng = np.random.default_rng(seed)
    rows = without_values(data)
    # Where most rows are of one class or have no claim, the others say nearly all that there is to learn.
    usual = np.bincount(data.target).max() if data.classes else np.count_nonzero(data.target == 0)
    informative = min(len(data), 5 * (len(data) - usual))
    always, with_time = _CROSS_VALIDATED_ROWS
    is_small = informative < (always if is_brief else with_time) and len(data) < _MOST_HELD_OUT
    holdout = None if is_small else rows.holdout(_HOLDOUT_SHARE, rng)
    if holdout and _is_usable(data, holdout):
        train, scored = holdout
        if len(scored) > _MOST_HELD_OUT:
            scored = np.sort(rng.choice(scored, _MOST_HELD_OUT, replace=False))
        return [(train, scored)]
    folds = rows.folds(_FOLDS, rng) or replace(rows, groups=None, times=None).folds(_FOLDS, rng)
    return [each for each in folds if _is_usable(data, each)]


def _is_usable(data: Dataset, split: Split) -> bool:
    return all(data.row_weights[rows].any() for rows in split)


def _best_by_size(formulas: list[Finished]) -> list[Finished]:
    """Return the formulas whose merit is better than that of all smaller ones, by rising size."""
    best: list[Finished] = []
    for each in sorted(formulas, key=lambda each: (each.formula.size, each.merit)):
        if each.merit < (best[-1].merit if best else math.inf):
            best.append(each)
    return best


def _out_of_fold(folds: list[dict[int, np.ndarray]], constants: list[np.ndarray], limit: int) -> np.ndarray:
    """Return the held-out predictions of each fold's best formula within a size."""
    parts = []
    for by_size, constant in zip(folds, constants, strict=True):
        sizes = [size for size in by_size if size <= limit]
        parts.append(by_size[max(sizes)] if sizes else constant)
    return np.concatenate(parts)
