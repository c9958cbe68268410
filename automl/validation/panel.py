"""A small model for a table of many series, whose levels a small booster cannot learn from a few rows."""

from dataclasses import dataclass

import numpy as np

from game.dataset import Dataset


@dataclass(frozen=True, eq=False)
class NearestInTime:
    """It predicts the mean target of the rows of the same series just before and just after a row."""

    series: int
    time: int
    """This and `series` are positions of columns."""
    keys: np.ndarray
    target: np.ndarray

    @staticmethod
    def fitted(data: Dataset, series: int, time: int) -> "NearestInTime":
        order = np.argsort(keys := _keys(data.values, series, time))
        return NearestInTime(series, time, keys[order], data.target[order])

    def predict(self, values: np.ndarray) -> np.ndarray:
        keys = _keys(values, self.series, self.time)
        after = np.searchsorted(self.keys, keys)
        near = np.column_stack([after - 1, after]).clip(0, len(self.keys) - 1)
        is_own = self.keys[near].real == keys.real[:, None]
        means = (self.target[near] * is_own).sum(axis=1) / np.maximum(is_own.sum(axis=1), 1)
        return np.where(is_own.any(axis=1), means, self.target.mean())[:, None]


def _keys(values: np.ndarray, series: int, time: int) -> np.ndarray:
    """Return complex numbers, since those sort by series first and then by time."""
    return np.nan_to_num(values[:, series], nan=-1) + 1j * np.nan_to_num(values[:, time])
