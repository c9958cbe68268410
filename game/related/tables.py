"""The rows of related tables, as NumPy arrays."""

from dataclasses import dataclass

import numpy as np

DAY = 86_400.0
"""Dates are held as seconds since 1970, and expressions see them as days."""


@dataclass(frozen=True, eq=False)
class Categories:
    """A column of categories, texts, keys or links, as `pandas.factorize` gives it.

    Each column has its own levels, in any order. Two columns are matched by the values of their levels.
    """

    codes: np.ndarray
    """For each row, the position of its value in `levels`, or -1 if it is missing."""
    levels: np.ndarray
    """The distinct values: an array of integers, or an object array of `str`."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: np.ndarray | slice) -> "Categories":
        return Categories(self.codes[rows], self.levels)

    def decoded(self) -> np.ndarray:
        """Return an object array of each row's value, with None where it is missing."""
        return np.append(self.levels.astype(object), np.array([None]))[self.codes]


Column = np.ndarray | Categories
"""Numbers and dates are arrays of float64, with NaN where they are missing."""


@dataclass(frozen=True, eq=False)
class Table:
    """Some or all columns of a table, or of the examples. The rows may be in any order."""

    size: int
    columns: dict[str, Column]

    def take(self, rows: np.ndarray) -> "Table":
        """Return the table of the rows with these numbers."""
        return Table(len(rows), {name: column[rows] for name, column in self.columns.items()})
