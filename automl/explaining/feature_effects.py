"""Partial dependence on a feature, which is set while the columns that it is made of stay as they are."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from automl.model.features import names_of, uses_in
from automl.model.model import Model
from game.fitted.base import with_parts
from game.fitted.computed import Computed


@dataclass(frozen=True, eq=False)
class _Overridden:
    step: Computed
    names: list[str]
    setting: dict[str, float]

    def transform(self, values: np.ndarray) -> np.ndarray:
        wider = self.step.transform(values)
        for name in self.setting.keys() & self.names:
            wider[:, values.shape[1] + self.names.index(name)] = self.setting[name]
        return wider

    def __repr__(self) -> str:
        return f"{id(self)}"  # `Sharing` tells steps apart by this.


def feature_effects(model: Model, names: list[str], values: np.ndarray) -> list[pd.DataFrame]:
    """Return for each named feature the mean output over these rows, at even steps of its training values."""
    labels, setting = model.target.labels, dict[str, float]()

    def overridden(part: Any) -> Any:
        if isinstance(part, Computed):
            return _Overridden(part, names_of(part, labels), setting)
        return with_parts(part, overridden)

    grids = {
        name: np.unique(column[~np.isnan(column)])
        for use in uses_in(model.fitted)
        for name, column in zip(names_of(use.featured.step, labels), use.featured.quantiles.T, strict=True)
    }
    varied, curves = replace(model, fitted=overridden(model.fitted)), []
    for name in names:
        means = []
        for point in grids[name].tolist():
            setting[name] = point
            means.append(varied.predicted(values).mean(axis=0))
        setting.clear()
        outputs = ["prediction"] if labels is None else labels
        curves.append(pd.DataFrame(means, pd.Index(grids[name], name=name), outputs))
    return curves
