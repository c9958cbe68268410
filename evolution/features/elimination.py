"""Reduces the confirmed features to those that save loss, each in its simplest form.

Rounds confirm features in sets, so a useless one can pass beside a good one. No such feature reaches a trial.
"""

from collections.abc import Sequence
from itertools import islice

import numpy as np

from evolution.features.language import is_allowed, simpler
from evolution.features.savings import Saving, SavingsMeter
from game.evaluation.evaluator import Evaluator
from game.expressions.algebra import bare
from game.expressions.expression import COLUMN, Expression, column
from game.ranks import mean_ranks

_MOST_COLUMNS = 8
"""So many of the table's best columns get a curve of their own, and so many of those that the features read.

Otherwise a feature would be credited with the effect of a column that it happens to contain.
"""
_NEARLY_THE_SAME = 0.97
"""The rank correlation above which a simpler expression competes for a feature's place."""
_MOST_SIMPLIFICATIONS = 3
_SHARE_BESIDE_A_TWIN, _CERTAINTY_BESIDE_A_TWIN = 0.01, 2.0
"""What a feature has to save, as a share and in standard errors, if a simpler input is nearly the same."""
_LEAST_CERTAINTY = 1.0
"""The standard errors that any other feature has to save, alone or together with others that save less."""
_LEAST_SHARE = 0.0003
_ROWS_FOR_LIKENESS = 1000


class Elimination:
    """Backward elimination of features, by their savings on the eval set of the evaluator's data.

    `merits` holds the importance of each column of the table, and `plain` is as for `SavingsMeter`.
    """

    def __init__(
        self, evaluator: Evaluator, features: Sequence[Expression], merits: np.ndarray, plain: np.ndarray
    ) -> None:
        self._evaluator = evaluator
        self._plain = plain
        self._ranks: dict[Expression, np.ndarray] = {}
        self._features = sorted(self._with_simpler_variants(features), reverse=True)
        self._columns = self._rival_columns(merits)

    def savings(self) -> dict[Expression, Saving]:
        """Return the features that stay, with their savings, the largest first.

        Features are looked at from the most complex down, so of two that can stand in for each other, the
        simpler one stays.
        """
        kept = self._without_needless_twins(self._features)
        if not kept:
            return {}
        # Twins have shared one effect between them, so the model is fitted afresh for those that are left.
        meter = self._meter(kept)
        # Where claims are rare, nearly all of the loss is noise, so a small share of it is worth more.
        least_share = _LEAST_SHARE / self._evaluator.data.rows_per_event
        dropped: list[Expression] = []
        while True:
            savings = {each: meter.saving([each], dropped) for each in kept if each not in dropped}
            useless = [each for each, saving in savings.items() if saving.share < least_share]
            doubtful = [each for each, saving in savings.items() if not saving.exceeds(_LEAST_CERTAINTY)]
            if useless:
                dropped.append(max(useless))
            elif doubtful and not meter.saving(doubtful, dropped).exceeds(_LEAST_CERTAINTY):
                dropped.append(min(doubtful, key=lambda each: savings[each].share))
            else:
                return dict(sorted(savings.items(), key=lambda pair: -pair[1].share))

    def _meter(self, features: list[Expression]) -> SavingsMeter:
        return SavingsMeter(self._evaluator, [*features, *self._columns], self._plain)

    def _without_needless_twins(self, features: list[Expression]) -> list[Expression]:
        """Return the features without those for which a simpler one, or a plain column, does as well."""
        if not any(self._twin(each, [*features, *self._columns]) for each in features):
            return features
        meter = self._meter(features)
        dropped: list[Expression] = []
        for feature in features:
            if self._twin(feature, [*features, *self._columns]):
                saving = meter.saving([feature], dropped)
                if saving.share < _SHARE_BESIDE_A_TWIN or not saving.exceeds(_CERTAINTY_BESIDE_A_TWIN):
                    dropped.append(feature)
        return [each for each in features if each not in dropped]

    def _with_simpler_variants(self, features: Sequence[Expression]) -> list[Expression]:
        """Return the features, and for each the simpler and simpler variants that are nearly the same."""
        found = list(features)
        for feature in features:
            for _ in range(_MOST_SIMPLIFICATIONS):
                variants = sorted({each for each in map(bare, simpler(feature)) if is_allowed(each)})
                twin = self._twin(feature, variants)
                if twin is None or twin in found:
                    break
                found.append(feature := twin)
        return found

    def _rival_columns(self, merits: np.ndarray) -> list[Expression]:
        """Return the best numeric columns of the table and of the features, and each feature's twin column."""
        columns = self._evaluator.data.columns
        by_merit = [column(columns[place].name) for place in np.argsort(-merits, kind="stable")]
        admits = self._evaluator.columns.admits
        parts = {each: sorted({part for part in each.walk() if part.name == COLUMN}) for each in self._features}
        read = {part for own in parts.values() for part in own}
        best = islice(filter(admits, by_merit), _MOST_COLUMNS)
        best_read = islice((each for each in by_merit if each in read and admits(each)), _MOST_COLUMNS)
        twins = [twin for feature, own in parts.items() if (twin := self._twin(feature, own))]
        return list(dict.fromkeys([*best, *best_read, *twins]))

    def _twin(self, feature: Expression, offered: Sequence[Expression]) -> Expression | None:
        """Return the simpler expression that orders the rows most as the feature does, if nearly the same."""
        admits = self._evaluator.columns.admits
        likeness = {each: self._likeness(feature, each) for each in offered if each < feature and admits(each)}
        twin = max(likeness, key=likeness.__getitem__, default=None)
        return twin if twin is not None and likeness[twin] > _NEARLY_THE_SAME else None

    def _likeness(self, one: Expression, other: Expression) -> float:
        """Return the absolute rank correlation of two expressions. A missing value ranks last."""
        for expression in {one, other} - self._ranks.keys():
            _, output = self._evaluator.outputs(expression)[-1]
            ranks = mean_ranks(np.fmin(self._evaluator.values(output)[:_ROWS_FOR_LIKENESS], np.inf))
            centred = ranks - ranks.mean()
            self._ranks[expression] = centred / (np.linalg.norm(centred) or 1)
        return abs(float(self._ranks[one] @ self._ranks[other]))
