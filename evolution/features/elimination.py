"""Reduces the confirmed features to those that save loss, each in its simplest form.

Rounds confirm features in sets, so a useless one can pass beside a good one. No such feature reaches a trial.
"""

from collections.abc import Iterable, Sequence

import numpy as np

from evolution.features.language import is_allowed, simpler
from evolution.features.savings import Booster, Input, Saving, factorial_savings, fits_for
from game.context import FitContext
from game.evaluation.evaluator import Evaluator
from game.evaluation.program import widened
from game.expressions.algebra import bare
from game.expressions.expression import COLUMN, Expression
from game.ranks import mean_ranks

_MOST_COLUMNS = 30
"""In a wider table, the booster gets only so many of the best columns, and those that the features read."""
_MOST_FEATURES = 31
"""One more would double the number of fits."""
_NEARLY_THE_SAME = 0.97
"""The rank correlation above which a simpler expression is tried in a feature's place."""
_CLEAR_HARM = 1.0
"""The simpler expression is taken unless that costs so many standard errors."""
_MOST_SIMPLIFICATIONS = 3
_LEADING_USE = 0.1
_LEADING_CERTAINTY = 3.0
"""A feature leads if it has `_LEADING_USE` of the split gain, and saves so many standard errors."""
_SIMILAR = 0.6
"""The rank correlation above which one feature can stand in for another."""
_IMITATION_CERTAINTY = 2.0
_LEAST_CERTAINTY = 1.0
"""The standard errors that any other feature has to save, alone or together with others that save less."""
_LEAST_SHARE = 0.001
_ROWS_FOR_LIKENESS = 1000


