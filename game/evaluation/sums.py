"""Sums over the rows that share a level of a grouping key, from which group statistics are computed.

New rows get sums over all training rows. A training row gets cross-fitted sums, from other rows only.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.anonymity import LEAST_SEEN
from game.codes import renumbered
from game.cross_fitting import CrossFitting, SourceTotals


@dataclass(frozen=True, eq=False)
class Key:
    """The grouping of the training rows by the values of an expression."""

    levels: np.ndarray
    """The grouping key's distinct values, sorted. Infinity stands for a missing value."""
    codes: np.ndarray
    """For each row, the index of its value in `levels`."""
    is_stored: np.ndarray
    """For each level, whether enough rows share it that a model may store it without exposing one row."""


@dataclass(frozen=True, eq=False)
class SourceRows:
    """The training rows' weights, and the cross-fitting rule for which rows each row may learn from."""

    weights: np.ndarray
    stored_weights: np.ndarray
    """The row weights for computing means that a model stores, as `FitContext.stored_weights` gives them."""
    is_distinct: np.ndarray
    rule: CrossFitting

    @cached_property
    def scale(self) -> np.ndarray | float:
        """A factor for each row that scales counts over earlier periods up to the size of the whole table.

        Without it, counts in time-ordered data would grow with the time that has passed. It is 1 for unordered
        rows.
        """
        periods = self.rule.periods
        if periods is None:
            return 1.0
        mass = np.bincount(periods, self.weights)
        earlier = np.cumsum(mass) - mass
        return (mass.sum() / np.where(earlier > 0, earlier, np.nan))[periods]


class LevelSums:
    """Statistics of the training rows for each level of a grouping key, with a last entry for unseen levels."""

    def __init__(self, key: Key, rows: SourceRows, smoothing: float) -> None:
        self.key, self.rows, self.smoothing = key, rows, smoothing
        self._scale: np.ndarray | float = 1.0

    def total(self, values: np.ndarray, with_own_unit: bool = False) -> np.ndarray:
        return np.bincount(self.key.codes, values, len(self.key.levels) + 1)

    @cached_property
    def _is_seen(self) -> np.ndarray:
        return self._has_enough(self.rows.is_distinct)

    @cached_property
    def _mass(self) -> np.ndarray:
        return self.total(self.rows.stored_weights)

    def _has_enough(self, counted: np.ndarray) -> np.ndarray:
        return self.total(counted & self.key.is_stored[self.key.codes]) >= LEAST_SEEN

    def mean(self, values: np.ndarray, prior: float = math.nan, mass: float = 0.0) -> np.ndarray:
        """Return the weighted mean of `values` in each group, shrunk towards `prior` with the weight `mass`.

        A group with too few known values gets `prior`.
        """
        weights = self.rows.stored_weights
        is_seen = self._is_seen
        own_mass = self._mass
        is_known = np.isfinite(values)
        if not is_known.all():
            weights = weights * is_known
            values = np.where(is_known, values, 0)
            is_seen = self._has_enough(self.rows.is_distinct & is_known)
            own_mass = self.total(weights)
        total = self.total(weights * values) + (mass * prior if mass else 0.0)
        return np.where(is_seen, total / (own_mass + mass), prior)

    def count(self) -> np.ndarray:
        return self.total(self.rows.weights) * self._is_seen * self._scale

    def distinct(self, values: np.ndarray) -> np.ndarray:
        """Return the number of distinct non-missing `values` in each group."""
        rule = self.rows.rule
        counted = np.flatnonzero(~np.isnan(values) & (self.rows.weights > 0))
        if rule.periods is not None:
            counted = counted[np.argsort(rule.periods[counted], kind="stable")]
        items = np.unique(values[counted])
        pairs = self.key.codes[counted] * len(items) + items.searchsorted(values[counted])
        present, kinds = renumbered(pairs, len(self.key.levels) * len(items))
        firsts = np.full(len(present), len(counted))
        np.minimum.at(firsts, kinds, np.arange(len(counted)))
        # Leaving out a row's own fold or group removes a value only if no other fold or group has it.
        units = counted if rule.units is None else rule.units[counted]
        is_shared = np.bincount(kinds, units != units[firsts][kinds], len(firsts)) > 0
        marks = np.zeros((2, len(values)))
        marks[is_shared.astype(int), counted[firsts]] = 1
        return (self.total(marks[0]) + self.total(marks[1], with_own_unit=True)) * self._is_seen

    def overall(self, values: np.ndarray) -> float:
        is_known = np.isfinite(values)
        weights = self.rows.stored_weights * is_known
        return float(weights @ np.where(is_known, values, 0) / (weights.sum() or 1))


class OthersSums(LevelSums):
    """Cross-fitted statistics: for each training row, over the rows of its level that it may learn from."""

    def __init__(self, key: Key, rows: SourceRows, smoothing: float) -> None:
        super().__init__(key, rows, smoothing)
        self._scale = rows.scale
        self._totals = SourceTotals(rows.rule, key.codes, len(key.levels))

    def total(self, values: np.ndarray, with_own_unit: bool = False) -> np.ndarray:
        return self._totals.of(values, with_own_unit)
