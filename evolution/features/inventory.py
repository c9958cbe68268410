"""What a table offers to expressions: its numbers, keys and dates, and which of its numbers are alike."""

from dataclasses import dataclass

import numpy as np

from game.dataset import Dataset
from game.evaluation.columns import LENGTH, SCORE, TIME, Columns
from game.expressions.expression import Expression, column

_LEAST_REPEATS = 4
"""A number is also a key if its values repeat this often, on average."""
_ROWS_FOR_LIKENESS, _MOST_COLUMNS = 600, 400
_MOST_LABELS = 200
_TWINS, _LEAST_LIKENESS = 3, 0.5
_DATE_PARTS = ("month", "day", "weekday", "hour")


@dataclass(frozen=True)
class Terminal:
    """A column, or a part of a date or a text, as the leaf of an expression."""

    expression: Expression
    place: int
    """This is its position among the table's columns."""
    levels: int
    """It has so many different values."""
    is_number: bool
    is_key: bool
    is_date: bool
    has_missing: bool
    is_whole: bool
    twins: tuple[int, ...] = ()
    """These are the positions, among the terminals, of numbers that rank the rows alike, or of categories that
    have the same values."""


def inventory_of(data: Dataset) -> tuple[Terminal, ...]:
    """Return the terminals that vary. A text's topics are left to the learners."""
    types, found = Columns(data.columns).types, []
    for place, own in enumerate(data.columns):
        leaf, is_date = column(own.source or own.name), types.get(own.source) == "date"
        if own.part == LENGTH or (is_date and own.part in _DATE_PARTS):
            leaf = Expression(own.part.strip("()"), leaf)
        elif own.source and (own.levels or own.part.startswith(SCORE)):
            leaf = column(own.name)
        elif own.source and not (is_date and own.part == TIME):
            continue
        known = data.values[~np.isnan(data.values[:, place]), place]
        if (levels := len(np.unique(known)) + (has_missing := len(known) < len(data))) > 1:
            is_key = bool(own.levels) or levels <= len(data) / _LEAST_REPEATS
            facts = not own.levels, is_key, is_date and own.part == TIME, has_missing
            found.append((leaf, place, levels, *facts, bool((known == known.round()).all())))
    numbers = [position for position, each in enumerate(found) if each[3] and each[2] > 2][:_MOST_COLUMNS]
    alike = _alike(data.values[:_ROWS_FOR_LIKENESS, [found[each][1] for each in numbers]])
    twins = {own: tuple(numbers[each] for each in others) for own, others in zip(numbers, alike, strict=True)}
    labels = {
        at: {*data.columns[each[1]].labels[:_MOST_LABELS]} for at, each in enumerate(found[:_MOST_COLUMNS])
    }
    for mine, ours in filter(lambda pair: len(pair[1]) > 2, labels.items()):
        twins[mine] = tuple(
            at for at, theirs in labels.items() if at != mine and 2 * len(ours & theirs) > len(ours)
        )
    return tuple(Terminal(*each, twins.get(position, ())) for position, each in enumerate(found))


def _alike(values: np.ndarray) -> list[list[int]]:
    """Return for each column the others with which it has the highest rank correlations."""
    ranks = np.zeros(values.shape)
    for own, ordered, ranked in zip(values.T, np.sort(values, axis=0).T, ranks.T, strict=True):
        ranked[:] = ordered.searchsorted(own) + ordered.searchsorted(own, "right")
    ranks -= ranks.mean(axis=0)
    ranks /= np.linalg.norm(ranks, axis=0) + 1e-12
    likeness = np.abs(ranks.T @ ranks) * (1 - np.eye(values.shape[1]))
    nearest = np.argsort(-likeness, axis=1, kind="stable")[:, :_TWINS].tolist()
    return [[each for each in own if likeness[at, each] > _LEAST_LIKENESS] for at, own in enumerate(nearest)]
