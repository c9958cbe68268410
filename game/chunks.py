"""Splits a large table into chunks of rows by hash, and combines the models trained on each chunk."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from game.dataset import Dataset
from game.fitted.base import Fitted
from game.fitted.choosing import HardVote
from game.fitted.composite import Average

VOTES = ("soft", "hard")
BUCKETS = 2**32


class PartitionedRows(Protocol):
    """A table in which each row or group has a hash bucket, so that any range of buckets is a random sample."""

    def between(self, buckets: range) -> Dataset:
        """Return the rows in these hash buckets, in the table's order."""


def buckets_of(keys: np.ndarray, seed: int) -> np.ndarray:
    """Return each key's hash bucket, by the SplitMix64 finaliser. A key's bucket depends on no other row."""
    mixed = (keys.astype(np.uint64) + np.uint64(seed % 2**63)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        mixed = (mixed ^ (mixed >> np.uint64(shift))) * np.uint64(factor)
    return (mixed >> np.uint64(32)).astype(np.int64)


def chunk_buckets(buckets: range, count: int) -> list[range]:
    return [
        buckets[len(buckets) * chunk // count : len(buckets) * (chunk + 1) // count] for chunk in range(count)
    ]


def combined(models: Sequence[Fitted], masses: Sequence[float], hard: bool) -> Fitted:
    """Return one model from the chunks' models: their hard vote, or their mean weighted by `masses`."""
    return HardVote(tuple(models)) if hard else Average.of(models, masses)
