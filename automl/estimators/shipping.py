"""What a fitted estimator offers besides predictions: explanations, a report, a smaller model, ONNX."""

import warnings
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr

from automl.estimators.base import Estimator
from automl.explaining import contributions, dependence, importance
from automl.explaining.formula import formula_of
from automl.extras import needing
from automl.fitting import distilling
from automl.fitting.checking import parsed_template
from automl.model.rows import Rows, batches, plain_frames, sampled_rows, source_name
from automl.notes import AutoMLWarning
from game.template import Template


class Shipping(Estimator):
    def importance(self, X: Any, y: Any = None) -> pd.Series:
        """By column, how much the log loss or RMSE rises when it is shuffled; largest first.

        Give rows that the model has not learned from. With no `y` and no target column, it is how far the
        predictions move.
        """
        return importance.importance(self._fitted, self._rows(X, y, importance.MOST_ROWS))

    def partial_dependence(self, column: str | int, X: Any = None) -> pd.DataFrame:
        """The mean prediction, or probability of each class, with the column set to each of some values."""
        rows = self._made_up(dependence.ROWS) if X is None else self._rows(X, None, importance.MOST_ROWS)
        return dependence.partial_dependence(self._fitted, column, rows.values)

    def contributions(self, X: Any, label: Any = None) -> pd.DataFrame:
        """What each column adds to each row's prediction. With `(baseline)`, a row adds up to that.

        A classifier explains the probability of `label`: by default the positive class of two, or else each
        row's predicted class.
        """
        model = self._fitted
        values = np.vstack([model.encoded(frame) for frame in plain_frames(model, X, self._reading)])
        found = contributions.contributions(model, values, label)
        return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found

    def formula(self) -> str:
        """A small model of curves or linear learners as a formula, or one small tree as rules."""
        return formula_of(self._fitted)

    def report(self, path: str | Path, X: Any = None, y: Any = None) -> None:
        """Write one HTML file about the model. New rows with their answers give it plots of their own."""
        from automl.report.page import write_report

        model = self._fitted
        write_report(
            model, Path(path), None if X is None else batches(model, X, y, self._reading), source_name(X)
        )

    def distill(self, X: Any = None, y: Any = None, *, template: str | Path | Template | None = None) -> Self:
        """A new estimator of one small model that imitates this one. Its `distillation_` says what was lost.

        Without `X`, it learns on training rows, which an estimator has until it is saved.
        """
        model, unflattered = self._fitted, None
        if X is not None:
            rows = self._rows(X, y, distilling.MOST_ROWS)
        elif model.held_values is not None and model.held_out:
            weights = model.held_out.weights if model.roles.weight else None
            rows, unflattered = Rows(model.held_values, model.held_out.target, weights), model.held_out.outputs
        else:
            rows = self._made_up(distilling.MOST_ROWS // 10)
            warnings.warn(
                "The model is distilled on made-up rows; real ones, as X, teach it more.",
                AutoMLWarning,
                stacklevel=2,
            )
        student = distilling.distilled(model, rows, unflattered, parsed_template(template))
        return copy(self)._holding(student)

    def export_onnx(self, path: str | Path, X: Any = None) -> None:
        """Write the whole model as ONNX, once onnxruntime agrees with it on made-up rows, and on any of `X`."""
        with needing("onnx", "The export"):
            from automl.export.file import export_onnx

        frame = None if X is None else next(plain_frames(self._fitted, X, self._reading))
        export_onnx(self._fitted, Path(path), frame, source_name(X))

    def _rows(self, X: Any, y: Any, most: int) -> Rows:
        return sampled_rows(self._fitted, batches(self._fitted, X, y, self._reading), most)

    def _made_up(self, count: int) -> Rows:
        return Rows(self._fitted.made_up(count))

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return estimator_html_repr(self)
        from automl.report.page import notebook_html

        return notebook_html(self._model)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}
