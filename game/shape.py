"""What can be known of a dataset without its rows."""

from dataclasses import dataclass, replace

from game.losses import Loss, suited_loss
from game.tasks import Task

MANY_LEVELS = 150
"""A category with more levels is too wide to one-hot encode in a dense matrix."""
_FEWEST_ONE_HOT_LEVELS = 48
_ROWS_A_ONE_HOT_LEVEL = 500
_FEWEST_WIDE_COLUMNS = 100
_MANY_COLUMNS = 1000
_VERY_MANY_COLUMNS = 2000


def one_hot_levels(rows: int) -> int:
    """Return how many of a category's levels get a one-hot column, on a table of this many rows.

    The other levels cannot be told apart, so with a fixed number a learner would stop gaining from more rows.
    """
    return min(max(rows // _ROWS_A_ONE_HOT_LEVEL, _FEWEST_ONE_HOT_LEVELS), MANY_LEVELS)


@dataclass(frozen=True)
class Shape:
    """The size, column types and task of a dataset, which decide what nodes suit it and what they cost."""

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
    """Whether the table holds several time series, which some of its columns identify."""
    has_identifiers: bool = False
    """Whether a search has found that a column of integers is really a category with many levels."""
    is_monotone: bool = False
    """Whether some column has a monotone constraint, which every model has to obey."""
    objective: Loss | None = None
    """The loss that the caller asks for. None means log loss for classes, and squared error for numbers."""
    has_label_window: bool = False
    """Whether the rows are examples at cut-offs, whose targets are about a window of time after the cut-off."""
    has_crossed_keys: bool = False
    """Whether a search has found two large keys that meet in many combinations, as users and items do."""

    @property
    def loss(self) -> Loss:
        """The loss that a learner should minimise."""
        return suited_loss(self.objective, self.classes, self.lowest_target)

    @property
    def task(self) -> Task:
        return self.loss.task

    def as_given_to(self, tasks: tuple[Task, ...]) -> "Shape":
        """Return the shape that a node supporting `tasks` learns from.

        A regressor sees classes as 0/1 targets.
        """
        return self if self.task in tasks else self.as_regression

    def of_derived_target(self, lowest_target: float) -> "Shape":
        """Return the shape for a member that learns residuals or logarithms, with `lowest_target` as their
        minimum.
        """
        return replace(self, lowest_target=lowest_target, objective=self.loss.for_derived_target)

    @property
    def as_regression(self) -> "Shape":
        """The shape for a regressor that learns one class against the rest, as a target of 0 and 1."""
        return replace(self, classes=0, lowest_target=0.0)

    @property
    def has_series(self) -> bool:
        """Whether the task is forecasting: a numeric target along a time column, with no label windows."""
        return self.has_time and not self.classes and not self.has_label_window

    @property
    def has_codes(self) -> bool:
        """Whether a column has too many levels to one-hot encode, be it a category or whole numbers."""
        return self.has_identifiers or self.most_levels > MANY_LEVELS

    @property
    def columns(self) -> int:
        return self.numbers + self.categories

    @property
    def is_wide(self) -> bool:
        """Whether there are too few rows for the columns, so that a model has to select or shrink strongly."""
        if self.has_series or self.columns < _FEWEST_WIDE_COLUMNS:
            return False
        return self.columns >= 2 * self.rows or self.columns >= max(_MANY_COLUMNS, self.rows / 2)

    @property
    def is_very_wide(self) -> bool:
        """Whether ordinary learners would be slow on all columns, and would mostly learn noise from them."""
        return self.is_wide and self.columns >= max(_VERY_MANY_COLUMNS, 2 * self.rows)

    @property
    def width(self) -> int:
        return self.numbers + self.levels

    @property
    def scores(self) -> int:
        """Return the number of raw scores per row; two classes need only one."""
        return self.loss.score_width
