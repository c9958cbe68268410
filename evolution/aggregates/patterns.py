"""Finds the kinds of row whose number tells about the target, by a beam search over conjunctions of filters.

Breeding adds one random filter at a time, and computes each result. Here every filter that could be added is
scored at once, as a product of two matrices: how many rows of each kind an example has, and which conditions
each kind meets. This is subgroup discovery, guided by residuals as in gBoost (Saigo et al., 2009).
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import combinations, islice, product

import numpy as np
from scipy import sparse

from evolution.aggregates.grammar import Grammar, Selectors, window
from evolution.aggregates.lists import in_turns
from evolution.aggregates.screening import PartialScreen
from evolution.aggregates.sources import Recipe, Source, link_step
from game.expressions.algebra import applied
from game.expressions.expression import Expression, constant
from game.related.planning import plan_of
from game.related.plans import Aggregate

_MOST_SOURCES = 3
_MOST_PAIRS = 300_000
"""The pairs of an example and one of its rows that are looked at. Beyond that, each example's latest count."""
_MOST_CONDITIONS = 260
_MOST_INNER_FILTERS = 40
_MOST_FILTERS = 4
_BEAM = 10
_FEWEST_EXAMPLES = 8
"""A pattern has to occur in this many examples."""
_PRICE_OF_A_NODE = 0.2
"""What each node of a pattern's conditions takes off its chi-square, so that the short ones are preferred."""
_MOST_COMPARED = 300
_ALIKE = 0.8
"""Two patterns are alike if their counts have this correlation."""
Pattern = tuple[int, ...]
"""The positions of some conditions, all of which a row has to meet."""


