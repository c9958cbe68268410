"""A covering design: few cases, among which every pair of factors occurs, with each kind of target."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import combinations, permutations

from automl.combinations import CONFLICTS, Trait
from benchmarks.combinations.factors import ACTIONS, CLASSES, FACTORS, KINDS, NUMBERS, OPTIONS, TASKS

Pair = tuple[str, str]
"""The names of two factors.

They are in the order of `FACTORS`, or for two actions in the order of execution.
"""
_MOST = ((KINDS, 3), (OPTIONS, 4), (ACTIONS, 4))
"""The most table kinds, options and actions in one case.

Larger cases would be fewer, but it would be harder to tell which factors cause a fault.
"""
_CANDIDATES = 6


@dataclass(frozen=True)
class Case:
    task: str
    factors: tuple[str, ...]
    """The names of the case's table kinds and options in declared order, then its actions in execution order.
    """

    @staticmethod
    def of(task: str, *names: str) -> "Case":
        """Return the case with the named factors and the other factors that they require."""
        needed = [need for name in names for need in FACTORS[name].needs]
        given = dict.fromkeys([*names, *needed])
        settings = [name for name in (*KINDS, *OPTIONS) if name in given]
        actions = sorted((name for name in given if name in ACTIONS), key=lambda name: ACTIONS[name].stage)
        return Case(task, (*settings, *actions))

    def __str__(self) -> str:
        return ", ".join((self.task, *self.factors))

    @property
    def actions(self) -> list[str]:
        return [name for name in self.factors if name in ACTIONS]

    @property
    def can_be_stated(self) -> bool:
        present = {self.task, *self.factors}
        return all(present.isdisjoint(FACTORS[name].excludes) for name in self.factors)

    @property
    def refusals(self) -> list[str]:
        """The error messages with which the engine may refuse this case's combination of factors."""
        traits = {TASKS[self.task]}.union(*(FACTORS[name].traits for name in self.factors))
        if traits.issuperset({Trait.SERIES, Trait.NUMERIC_TARGET}):
            traits.add(Trait.FORECAST)
            if "template" not in self.factors:  # A search forecasts in chunks, and that template cannot.
                traits.remove(Trait.SERIES)
        return [sentence for pair, sentence in CONFLICTS.items() if traits.issuperset(pair)]

    @property
    def pairs(self) -> set[Pair]:
        """The pairs of factors that this case tests.

        A pair does not count if the case is refused, or if a third factor could hide its faults. Two actions
        count only if the second gets the model that the first produced.
        """
        if self.refusals:
            return set()
        masking = {name for name in self.factors if FACTORS[name].masks}
        found = set()
        for (start, first), (end, second) in combinations(enumerate(self.factors), 2):
            if masking - {first, second, *FACTORS[first].needs, *FACTORS[second].needs}:
                continue
            if first in ACTIONS and any(ACTIONS[name].makes_model for name in self.factors[start + 1 : end]):
                continue
            found.add((first, second))
        return found


EXTRA_CASES = (Case.of(CLASSES, "noise", "refit"),)
"""Cases outside the pairwise design, for faults that show only in a search too long to run for every pair."""

_QUICK_CASES = (
    Case.of(NUMBERS, "numbers", "weights", "quantiles", "interruption", "resume", "save and load", "serve"),
    Case.of(NUMBERS, "categories", "groups", "monotone", "quantiles", "for SQL", "distill", "export"),
    Case.of(NUMBERS, "series", "almost perfect", "refit", "export", "report"),
    Case.of(NUMBERS, "sparse", "copies", "chunks", "latency limit", "save and load", "reasons"),
    Case.of(NUMBERS, "crossed keys", "weights", "save and load"),
    Case.of(CLASSES, "text", "three classes", "weights", "costs", "refit", "export", "serve"),
    Case.of(CLASSES, "dates", "groups", "vote", "template", "save and load", "report"),
    Case.of(CLASSES, "numbers", "copies", "monotone", "costs", "distill", "reasons"),
    Case.of(CLASSES, "weights", "time", "related", "resume", "save and load", "export", "serve", "reasons"),
    Case.of(
        CLASSES, "categories", "dates", "groups", "formula", "resume", "refit", "export", "serve", "reasons"
    ),
    Case.of(CLASSES, "wide sparse", "save and load"),
)


def quick_cases(task: str) -> list[Case]:
    """Return the few cases that the test suite runs.

    A factor that no listed case has gets a case of its own.
    """
    listed = {name for case in _QUICK_CASES for name in case.factors}
    own = [Case.of(task, name) for name in _paired_names() if name not in listed]
    return [case for case in (*_QUICK_CASES, *own) if case.task == task and case.can_be_stated]


@cache
def design(seed: int) -> tuple[Case, ...]:
    """Return test cases that cover all pairs of factors, plus a minimal case for each declared refusal.

    Each seed gives different cases.
    """
    rng = random.Random(seed)
    return tuple(case for task in TASKS for case in (*_covering_cases(task, rng), *refused_cases(task)))


def refused_cases(task: str) -> list[Case]:
    smallest: dict[str, Case] = {}
    singles = [Case.of(task, name) for name in FACTORS]
    for case in (*singles, *_cases_of_two(task)):
        if case.can_be_stated and len(case.refusals) == 1:
            smallest.setdefault(case.refusals[0], case)
    return list(smallest.values())


def _paired_names() -> list[str]:
    return [name for name, factor in FACTORS.items() if factor.is_paired]


def _cases_of_two(task: str) -> Iterator[Case]:
    return (Case.of(task, *names) for names in permutations(_paired_names(), 2))


def _covering_cases(task: str, rng: random.Random) -> Iterator[Case]:
    """Yield cases until every pair of factors is covered.

    The choice is greedy, as in the AETG system (Cohen, Dalal, Fredman and Patton, 1997).
    """
    missing = set().union(*(case.pairs for case in _cases_of_two(task) if case.can_be_stated))
    while missing:
        starts = rng.choices(sorted(missing), k=_CANDIDATES)
        best = _best((_grown(Case.of(task, *pair), missing, rng) for pair in starts), missing)
        missing -= best.pairs
        yield best


def _grown(case: Case, missing: set[Pair], rng: random.Random) -> Case:
    """Return the case extended greedily, one factor at a time, while that covers more of the missing pairs."""
    while True:
        names = [name for name in _paired_names() if name not in case.factors]
        rng.shuffle(names)
        larger = [Case.of(case.task, *case.factors, name) for name in names]
        larger += [Case.of(case.task, name, *case.factors) for name in names if name in ACTIONS]
        best = _best([case, *filter(_is_allowed, larger)], missing)
        if best is case:
            return case
        case = best


def _is_allowed(case: Case) -> bool:
    is_small = all(sum(name in group for name in case.factors) <= most for group, most in _MOST)
    return is_small and case.can_be_stated


def _best(cases: Iterable[Case], missing: set[Pair]) -> Case:
    return max(cases, key=lambda case: len(case.pairs & missing))
