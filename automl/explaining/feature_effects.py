"""Partial dependence on a feature, which is set while the columns that it is made of stay as they are."""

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
    """Adds the features of `step`, but takes a feature from its column of `settings` unless that is missing."""

    step: Computed
    settings: np.ndarray

    def transform(self, values: np.ndarray) -> np.ndarray:
        return np.hstack([values, fill(self.settings, self.step.added(values))])


def _program_with_settings(model: Model, names: list[str], width: int) -> Program:
    """Return the model's program with more inputs: one for each name, and one that is always missing."""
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
    """Return for each named feature the mean output over these rows, at even steps of its training values."""
    labels, width = model.target.labels, values.shape[1]
    grids = {
        name: np.unique(column[~np.isnan(column)])
        for use in uses_in(model.fitted)
        for name, column in zip(names_of(use.featured.step, labels), use.featured.quantiles.T, strict=True)
    }
    program, curves = _program_with_settings(model, names, width), []
    for place, name in enumerate(names, width):
        rows, means = np.hstack([values, np.full((len(values), len(names) + 1), np.nan)]), []
        for point in grids[name].tolist():
            rows[:, place] = point
            means.append(program.predict(rows).mean(axis=0))
        outputs = ["prediction"] if labels is None else labels
        curves.append(pd.DataFrame(means, pd.Index(grids[name], name=name), outputs))
    return curves
