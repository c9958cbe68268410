"""A population of formulas on one sample of rows, which evolves towards the Pareto front of merit and size."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from evolution.formulas.clock import Clock
from evolution.formulas.editing import Edit, Editor
from evolution.formulas.fitting import Fit, fitted
from evolution.formulas.growing import Grower
from evolution.formulas.library import Grammar, Library
from evolution.formulas.nodes import Node
from evolution.formulas.sample import Sample
from evolution.formulas.shrinking import removals, simplifications
from evolution.formulas.soundness import is_readable, is_sound
from evolution.formulas.tape import TreeTape
from evolution.genetics import survivors

_SURVIVORS = 50
_DEPTH = 3
"""A formula is admitted if fewer than this many members are both as small and as good."""
_OVERSHOOT = 6
"""A formula may exceed the size limit by this much, since it may then shrink to a better one within it."""
_GENERATION = 20
"""The number of steps that share one library of terms."""
_MUTATIONS = 8
_STEP_FITS = 6
"""Opening a parent and screening its mutations takes about as long as this many fits."""
_BUILT, _CHILDREN = 6, 3
"""The most edits of a list that one step builds, and the most of those that it fits."""
_LENDERS = 8
"""So many members lend their columns and subtrees to a generation's library."""
_FOLLOW_UP = 0.7
"""The chance that a child which has just moved the front is the next parent."""
_BEST_ODDS = 4
"""The best formula is a parent so many times as often as another on the front."""
_MOST_TRIES = 4
"""The most starting points from which one structure is fitted."""
_PROGRESS = 2.0
"""The gain in merit that counts as progress, which is about what one real weight has to bring."""


def fit_seconds(sample: Sample, size: int) -> float:
    """Return the modelled time of fitting one formula."""
    return (10 + size) * (2.5e-5 + 1e-8 * len(sample) * (1 if sample.loss.is_quadratic else 1.5))


@dataclass(eq=False)
class _Member:
    fit: Fit
    children: int = 0
    """How many times it has been a parent."""
    rank: int = 0
    """How many members are both as small and as good."""
    shrinkings: list[Edit] | None = field(default=None, repr=False)
    """The ways to shorten it that have not been tried, or None before they are listed."""


