"""What can be known of a dataset without its rows."""

from dataclasses import dataclass, replace

from game.losses import Loss, suited_loss
from game.tasks import Task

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
    objective: Loss | None = None
    """The loss that is asked for, if it is not the plain one of the target."""

    @property
    def loss(self) -> Loss:
        """The loss that a learner should minimise."""
        return suited_loss(self.objective, self.classes, self.lowest_target)

    @property
    def task(self) -> Task:
        return self.loss.task

    def as_given_to(self, tasks: tuple[Task, ...]) -> "Shape":
        """Return what a node for these tasks is given to learn. A regressor gets classes as 0 and 1."""
        return self if self.task in tasks else self.as_regression

    def of_derived_target(self, lowest_target: float) -> "Shape":
        """Return the shape for a member that learns residuals or logarithms, which are never below this."""
        return replace(self, lowest_target=lowest_target, objective=self.loss.for_derived_target)

    @property
    def as_regression(self) -> "Shape":
        """The shape for a regressor that learns one class against the rest, as a target of 0 and 1."""
        return replace(self, classes=0, lowest_target=0.0)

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
        return self.loss.score_width
