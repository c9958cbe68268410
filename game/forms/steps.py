"""Steps that turn one set of columns into another."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from game.forms.base import Fitted, Step, form
from game.forms.composite import raw_scores

SUM, PRODUCT, RATIO = range(3)
_OPERATIONS = (np.add, np.multiply, np.divide)


def as_columns(predictions: np.ndarray, passed: str) -> np.ndarray:
    """A member's predictions as inputs: its `label`, its `probabilities`, or its raw `scores`."""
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
        return np.hstack([values] * self.keeps_inputs + [as_columns(each, self.passed) for each in predictions])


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
    """Adds a column for each operation of a `left` column with a `right` one times a factor."""

    operations: np.ndarray
    """In ascending order."""
    left: np.ndarray
    right: np.ndarray
    factors: np.ndarray

    @staticmethod
    def of(recipes: Sequence[tuple[int, int, int, float]]) -> "Combined":
        operations, left, right, factors = map(np.array, zip(*sorted(recipes), strict=True))
        return Combined(operations, left, right, factors.astype(float))

    def only(self, places: Sequence[int]) -> "Combined":
        kept = np.sort(places)
        return Combined(self.operations[kept], self.left[kept], self.right[kept], self.factors[kept])

    @cached_property
    def _groups(self) -> list[tuple[np.ufunc, np.ndarray]]:
        places = (np.flatnonzero(self.operations == code) for code in range(len(_OPERATIONS)))
        return [(operation, own) for operation, own in zip(_OPERATIONS, places, strict=True) if len(own)]

    def added(self, values: np.ndarray) -> np.ndarray:
        """What is huge or infinite, such as a ratio over zero, is missing."""
        with np.errstate(all="ignore"):
            added = np.hstack(
                [
                    operation(values[:, self.left[own]], values[:, self.right[own]] * self.factors[own])
                    for operation, own in self._groups
                ]
            )
            squares = np.square(added)
            return added + (squares - squares)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, self.added(values)])


@form("lookup")
class Lookup:
    """Passes the `kept` columns on, and adds a row of a table for the value in each of `columns`."""

    kept: np.ndarray
    columns: np.ndarray
    keys: tuple[np.ndarray, ...]
    """Per column, the known values in order; infinity stands for missing."""
    tables: tuple[np.ndarray, ...]
    """Per column, a row per key and a last one for unknown values."""

    def transform(self, values: np.ndarray) -> np.ndarray:
        parts = [values[:, self.kept]]
        for column, keys, table in zip(self.columns, self.keys, self.tables, strict=True):
            wanted = np.nan_to_num(values[:, column], nan=np.inf)
            found = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
            parts.append(table[np.where(keys[found] == wanted, found, len(keys))])
        return np.hstack(parts)