class Population:
    """Steady-state evolution, in which NSGA-II thins out the members after each generation.

    A step takes one parent, estimates the effect of thousands of edits, and fits the few that promise most.
    Without `breeds`, edits only add, swap and remove random terms.
    """

    def __init__(
        self, sample: Sample, max_size: int, breeds: bool, clock: Clock, rng: np.random.Generator
    ) -> None:
        self.sample = sample
        self._max_size, self._breeds, self._clock, self._rng = max_size, breeds, clock, rng
        self._grammar = Grammar(sample, rng)
        self._tried: dict[str, list[float]] = {}
        """The merits that each structure has had so far, by its key."""
        self._latest: _Member | None = None
        self._library: Library | None = None
        # Random terms are used up sooner than the ways to edit with them.
        self._generation = _GENERATION if breeds else _GENERATION // 4
        self._steps = self._idle_steps = 0
        tape = TreeTape(sample.constant, sample)
        self.constant = fitted(tape) or Fit(sample.constant, tape.deviance, float(sample.misfit(tape.deviance)))
        self._largest = max(max_size, self.constant.size) + _OVERSHOOT
        self._members = [_Member(self.constant)]
        self._rank()

    @property
    def front(self) -> list[Fit]:
        """The formulas within the size limit that are better than all smaller ones, by rising size."""
        best = [each.fit for each in self._members if not each.rank and each.fit.size <= self._max_size]
        return sorted(best, key=lambda fit: fit.size) or [self.constant]

    @property
    def formulas(self) -> list[Node]:
        """The front's formulas and their closest rivals."""
        return [each.fit.formula for each in self._members if each.rank < 2]

    def adopt(self, formulas: Iterable[Node], until: float) -> None:
        """Fit formulas from elsewhere to this sample, and admit those that are good enough."""
        for formula in sorted(formulas, key=lambda each: (each.size > self._max_size, -each.size)):
            if self._clock.now < until and formula.size <= self._largest and is_readable(formula):
                self._offer(TreeTape(formula, self.sample), steps=12)

    def evolve(self, until: float, patience: int) -> None:
        """Evolve until that time, or until the front has not moved for `patience` steps."""
        self._idle_steps = 0
        while self._clock.now < until and self._idle_steps < patience:
            if self._library is None or self._steps % self._generation == 0:
                self._select()
                self._library = self._new_library()
            self._steps += 1
            self._idle_steps += 1
            # A formula with extreme weights can overflow in plain Python, which must not end the search.
            with suppress(ArithmeticError, np.linalg.LinAlgError):
                self._step(self._parent(), self._library)

    def _select(self) -> None:
        if len(self._members) > _SURVIVORS:
            kept = survivors([(each.fit.merit, each.fit.size) for each in self._members], _SURVIVORS)
            self._members = [self._members[place] for place in sorted(kept)]
            self._rank()

    def _new_library(self) -> Library:
        sample = self.sample
        residuals = sample.working(sample.scores(self.front[-1].formula))[1]
        drawn = self._rng.permutation(len(self._members))[: _LENDERS if self._breeds else 0]
        self._clock.count(12 * fit_seconds(sample, 30))
        return self._grammar.library([self._members[each].fit.formula for each in drawn], residuals)

    def _parent(self) -> _Member:
        """Return the child that has just moved the front, or a member that is good and has had few children."""
        latest, self._latest = self._latest, None
        if latest and self._rng.random() < _FOLLOW_UP:
            return latest
        best = self.front[-1]
        odds = np.array([1 / ((1 + each.rank) * (1 + each.children)) for each in self._members])
        odds[[each.fit is best for each in self._members]] *= _BEST_ODDS
        return self._members[int(odds.cumsum().searchsorted(self._rng.random() * odds.sum()))]

    def _step(self, parent: _Member, library: Library) -> None:
        parent.children += 1
        editor = Editor(parent.fit, self.sample)
        self._clock.count(_STEP_FITS * fit_seconds(self.sample, parent.fit.size))
        if parent.shrinkings is None:
            parent.shrinkings = simplifications(editor) if self._breeds else removals(editor)
        self._try(editor, parent.shrinkings, only_promising=True)
        if parent.fit.size <= self._max_size + 2:
            grower = Grower(editor, library, self._bars, self._rng)
            self._try(editor, grower.bred(_MUTATIONS) if self._breeds else grower.drawn(), only_promising=False)

    def _try(self, editor: Editor, edits: list[Edit], only_promising: bool) -> None:
        """Fit the few new edits that are expected to move the front furthest, and take them off the list.

        Without `only_promising`, one edit is fitted even if its estimate is too poor for it to be admitted.
        """
        sample = self.sample
        edits[:] = [each for each in edits if 0 <= each.size <= self._largest and math.isfinite(each.deviance)]
        # The edit that is expected to beat the best formula of its size by the most comes last.
        edits.sort(key=lambda edit: self._bars[edit.size] - sample.misfit(edit.deviance) - edit.price)
        optimism = editor.fit.merit - sample.misfit(editor.fit.deviance) - editor.price
        children = 0
        estimates: list[tuple[float, int]] = []
        while edits and children < _CHILDREN and len(estimates) < _BUILT:
            edit = edits.pop()
            misfit = sample.misfit(edit.deviance)
            if any(abs(misfit - other) < 0.01 and edit.size >= size for other, size in estimates):
                continue  # It is another way to write an earlier edit.
            estimates.append((misfit, edit.size))
            formula = editor.edited(edit)
            if formula.size > self._largest or not is_readable(formula):
                continue
            price = sample.price(formula.columns, formula.bends)
            merit, earlier = misfit + price, self._tried.setdefault(formula.key, [])
            # A structure gets another try only from a better start, such as another knot or frequency.
            is_new = not earlier or (len(earlier) < _MOST_TRIES and merit < min(earlier) - _PROGRESS)
            is_hopeless = merit + optimism / 2 > self._admission[formula.size]
            if not is_new or (is_hopeless and (only_promising or children)):
                continue
            tape = TreeTape(editor.adapted(edit), sample)
            # The other weights were moved by a linear model. If it misled, their old values may be better.
            if not tape.deviance < max(1.005 * edit.deviance, editor.fit.deviance):
                tape = min(tape, TreeTape(formula, sample), key=lambda each: each.deviance)
            self._offer(tape, steps=6)
            earlier.append(min(merit, sample.misfit(tape.deviance) + price))
            children += 1

    def _offer(self, tape: TreeTape, steps: int) -> None:
        """Fit a formula, and make it a member if it is good enough, sound, and better than its twins."""
        size = tape.nodes[-1].size
        self._clock.count(fit_seconds(self.sample, size))
        fit = fitted(tape, steps, bar=self._admission[size]) if size <= self._largest else None
        if fit is None:
            return
        twins = [each for each in self._members if self._are_twins(each.fit, fit)]
        if any(each.fit.size <= size and each.fit.merit <= fit.merit + 0.01 for each in twins):
            return
        if not is_sound(fit.formula, self.sample):
            return
        member = _Member(fit)
        if fit.merit < self._bars[size] - _PROGRESS:
            self._idle_steps = 0
            if not self._latest or fit.merit < self._latest.fit.merit:
                self._latest = member
        self._members = [each for each in self._members if each not in twins or each.fit.size < size] + [member]
        self._rank()

    def _are_twins(self, one: Fit, other: Fit) -> bool:
        """Return whether two formulas have the same structure, or are two ways to write one function."""
        is_as_good = abs(one.deviance - other.deviance) < 0.02 * self.sample.chance_gain(one.deviance)
        return is_as_good or one.formula.key == other.formula.key

    def _rank(self) -> None:
        """Rank the members, and find the merits that a new formula has to beat, by its size.

        It moves the front if it beats `_bars`, and becomes a member if it beats `_admission`.
        """
        merits = np.array([each.fit.merit for each in self._members])
        sizes = np.array([each.fit.size for each in self._members])
        is_within = sizes <= np.arange(self._largest + 1)[:, None]
        ranks = (is_within[sizes] & (merits <= merits[:, None])).sum(axis=1) - 1
        for member, rank in zip(self._members, ranks.tolist(), strict=True):
            member.rank = rank
        self._members = [each for each in self._members if each.rank <= _DEPTH]
        ordered = np.sort(np.where(is_within, merits, np.inf), axis=1)
        self._bars = np.minimum(ordered[:, 0], max(merits.max(), self.constant.merit))
        self._admission = ordered[:, _DEPTH - 1] if len(merits) >= _DEPTH else np.full(len(ordered), np.inf)
        # Beyond the limit, a formula has to gain at least as much for each part as the front does before it.
        limit = self._largest - _OVERSHOOT
        span = 1 + limit // 4
        slope = (self._bars[max(0, limit - span)] - self._bars[limit]) / span
        beyond = self._bars[limit] - slope * np.arange(_OVERSHOOT + 1)
        self._bars[limit:] = np.minimum(self._bars[limit:], beyond)