class PatternSearch:
    """The rows of one source, grouped into kinds that meet the same conditions."""

    def __init__(self, grammar: Grammar, source: Source, is_late: Callable[[], bool]) -> None:
        self._grammar = grammar
        self._source = source
        self._span = _span_of(grammar, source)
        plan = plan_of(Recipe("count", source, span=self._span).expression, grammar.schema)
        assert isinstance(plan, Aggregate)
        size = grammar.examples.size
        rows, spans = grammar.evaluator.spans(plan, grammar.examples)
        if spans.sizes.sum() > _MOST_PAIRS:
            spans = spans.last(max(1, _MOST_PAIRS // size))
        owners, positions = spans.expanded()
        used, places = np.unique(rows[positions], return_inverse=True)

        masks = _distinct_masks(grammar, source, used, is_late)
        self._conditions = list(masks)
        self._prices = _PRICE_OF_A_NODE * np.array([each.size for each in masks])
        # The first column keeps the signatures from being empty.
        meets = np.array([np.ones(len(used), bool), *masks.values()]).T
        packed = np.ascontiguousarray(np.packbits(meets, axis=1))
        signatures = packed.view(f"V{packed.shape[1]}").ravel()
        _, firsts, kinds = np.unique(signatures, return_index=True, return_inverse=True)
        self._meets = meets[firsts, 1:]
        """For each kind of row, which conditions it meets."""
        ones = np.ones(len(owners), np.float32)
        self._counts = sparse.csc_array((ones, (owners, kinds[places])), (size, len(firsts)))
        """For each example, how many rows of each kind it has."""

    def best(
        self, screen: PartialScreen, kept: Sequence[Expression], most: int, is_late: Callable[[], bool]
    ) -> list[Expression]:
        """Return the counts of the patterns that explain most of the screen's residuals.

        The filters of the `kept` aggregates explain none by now, but a narrower pattern may, so they start too.
        """
        if not self._conditions:
            return []
        found: dict[Pattern, float] = {}
        beam: list[Pattern] = [(), *islice(self._patterns_in(kept), _BEAM)]
        for _ in range(_MOST_FILTERS):
            longer: dict[Pattern, float] = {}
            for pattern in beam:
                if len(pattern) < _MOST_FILTERS and not is_late():
                    longer.update(self._extensions(pattern, screen))
            found.update(longer)
            # A filter may say nothing alone and much with another, so some are extended at random.
            drawn = self._grammar.rng.sample(list(longer), min(len(longer), _BEAM // 2))
            beam = list(dict.fromkeys([*islice(self._unlike(longer), _BEAM), *drawn]))
        return [self._count_of(each) for each in islice(self._unlike(found), most)]

    def _patterns_in(self, aggregates: Sequence[Expression]) -> Iterator[Pattern]:
        places = {condition: place for place, condition in enumerate(self._conditions)}
        for each in aggregates:
            for recipe in self._grammar.recipes_in(each):
                is_ours = recipe.source.table == self._source.table and set(recipe.filters) <= places.keys()
                if is_ours and recipe.filters:
                    yield tuple(sorted({places[condition] for condition in recipe.filters}))

    def _kinds_of(self, pattern: Pattern) -> np.ndarray:
        return np.asarray(self._meets[:, list(pattern)].all(axis=1))

    def _extensions(self, pattern: Pattern, screen: PartialScreen) -> dict[Pattern, float]:
        """Return the score of the pattern with each further condition that narrows it."""
        kinds = np.flatnonzero(self._kinds_of(pattern))
        meets = self._meets[kinds]
        narrowing = np.flatnonzero(meets.any(axis=0) & ~meets.all(axis=0))
        counts = (self._counts[:, kinds] @ meets[:, narrowing].astype(np.float32)).T
        is_common = np.count_nonzero(counts, axis=1) >= _FEWEST_EXAMPLES
        narrowing, counts = narrowing[is_common], counts[is_common]
        # The first rows of a kind say more than further ones.
        values = np.log1p(counts)
        scores = screen.rough_statistics(values - values.mean(axis=1, keepdims=True))
        scores -= self._prices[narrowing] + self._prices[list(pattern)].sum()
        patterns = [tuple(sorted((*pattern, each))) for each in narrowing.tolist()]
        return dict(zip(patterns, scores.tolist(), strict=True))

    def _unlike(self, scores: dict[Pattern, float]) -> Iterator[Pattern]:
        """Yield the best patterns first, without those that occur in the examples much as a better one does."""
        taken: list[np.ndarray] = []
        for pattern in sorted(scores, key=lambda each: -scores[each])[:_MOST_COMPARED]:
            values = np.log1p(self._counts @ self._kinds_of(pattern).astype(np.float32))
            values -= values.mean()
            values /= np.linalg.norm(values) or 1
            if not taken or np.max(np.array(taken) @ values) < _ALIKE:
                taken.append(values)
                yield pattern

    def _count_of(self, pattern: Pattern) -> Expression:
        filters = tuple(self._conditions[place] for place in pattern)
        return self._grammar.made(Recipe("count", self._source, span=self._span, filters=filters))


def pattern_sources(grammar: Grammar) -> list[Source]:
    """Return the sources in which to look for patterns: the nearest few, and one for each table."""
    by_table: dict[str, Source] = {}
    for source in grammar.sources():
        if len(source.anchor) == 1 and source.is_plain and source.most_rows > 1:
            by_table.setdefault(source.table, source)
    return list(by_table.values())[:_MOST_SOURCES]


def _span_of(grammar: Grammar, source: Source) -> Selectors:
    """Return the shortest window that holds three horizons, or else all rows."""
    return next((window(each) for each in source.windows if each >= 3 * grammar.horizon), ())


def _distinct_masks(
    grammar: Grammar, source: Source, rows: np.ndarray, is_late: Callable[[], bool]
) -> dict[Expression, np.ndarray]:
    """Return which of the rows meet each condition, for the conditions that divide them in different ways."""
    masks: dict[Expression, np.ndarray] = {}
    divisions: set[bytes] = set()
    for condition in _conditions_of(grammar, source):
        if len(masks) == _MOST_CONDITIONS or is_late():
            break
        plan = plan_of(condition, grammar.schema, table=source.table)
        if not plan.is_static:
            continue
        holds = np.asarray(grammar.evaluator.column(plan, source.table))[rows] > 0
        division = np.packbits(holds).tobytes()
        if _FEWEST_EXAMPLES <= holds.sum() < len(rows) and division not in divisions:
            divisions.add(division)
            masks[condition] = holds
    return masks


def _conditions_of(grammar: Grammar, source: Source) -> Iterator[Expression]:
    """Yield conditions on a row's own values and its parents', and then on the rows that are linked to it."""
    yield from in_turns(term.conditions for term in grammar.terms(source))
    # The rows of the owner itself are the same for all of its rows.
    to_owner = (link_step(grammar.schema, *source.route[0]),) if len(source.route) == 1 else None
    inner = [each for each in grammar.sources(source.table) if not each.is_dated and each.anchor != to_owner]
    for counted in in_turns(_counts_of(grammar, each) for each in inner):
        yield applied("equal", counted, constant(0))
        yield from (applied("greater", counted, constant(count)) for count in range(4))


def _counts_of(grammar: Grammar, source: Source) -> Iterator[Expression]:
    """Yield the number of a source's rows, and of those that have one or two common values."""
    to_owner = link_step(grammar.schema, *source.route[0])
    levels = [each.levels for each in grammar.terms(source) if each.levels and each.parent_step != to_owner]
    singles = [(each,) for own in levels for each in own[:7]]
    pairs = [pair for one, other in combinations(levels, 2) for pair in product(one[:4], other[:4])]
    for filters in islice([(), *singles, *pairs], _MOST_INNER_FILTERS):
        yield grammar.made(Recipe("count", source, filters=filters))
