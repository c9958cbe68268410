"""Warns before a search of target leakage: columns that predict the target almost perfectly by themselves."""

from collections.abc import Sequence

import numpy as np

from automl.notes import warn
from automl.tables.schema import Schema
from game.dataset import Dataset
from game.ranks import mean_ranks

_LEAST_ROWS = 30
_MOST_ROWS = 3000
_MOST_CELLS = 1_000_000
_LEAST_EVIDENCE = 15
"""The leakage test applies only if, by chance, the target would differ in this many pairs of neighbours."""
_UNEXPLAINED_OF_CLASSES = 0.02
"""Along a leaking column, the class changes at most this share as often as it would in a random order."""
_UNEXPLAINED_OF_NUMBERS = 0.002
"""Along a leaking column, squared steps in the target's rank are at most this share of a random order's."""
_MOST_NAMED = 5


def warn_of_leaks(data: Dataset, schema: Schema, target_name: str) -> None:
    """Warn of any columns from which the target can be read almost exactly."""
    if len(data) < _LEAST_ROWS or not data.columns:
        return
    owners = [field.name for field in schema.fields for _ in (field.parts or [field])]
    size = int(np.clip(_MOST_CELLS // len(owners), 200, _MOST_ROWS))
    rows = np.random.default_rng(0).permutation(len(data))[:size]
    names = [owners[column] for column in np.flatnonzero(_gives_away(data.take(rows)))]
    # A summary of other rows, which has brackets, is known by the cut-off however well it predicts.
    names = [name for name in names if not (name in schema.aggregates and "[" in name)]
    # These are known ahead by their role.
    roles = {schema.exposure, *((schema.timeline.column, *schema.timeline.series) if schema.timeline else ())}
    names = [name for name in names if name not in roles]
    if names:
        warn(f"{listed(names)} gives the target {target_name!r} away; if it is known only later, --ignore it.")


def listed(names: Sequence[str]) -> str:
    """Return the start of a warning about these columns, such as "The column 'a'"."""
    names = list(dict.fromkeys(names))
    some = ", ".join(map(repr, names[:_MOST_NAMED]))
    if len(names) > _MOST_NAMED:
        some += " and others"
    return f"Each of the columns {some}" if names[1:] else f"The column {some}"


def _gives_away(sample: Dataset) -> np.ndarray:
    """Return a mask of the columns in whose sorted order neighbouring rows have nearly the same target.

    The rows of `sample` must be shuffled, so that ties are in random order.
    """
    order = np.argsort(np.asfortranarray(sample.values), axis=0)
    is_category = sample.levels > 0
    codes = np.nan_to_num(np.sort(sample.values[:, is_category], axis=0), nan=-1)
    neighbours = np.ones((len(sample) - 1, len(is_category)), dtype=bool)
    neighbours[:, is_category] = codes[1:] == codes[:-1]
    test = _classes_follow if sample.classes else _numbers_follow
    return test(sample, order, neighbours)


def _classes_follow(sample: Dataset, order: np.ndarray, are_neighbours: np.ndarray) -> np.ndarray:
    """Return a mask of the columns along which the class changes far less often than by chance."""
    pairs = are_neighbours.sum(axis=0)
    changes = ((np.diff(sample.target[order], axis=0) != 0) & are_neighbours).sum(axis=0)
    by_chance = pairs * (1 - np.sum((np.bincount(sample.target) / len(sample)) ** 2))
    # Along a column of numbers, each class has to begin somewhere.
    unavoidable = np.where(sample.levels == 0, len(np.unique(sample.target)) - 1, 0)
    has_power = by_chance - 2 * unavoidable >= _LEAST_EVIDENCE
    return has_power & (changes - unavoidable <= _UNEXPLAINED_OF_CLASSES * by_chance)


def _numbers_follow(sample: Dataset, order: np.ndarray, are_neighbours: np.ndarray) -> np.ndarray:
    """Return a mask of the columns along which a numeric target's rank changes far less than by chance."""
    pairs = are_neighbours.sum(axis=0)
    ranks = mean_ranks(sample.target)
    changes = (np.diff(ranks[order], axis=0) ** 2 * are_neighbours).sum(axis=0)
    by_chance = pairs * 2 * ranks.var()
    has_power = (pairs >= _LEAST_EVIDENCE) & (by_chance > 0)
    # Neighbours differ by one rank at least.
    return has_power & (changes - pairs <= _UNEXPLAINED_OF_NUMBERS * by_chance)
