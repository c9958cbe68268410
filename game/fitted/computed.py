"""Features as a program over columns, and the model that learns from them."""

import re

import numpy as np

from game.errors import InputError
from game.expressions.primitives import PRIMITIVES, capped
from game.fitted.base import Fitted, Step, form
from game.program.operations import constant, named

_LARGEST_INPUT = 1e100
"""Inputs are cut at this, so that their sums and products do not overflow and then cancel to NaN."""
_OF_SERIES = re.compile(rf"\b({'|'.join(name for name, each in PRIMITIVES.items() if each.needs_time)})\(\d")


@form("constants")
class Constants:
    row: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return constant(values, self.row)


@form("applied")
class Applied:
    """This step gives one primitive's results for several sets of operands at once."""

    primitive: str
    operands: np.ndarray
    """There is a row for each of the primitive's operands, and a column for each result."""

    def __post_init__(self) -> None:
        if self.primitive not in PRIMITIVES:
            raise InputError(f"The model uses the unknown function {self.primitive!r}; upgrade game-automl.")

    def transform(self, values: np.ndarray) -> np.ndarray:
        compute = PRIMITIVES[self.primitive].compute
        assert compute
        return compute(*[values[:, own] for own in self.operands])


@form("computed")
class Computed:
    """This step adds features. Each layer's steps append columns to the `inputs`, for later layers to read."""

    inputs: np.ndarray
    layers: tuple[tuple[Step, ...], ...]
    outputs: np.ndarray
    expressions: tuple[str, ...]
    """Each output's text."""
    classes: np.ndarray
    """The class that each output is about, or -1: among three or more, `target` gives an output for each."""

    @property
    def holds_levels(self) -> bool:
        """Whether it stores the latest targets of series."""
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
    """How far shuffling each feature moves the predictions, as a share of how far shuffling whole rows does."""
    quantiles: np.ndarray
    """Each feature has a column of its training values, at even steps of probability."""

    def predict(self, values: np.ndarray) -> np.ndarray:
        return self.model.predict(self.step.transform(values))
