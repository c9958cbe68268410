"""The model under test, with all that a check or an action needs to know of it."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.combinations.tables import GROUP, POSITIVE, WEIGHT, Table

_PROBE_ROWS = 40


class BrokenInvariant(Exception):
    """The engine did not do what it promises. The message says what it did."""


@dataclass(frozen=True)
class Subject:
    """The estimator under test, with its generated training table and its test table (`fresh`)."""

    estimator: Any
    arguments: dict[str, Any]
    """The arguments that the case's factors gave to the estimator."""
    training: Table
    fresh: Table
    folder: Path
    held_out_share: float = 1.0
    """The smallest share of the training rows that the loss estimate and the intervals may be computed from."""
    out_of_fold: tuple[np.ndarray, ...] = ()
    """The out-of-fold predictions of this model and of those that it was made from."""
    is_student: bool = False
    """Whether the model is distilled, or is a refit of a distilled one."""

    @property
    def has_classes(self) -> bool:
        return self.training.target.dtype == object

    @cached_property
    def probe(self) -> Table:
        """A small sample of the test rows, on which the different ways of predicting are compared."""
        return self.fresh.take(np.linspace(0, len(self.fresh) - 1, _PROBE_ROWS).astype(int))

    @cached_property
    def fresh_outputs(self) -> np.ndarray:
        return self.outputs(self.fresh)

    def outputs(self, table: Table) -> np.ndarray:
        """Return the predicted numbers, or a column of probabilities for each class."""
        if self.has_classes:
            return self.estimator.predict_proba(table.X, **table.given)
        return self.estimator.predict(table.X, **table.given)

    def score_in(self, outputs: np.ndarray) -> np.ndarray:
        """Return the predicted number, or the positive class's probability."""
        if self.has_classes:
            return outputs[:, list(self.estimator.classes_).index(POSITIVE)]
        return outputs

    def holding(self, estimator: Any) -> "Subject":
        """Return a copy of this subject with another fitted estimator, adding its out-of-fold predictions."""
        out_of_fold = self.out_of_fold
        if hasattr(estimator, "oof_predictions_"):
            out_of_fold += (estimator.oof_predictions_,)
        return replace(self, estimator=estimator, out_of_fold=out_of_fold)


def fit_arguments(table: Table) -> dict[str, Any]:
    roles = {"sample_weight": table.role(WEIGHT), "groups": table.role(GROUP)}
    return {"X": table.X, "y": table.target, **roles, **table.given}
