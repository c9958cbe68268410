"""The terminals of a table: the numbers, grouping keys and dates that feature expressions can be built from."""

from dataclasses import dataclass, replace

import numpy as np

from game.dataset import Dataset
from game.evaluation.columns import LENGTH, SCORE, TIME, Columns
from game.expressions.expression import Expression, column

_LEAST_REPEATS = 4
"""A numeric column can also be a grouping key if each of its values occurs at least this often on average."""
_ROWS_FOR_LIKENESS = 600
"""The number of rows on which the rank correlations between columns are measured."""
_MOST_COLUMNS = 400
"""The largest number of columns that are compared with each other to find similar ones."""
_MOST_LABELS = 200
_TWINS = 3
"""The largest number of correlated columns that are remembered for each numeric column."""
_LEAST_LIKENESS = 0.5
"""Two numeric columns count as similar if their absolute rank correlation is above this."""
_DATE_PARTS = ("month", "day", "weekday", "hour")


@dataclass(frozen=True)
class Terminal:
    """A column, or a part of a date or a text, as the leaf of an expression."""

    expression: Expression
    place: int
    """The index of the terminal's column in the dataset."""
    levels: int
    """The number of distinct values, where all missing values count as one."""
    is_number: bool
    is_key: bool
    is_date: bool
    has_missing: bool
    is_whole: bool
    twins: tuple[int, ...] = ()
    """The indices of similar terminals: numbers with a high rank correlation to this one, or categories that
    share most of its levels.
    """


def inventory_of(data: Dataset) -> tuple[Terminal, ...]:
    """Return a terminal for each column that is not constant and that expressions may use.

    Of the columns derived from a text, its topic components are left out; only the learners see them.
    """
    types = Columns(data.columns).types
    found: list[Terminal] = []
    for place, own in enumerate(data.columns):
        leaf = column(own.source or own.name)
        is_date = types.get(own.source) == "date"
        if own.part == LENGTH or (is_date and own.part in _DATE_PARTS):
            leaf = Expression(own.part.strip("()"), leaf)
        elif own.source and (own.levels or own.part.startswith(SCORE)):
            leaf = column(own.name)
        elif own.source and not (is_date and own.part == TIME):
            continue
        known = data.values[~np.isnan(data.values[:, place]), place]
        has_missing = len(known) < len(data)
        levels = len(np.unique(known)) + int(has_missing)
        if levels > 1:
            terminal = Terminal(
                leaf,
                place,
                levels,
                is_number=not own.levels,
                is_key=bool(own.levels) or levels <= len(data) / _LEAST_REPEATS,
                is_date=is_date and own.part == TIME,
                has_missing=has_missing,
                is_whole=bool((known == known.round()).all()),
            )
            found.append(terminal)
    numbers = [at for at, each in enumerate(found) if each.is_number and each.levels > 2][:_MOST_COLUMNS]
    alike = _alike(data.values[:_ROWS_FOR_LIKENESS, [found[each].place for each in numbers]])
    twins = {own: tuple(numbers[each] for each in others) for own, others in zip(numbers, alike, strict=True)}
    labels = {
        at: {*data.columns[each.place].labels[:_MOST_LABELS]} for at, each in enumerate(found[:_MOST_COLUMNS])
    }
    for mine, ours in labels.items():
        if len(ours) <= 2:
            continue
        twins[mine] = tuple(
            at for at, theirs in labels.items() if at != mine and 2 * len(ours & theirs) > len(ours)
        )
    return tuple(replace(each, twins=twins.get(position, ())) for position, each in enumerate(found))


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
