"""A population of expressions, and its generations."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from evolution import genetics
from evolution.features.grammar import MOST_KEYS, MOST_SIZE, Grammar
from evolution.features.niches import Niche
from evolution.features.variation import Variation, replaced, sites_of, weighed_sites, with_factor
from game.expressions.algebra import bare
from game.expressions.expression import COLUMN, CONSTANT, CROSS, GROUPED, Expression

GENERATION = 250
_NEWCOMERS = 0.3
_TOURNAMENT = 3
_PRIOR_TRIES = 60
"""A way of making expressions counts as average until it has been tried about this often."""
_LONGEST = 1000
"""So that a template of many features stays within the limit on its text."""
_FACTORS = (0.5, 0.75, 0.9, 1.1, 1.35, 2)
Gains = Callable[[Sequence[Expression]], np.ndarray]


@dataclass
class Record:
    """How often each way of making an expression was tried, and how often that gave a better member."""

    tries: Counter[str] = field(default_factory=Counter)
    successes: Counter[str] = field(default_factory=Counter)

    def odds(self, ways: Mapping[str, tuple[float, Any]]) -> list[float]:
        usual = (1 + sum(self.successes[name] for name in ways)) / (10 + sum(self.tries[name] for name in ways))
        return [
            odds * (0.2 + (self.successes[name] / usual + _PRIOR_TRIES) / (self.tries[name] + _PRIOR_TRIES))
            for name, (odds, _) in ways.items()
        ]


class Population:
    """Unless it `breeds`, every generation is drawn from the grammar, and nothing is learned from the last."""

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

        self._niche, self._grammar, self._gains, self._rng = niche, grammar, gains, rng
        self._record, self._breeds = record, breeds
        self._kinds, self._operators = ours(grammar.kinds), ours(Variation(grammar).operators)
        self.fitness: dict[str, float] = {}
        """This has every expression that has been screened, by its text."""
        self.members: list[Expression] = []
        """The fittest comes first."""
        self._columns: dict[str, frozenset[str]] = {}
        self._polished: set[str] = set()

    def allows(self, expression: Expression) -> bool:
        return is_allowed(expression) and self._grammar.direction(expression) is not None

    def admit(self, expressions: Iterable[Expression]) -> None:
        """Screen those that are new and allowed, and keep the fittest that leave the population diverse."""
        new = list(
            {
                each.text: each for each in expressions if each.text not in self.fitness and self.allows(each)
            }.values()
        )
        sizes, niche = np.array([each.size for each in new]), self._niche
        gains = np.nan_to_num(self._gains(new))
        fitness = np.minimum(gains, gains * (1 - niche.discount) ** sizes) - niche.price * sizes
        self.fitness.update(zip([each.text for each in new], fitness.tolist(), strict=True))
        best = [new[each] for each in np.argsort(-fitness, kind="stable")[: 2 * niche.size]]
        self.members = self._diverse(sorted([*self.members, *best], key=lambda each: -self.fitness[each.text]))

    def _diverse(self, ranked: list[Expression]) -> list[Expression]:
        niche, kept, last = self._niche, list[Expression](), None
        alike, uses = Counter[tuple[bool, frozenset[str]]](), Counter[str]()
        for each in ranked:
            if each.text not in self._columns:
                self._columns[each.text] = each.columns
            kind = each.name == "target", (columns := self._columns[each.text])
            # Equal fitness means equal bins, so the two differ only in their text.
            if alike[kind] >= niche.most_alike or self.fitness[each.text] == last:
                continue
            if sum(uses[name] for name in columns) > len(columns) * niche.most_share * niche.size:
                continue
            alike[kind], last = alike[kind] + 1, self.fitness[each.text]
            uses.update(columns)
            kept.append(each)
            if len(kept) == niche.size:
                break
        return kept

    def advance(self, mates: Sequence[Expression] = ()) -> None:
        """Make one generation. `mates` are parents too, though they are no members."""
        rng, record = self._grammar.rng, self._record if self._breeds else Record()
        parents = [*self.members, *mates] if self._breeds and self._operators else []
        drawn = round(GENERATION * _NEWCOMERS) if parents else GENERATION
        made: list[tuple[str, Expression, float]] = []
        for name in rng.choices(list(self._kinds), record.odds(self._kinds), k=drawn) if self._kinds else ():
            made.append((name, bare(self._kinds[name][1]()), -np.inf))
        if parents:
            with genetics.seeded(self._rng):
                for name in rng.choices(
                    list(self._operators), record.odds(self._operators), k=GENERATION - drawn
                ):
                    parent, mate = self._parent(mates), self._parent(mates)
                    child = bare(self._operators[name][1](parent, mate))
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
        rng = self._grammar.rng
        if mates and (not self.members or rng.random() < 0.2):
            return rng.choice(mates)
        return self.members[int(len(self.members) * min([rng.random() for _ in range(_TOURNAMENT)]))]

    def _polish(self) -> None:
        """Fit the constants of the best member that is new, by a line search, and try it without each part."""
        if not (own := next((each for each in self.members[:4] if each.text not in self._polished), None)):
            return
        self._polished.add(own.text)
        scaled = [with_factor(own, site, factor) for site in weighed_sites(own) for factor in _FACTORS]
        self.admit(map(bare, [*scaled, *simpler(own)]))


def is_allowed(expression: Expression) -> bool:
    """A mean target stays at the top, where it is screened without being worked out."""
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
    """Return the expression with each operation in turn replaced by one of its operands."""
    found = []
    for path, part, wanted in sites_of(expression):
        inner = [own for way, own, kind in sites_of(part) if len(way) == 1 and kind == wanted]
        found += [replaced(expression, path, each) for each in inner]
    return found
