"""Warnings before a search, of what makes a loss too good to be true."""

import re
from collections.abc import Sequence

import numpy as np
from scipy.stats import rankdata

from automl.notes import warn
from automl.tables.schema import Schema
from game.dataset import Dataset

_LEAST_ROWS = 30
_MOST_ROWS, _MOST_CELLS = 3000, 1_000_000
_LEAST_EVIDENCE = 15
"""Changes of class that neighbours would show by chance."""
_UNEXPLAINED = {True: 0.02, False: 0.002}
"""For classes, and for numbers."""
_NAMED_ID = re.compile(r"(?i:(^|[\W_])(id|key|no|nr|index|uuid)($|[\W_]))|[a-z]I[dD]$")
_LEAST_DUPLICATES = 0.01
_MOST_NAMED = 5


def warn_of_traps(data: Dataset, schema: Schema, never_repeating: Sequence[str] = ()) -> None:
    """`never_repeating` are columns of text that the schema has left out."""
    if len(data) < _LEAST_ROWS or not data.columns:
        return
    owners = [field.name for field in schema.fields for _ in field.columns]
    size = int(np.clip(_MOST_CELLS // len(owners), 200, _MOST_ROWS))
    sample = data.take(np.random.default_rng(0).permutation(len(data))[:size])
    if names := [owners[column] for column in np.flatnonzero(_gives_away(sample))]:
        warn(f"{_listed(names)} gives the target away; if it is known only later, --ignore it.")
    numbers = {field.name for field in schema.fields if field.kind == "number"}
    distinct = np.flatnonzero((np.diff(np.sort(sample.values, axis=0), axis=0) >= 1).all(axis=0)).tolist()
    names = [owners[each] for each in distinct if owners[each] in numbers and _is_identifier(data, each)]
    if names := [*names, *never_repeating]:
        warn(f"{_listed(names)} looks like an identifier, which says nothing of new rows; --ignore it.")
    if data.groups is None and (copies := _duplicates(data)) >= _LEAST_DUPLICATES * len(data):
        warn(
            f"{copies:,} of {len(data):,} rows are duplicates of others, which can make the loss optimistic; "
            "if they are copies, remove them or give their group (--group)."
        )


def _listed(names: list[str]) -> str:
    names = list(dict.fromkeys(names))
    listed = ", ".join(map(repr, names[:_MOST_NAMED])) + " and others" * (len(names) > _MOST_NAMED)
    return f"Each of the columns {listed}" if names[1:] else f"The column {listed}"


def _gives_away(sample: Dataset) -> np.ndarray:
    """Whether rows that are neighbours in a column have nearly the same target. The rows are shuffled."""
    order = np.argsort(sample.values, axis=0, kind="stable")
    values = np.nan_to_num(np.take_along_axis(sample.values, order, axis=0), nan=-1)
    neighbours = (values[1:] == values[:-1]) | (sample.levels == 0)
    if sample.classes:
        changes = np.diff(sample.target[order], axis=0) != 0
        by_chance = 1 - np.sum((np.bincount(sample.target) / len(sample)) ** 2)
        excused = (len(np.unique(sample.target)) - 1) * (sample.levels == 0)  # Each class has to begin.
        evidence = by_chance * neighbours.sum(axis=0) - 2 * excused
    else:
        ranks = rankdata(sample.target)
        changes, by_chance = np.diff(ranks[order], axis=0) ** 2, 2 * ranks.var()
        excused, evidence = np.zeros(1), neighbours.sum(axis=0) * (by_chance > 0)
    unexplained = (changes * neighbours).sum(axis=0) - excused
    bound = _UNEXPLAINED[bool(sample.classes)] * by_chance * neighbours.sum(axis=0)
    by_rank = 0 if sample.classes else neighbours.sum(axis=0)  # Neighbours differ by a rank at least.
    return (evidence >= _LEAST_EVIDENCE) & (unexplained <= bound + by_rank)


def _is_identifier(data: Dataset, column: int) -> bool:
    """Whole numbers that never repeat, and that are dense or named so. The time column is none."""
    values = data.values[:, column]
    if (
        (values % 1).any()
        or len(np.unique(values)) < len(values)
        or np.array_equal(values, np.asarray(data.times))
    ):
        return False
    return bool(np.ptp(values) < 2 * len(values) or _NAMED_ID.search(data.columns[column].name))


def _duplicates(data: Dataset) -> int:
    """By a hash of each row's bits."""
    factors = np.random.default_rng(0).integers(2**63, size=len(data.columns), dtype=np.uint64) | np.uint64(1)
    hashes = data.target.astype(float).view(np.uint64)
    step = max(1, _MOST_CELLS // len(factors))
    for first in range(0, len(data), step):
        bits = data.values[first : first + step].view(np.uint64)
        hashes[first : first + step] += ((bits ^ (bits >> np.uint64(32))) * factors).sum(axis=1)
    return int(np.count_nonzero(np.diff(np.sort(hashes)) == 0))
