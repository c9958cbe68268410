"""The settings and column roles that a model was fitted with, which refits, scores and explanations reuse."""

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np

from game.errors import InputError
from game.losses import TweedieDeviance
from game.metrics import TWEEDIE_POWER


@dataclass(frozen=True)
class Roles:
    """Which weights, groups, ignored columns and validation rows were given with the training table.

    `weight` and `group` are each a column's name, True if they were given as an array, or False if absent.
    """

    weight: str | bool = False
    group: str | bool = False
    ignore: tuple[str, ...] = ()
    validation: bool = False
    time_order: bool = False
    """Whether models were scored only on later rows, by a time column or by the user's splitter."""


@dataclass(frozen=True, eq=False)
class Setup:
    settings: dict[str, Any] = field(default_factory=dict)
    """The estimator's arguments, as far as JSON can hold them."""
    roles: Roles = field(default_factory=Roles)
    positive: int = 1
    """With two classes, the code of the one that scores, thresholds and explanations are about."""
    decision: np.ndarray | None = None
    """What each class's probability is multiplied by before the largest is taken."""
    decision_is_given: bool = False
    """Whether the user has set the threshold, so that no refit may tune it."""
    deviance_power: float | None = None
    """The Tweedie power of the loss that the learners minimised, or None if that loss has no log link."""

    @property
    def tweedie_power(self) -> float:
        return self.settings.get("tweedie_power", TWEEDIE_POWER)

    @property
    def deviance(self) -> TweedieDeviance | None:
        """The loss that the learners minimised, if it has a log link."""
        if self.deviance_power is not None:
            return TweedieDeviance(self.deviance_power)
        # A file of an earlier release records only its metric.
        return TweedieDeviance(1) if self.settings.get("metric") == "poisson" else None

    def with_threshold(self, threshold: float) -> "Setup":
        if not (isinstance(threshold, Real) and 0 <= threshold <= 1):
            raise InputError(f"The threshold cannot be {threshold!r}; give a probability from 0 to 1.")
        decision = np.roll([float(threshold), 1 - float(threshold)], 1 - self.positive)
        return replace(self, decision=decision, decision_is_given=True)
