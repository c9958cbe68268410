"""Chooses aggregates: from the lists first, then patterns of rows, and then in rounds of evolution.

In a round, a population is bred against the residuals of a booster that has the aggregates kept so far. The
best new ones join by forward selection, unless the booster then does worse on other entities or on later rows.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from itertools import compress, islice
from typing import Any

import numpy as np

from evolution.aggregates.confirming import Judge, Trial
from evolution.aggregates.grammar import Grammar
from evolution.aggregates.lists import own_values, plain_list, second_list
from evolution.aggregates.patterns import PatternSearch, pattern_sources
from evolution.aggregates.screening import PartialScreen, Score, adjusted_p_values
from evolution.aggregates.sources import Source
from evolution.aggregates.variation import AggregateLanguage
from evolution.features.niches import Niche
from evolution.features.population import Population, Record
from game.expressions.expression import Expression

MOST_AGGREGATES = 60
_NICHE = Niche(
    "aggregates", generations=3, size=50, price=0.01, discount=0.01, most_alike=3, most_share=1, children=90
)
_FIRST_BOOSTED = 90
"""How many of the listed aggregates a booster chooses among."""
_FIRST_KEPT = 36
_MOST_CHOSEN = 10
_LEAST_USE = 0.002
"""The share of the booster's split gain that an aggregate needs, unless a linear model uses it."""
_SIGNIFICANCE = 0.01
"""The corrected p-value below which a candidate shows that the target is no noise."""
_FEWEST_RIVALS = 20
_FALSE_DISCOVERIES = 0.03
"""The share of noise among the listed aggregates that are offered to the booster."""
_FEWEST_TO_BREED = 30
"""With fewer rows outside the commonest class, the best of thousands of candidates is mostly luck."""
_CLEARLY_WORSE = -1.0
"""A set of aggregates is refused if the booster's gain with it is below this many standard errors."""
_NEGLIGIBLE_LOSS = 0.005
_CLEARLY_BETTER = 1.5
_CERTAINLY_BETTER = 3.0
_ROWS_FOR_INTERACTIONS = 500
_PATIENCE = 4
"""The search ends after this many rounds in a row that add nothing."""
_MOST_PATTERNS = 16
_PATTERN_STEPS = 6
_PATTERNS_RECUR = 2.0
"""The effect, in standard errors, that a source's best patterns need together on the confirming rows."""
_PATTERNS_RECUR_LATER = 3.0
"""The same where there are times, since a rare kind of row may mean something else in a later period."""
_PATTERNS_STILL_RECUR = -0.5
"""A source whose first patterns have passed goes on until further ones do this badly."""
_PATTERN_STRICTNESS = 0.2
_BATCH = 12
_UNUSABLE = -1e3


class Clock:
    """The time limit of a search, and the user's request to stop."""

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


