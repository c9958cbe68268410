"""The search for aggregates: the plain list first, and then rounds of evolution beyond it.

In a round, a population is bred against the residuals of a booster that has the aggregates kept so far. The
best new ones join by forward selection, unless the booster then does worse on other entities or on later rows.
"""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits

from evolution.aggregates import leaks
from evolution.aggregates.candidates import Binned, Candidates
from evolution.aggregates.confirming import Judge, Trial
from evolution.aggregates.grammar import Grammar
from evolution.aggregates.lists import own_values, past_versions, plain_list, second_list
from evolution.aggregates.rows import SearchRows
from evolution.aggregates.screening import PartialScreen, Score
from evolution.aggregates.variation import AggregateLanguage
from evolution.features.niches import Niche
from evolution.features.population import Population, Record
from game.context import FitContext
from game.dataset import Dataset
from game.expressions.expression import Expression
from game.losses import Loss
from game.related.cache import Cache
from game.related.evaluation import Evaluator
from game.related.joins import Joins
from game.related.schema import Schema
from game.related.tables import Categories, Table
from game.related.timing import is_dated

MOST_AGGREGATES = 60
_NICHE = Niche(
    "aggregates", generations=3, size=50, price=0.05, discount=0.015, most_alike=3, most_share=1, children=90
)
_DEFAULT_ROUNDS = 4
_FEWEST_ROWS = 12
_ROWS_A_SECOND = 400
"""The examples that the search uses for each second of one thread."""
_PAIRS_FOR_EACH_ROW = 50
_FIRST_BOOSTED = 120
"""How many of the listed aggregates a booster chooses among."""
_FIRST_KEPT = 36
_MOST_CHOSEN = 10
_LEAST_USE = 0.002
_SIGNIFICANCE = 0.03
"""The chance, by Bonferroni's bound, that any candidate passes for signal when the target is noise."""
_CLEARLY_WORSE = -1.0
"""A set of aggregates is refused if the booster's gain with it is below this many standard errors."""
_PATIENCE = 3
_BATCH = 12
_UNUSABLE = -1e3


@dataclass(frozen=True)
class FoundAggregates:
    expressions: list[Expression]
    """The aggregates that pay, the most useful first."""
    seen: np.ndarray
    """The mask of the examples whose targets took part in the choice."""
    notes: list[str] = field(default_factory=list)


def search_aggregates(
    schema: Schema,
    tables: Mapping[str, Table],
    examples: Table,
    y: np.ndarray,
    loss: Loss,
    *,
    weights: np.ndarray | None = None,
    groups: np.ndarray | None = None,
    target_name: str | None = None,
    question: Expression | None = None,
    horizon: float = 0.0,
    seconds: float | None = None,
    rounds: int | None = None,
    threads: int = 1,
    seed: int = 0,
    evolve: bool = True,
    reads_others: bool = True,
    should_stop: Callable[[], bool] | None = None,
) -> FoundAggregates:
    """Return the aggregates that help to predict `y`. Without `seconds`, the result depends only on the seed.

    `horizon` is the label window in seconds, and `question` the expression that gave `y`, if there is one.
    Without `evolve`, only the plain list is chosen from. Without `reads_others`, an aggregate reads only the
    rows that belong to the example's own keys, as it must if the tables are a sample of entities.
    """
    clock = _Clock(math.inf if seconds is None else seconds, should_stop)
    rng = np.random.default_rng(seed)
    data = _labelled(schema, examples, y, loss, weights, groups, horizon)
    most_rows = 12_000 if seconds is None else int(np.clip(_ROWS_A_SECOND * seconds * threads, 3000, 60_000))
    rows = SearchRows.of(data, most_rows, rng)
    seen = np.isin(np.arange(len(data)), rows.positions)
    if len(rows.data) < _FEWEST_ROWS or not rows.folds or not rows.data.target_varies:
        return FoundAggregates([], seen, ["There are too few examples to choose aggregates on."])
    examples = examples.take(rows.positions)
    tables = _known_by_then(schema, tables, examples)
    evaluator = Evaluator(schema, tables, most_pairs=max(300_000, _PAIRS_FOR_EACH_ROW * examples.size))

    def grammar_without(hidden: set[tuple[str, str]]) -> Grammar:
        shown = leaks.without_columns(schema, hidden)
        return Grammar(shown, evaluator, examples, horizon, reads_others, random.Random(seed))

    hidden = leaks.namesakes(schema, target_name)
    grammar = grammar_without(hidden)
    if copies := leaks.copies_of_target(grammar, evaluator, examples, rows.data):
        hidden |= copies
        grammar = grammar_without(hidden)
    notes = [
        f"The column {name!r} of the table {table!r} gives the target away, so no aggregate reads it. "
        "If it is known at the time of prediction, add it to the examples."
        for table, name in sorted(hidden)
    ]
    if rounds is None:
        rounds = _DEFAULT_ROUNDS if seconds is None else 1000
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1, "blas"), np.errstate(all="ignore"):
        candidates = Candidates(grammar.schema, evaluator, examples, pool)
        judge = Judge(rows, _own_columns(schema, examples), candidates, pool, FitContext(seed=seed))
        search = _Search(grammar, judge, pool, clock, rng)
        found = search.run(rounds if evolve else 0, past_versions(question) if question and evolve else [])
    return FoundAggregates(found, seen, notes)


