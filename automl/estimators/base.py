"""What every estimator does: fit, predict, save."""

import time
import warnings
from collections.abc import Mapping
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from automl.fitting.fit import fit
from automl.fitting.recipe import Recipe
from automl.fitting.refit import refit
from automl.model.drift import Drift
from automl.model.file import save_model
from automl.model.leaderboard import as_table
from automl.model.model import Model
from automl.model.rows import plain_frames
from automl.notes import AutoMLWarning
from automl.progress import progress_display
from automl.settings import Settings
from automl.tables.inputs import FitInputs, is_path
from automl.tables.reading import Reading
from automl.tables.target import infer_target
from game.errors import InputError
from game.shape import REGRESSION, Task


class Estimator(BaseEstimator):
    _task: ClassVar[Task]
    _validates: ClassVar[bool]
    _model: Model
    n_jobs: int | None
    read_options: Mapping[str, Any] | None
    column_types: Mapping[Any, str] | None

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        target: str | None = None,
        validation_data: Any = None,
    ) -> Self:
        """Learn `y`, or the column `target` of `X`. `X` is in memory, or the path of a file or a folder.

        `sample_weight` and `groups` are a value per row, or the name of a column of `X`.
        `validation_data` takes the place of a search's folds: `(X, y)`, `(X, y, sample_weight)`, or a table
        with the column `target`.
        """
        start, settings = time.monotonic(), self._settings()
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2
            )
        if validation_data is not None and not self._validates:
            raise InputError(
                "One template on all rows has no use for validation_data; use an AutoML estimator."
            )
        given = FitInputs.of(
            settings,
            X,
            y,
            target=target,
            weights=sample_weight,
            groups=groups,
            validation=validation_data,
            numeric_target=self._task == REGRESSION,
            target_for=partial(infer_target, task=self._task),
        )
        with progress_display(getattr(self, "verbose", 0)) as report:
            return self._holding(fit(given, settings, None if self._validates else Recipe(), start, report))

    def refit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *, target: str | None = None
    ) -> Self:
        """A new estimator with the same templates and weights, fitted on these rows with no time limit."""
        model = self._fitted
        target = model.target.name if y is None and target is None else target
        given = FitInputs.of(self._settings(), X, y, target=target, weights=sample_weight, groups=groups)
        with progress_display(getattr(self, "verbose", 0)) as report:
            return copy(self)._holding(refit(model, given, self._settings(), report))

    def predict(self, X: Any) -> np.ndarray:
        """A label, in the type that the target had, or a number for each row."""
        outputs = self._outputs(X)
        return self._model.decided(outputs)

    def leaderboard(self) -> pd.DataFrame:
        """A row per trial, best first: template, origin, status, rows, loss, seconds, weight and cause."""
        return as_table(self._fitted.leaderboard)

    def save(self, path: str | Path) -> None:
        """Write the model file. An existing one is replaced only once the new one is whole."""
        for note in save_model(self._fitted, Path(path)):
            warnings.warn(note, AutoMLWarning, stacklevel=2)

    def _settings(self) -> Settings:
        return Settings(
            **{name: value for name, value in self.get_params(deep=False).items() if name != "verbose"}
        )

    def _holding(self, model: Model) -> Self:
        self._model = model
        out_of_fold = model.out_of_fold
        attributes = {
            "n_features_in_": len(model.schema.names),
            "feature_names_in_": np.array(model.schema.names, dtype=object) if model.schema.named else None,
            "classes_": model.target.labels,
            "estimated_loss_": model.estimated_loss if model.validated else None,
            "estimated_loss_error_": model.estimated_loss_error if model.validated else None,
            "pos_label_": model.target.labels[model.positive]
            if model.target.labels is not None and model.target.classes == 2
            else None,
            "forward_loss_": model.forward and model.forward.loss,
            "forward_loss_error_": model.forward and model.forward.error,
            "readiness_": model.insight and model.insight["readiness"],
            "distillation_": model.fit_history and model.fit_history.distillation,
            "best_template_": model.best_template,
            "oof_predictions_": out_of_fold
            if out_of_fold is None or model.target.classes
            else out_of_fold[:, 0],
        }
        for name, value in attributes.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        self.general_template_ = model.general and model.general.template
        return self

    def _outputs(self, X: Any, level: float | None = None) -> np.ndarray:
        """Predictions; or, with a level, their intervals or sets."""
        model = self._fitted
        drift, parts = Drift(model), []
        for frame in plain_frames(model, X, self._reading, type(self).__name__):
            drift.add(values := model.encoded(frame, str(X) if is_path(X) else "X"))
            outputs = model.predicted(values, self.n_jobs)
            parts.append(outputs if level is None else model.conformal(values, outputs, level))
        drift.warn()
        return np.concatenate(parts)

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    @property
    def _reading(self) -> Reading:
        return Reading.of(self.read_options, self.column_types)

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
