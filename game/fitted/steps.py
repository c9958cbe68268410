"""Steps that turn one set of columns into another."""

from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np

from game.fitted.base import Fitted, Step, form
from game.fitted.composite import raw_scores
from game.program.operations import constant, fill, find, take

SUM, PRODUCT, RATIO = range(3)
_OPERATIONS = (np.add, np.multiply, np.divide)


def as_columns(predictions: np.ndarray, passed: str) -> np.ndarray:
    """Return a member's predictions as inputs: its `label`, its `probabilities`, or its raw `scores`."""
    if passed == "scores":
        return raw_scores(predictions)
    if passed == "label" and predictions.shape[1] > 1:
        return predictions.argmax(axis=1)[:, None].astype(float)
    return predictions[:, 1:] if predictions.shape[1] == 2 else predictions


@form("outputs")
class Outputs:
    members: tuple[Fitted, ...]
    passed: str
    keeps_inputs: bool

    def transform(self, values: np.ndarray) -> np.ndarray:
        return self.joined(values, [member.predict(values) for member in self.members])

    def joined(self, values: np.ndarray, predictions: list[np.ndarray]) -> np.ndarray:
        columns = [as_columns(each, self.passed) for each in predictions]
        return np.hstack([values, *columns] if self.keeps_inputs else columns)


@form("chain")
class Chain:
    steps: tuple[Step, ...]

    def transform(self, values: np.ndarray) -> np.ndarray:
        for step in self.steps:
            values = step.transform(values)
        return values


@form("picked")
class Picked:
    columns: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return values[:, self.columns]


@form("zeroed")
class Zeroed:
    """A step that hides some columns by setting them to zero, so that the others keep their positions."""

    columns: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        places = np.arange(values.shape[1])
        places[self.columns] = values.shape[1]
        return np.hstack([values, constant(values, np.zeros(1, values.dtype))])[:, places]


@form("padded")
class Padded:
    """A step that picks columns, with a column of zeros for the position after the last.

    It restores the width of a table from which the columns that a model never reads have been removed.
    """

    columns: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, constant(values, np.zeros(1, values.dtype))])[:, self.columns]


@form("rounded")
class Rounded:
    """A step that rounds some columns to float32, so that a value finds the same lookup key in either
    precision.
    """

    columns: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            rounded = values[:, self.columns].astype(np.float32)
        places = np.arange(values.shape[1])
        places[self.columns] = values.shape[1] + np.arange(len(self.columns))
        return np.hstack([values, rounded])[:, places]


@form("projection")
class Projection:
    encoder: Step
    centre: np.ndarray
    axes: np.ndarray
    keeps_inputs: bool

    def transform(self, values: np.ndarray) -> np.ndarray:
        projected = (self.encoder.transform(values) - self.centre) @ self.axes
        return np.hstack([values, projected]) if self.keeps_inputs else projected


@form("combined")
class Combined:
    """A step that appends sums, products and ratios of pairs of columns.

    Each new column combines the column `left` with the column `right` times a factor.
    """

    operations: np.ndarray
    """The operation of each new column (SUM, PRODUCT or RATIO), sorted in ascending order."""
    left: np.ndarray
    right: np.ndarray
    factors: np.ndarray

    @staticmethod
    def of(recipes: Sequence[tuple[int, int, int, float]]) -> "Combined":
        operations, left, right, factors = map(np.array, zip(*sorted(recipes), strict=True))
        return Combined(operations, left, right, factors.astype(float))

    @cached_property
    def _groups(self) -> list[tuple[np.ufunc, slice]]:
        bounds = pairwise(np.searchsorted(self.operations, range(len(_OPERATIONS) + 1)).tolist())
        return [(each, slice(*own)) for each, own in zip(_OPERATIONS, bounds, strict=True) if own[0] < own[1]]

    def added(self, values: np.ndarray) -> np.ndarray:
        """Return the new columns. What is huge or infinite, such as a ratio over zero, is missing."""
        with np.errstate(all="ignore"):
            left, right = values[:, self.left], values[:, self.right] * self.factors
            added = np.hstack([operation(left[:, own], right[:, own]) for operation, own in self._groups])
            squares = np.square(added)
            return added + (squares - squares)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, self.added(values)])


@form("lookup")
class Lookup:
    """A step that replaces values by rows of lookup tables, as in a target encoding.

    It outputs the `kept` columns, followed by the table row for the value in each of `columns`.
    """

    kept: np.ndarray
    columns: np.ndarray
    keys: tuple[np.ndarray, ...]
    """The sorted known values of each looked-up column. Infinity stands for a missing value."""
    tables: tuple[np.ndarray, ...]
    """The table of each looked-up column, with a row per key and a last row for unknown values."""

    @staticmethod
    def known(keys: np.ndarray, table: np.ndarray, is_known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the keys that `is_known` marks, and their table with its last row for unknown values.

        A lookup needs at least one key, so if none is marked, the missing value becomes the only key.
        """
        if not is_known.any():
            return np.array([np.inf]), table[[-1, -1]]
        return keys[is_known], table[np.append(is_known, True)]

    @cached_property
    def _one_table(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all tables one below another, and the row at which each begins."""
        sizes = np.array([len(table) for table in self.tables])
        return np.vstack(self.tables), np.cumsum(sizes) - sizes

    def transform(self, values: np.ndarray) -> np.ndarray:
        table, starts = self._one_table
        places = find(fill(values[:, self.columns].astype(float, copy=False), np.inf), self.keys)
        return np.hstack([values[:, self.kept], take(places + starts, table)])
