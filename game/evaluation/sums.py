"""Sums within the levels of a key. A training row gets them as a new row would: from other rows alone."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from game.anonymity import LEAST_SEEN

_DENSE = 16
"""Codes of up to this many times the rows are renumbered through a table, which is faster than sorting."""


def renumbered(codes: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the different codes, which lie below `size`, and each row's place among them."""
    if size <= _DENSE * len(codes):
        is_present, places = np.zeros(size, dtype=bool), np.empty(size, dtype=np.intp)
        is_present[codes] = True
        present = np.flatnonzero(is_present)
        places[present] = np.arange(len(present))
        return present, places[codes]
    if (shift := len(codes).bit_length()) + size.bit_length() > 62:
        return np.unique(codes, return_inverse=True)
    # With each row's position in its low bits, one plain sort does the work of a far slower argsort.
    ordered = np.sort((codes << shift) | np.arange(len(codes)))
    is_first, places = np.diff(values := ordered >> shift, prepend=-1) > 0, np.empty_like(codes)
    places[ordered & ((1 << shift) - 1)] = np.cumsum(is_first) - 1
    return values[is_first], places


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
    units: np.ndarray | None = None
    """A row learns nothing from its own unit: its group, or its fold. With none, each row is a unit."""
    periods: np.ndarray | None = None
    """In time order, a row learns only from earlier periods."""

    @cached_property
    def scale(self) -> np.ndarray | float:
        """What a row's counts are multiplied by, so that they do not grow with the time that has passed."""
        if self.periods is None:
            return 1.0
        mass = np.bincount(self.periods, self.weights)
        earlier = np.cumsum(mass) - mass
        return (mass.sum() / np.where(earlier > 0, earlier, np.nan))[self.periods]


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
        rows, counted = self.rows, np.flatnonzero(~np.isnan(values) & (self.rows.weights > 0))
        counted = counted if rows.periods is None else counted[np.argsort(rows.periods[counted], kind="stable")]
        items = np.unique(values[counted])
        pairs = self.key.codes[counted] * len(items) + items.searchsorted(values[counted])
        present, kinds = renumbered(pairs, len(self.key.levels) * len(items))
        firsts = np.full(len(present), len(counted))
        np.minimum.at(firsts, kinds, np.arange(len(counted)))
        # An item is lost to a unit only if no other unit has it.
        units = counted if rows.units is None else rows.units[counted]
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

    @cached_property
    def _level_and_unit(self) -> np.ndarray:
        assert self.rows.units is not None
        count = int(self.rows.units.max()) + 1
        return renumbered(self.key.codes * count + self.rows.units, len(self.key.levels) * count)[1]

    def total(self, values: np.ndarray, with_own_unit: bool = False) -> np.ndarray:
        total = self._within(self.key.codes, values)
        if with_own_unit:
            return total
        if self.rows.units is not None:
            return total - self._within(self._level_and_unit, values)
        return total - values if self.rows.periods is None else total

    def _within(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        if (periods := self.rows.periods) is None:
            return np.bincount(codes, values)[codes]
        # Each period's sums are put one place on, so that a running sum holds only the earlier ones.
        width = int(periods.max()) + 2
        cells = codes * width + periods
        sums = np.bincount(cells + 1, values, (int(codes.max()) + 1) * width)
        return sums.reshape(-1, width).cumsum(axis=1).ravel()[cells]
