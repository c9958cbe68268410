"""The drift check's model for a table of many time series, whose baselines a small booster cannot learn."""

from dataclasses import dataclass

import numpy as np

from game.dataset import Dataset


@dataclass(frozen=True, eq=False)
class NearestInTime:
    """A model that predicts the mean target of the two rows of the same series just before and after a row."""

    series: int
    """The index of the column that identifies the series."""
    time: int
    """The index of the column that holds the time."""
    keys: np.ndarray
    target: np.ndarray

    @staticmethod
    def fitted(data: Dataset, series: int, time: int) -> "NearestInTime":
        keys = _keys(data.values, series, time)
        order = np.argsort(keys)
        return NearestInTime(series, time, keys[order], data.target[order])

    def predict(self, values: np.ndarray) -> np.ndarray:
        keys = _keys(values, self.series, self.time)
        after = np.searchsorted(self.keys, keys)
        near = np.column_stack([after - 1, after]).clip(0, len(self.keys) - 1)
        is_own = self.keys[near].real == keys.real[:, None]
        means = (self.target[near] * is_own).sum(axis=1) / np.maximum(is_own.sum(axis=1), 1)
        return np.where(is_own.any(axis=1), means, self.target.mean())[:, None]


def _keys(values: np.ndarray, series: int, time: int) -> np.ndarray:
    """Return sort keys that order rows by series and then by time, as complex numbers, which NumPy sorts so."""
    return np.nan_to_num(values[:, series], nan=-1) + 1j * np.nan_to_num(values[:, time])