class Elimination:
    """Judges features, given most useful first, by boosters' losses on the eval set of the evaluator's data.

    `merits` holds the importance of each column of the table, and `seconds` is about how long it may take.
    """

    def __init__(
        self,
        evaluator: Evaluator,
        features: Sequence[Expression],
        merits: np.ndarray,
        seconds: float,
        context: FitContext,
    ) -> None:
        self._evaluator = evaluator
        self._features = list(features[:_MOST_FEATURES])
        read = {evaluator.columns.places.get(name) for each in features for name in each.columns}
        best = set(np.argsort(-merits, kind="stable")[:_MOST_COLUMNS].tolist())
        places = [place for place in range(len(merits)) if place in best or place in read]
        count = len(self._features)
        fits = 3 + count // 2 + fits_for(count)
        self._booster = Booster(evaluator.data, len(places) + count // 2, fits, seconds, context)
        self._columns = self._booster.inputs_from(evaluator.data, places)
        self._inputs: dict[Expression, list[Input]] = {}
        self._fits: dict[frozenset[Expression], tuple[np.ndarray, dict[str, float]]] = {}
        self._ranks: dict[Expression, np.ndarray] = {}

    @property
    def seconds(self) -> float:
        """The modelled time of `savings`."""
        return self._booster.seconds

    @property
    def has_all_rows(self) -> bool:
        """Whether the time allows the boosters to learn from all rows, and not from a sample."""
        return self._booster.rows == len(self._evaluator.data)

    def savings(self) -> dict[Expression, Saving]:
        """Return the features that stay, with their savings.

        A poor imitation of a strong feature saves much wherever that one is absent. So the leading features are
        in every fit that judges the others.
        """
        features = self._simplified(self._features)
        leaders = self._leaders(features)
        others = [each for each in features if each not in leaders]
        measured = factorial_savings(
            others, lambda present: self._losses([*leaders, *present]), self._evaluator.data.loss
        )
        measured = {each: own for each, own in measured.items() if self._may_stay(each, own, leaders)}
        kept = {each: own for each, own in measured.items() if own.exceeds(_LEAST_CERTAINTY)}
        doubtful = {each: own for each, own in measured.items() if each not in kept}
        sure = [*leaders, *kept]
        if len(doubtful) > 1 and self._saving([*sure, *doubtful], sure).exceeds(_LEAST_CERTAINTY):
            kept |= doubtful
        for leader in sorted(leaders, reverse=True):
            rest = [*kept, *(each for each in leaders if each < leader)]
            saving = self._saving([*rest, leader], rest)
            if saving.share >= _LEAST_SHARE:
                kept[leader] = saving
        return kept

    def _may_stay(self, feature: Expression, saving: Saving, leaders: list[Expression]) -> bool:
        """Return whether a feature saves anything. One that resembles a leader has to do so beyond doubt."""
        is_imitation = any(self._likeness(feature, each) >= _SIMILAR for each in leaders)
        return saving.share >= _LEAST_SHARE and (not is_imitation or saving.exceeds(_IMITATION_CERTAINTY))

    def _simplified(self, original: list[Expression]) -> list[Expression]:
        """Replace features by simpler ones that are nearly the same and do as well.

        The simpler one may be another of the features, or a plain column. Then the feature just goes.
        """
        features = original
        for feature in sorted(original, reverse=True):
            for _ in range(_MOST_SIMPLIFICATIONS):
                variant = self._nearest_simpler(feature, features)
                if variant is None:
                    break
                is_new = variant.name != COLUMN and variant not in features
                changed = [each for each in features if each != feature] + ([variant] if is_new else [])
                if self._saving(original, changed).exceeds(_CLEAR_HARM):
                    break
                feature, features = variant, changed
                if not is_new:
                    break
        return features

    def _nearest_simpler(self, feature: Expression, features: list[Expression]) -> Expression | None:
        """Return a simpler expression that orders the rows nearly as the feature does, if there is one."""
        known = [each for each in features if each < feature]
        known += [part for part in feature.walk() if part.name == COLUMN]
        variants = [
            each for each in sorted({*map(bare, simpler(feature))}) if each < feature and is_allowed(each)
        ]
        for offered in (known, variants):
            likeness = {
                each: self._likeness(feature, each) for each in offered if self._evaluator.columns.admits(each)
            }
            if likeness and max(likeness.values()) > _NEARLY_THE_SAME:
                return max(likeness, key=likeness.__getitem__)
        return None

    def _leaders(self, features: list[Expression]) -> list[Expression]:
        """Return the features that a booster uses much, and clearly misses if nothing like them is left."""
        _, uses = self._fitted(features)
        leaders: list[Expression] = []
        for feature in sorted(features, key=lambda each: -uses[each.text]):
            if uses[feature.text] < _LEADING_USE:
                break
            unlike = [each for each in features if each != feature and self._likeness(feature, each) < _SIMILAR]
            if {*leaders} <= {*unlike} and self._saving(features, unlike).exceeds(_LEADING_CERTAINTY):
                leaders.append(feature)
        return leaders

    def _likeness(self, one: Expression, other: Expression) -> float:
        """Return the absolute rank correlation of two expressions. A missing value ranks last."""
        for expression in {one, other} - self._ranks.keys():
            _, output = self._evaluator.outputs(expression)[-1]
            values = self._evaluator.values(output)[:_ROWS_FOR_LIKENESS]
            self._ranks[expression] = mean_ranks(np.fmin(values, np.inf))
        return float(np.nan_to_num(abs(np.corrcoef(self._ranks[one], self._ranks[other])[0, 1])))

    def _saving(self, features: Iterable[Expression], instead: Iterable[Expression]) -> Saving:
        return Saving.of(self._losses(features), self._losses(instead), self._evaluator.data.loss)

    def _losses(self, features: Iterable[Expression]) -> np.ndarray:
        return self._fitted(features)[0]

    def _fitted(self, features: Iterable[Expression]) -> tuple[np.ndarray, dict[str, float]]:
        """Return a booster's held-out losses with the features, and each input's share of its split gain."""
        key = frozenset(features)
        if key not in self._fits:
            inputs = [*self._columns, *(own for each in sorted(key) for own in self._inputs_of(each))]
            losses, shares = self._booster.fitted(inputs)
            uses = dict.fromkeys((each.column.name for each in inputs), 0.0)
            for each, share in zip(inputs, shares.tolist(), strict=True):
                uses[each.column.name] += share
            self._fits[key] = losses, uses
        return self._fits[key]

    def _inputs_of(self, feature: Expression) -> list[Input]:
        if feature not in self._inputs:
            _, wider = widened(self._evaluator, [feature])
            places = range(len(self._evaluator.data.columns), len(wider.columns))
            self._inputs[feature] = self._booster.inputs_from(wider, places)
        return self._inputs[feature]
