"""What can be known of a dataset without its rows."""

from dataclasses import dataclass, replace
from typing import Literal

Task = Literal["classification", "regression"]
CLASSIFICATION: Task = "classification"
REGRESSION: Task = "regression"
BOTH_TASKS: tuple[Task, ...] = (CLASSIFICATION, REGRESSION)


@dataclass(frozen=True)
class Shape:
    rows: int
    numbers: int
    categories: int
    levels: int
    """Roughly how many columns the categories take when they are one-hot encoded."""
    classes: int
    """0 for regression."""
    lowest_target: float
    most_levels: int = 0
    """Of any one category."""

    @property
    def task(self) -> Task:
        return CLASSIFICATION if self.classes else REGRESSION

    @property
    def as_regression(self) -> "Shape":
        """What a regressor is given to learn here: for classes, a target of 0 and 1."""
        return replace(self, classes=0, lowest_target=0.0) if self.classes else self

    @property
    def columns(self) -> int:
        return self.numbers + self.categories

    @property
    def width(self) -> int:
        return self.numbers + self.levels

    @property
    def scores(self) -> int:
        """Raw scores per row: two classes need only one."""
        return self.classes if self.classes > 2 else 1
