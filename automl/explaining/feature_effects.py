"""Partial dependence on a constructed feature.

The feature's value is overridden, while the columns that it is computed from keep their values.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from automl.model.bounds import bounded_outputs
from automl.model.features import names_of, uses_in
from automl.model.model import Model
from game.fitted.base import Fitted, with_parts
from game.fitted.computed import Computed
from game.fitted.lowering import Program
from game.program.operations import fill


@dataclass(frozen=True, eq=False)
class _Overridden:
    """A step that computes features like `step`, but lets the caller override their values.

    `settings` has a column for each feature. Wherever that column is not NaN, it replaces the computed value.
    """

    step: Computed
    settings: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, fill(self.settings, self.step.added(values))])


def _program_with_settings(model: Model, names: list[str], width: int) -> Program:
    """Return the model's prediction program, with extra input columns that override constructed features.

    The `width` ordinary inputs are followed by one column for each feature in `names`, and by a last column of
    NaN, which all other features read so that they stay as computed.
    """
    places = {name: width + place for place, name in enumerate(names)}

    def outputs(fitted: Fitted, values: np.ndarray) -> np.ndarray:
        def overridden(part: Any) -> Any:
            if not isinstance(part, Computed):
                return with_parts(part, overridden)
            own = [places.get(name, -1) for name in names_of(part, model.target.labels)]
            return _Overridden(part, values[:, own])

        return bounded_outputs(overridden(fitted), values[:, :width], model.bounds)

    return Program(model.fitted, outputs)


def feature_effects(model: Model, names: list[str], values: np.ndarray) -> list[pd.DataFrame]:
    """Return a partial dependence curve for each named feature, over quantiles of its training values."""
    labels = model.target.labels
    width = values.shape[1]
    grids = {
        name: np.unique(column[~np.isnan(column)])
        for use in uses_in(model.fitted)
        for name, column in zip(names_of(use.featured.step, labels), use.featured.quantiles.T, strict=True)
    }
    program = _program_with_settings(model, names, width)
    curves = []
    for place, name in enumerate(names, width):
        rows = np.hstack([values, np.full((len(values), len(names) + 1), np.nan)])
        means = []
        for point in grids[name].tolist():
            rows[:, place] = point
            means.append(program.predict(rows).mean(axis=0))
        outputs = ["prediction"] if labels is None else labels
        curves.append(pd.DataFrame(means, pd.Index(grids[name], name=name), outputs))
    return curves
