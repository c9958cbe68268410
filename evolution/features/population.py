"""A population of feature expressions, evolved by tournament selection, mutation and crossover."""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from evolution import genetics
from evolution.features.niches import Niche
from game.expressions.algebra import bare
from game.expressions.expression import Expression

_NEWCOMERS = 0.3
"""The share of a generation that is drawn at random from the grammar and not bred from parents."""
_TOURNAMENT = 3
_PRIOR_TRIES = 60
"""The strength, in tries, of the prior that a way of making expressions has the average success rate."""
Gains = Callable[[Sequence[Expression]], np.ndarray]


class Language(Protocol):
    """The expressions that a population may hold, and the ways to make them."""

    rng: random.Random
    kinds: dict[str, tuple[float, Callable[[], Expression]]]
    """The ways to draw a random expression, by name, each with its odds."""
    operators: dict[str, tuple[float, Callable[[Expression, Expression], Expression]]]
    """The ways to make a child from a parent and a mate, by name, each with its odds."""

    def allows(self, expression: Expression) -> bool: ...

    def inputs_of(self, expression: Expression) -> frozenset[str]:
        """Return the names of what an expression reads. A population limits its members with the same ones."""

    def neighbours(self, expression: Expression) -> list[Expression]:
        """Return the variants of a good expression that a local search should try."""


@dataclass
class Record:
    """Counts of how often each operator or kind of random expression was tried, and how often it gave a better
    member.
    """

    tries: Counter[str] = field(default_factory=Counter)
    successes: Counter[str] = field(default_factory=Counter)

    def odds(self, ways: Mapping[str, tuple[float, Any]]) -> list[float]:
        """Return the odds of each way of making an expression, scaled by its success rate relative to the
        average.
        """
        usual = (1 + sum(self.successes[name] for name in ways)) / (10 + sum(self.tries[name] for name in ways))
        return [
            odds * (0.2 + (self.successes[name] / usual + _PRIOR_TRIES) / (self.tries[name] + _PRIOR_TRIES))
            for name, (odds, _) in ways.items()
        ]


class Population:
    """The fittest expressions found so far, and the step that makes the next generation.

    `gains` scores a batch of expressions. If `breeds` is false, the search is random: every generation is drawn
    from the grammar, and nothing is learned from earlier ones.
    """

    def __init__(
        self,
        niche: Niche,
        language: Language,
        gains: Gains,
        record: Record,
        breeds: bool,
        rng: np.random.Generator,
    ) -> None:
        def ours(ways: dict[str, tuple[float, Any]]) -> dict[str, tuple[float, Any]]:
            return {name: way for name, way in ways.items() if way[0]}

        self._niche = niche
        self.language = language
        self._gains = gains
        self._rng = rng
        self._record = record
        self._breeds = breeds
        self._kinds = ours(language.kinds)
        self._operators = ours(language.operators)
        self.fitness: dict[str, float] = {}
        """The fitness of every expression that has been screened, by the expression's text."""
        self.members: list[Expression] = []
        """The current members of the population, fittest first."""
        self._columns: dict[str, frozenset[str]] = {}
        self._polished: set[str] = set()

    def admit(self, expressions: Iterable[Expression]) -> None:
        """Score the expressions that are new and allowed, and keep the fittest members subject to the diversity
        limits.
        """
        new = list(
            {
                each.text: each
                for each in expressions
                if each.text not in self.fitness and self.language.allows(each)
            }.values()
        )
        niche = self._niche
        sizes = np.array([each.size for each in new])
        gains = np.nan_to_num(self._gains(new))
        fitness = np.minimum(gains, gains * (1 - niche.discount) ** sizes) - niche.price * sizes
        self.fitness.update(zip([each.text for each in new], fitness.tolist(), strict=True))
        best = [new[each] for each in np.argsort(-fitness, kind="stable")[: 2 * niche.size]]
        self.members = self._diverse(sorted([*self.members, *best], key=lambda each: -self.fitness[each.text]))

    def _diverse(self, ranked: list[Expression]) -> list[Expression]:
        """Return the best of `ranked`, skipping duplicates and expressions whose columns are
        already much used."""
        niche = self._niche
        kept: list[Expression] = []
        last = None
        alike: Counter[tuple[bool, frozenset[str]]] = Counter()
        uses: Counter[str] = Counter()
        for each in ranked:
            if each.text not in self._columns:
                self._columns[each.text] = self.language.inputs_of(each)
            columns = self._columns[each.text]
            kind = (each.name == "target", columns)
            # Equal fitness means equal bins, so the two differ only in their text.
            if alike[kind] >= niche.most_alike or self.fitness[each.text] == last:
                continue
            if sum(uses[name] for name in columns) > len(columns) * niche.most_share * niche.size:
                continue
            alike[kind] += 1
            last = self.fitness[each.text]
            uses.update(columns)
            kept.append(each)
            if len(kept) == niche.size:
                break
        return kept

    def advance(self, mates: Sequence[Expression] = ()) -> None:
        """Make and score one generation. `mates` are expressions from outside the population that may also be
        parents.
        """
        rng = self.language.rng
        record = self._record if self._breeds else Record()
        parents = [*self.members, *mates] if self._breeds and self._operators else []
        size = self._niche.children
        drawn = round(size * _NEWCOMERS) if parents else size
        made: list[tuple[str, Expression, float]] = []
        if self._kinds:
            for name in rng.choices(list(self._kinds), record.odds(self._kinds), k=drawn):
                _, draw = self._kinds[name]
                made.append((name, bare(draw()), -np.inf))
        if parents:
            with genetics.seeded(self._rng):
                for name in rng.choices(list(self._operators), record.odds(self._operators), k=size - drawn):
                    parent, mate = self._parent(mates), self._parent(mates)
                    _, operator = self._operators[name]
                    child = bare(operator(parent, mate))
                    made.append((name, child, self.fitness.get(parent.text, -np.inf)))
        earlier = {each.text for each in self.members}
        self.admit([child for _, child, _ in made])
        joined = {each.text for each in self.members[: self._niche.size // 2]} - earlier
        record.tries.update([name for name, _, _ in made])
        record.successes.update(
            [name for name, child, bar in made if child.text in joined and self.fitness[child.text] > bar]
        )
        if self._breeds:
            self._polish()

    def _parent(self, mates: Sequence[Expression]) -> Expression:
        """Choose a parent by tournament among the members or, one time in five, at random among the mates."""
        rng = self.language.rng
        if mates and (not self.members or rng.random() < 0.2):
            return rng.choice(mates)
        return self.members[int(len(self.members) * min([rng.random() for _ in range(_TOURNAMENT)]))]

    def _polish(self) -> None:
        """Try the neighbours of one of the four best members. No member is polished twice."""
        own = next((each for each in self.members[:4] if each.text not in self._polished), None)
        if not own:
            return
        self._polished.add(own.text)
        self.admit(map(bare, self.language.neighbours(own)))