class _Clock:
    def __init__(self, seconds: float, should_stop: Callable[[], bool] | None) -> None:
        self._start = time.monotonic()
        self._seconds = seconds
        self._should_stop = should_stop
        self.reserved = 0.0
        """The seconds that the last steps of the search will need."""

    def is_past(self, share: float = 1.0) -> bool:
        if self._should_stop and self._should_stop():
            return True
        return time.monotonic() - self._start > min(share * self._seconds, self._seconds - self.reserved)


class _Search:
    """The state of one search."""

    def __init__(
        self, grammar: Grammar, judge: Judge, pool: Executor, clock: _Clock, rng: np.random.Generator
    ) -> None:
        self._grammar = grammar
        self._judge = judge
        self._candidates = judge.candidates
        self._pool = pool
        self._clock = clock
        self._rng = rng
        self._language = AggregateLanguage(grammar)
        self._record = Record()
        self._refused: set[Expression] = set()
        self._base = judge.trial([])

    def run(self, rounds: int, seeds: Sequence[Expression]) -> list[Expression]:
        plain = [*seeds, *plain_list(self._grammar)]
        # However little time there is, the start of the list is computed.
        self._candidates.usable(plain[:24], lambda: False)
        listed = self._candidates.usable(plain, lambda: self._clock.is_past(0.4 if rounds else 0.8))
        if not self._grammar.sources():
            rounds = 0
        if rounds:
            listed += self._candidates.usable(second_list(self._grammar), lambda: self._clock.is_past(0.55))
        listed = self._candidates.without_copies(listed)
        kept = self._first_choice(listed, _FIRST_KEPT if rounds else MOST_AGGREGATES)
        if kept is None and rounds:
            # The signal may lie beyond the lists, so one round is bred before the target counts as noise.
            self._evolved(self._screen(self._base), listed, [])
            listed = self._candidates.without_copies(self._candidates.computed())
            kept = self._first_choice(listed, _FIRST_KEPT)
        if kept is None:
            return []
        members, failures = listed, 0
        for _ in range(rounds):
            if failures == _PATIENCE or self._clock.is_past():
                break
            earlier = kept
            kept, members = self._round(kept, members)
            failures = failures + 1 if kept is earlier else 0
        return self._pruned(kept)

    def _screen(self, trial: Trial) -> PartialScreen:
        known = [
            *self._judge.own_columns[:MOST_AGGREGATES],
            *(self._candidates[each] for each in trial.features),
        ]
        return PartialScreen(self._judge.rows, trial.predictions, known)

    def _scores(self, screen: PartialScreen, expressions: Sequence[Expression]) -> list[Score]:
        features = [self._candidates[each] for each in expressions]
        batches = [features[first : first + _BATCH] for first in range(0, len(features), _BATCH)]
        return [score for scores in self._pool.map(screen.scores, batches) for score in scores]

    def _chosen(self, screen: PartialScreen, offered: Sequence[Expression], most: int) -> list[Expression]:
        factors = [(1 - _NICHE.discount) ** each.size for each in offered]
        places = screen.chosen([self._candidates[each] for each in offered], factors)
        return [offered[place] for place in islice(places, most)]

    def _timed_trial(self, features: Sequence[Expression]) -> Trial:
        start = time.monotonic()
        trial = self._judge.trial(features)
        self._clock.reserved = 3 * (time.monotonic() - start)
        return trial

    def _first_choice(self, listed: Sequence[Expression], most: int) -> Trial | None:
        """Return the best of the listed aggregates, or None if none of them does better than noise would."""
        screen = self._screen(self._base)
        scores = self._scores(screen, listed)
        if not any(each.p_value * len(listed) < _SIGNIFICANCE for each in scores):
            return None
        ranked = [listed[place] for place in np.argsort([-each.gain for each in scores], kind="stable")]
        stepwise = self._chosen(screen, ranked[: 3 * _FIRST_BOOSTED], most // 2)
        own = [each for each in own_values(self._grammar) if each in listed]
        offered = list(dict.fromkeys([*stepwise, *own[: _FIRST_BOOSTED // 3], *ranked]))[:_FIRST_BOOSTED]
        if self._clock.is_past(0.9):
            offered = offered[:most]
        boosted = self._judge.trial(offered)
        used = [each for each, use in zip(boosted.features, boosted.uses, strict=True) if use >= _LEAST_USE / 2]
        return self._timed_trial(list(dict.fromkeys([*stepwise, *used]))[:most])

    def _evolved(
        self, screen: PartialScreen, members: Sequence[Expression], mates: Sequence[Expression]
    ) -> Population:
        def gains(expressions: Sequence[Expression]) -> np.ndarray:
            usable = [
                each
                for each in self._candidates.usable(expressions, self._clock.is_past)
                if each not in self._refused
            ]
            found = dict(zip(usable, self._scores(screen, usable), strict=True))
            return np.array([found[each].gain if each in found else _UNUSABLE for each in expressions])

        population = Population(_NICHE, self._language, gains, self._record, True, self._rng)
        population.admit([*members, *(each for mate in mates[:6] for each in self._language.neighbours(mate))])
        for _ in range(_NICHE.generations):
            if not self._clock.is_past():
                population.advance(mates)
        return population

    def _round(self, kept: Trial, members: Sequence[Expression]) -> tuple[Trial, list[Expression]]:
        """Return the aggregates after one more round, and the population for the next."""
        screen = self._screen(kept)
        population = self._evolved(screen, members, kept.features)
        members = [each for each in population.members if population.fitness[each.text] > _UNUSABLE]
        chosen = self._chosen(screen, [each for each in members if each not in kept.features], _MOST_CHOSEN)
        if not chosen:
            return kept, members
        trial = self._timed_trial([*kept.features[: MOST_AGGREGATES - len(chosen)], *chosen])
        if trial.gain_over(kept)[1] > _CLEARLY_WORSE:
            return trial, members
        self._refused.update(chosen)
        return kept, members

    def _pruned(self, kept: Trial) -> list[Expression]:
        """Return the aggregates that pay in a linear model, and as many more as the booster needs."""
        stepwise = self._chosen(self._screen(self._base), kept.features, MOST_AGGREGATES)
        used = [each for each, use in zip(kept.features, kept.uses, strict=True) if use >= _LEAST_USE]
        for count in (0, len(used) // 3):
            if self._clock.is_past() and count:
                break
            fewer = list(dict.fromkeys([*stepwise, *used[:count]]))
            if fewer and self._judge.trial(fewer).gain_over(kept)[0] >= 0:
                return [each for each in kept.features if each in fewer]
        return [each for each in kept.features if each in stepwise or each in used]


def _labelled(
    schema: Schema,
    examples: Table,
    y: np.ndarray,
    loss: Loss,
    weights: np.ndarray | None,
    groups: np.ndarray | None,
    horizon: float,
) -> Dataset:
    """Return the examples' targets, times and entities. Of two keys, the one with more values is the entity."""
    keys = [
        each.codes for name in schema.examples.links if isinstance(each := examples.columns[name], Categories)
    ]
    entities = max(keys, key=lambda codes: len(np.unique(codes))) if groups is None else groups
    times = np.asarray(examples.columns[schema.examples.time]) if schema.examples.time else None
    if times is not None:
        times = np.where(np.isnan(times), np.nanmin(times), times)
    return Dataset(
        np.empty((examples.size, 0)),
        (),
        y,
        loss.classes,
        weights,
        times=times,
        objective=loss,
        label_window=horizon,
        entities=entities,
    )


def _own_columns(schema: Schema, examples: Table) -> list[Binned]:
    own = schema.examples
    names = [
        name for name, kind in own.columns.items() if kind != "text" and name not in (*own.links, own.time)
    ]
    binned = [Binned.of(examples.columns[name]) for name in names if name in examples.columns]
    return [each for each in binned if each]


def _known_by_then(schema: Schema, tables: Mapping[str, Table], examples: Table) -> Mapping[str, Table]:
    """Return the tables without the rows that no example can see, which would only cost time."""
    if not schema.examples.time:
        return tables
    latest = np.nanmax(np.asarray(examples.columns[schema.examples.time]))
    joins = Joins(schema, tables, Cache(0))
    return {
        name: table.take(np.flatnonzero(joins.times(name) <= latest)) if is_dated(schema, name) else table
        for name, table in tables.items()
    }
