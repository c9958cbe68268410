"""A population of feature expressions, evolved by tournament selection, mutation and crossover."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evolution import genetics
from evolution.features.grammar import MOST_KEYS, MOST_SIZE, Grammar
from evolution.features.niches import Niche
from evolution.features.variation import ExpressionVariation, replaced, sites_of, weighed_sites, with_factor
from game.expressions.algebra import bare
from game.expressions.expression import COLUMN, CONSTANT, CROSS, GROUPED, Expression

GENERATION = 250
"""The number of candidate expressions that are made in each generation."""
_NEWCOMERS = 0.3
"""The share of a generation that is drawn at random from the grammar and not bred from parents."""
_TOURNAMENT = 3
_PRIOR_TRIES = 60
"""The strength, in tries, of the prior that a way of making expressions has the average success rate."""
_LONGEST = 1000
"""The most characters in an expression's text, so that a template with many features stays within its length
limit.
"""
_FACTORS = (0.5, 0.75, 0.9, 1.1, 1.35, 2)
"""The multipliers that the line search tries on each constant of an expression."""
Gains = Callable[[Sequence[Expression]], np.ndarray]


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
        grammar: Grammar,
        gains: Gains,
        record: Record,
        breeds: bool,
        rng: np.random.Generator,
    ) -> None:
        def ours(ways: dict[str, tuple[float, Any]]) -> dict[str, tuple[float, Any]]:
            return {
                name: way for name, way in ways.items() if way[0] and (not niche.ways or name in niche.ways)
            }

        self._niche = niche
        self._grammar = grammar
        self._gains = gains
        self._rng = rng
        self._record = record
        self._breeds = breeds
        self._kinds = ours(grammar.kinds)
        self._operators = ours(ExpressionVariation(grammar).operators)
        self.fitness: dict[str, float] = {}
        """The fitness of every expression that has been screened, by the expression's text."""
        self.members: list[Expression] = []
        """The current members of the population, fittest first."""
        self._columns: dict[str, frozenset[str]] = {}
        self._polished: set[str] = set()

    def allows(self, expression: Expression) -> bool:
        """Return whether the expression is within the limits on form and size, and keeps all monotone
        constraints.
        """
        return is_allowed(expression) and self._grammar.direction(expression) is not None

    def admit(self, expressions: Iterable[Expression]) -> None:
        """Score the expressions that are new and allowed, and keep the fittest members subject to the diversity
        limits.
        """
        new = list(
            {
                each.text: each for each in expressions if each.text not in self.fitness and self.allows(each)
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
                self._columns[each.text] = each.columns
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
        rng = self._grammar.rng
        record = self._record if self._breeds else Record()
        parents = [*self.members, *mates] if self._breeds and self._operators else []
        drawn = round(GENERATION * _NEWCOMERS) if parents else GENERATION
        made: list[tuple[str, Expression, float]] = []
        if self._kinds:
            for name in rng.choices(list(self._kinds), record.odds(self._kinds), k=drawn):
                _, draw = self._kinds[name]
                made.append((name, bare(draw()), -np.inf))
        if parents:
            with genetics.seeded(self._rng):
                for name in rng.choices(
                    list(self._operators), record.odds(self._operators), k=GENERATION - drawn
                ):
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

    def has_outgrown(self, earlier: Expression) -> bool:
        """Return whether the fittest member is clearly fitter than one that was screened earlier."""
        return self.fitness[self.members[0].text] > self.fitness[earlier.text] + 10 * self._niche.price

    def _parent(self, mates: Sequence[Expression]) -> Expression:
        """Choose a parent by tournament among the members or, one time in five, at random among the mates."""
        rng = self._grammar.rng
        if mates and (not self.members or rng.random() < 0.2):
            return rng.choice(mates)
        return self.members[int(len(self.members) * min([rng.random() for _ in range(_TOURNAMENT)]))]

    def _polish(self) -> None:
        """Run a local search on one of the four best members: rescale each constant, and remove each operation
        in turn.

        No member is polished twice.
        """
        own = next((each for each in self.members[:4] if each.text not in self._polished), None)
        if not own:
            return
        self._polished.add(own.text)
        scaled = [with_factor(own, site, factor) for site in weighed_sites(own) for factor in _FACTORS]
        self.admit(map(bare, [*scaled, *simpler(own)]))


def is_allowed(expression: Expression) -> bool:
    """Return whether the expression is a valid candidate: not too large, not a bare column, and with sensible
    grouping.

    A target encoding may only be the outermost operation, since screening scores it by its categories and never
    computes its values.
    """
    if expression.size > MOST_SIZE or len(expression.text) > _LONGEST or expression.name in (COLUMN, CONSTANT):
        return False
    return "(" not in expression.text or not any(
        (part.name == "target" and part is not expression)
        or (part.name == CROSS and len(part.keys) > MOST_KEYS)
        or (
            part.name in GROUPED
            and (part.operands[0].name == CONSTANT or part.operands[0] in part.operands[1].keys)
        )
        for part in expression.walk()
    )


def simpler(expression: Expression) -> list[Expression]:
    """Return every variant of the expression in which one operation is replaced by one of its operands."""
    found = []
    for path, part, wanted in sites_of(expression):
        inner = [own for way, own, kind in sites_of(part) if len(way) == 1 and kind == wanted]
        found += [replaced(expression, path, each) for each in inner]
    return found
