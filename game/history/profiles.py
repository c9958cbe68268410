"""What is usual at one place in a season: means and medians over the periods that lie whole cycles apart."""

from collections.abc import Sequence

import numpy as np

from game.history.panel import Count, Grid, Origins


class Profile:
    """A seasonal profile by classical decomposition: each phase's mean over the latest cycles, less a line."""

    def __init__(self, targets: Grid, at: Origins, ages: np.ndarray, length: int, most_cycles: int) -> None:
        self._targets, self._origins, self._length = targets, at, length
        self._cycles = np.clip(ages // length, 1, most_cycles)
        self._mean = targets.mean(at, self._cycles * length)
        apart = (self._cycles - 1) * length
        self._slope = np.nan_to_num((targets.mean(at, length) - targets.mean(at, length, apart)) / apart)

    def at(self, distances: Count) -> np.ndarray:
        """Return the profile at the phase of the periods that lie `distances` before the origins."""
        distances = distances % self._length
        phase_mean = self._targets.mean(self._origins, self._cycles, distances, self._length)
        return phase_mean - self._mean - self._slope * ((self._length - 1) / 2 - distances)

    def trust(self, strength: np.ndarray) -> np.ndarray:
        """Return the share of the profile that is signal, by the Spearman-Brown formula."""
        strength = np.maximum(strength, 0)
        return self._cycles * strength / (1 + (self._cycles - 1) * strength)


def cycle_median(targets: Grid, at: Origins, skipped: Count, length: int, count: int) -> np.ndarray:
    """Return the median of `count` periods that lie `length` apart and end `skipped` before each origin."""
    return known_median([targets.value(at, skipped + length * back) for back in range(count)])


def middle(first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """Return the median of three arrays. Where one is missing, it is another's value."""
    return np.fmax(np.fmin(first, second), np.fmin(np.fmax(first, second), third))


def known_median(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return the median of those arrays' values that are known. `np.nanmedian` takes many times as long."""
    ordered = np.sort(np.column_stack(arrays), axis=1)  # Missing values come last.
    counts, rows = np.count_nonzero(~np.isnan(ordered), axis=1), np.arange(len(ordered))
    return (ordered[rows, (counts - 1) // 2] + ordered[rows, counts // 2]) / 2