class Search:
    """The state of one search."""

    def __init__(
        self, grammar: Grammar, judge: Judge, pool: Executor, clock: Clock, rng: np.random.Generator
    ) -> None:
        self._grammar = grammar
        self._judge = judge
        self._rows = judge.rows
        self._candidates = judge.candidates
        self._pool = pool
        self._clock = clock
        self._rng = rng
        self._language = AggregateLanguage(grammar)
        self._record = Record()
        self._refused: set[Expression] = set()
        self._unproven: list[Expression] = []
        """The columns of the examples' own rows that show no signal alone, but may in an interaction."""
        self._base = judge.trial([])

    def run(self, rounds: int, seeds: Sequence[Expression]) -> list[Expression]:
        """Return the aggregates that pay. With no `rounds`, only the plain list and the `seeds` count."""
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
        if kept is None and rounds and not self._clock.is_past():
            # The signal may lie beyond the lists, so one round is bred before the target counts as noise.
            self._evolved(self._base, listed)
            listed = self._candidates.without_copies(self._candidates.computed())
            kept = self._first_choice(listed, _FIRST_KEPT)
        if kept is None:
            return []
        if self._rows.rarer_rows < _FEWEST_TO_BREED:
            rounds = 0
        if rounds:
            kept = self._with_patterns(kept)
        members, failures = listed, 0
        for _ in range(rounds):
            if failures == _PATIENCE or self._clock.is_past():
                break
            trial, members = self._round(kept, members)
            failures = 0 if trial else failures + 1
            kept = trial or kept
            if not trial:
                # The population has fitted the noise of the breeding rows, so it starts afresh.
                members = []
                self._rows = self._rows.rotated()
        return self._pruned(kept)

    def _screen(self, trial: Trial, for_breeding: bool = False) -> PartialScreen:
        known = [
            *self._judge.own_columns[:MOST_AGGREGATES],
            *(self._candidates[each] for each in trial.features),
        ]
        return PartialScreen(self._rows, trial.predictions, known, for_breeding)

    def _scores(self, screen: PartialScreen, expressions: Sequence[Expression]) -> list[Score]:
        features = [self._candidates[each] for each in expressions]
        batches = [features[first : first + _BATCH] for first in range(0, len(features), _BATCH)]
        return [score for scores in self._pool.map(screen.scores, batches) for score in scores]

    def _chosen(
        self, trial: Trial, offered: Sequence[Expression], most: int, **options: Any
    ) -> list[Expression]:
        places = self._screen(trial).chosen([self._candidates[each] for each in offered], **options)
        return [offered[place] for place in islice(places, most)]

    def _timed_trial(self, features: Sequence[Expression]) -> Trial:
        start = time.monotonic()
        trial = self._judge.trial(features)
        self._clock.reserved = 3 * (time.monotonic() - start)
        return trial

    def _first_choice(self, listed: Sequence[Expression], most: int) -> Trial | None:
        """Return the best of the listed aggregates, or None if none of them does better than noise would."""
        scores = dict(zip(listed, self._scores(self._screen(self._base), listed), strict=True))
        own = [each for each in own_values(self._grammar) if each in scores][: _FIRST_BOOSTED // 3]
        # Bonferroni's correction counts the candidates that are no more complex, so a simple one needs less.
        parts = np.array([self._candidates[each].parts for each in listed])
        rivals = np.maximum(np.sort(parts).searchsorted(parts, side="right"), _FEWEST_RIVALS)
        p_values = np.array([each.p_value for each in scores.values()])
        is_significant = p_values * rivals < _SIGNIFICANCE
        if not is_significant.any():
            # The screen sees little of a category with many levels, or of an interaction.
            trial = self._timed_trial(own) if own else self._base
            return trial if trial.gain_over(self._base)[1] > _CERTAINLY_BETTER else None
        ranked = sorted(listed, key=lambda each: -scores[each].gain)
        discovered = self._discoveries({each: score.p_value for each, score in scores.items()})
        discovered |= {each for each, passes in zip(listed, is_significant, strict=True) if passes}
        paying = [each for each in ranked if each in discovered]
        # Aggregates that are signal by themselves need add only a little, where nothing can drift.
        strictness = 1.0 if self._rows.forward else 0.5
        diverse = self._chosen(self._base, paying[: 3 * _FIRST_BOOSTED], most * 2 // 3, strictness=strictness)
        if len(self._rows.data) < _ROWS_FOR_INTERACTIONS:
            own = []
        self._unproven = [each for each in own if each not in paying]
        offered = list(dict.fromkeys([*diverse, *own, *paying]))[:_FIRST_BOOSTED]
        if len(offered) > most and not self._clock.is_past(0.8):
            offered = list(dict.fromkeys([*diverse, *self._judge.trial(offered).features]))
        return self._timed_trial(offered[:most])

    def _discoveries(self, p_values: Mapping[Expression, float]) -> set[Expression]:
        """Return the aggregates that are likely signal, by Benjamini and Hochberg's rule within each source.

        A source counts only if it is significant as a whole. On few examples, the lucky aggregates of remote
        tables would otherwise outnumber the true ones.
        """
        by_source: dict[Source | None, list[Expression]] = defaultdict(list)
        for each in p_values:
            recipes = self._grammar.recipes_in(each)
            by_source[recipes[0].source if recipes else None].append(each)
        found: set[Expression] = set()
        for source, expressions in by_source.items():
            adjusted = adjusted_p_values([p_values[each] for each in expressions])
            if source is None or adjusted.min() < _SIGNIFICANCE:
                found.update(compress(expressions, adjusted < _FALSE_DISCOVERIES))
        return found

    def _with_patterns(self, kept: Trial) -> Trial:
        """Add counts of kinds of row, for as long as they recur on rows that did not find them.

        Each pattern is rare, and too weak to be confirmed alone. So a source's best are confirmed together.
        """

        def is_late() -> bool:
            return self._clock.is_past(0.85)

        def best(search: PatternSearch, screen: PartialScreen) -> list[Expression]:
            found = search.best(screen, kept.features, _MOST_PATTERNS, is_late)
            return self._candidates.usable([each for each in found if each not in kept.features], is_late)

        sources = pattern_sources(self._grammar)
        searches = [PatternSearch(self._grammar, each, is_late) for each in sources if not is_late()]
        needed = _PATTERNS_RECUR_LATER if self._rows.forward else _PATTERNS_RECUR
        for step in range(_PATTERN_STEPS if searches else 0):
            breeding, screen = self._screen(kept, for_breeding=True), self._screen(kept)
            offered: dict[PatternSearch, list[Expression]] = {}
            for search in searches:
                new = best(search, breeding)
                if new and screen.joint_certainty([self._candidates[each] for each in new]) > needed:
                    offered[search] = [*new, *best(search, screen)]
            patterns = list(dict.fromkeys(each for own in offered.values() for each in own))
            chosen = self._chosen(kept, patterns, _MOST_PATTERNS, strictness=_PATTERN_STRICTNESS)
            if not chosen:
                break
            kept = self._timed_trial([*kept.features[: MOST_AGGREGATES - len(chosen)], *chosen])
            if not step:
                searches, needed = list(offered), _PATTERNS_STILL_RECUR
            self._rows = self._rows.rotated()
        return kept

    def _evolved(self, kept: Trial, members: Sequence[Expression]) -> Population:
        screen, mates = self._screen(kept, for_breeding=True), kept.features

        def gains(expressions: Sequence[Expression]) -> np.ndarray:
            affordable = self._candidates.affordable(
                [each for each in expressions if each not in self._refused]
            )
            usable = self._candidates.usable(affordable, self._clock.is_past)
            found = dict(zip(usable, self._scores(screen, usable), strict=True))
            return np.array([found[each].gain if each in found else _UNUSABLE for each in expressions])

        population = Population(_NICHE, self._language, gains, self._record, True, self._rng)
        population.admit([*members, *(each for mate in mates[:6] for each in self._language.neighbours(mate))])
        for _ in range(_NICHE.generations):
            if not self._clock.is_past():
                population.advance(mates)
        return population

    def _round(self, kept: Trial, members: Sequence[Expression]) -> tuple[Trial | None, list[Expression]]:
        """Return the aggregates after one more round, or None if it added none, and its population."""
        population = self._evolved(kept, members)
        members = [each for each in population.members if population.fitness[each.text] > _UNUSABLE]
        chosen = self._chosen(
            kept, [each for each in members if each not in kept.features], _MOST_CHOSEN, confirms=True
        )
        if not chosen:
            return None, members
        trial = self._timed_trial([*kept.features[: MOST_AGGREGATES - len(chosen)], *chosen])
        if trial.gain_over(kept)[1] > _CLEARLY_WORSE:
            return trial, members
        self._refused.update(chosen)
        return None, members

    def _pruned(self, kept: Trial) -> list[Expression]:
        """Return the aggregates that pay, in the booster or in a linear model."""
        stepwise = self._chosen(self._base, kept.features, MOST_AGGREGATES)
        # The quick booster often prefers the few that a linear model needs. The fit's own learners, which are
        # smoother, gain from all the close relatives, unless there are hardly any rows to learn from.
        if self._rows.rarer_rows < _FEWEST_TO_BREED and 0 < len(stepwise) < len(kept.features):
            fewest = self._judge.trial(stepwise)
            kept = fewest if fewest.tests[-1].gain_over(kept.tests[-1])[1] > _CLEARLY_BETTER else kept
        kept = self._without(kept, [each for each in self._unproven if each not in stepwise])
        uses = zip(kept.features, kept.uses, strict=True)
        return [each for each, use in uses if each in stepwise or use >= _LEAST_USE]

    def _without(self, kept: Trial, doubtful: Sequence[Expression]) -> Trial:
        """Return the trial without the doubtful aggregates, unless the booster misses them."""
        others = [each for each in kept.features if each not in doubtful]
        if not 0 < len(others) < len(kept.features):
            return kept
        trial = self._judge.trial(others)
        gain, certainty = trial.gain_over(kept)
        return trial if certainty > _CLEARLY_WORSE and gain > -_NEGLIGIBLE_LOSS else kept
