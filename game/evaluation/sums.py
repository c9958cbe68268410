"""Sums within the levels of a key. A training row gets them as a new row would: from other rows alone."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.anonymity import LEAST_SEEN
from game.codes import renumbered
from game.cross_fitting import CrossFitting, SourceTotals


@dataclass(frozen=True, eq=False)
class Key:
    levels: np.ndarray
    """The key's values in order; infinity stands for a gap."""
    codes: np.ndarray
    """Each row's place among the levels."""
    is_stored: np.ndarray
    """Whether each level has enough rows to be stored."""


@dataclass(frozen=True, eq=False)
class Rows:
    """The training rows, and which of them each one may learn from."""

    weights: np.ndarray
    stored_weights: np.ndarray
    """These are the weights for means, as `FitContext.stored_weights` gives them."""
    is_distinct: np.ndarray
    rule: CrossFitting

    @cached_property
    def scale(self) -> np.ndarray | float:
        """What a row's counts are multiplied by, so that they do not grow with the time that has passed."""
        periods = self.rule.periods
        if periods is None:
            return 1.0
        mass = np.bincount(periods, self.weights)
        earlier = np.cumsum(mass) - mass
        return (mass.sum() / np.where(earlier > 0, earlier, np.nan))[periods]


class LevelSums:
    """The sums of each level of a key, and last those of a level that has no rows."""

    def __init__(self, key: Key, rows: Rows, smoothing: float) -> None:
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
        weights, is_seen, own_mass = self.rows.stored_weights, self._is_seen, self._mass
        if not (is_known := np.isfinite(values)).all():
            weights, values = weights * is_known, np.where(is_known, values, 0)
            is_seen, own_mass = self._has_enough(self.rows.is_distinct & is_known), self.total(weights)
        total = self.total(weights * values) + (mass and mass * prior)
        return np.where(is_seen, total / (own_mass + mass), prior)

    def count(self) -> np.ndarray:
        return self.total(self.rows.weights) * self._is_seen * self._scale

    def distinct(self, values: np.ndarray) -> np.ndarray:
        """Return the number of different values."""
        rule, counted = self.rows.rule, np.flatnonzero(~np.isnan(values) & (self.rows.weights > 0))
        counted = counted if rule.periods is None else counted[np.argsort(rule.periods[counted], kind="stable")]
        items = np.unique(values[counted])
        pairs = self.key.codes[counted] * len(items) + items.searchsorted(values[counted])
        present, kinds = renumbered(pairs, len(self.key.levels) * len(items))
        firsts = np.full(len(present), len(counted))
        np.minimum.at(firsts, kinds, np.arange(len(counted)))
        # An item is lost to a unit only if no other unit has it.
        units = counted if rule.units is None else rule.units[counted]
        is_shared = np.bincount(kinds, units != units[firsts][kinds], len(firsts)) > 0
        marks = np.zeros((2, len(values)))
        marks[is_shared.astype(int), counted[firsts]] = 1
        return (self.total(marks[0]) + self.total(marks[1], with_own_unit=True)) * self._is_seen

    def overall(self, values: np.ndarray) -> float:
        weights = self.rows.stored_weights * (is_known := np.isfinite(values))
        return float(weights @ np.where(is_known, values, 0) / (weights.sum() or 1))


class OthersSums(LevelSums):
    """For each training row, the sums over the rows of its level that it may learn from."""

    def __init__(self, key: Key, rows: Rows, smoothing: float) -> None:
        super().__init__(key, rows, smoothing)
        self._scale = rows.scale
        self._totals = SourceTotals(rows.rule, key.codes, len(key.levels))

    def total(self, values: np.ndarray, with_own_unit: bool = False) -> np.ndarray:
        return self._totals.of(values, with_own_unit)
