"""Finds a new row's series among those of the training table, and holds each one's scale for the MASE."""

from dataclasses import replace
from typing import Any

import numpy as np

from game.dataset import Dataset
from game.fitted.base import form
from game.program import operations
from game.series_past import SeriesPast, SeriesRows, averaging_by_series

_MISSING = 1e300
"""Stands for a missing cell in a column that names a series, since NaN equals no key. Both sort last."""


@form("series_numbers")
class SeriesNumbers:
    """A lookup from the columns that name a series to its number in the training table's `SeriesRows`."""

    places: tuple[int, ...]
    levels: tuple[np.ndarray, ...]
    """Each column's distinct values."""
    combinations: tuple[np.ndarray, ...]
    """For each column, the codes of the combinations that it forms with the columns before it."""

    @staticmethod
    def of(data: Dataset, panel: SeriesRows) -> "SeriesNumbers":
        one_row_each = np.empty(panel.count, dtype=int)
        one_row_each[panel.series] = np.arange(len(data))
        numbers = np.zeros(panel.count)
        levels, combinations = [], []
        for place in data.series_places:
            own, codes = np.unique(np.nan_to_num(data.values[one_row_each, place], nan=_MISSING), False, True)
            found, numbers = np.unique(numbers * (len(own) + 1.0) + codes, return_inverse=True)
            levels.append(own)
            combinations.append(found)
        return SeriesNumbers(tuple(data.series_places), tuple(levels), tuple(combinations))

    def of_names(self, names: np.ndarray) -> np.ndarray:
        """Return `of_rows` of a matrix that has only the columns that name a series."""
        return replace(self, places=tuple(range(len(self.places)))).of_rows(names)

    def of_rows(self, values: Any) -> Any:
        """Return a column with each row's series. A new series gets the number after the last."""
        numbers = operations.constant(values, np.zeros(1))
        for place, levels, combinations in zip(self.places, self.levels, self.combinations, strict=True):
            codes = operations.find(operations.fill(values[:, [place]], _MISSING), (levels,))
            numbers = operations.find(numbers * (len(levels) + 1.0) + codes, (combinations,))
        return numbers


@form("series_scales")
class SeriesScales:
    """The error of each series' seasonal naive forecast in training, by which the MASE divides."""

    numbers: SeriesNumbers
    scales: np.ndarray
    relative_scale: float
    """A new series is taken to be this noisy for its mean absolute value."""
    usual_scale: float
    """The scale of a new series that is zero throughout."""

    holds_series_sizes = True

    @staticmethod
    def of(data: Dataset, panel: SeriesRows, past: SeriesPast) -> "SeriesScales":
        return SeriesScales(SeriesNumbers.of(data, panel), past.scales, past.relative_scale, past.usual_scale)

    def of_rows(self, names: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return what each row's absolute error is divided by, so that their weighted mean is the MASE.

        `names` holds the rows' encoded columns that name a series.
        """
        known = self.numbers.of_names(names)[:, 0].astype(int)
        keys = np.nan_to_num(names, nan=_MISSING)
        series = known.copy()
        is_new = known == len(self.scales)
        if is_new.any():
            series[is_new] += np.unique(keys[is_new], axis=0, return_inverse=True)[1].ravel()
        sizes = np.bincount(series, np.abs(truth))[series] / np.bincount(series)[series]
        stand_ins = np.where(sizes > 0, self.relative_scale * sizes, self.usual_scale)
        scales = np.where(is_new, stand_ins, np.append(self.scales, np.nan)[known])
        return averaging_by_series(scales, series, weights)
