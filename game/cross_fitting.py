"""Cross-fitting: the one rule for which rows a training row's learned feature may come from.

A feature that is learned from the table, such as a target encoding or a text's score, must look on a training
row as it will on a new one. So a row learns nothing from its own unit, which is its fold or its group, and in
time order it learns only from earlier periods. A feature that reads the target also waits until those periods'
label windows have ended. New rows get the feature from all training rows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from game.codes import renumbered
from game.dataset import Dataset
from game.splitting import complete_periods, period_starts


@dataclass(frozen=True, eq=False)
class CrossFitting:
    units: np.ndarray | None
    """Each row's unit, numbered from zero. With None, each row is a unit of its own."""
    periods: np.ndarray | None
    """Each row's period, numbered from zero; None unless the rows are in time order."""
    known_periods: np.ndarray | None = None
    """For each row, how many of the first periods it may learn from. With None, it is all before its own."""

    @staticmethod
    def of(data: Dataset, periods: int) -> "CrossFitting":
        """Return the finest rule for these rows, in which the units are the groups, or else the rows."""
        units = None if data.groups is None else np.unique(data.groups, return_inverse=True)[1]
        if data.times is None:
            return CrossFitting(units, None)
        return CrossFitting(units, period_starts(data.times, periods).searchsorted(data.times, side="right"))

    def in_folds(self, data: Dataset, count: int, rng: np.random.Generator) -> "CrossFitting":
        """Return the rule for a feature that reads the target, in which the units are folds of whole groups.

        A mean over all other rows would still give a row's target away, since it is lower just when that
        target is higher. A mean over earlier periods does not, so those need no folds.
        """
        if self.periods is not None:
            if data.times is None or not data.label_window:
                return self
            known = complete_periods(data.times, self.periods, data.label_window, at=data.times)
            return replace(self, known_periods=known)
        folds = np.zeros(len(data), dtype=int)
        for number, (_, held_out) in enumerate(data.folds(count, rng)):
            folds[held_out] = number
        return replace(self, units=folds)

    def sources(self, unit: int, period: int) -> np.ndarray:
        """Return a mask of the rows that a row of this unit and period may learn from.

        This serves a feature that is fitted once for each unit and period. It needs units or periods.
        """
        masks = []
        if self.units is not None:
            masks.append(self.units != unit)
        if self.periods is not None:
            masks.append(self.periods < period)
        return np.logical_and.reduce(masks)


class SourceTotals:
    """Sums over each row's `sources` that share its level of a key.

    This serves a feature that is a statistic of sums, which needs no fit for each unit: the unit's own sum is
    subtracted from that of the level.
    """

    def __init__(self, rule: CrossFitting, codes: np.ndarray, levels: int) -> None:
        self._rule, self._codes, self._levels = rule, codes, levels

    def of(self, values: np.ndarray, with_own_unit: bool = False) -> np.ndarray:
        total = self._sums_by(self._codes, values)
        if with_own_unit:
            return total
        if self._rule.units is not None:
            return total - self._sums_by(self._level_and_unit, values)
        # In time order, a row's own value is not among those of earlier periods.
        return total - values if self._rule.periods is None else total

    @cached_property
    def _level_and_unit(self) -> np.ndarray:
        assert self._rule.units is not None
        count = int(self._rule.units.max()) + 1
        return renumbered(self._codes * count + self._rule.units, self._levels * count)[1]

    def _sums_by(self, codes: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Return for each row the sum over the rows with its code; in time order, over the earlier ones."""
        periods = self._rule.periods
        if periods is None:
            return np.bincount(codes, values)[codes]
        # Each period's sums are put one place on, so that a running sum holds only the earlier ones.
        width = int(periods.max()) + 2
        sums = np.bincount(codes * width + periods + 1, values, (int(codes.max()) + 1) * width)
        known_periods = periods if self._rule.known_periods is None else self._rule.known_periods
        return sums.reshape(-1, width).cumsum(axis=1)[codes, known_periods]
