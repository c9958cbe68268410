"""The fitted step that computes engineered features, and the model that is trained on them."""

import re

import numpy as np

from game.errors import InputError
from game.expressions.primitives import PRIMITIVES, capped
from game.fitted.base import Fitted, Step, form
from game.program.operations import constant, named

_LARGEST_INPUT = 1e100
"""The magnitude at which the inputs of features are clipped, so that sums and products do not overflow."""
_OF_SERIES = re.compile(rf"\b({'|'.join(name for name, each in PRIMITIVES.items() if each.needs_time)})\(\d")


@form("constants")
class Constants:
    row: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return constant(values, self.row)


@form("applied")
class Applied:
    """A step that applies one primitive function, such as `add`, to several sets of columns at once."""

    primitive: str
    operands: np.ndarray
    """The indices of the input columns, with a row per operand of the primitive and a column per result."""

    def __post_init__(self) -> None:
        if self.primitive not in PRIMITIVES:
            raise InputError(f"The model uses the unknown function {self.primitive!r}; upgrade game-automl.")

    def transform(self, values: np.ndarray) -> np.ndarray:
        compute = PRIMITIVES[self.primitive].compute
        assert compute
        return compute(*[values[:, own] for own in self.operands])


@form("computed")
class Computed:
    """A step that appends engineered features to the columns.

    It starts from the columns listed in `inputs`. The steps of each layer append intermediate results, which
    later layers may read, and `outputs` picks the features from among all of those.
    """

    inputs: np.ndarray
    layers: tuple[tuple[Step, ...], ...]
    outputs: np.ndarray
    expressions: tuple[str, ...]
    """The expression of each feature, as text."""
    classes: np.ndarray
    """For each feature, the code of the class that it refers to, or -1 for none.

    With three or more classes, a target encoding gives one feature per class.
    """

    @property
    def holds_levels(self) -> bool:
        """Whether the step stores the latest target values of time series, as features such as `lag` do."""
        return any(_OF_SERIES.search(text) for text in self.expressions)

    def added(self, values: np.ndarray) -> np.ndarray:
        values = capped(values[:, self.inputs].astype(float, copy=False), _LARGEST_INPUT)
        with np.errstate(all="ignore"):
            for layer in self.layers:
                values = np.hstack([values, *[step.transform(values) for step in layer]])
        return named(values[:, self.outputs], self.expressions)

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, self.added(values)])


@form("featured")
class Featured:
    step: Computed
    model: Fitted
    importances: np.ndarray
    """The permutation importance of each feature.

    It is the change in the predictions when the feature is shuffled, as a share of the change when whole rows
    are shuffled.
    """
    quantiles: np.ndarray
    """Evenly spaced quantiles of the features' training values, with one column per feature."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.model.predict(self.step.transform(values))
