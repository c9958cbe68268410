"""The values of candidate aggregates on the searched examples, kept as small bins."""

from collections.abc import Callable, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from evolution.aggregates.rows import SearchRows
from game.errors import InputError
from game.expressions.expression import COLUMN, CONSTANT, PATH, TEXT, Expression
from game.related.evaluation import Evaluator, TooExpensive
from game.related.planning import plan_of
from game.related.plans import Aggregate, Plan
from game.related.schema import Schema
from game.related.tables import Categories, Column, Table

MISSING = 255
"""The bin of a missing value."""
MOST_LEVELS = 63
_MOST_EXPENSIVE = 6
_LARGEST_SCORE = 2.5
_MOST_DRIFT = 0.45
"""The largest share of an aggregate's variance that may lie between periods."""
_STEADY = 0.05
"""A target is steady if less than this share of its variance lies between periods."""
_FREE_PARTS = (COLUMN, CONSTANT, TEXT, PATH, "by")


@dataclass(frozen=True, eq=False)
class Binned:
    """A feature's quantile bins, or a category's codes in the order of frequency."""

    bins: np.ndarray
    is_category: bool
    scores: np.ndarray
    """The normal score of each bin's middle rank. That of `MISSING` is 0."""
    parts: int = 0
    """The number of distinct operations, brackets and selectors in the feature's expression."""

    @staticmethod
    def of(values: Column, parts: int = 0) -> "Binned | None":
        """Return the bins of some values, or None if they are all the same."""
        if isinstance(values, Categories):
            is_known = values.codes >= 0
            _, codes, counts = np.unique(values.codes[is_known], return_inverse=True, return_counts=True)
            known_bins = np.minimum(np.argsort(np.argsort(-counts, kind="stable")), MOST_LEVELS - 1)[codes]
        else:
            is_known = np.isfinite(values)
            # Single precision keeps rounding errors from splitting equal values.
            known = np.clip(values[is_known], -1e38, 1e38).astype(np.float32)
            ordered = np.sort(known)
            edges = (
                np.unique(ordered[np.arange(1, MISSING) * len(ordered) // MISSING]) if len(known) else ordered
            )
            known_bins = edges.searchsorted(known)
        bins = np.full(len(values), MISSING, np.uint8)
        bins[is_known] = known_bins
        counts = np.bincount(bins, minlength=MISSING + 1)
        if counts.max() == len(bins):
            return None
        middles = (np.cumsum(counts[:MISSING]) - counts[:MISSING] / 2) / is_known.sum()
        scores = np.append(np.clip(ndtri(middles), -_LARGEST_SCORE, _LARGEST_SCORE), 0)
        return Binned(bins, isinstance(values, Categories), scores.astype(np.float32), parts)

    @property
    def column(self) -> np.ndarray:
        """The values that a booster learns from."""
        return np.where(self.bins == MISSING, np.nan, self.bins)

    def share_between(self, periods: np.ndarray) -> float:
        """Return the share of the variance of the known values' scores that lies between periods."""
        is_known = self.bins != MISSING
        scores, periods = self.scores[self.bins[is_known]], periods[is_known]
        scores = scores - scores.mean()
        between = np.square(np.bincount(periods, scores)) / np.maximum(np.bincount(periods), 1)
        return float(between.sum() / (scores @ scores or 1))


class Candidates:
    """Computes each candidate once, on several threads."""

    def __init__(
        self, schema: Schema, evaluator: Evaluator, examples: Table, rows: SearchRows, threads: Executor
    ) -> None:
        self._periods = rows.periods
        target = Binned.of(rows.data.target.astype(float))
        self._is_target_steady = target is None or target.share_between(rows.periods) < _STEADY
        self._schema = schema
        self._evaluator = evaluator
        self._examples = examples
        self._threads = threads
        self._binned: dict[Expression, Binned | None] = {}

    def __getitem__(self, expression: Expression) -> Binned:
        binned = self._binned[expression]
        assert binned is not None
        return binned

    def usable(self, expressions: Sequence[Expression], is_late: Callable[[], bool]) -> list[Expression]:
        """Return the expressions that are valid, affordable, stable and not constant. None is begun late."""

        def compute(expression: Expression) -> None:
            if expression not in self._binned and not is_late():
                self._binned[expression] = self._computed(expression)

        distinct = list(dict.fromkeys(expressions))
        list(self._threads.map(compute, distinct))
        return [each for each in distinct if self._binned.get(each)]

    def affordable(self, expressions: Sequence[Expression]) -> list[Expression]:
        """Return the expressions without all but the first few new ones that must be computed pair by pair.

        Those cost ten times as much as others, and a population of them would use up the time.
        """
        expensive = [each for each in expressions if each not in self._binned and self._is_expensive(each)]
        left_out = set(expensive[_MOST_EXPENSIVE:])
        return [each for each in expressions if each not in left_out]

    def _is_expensive(self, expression: Expression) -> bool:
        try:
            parts = plan_of(expression, self._schema).walk()
        except InputError:
            return False
        return any(
            not each.is_static for part in parts if isinstance(part, Aggregate) for each in part.inner_parts
        )

    def computed(self) -> list[Expression]:
        """Return all usable expressions so far, the shortest first."""
        return sorted(each for each, binned in self._binned.items() if binned)

    def without_copies(self, expressions: Sequence[Expression]) -> list[Expression]:
        """Return the first of each set of expressions that order the examples in the same way."""
        firsts: dict[bytes, Expression] = {}
        for each in expressions:
            firsts.setdefault(self[each].bins.tobytes(), each)
        return list(firsts.values())

    def _computed(self, expression: Expression) -> Binned | None:
        # Variation is blind to types, and the planner knows them all.
        try:
            plan = plan_of(expression, self._schema)
            # A model must hold no key, and a date would only tell it how late an example is.
            if plan.refers_to or plan.kind == "text" or (plan.kind == "date" and self._schema.examples.time):
                return None
            parts = len({each for each in expression.walk() if each.name not in _FREE_PARTS})
            binned = Binned.of(self._evaluator.evaluate([plan], self._examples)[0], parts)
        except (InputError, TooExpensive):
            return None
        return None if binned and self._tells_the_time(plan, binned) else binned

    def _tells_the_time(self, plan: Plan, binned: Binned) -> bool:
        """Return whether an aggregate mostly varies with the period, though the target hardly does.

        Its later values will be new to a model, and mislead it.
        """
        if binned.is_category or not self._is_target_steady:
            return False
        is_aggregate = any(isinstance(part, Aggregate) for part in plan.walk())
        return is_aggregate and binned.share_between(self._periods) > _MOST_DRIFT
