"""A warning before a search, of columns that make a loss too good to be true."""

from collections.abc import Sequence

import numpy as np

from automl.notes import warn
from automl.tables.schema import Schema
from game.dataset import Dataset
from game.ranks import mean_ranks

_LEAST_ROWS = 30
_MOST_ROWS, _MOST_CELLS = 3000, 1_000_000
_LEAST_EVIDENCE = 15
"""Neighbours must be expected to change class this often by chance."""
_UNEXPLAINED = {True: 0.02, False: 0.002}
"""The share of those changes that a leak may leave, for classes and for numbers."""
_MOST_NAMED = 5


def warn_of_leaks(data: Dataset, schema: Schema, target_name: str) -> None:
    """Name the columns that give the target away."""
    if len(data) < _LEAST_ROWS or not data.columns:
        return
    owners = [field.name for field in schema.fields for _ in (field.parts or [field])]
    size = int(np.clip(_MOST_CELLS // len(owners), 200, _MOST_ROWS))
    rows = np.random.default_rng(0).permutation(len(data))[:size]
    if names := [owners[column] for column in np.flatnonzero(_gives_away(data.take(rows)))]:
        warn(f"{listed(names)} gives the target {target_name!r} away; if it is known only later, --ignore it.")


def listed(names: Sequence[str]) -> str:
    """Return the subject of a sentence about these columns."""
    names = list(dict.fromkeys(names))
    some = ", ".join(map(repr, names[:_MOST_NAMED])) + " and others" * (len(names) > _MOST_NAMED)
    return f"Each of the columns {some}" if names[1:] else f"The column {some}"


def _gives_away(sample: Dataset) -> np.ndarray:
    """Mark the columns in which neighbouring rows have nearly the same target. The rows are shuffled."""
    order = np.argsort(sample.values, axis=0, kind="stable")
    values = np.nan_to_num(np.take_along_axis(sample.values, order, axis=0), nan=-1)
    neighbours = (values[1:] == values[:-1]) | (sample.levels == 0)
    if sample.classes:
        changes = np.diff(sample.target[order], axis=0) != 0
        by_chance = 1 - np.sum((np.bincount(sample.target) / len(sample)) ** 2)
        excused = (len(np.unique(sample.target)) - 1) * (sample.levels == 0)  # Each class has to begin.
        evidence = by_chance * neighbours.sum(axis=0) - 2 * excused
    else:
        ranks = mean_ranks(sample.target)
        changes, by_chance = np.diff(ranks[order], axis=0) ** 2, 2 * ranks.var()
        excused, evidence = np.zeros(1), neighbours.sum(axis=0) * (by_chance > 0)
    unexplained = (changes * neighbours).sum(axis=0) - excused
    bound = _UNEXPLAINED[bool(sample.classes)] * by_chance * neighbours.sum(axis=0)
    by_rank = 0 if sample.classes else neighbours.sum(axis=0)  # Neighbours differ by a rank at least.
    return (evidence >= _LEAST_EVIDENCE) & (unexplained <= bound + by_rank)
