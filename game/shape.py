"""What can be known of a dataset without its rows."""

from dataclasses import dataclass, replace
from typing import Literal

Task = Literal["classification", "regression"]
CLASSIFICATION: Task = "classification"
REGRESSION: Task = "regression"
BOTH_TASKS: tuple[Task, ...] = (CLASSIFICATION, REGRESSION)
MANY_LEVELS = 150
"""A category with more levels is too wide to one-hot encode in a dense matrix."""


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int
    categories: int
    levels: int
    """The categories take roughly this many columns when they are one-hot encoded."""
    classes: int
    """The target has this many classes, or 0 for regression."""
    lowest_target: float
    most_levels: int = 0
    """No category has more levels than this."""
    has_time: bool = False
    """Whether one of the columns is the time column."""
    is_panel: bool = False
    """Whether some columns name a series."""
    has_identifiers: bool = False
    """Whether a search has found a column of whole numbers to be codes of many levels."""
    is_monotone: bool = False
    """Whether some column has a direction, which every model has to keep."""
    quantiles: int = 0
    """So many quantiles of a numeric target are to be predicted, in place of its mean."""

    @property
    def task(self) -> Task:
        return CLASSIFICATION if self.classes else REGRESSION

    @property
    def as_regression(self) -> "Shape":
        """Return what a regressor is given to learn here: for classes, a target of 0 and 1."""
        return replace(self, classes=0, lowest_target=0.0) if self.classes else self

    @property
    def has_series(self) -> bool:
        """Whether the target is a number that has a past, in one series or many."""
        return self.has_time and not self.classes

    @property
    def has_codes(self) -> bool:
        """Whether a column has too many levels to one-hot encode, be it a category or whole numbers."""
        return self.has_identifiers or self.most_levels > MANY_LEVELS

    @property
    def columns(self) -> int:
        return self.numbers + self.categories

    @property
    def width(self) -> int:
        return self.numbers + self.levels

    @property
    def scores(self) -> int:
        """Return the number of raw scores per row; two classes need only one."""
        return self.classes if self.classes > 2 else self.quantiles or 1
