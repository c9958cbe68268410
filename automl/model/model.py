"""All that a fit leaves behind."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from automl.model.leaderboard import Entry, General
from automl.tables.schema import Schema
from automl.tables.target import Target
from game.forms.base import Fitted

_ROWS_AT_ONCE = 8192


@dataclass(frozen=True, eq=False)
class Model:
    schema: Schema
    target: Target
    fitted: Fitted
    members: dict[str, float]
    """Each member's concrete template, and its weight."""
    leaderboard: tuple[Entry, ...]
    settings: dict[str, Any] = field(default_factory=dict)
    loss_name: str = ""
    estimated_loss: float = math.nan
    folds: int = 0
    chunks: int = 0
    out_of_fold: np.ndarray | None = None
    general: General | None = None
    insight: dict[str, Any] | None = None
    """The readiness and the predicted hyperparameters, as `inspect` gives them."""
    estimated_loss_error: float = math.nan
    decision: np.ndarray | None = None
    """What each class's probability is multiplied by before the largest is taken."""

    @property
    def validated(self) -> bool:
        """One template fitted on all rows has no held-out loss."""
        return bool(self.loss_name)

    @property
    def best_template(self) -> str:
        """The best alone among the trials that went furthest."""
        return self.leaderboard[0].template

    def outputs(self, frame: pd.DataFrame, source: str = "X") -> np.ndarray:
        """For a plain frame, a column per class, or one column of numbers."""
        values = self.schema.encode(self.schema.matched(frame, True, source))
        outputs = np.empty((len(values), self.target.classes or 1))
        with np.errstate(over="ignore", under="ignore"):
            for first in range(0, len(values), _ROWS_AT_ONCE):
                rows = slice(first, first + _ROWS_AT_ONCE)
                outputs[rows] = self.fitted.predict(values[rows])
        return outputs / outputs.sum(axis=1, keepdims=True) if self.target.classes else outputs

    def decided(self, outputs: np.ndarray) -> np.ndarray:
        """Labels, or numbers."""
        if self.target.labels is None:
            return outputs[:, 0]
        return self.target.labels[self.weighed(outputs).argmax(axis=1)]

    def weighed(self, outputs: np.ndarray) -> np.ndarray:
        return outputs if self.decision is None else outputs * self.decision

    @property
    def threshold(self) -> float | None:
        """With two classes, the positive one's probability above which it is predicted."""
        if self.target.classes != 2:
            return None
        positive = self.target.positive_code(self.settings.get("pos_label"))
        return 0.5 if self.decision is None else float(self.decision[1 - positive] / self.decision.sum())
