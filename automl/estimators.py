"""The scikit-learn estimators."""

import time
import warnings
from collections.abc import Mapping, Sequence
from copy import copy
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from automl.fitting.fit import fit_model, refit_model
from automl.fitting.settings import Settings
from automl.model.file import load_model, save_model
from automl.model.leaderboard import as_table
from automl.model.model import Model
from automl.progress import progress_display
from automl.tables.given import is_path
from automl.tables.later import later_batches, later_frame
from automl.tables.reading import Reading
from automl.tables.target import infer_target
from game.errors import InputError
from game.shape import CLASSIFICATION, REGRESSION, Task
from game.templates.tree import Template


class _Estimator(BaseEstimator):
    _task: ClassVar[Task]
    _validates: ClassVar[bool]
    _model: Model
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
        given = settings.given(
            X,
            y,
            target=target,
            weights=sample_weight,
            groups=groups,
            validation=validation_data,
            numeric_target=self._task == REGRESSION,
        )
        target_for = partial(infer_target, task=self._task)
        with progress_display(getattr(self, "verbose", 0)) as report:
            return self._holding(
                fit_model(given, target_for, settings, start, report, validates=self._validates)
            )

    def refit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *, target: str | None = None
    ) -> Self:
        """A new estimator with the same templates and weights, fitted on these rows with no time limit."""
        check_is_fitted(self)
        model = self._model
        target = model.target.name if y is None and target is None else target
        given = self._settings().given(X, y, target=target, weights=sample_weight, groups=groups)
        with progress_display(getattr(self, "verbose", 0)) as report:
            return copy(self)._holding(refit_model(model, given, self._settings(), report))

    def predict(self, X: Any) -> np.ndarray:
        """A label, in the type that the target had, or a number for each row."""
        outputs = self._outputs(X)
        return self._model.decided(outputs)

    def leaderboard(self) -> pd.DataFrame:
        """A row per trial, best first: template, origin, status, rows, loss, seconds, weight and cause."""
        check_is_fitted(self)
        return as_table(self._model.leaderboard)

    def save(self, path: str | Path) -> None:
        """Write the model file. An existing one is replaced only once the new one is whole."""
        check_is_fitted(self)
        for note in save_model(self._model, Path(path)):
            warnings.warn(note, stacklevel=2)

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
            "threshold_": model.threshold,
            "readiness_": model.insight and model.insight["readiness"],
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

    def _outputs(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        model, reading = self._model, Reading.of(self.read_options, self.column_types)
        if not is_path(X):
            return model.outputs(later_frame(X, model.schema, reading, type(self).__name__))
        return np.concatenate(
            [model.outputs(plain, str(X)) for _, plain in later_batches(Path(X), model.schema, reading)]
        )

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags


class _Classifier(ClassifierMixin, _Estimator):
    _task = CLASSIFICATION

    def predict_proba(self, X: Any) -> np.ndarray:
        """A row of probabilities for each row of `X`, in the order of `classes_`."""
        return self._outputs(X)


class _Regressor(RegressorMixin, _Estimator):
    _task = REGRESSION


class _Searching(_Estimator):
    _validates = True

    def __init__(
        self,
        time_budget: float | None = None,
        *,
        max_trials: int | None = None,
        metric: Any = None,
        pos_label: Any = None,
        search: str = Settings.search,
        template: str | Path | Template | None = None,
        nodes: Sequence[str] | None = None,
        knowledge: str | Path | None = Settings.knowledge,
        interval_level: float = Settings.interval_level,
        acquisition: str = Settings.acquisition,
        per_second: bool = False,
        cv: Any = None,
        time_column: str | int | None = None,
        column_types: Mapping[Any, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        run_dir: str | Path | None = None,
        ensemble_size: int = Settings.ensemble_size,
        ensemble_initial: int = Settings.ensemble_initial,
        ensemble_bags: int = Settings.ensemble_bags,
        ensemble_inclusion: float = Settings.ensemble_inclusion,
        schema_fitness: str = Settings.schema_fitness,
        chunks: int | str | None = None,
        vote: str = Settings.vote,
        memory_limit: str | float | None = None,
        cluster: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.time_budget = time_budget
        self.max_trials = max_trials
        self.metric = metric
        self.pos_label = pos_label
        self.search = search
        self.template = template
        self.nodes = nodes
        self.knowledge = knowledge
        self.interval_level = interval_level
        self.acquisition = acquisition
        self.per_second = per_second
        self.cv = cv
        self.time_column = time_column
        self.column_types = column_types
        self.read_options = read_options
        self.run_dir = run_dir
        self.ensemble_size = ensemble_size
        self.ensemble_initial = ensemble_initial
        self.ensemble_bags = ensemble_bags
        self.ensemble_inclusion = ensemble_inclusion
        self.schema_fitness = schema_fitness
        self.chunks = chunks
        self.vote = vote
        self.memory_limit = memory_limit
        self.cluster = cluster
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose


class _OneTemplate(_Estimator):
    _validates = False

    def __init__(
        self,
        template: str | Path | Template = "GBM",
        *,
        time_column: str | int | None = None,
        column_types: Mapping[Any, str] | None = None,
        read_options: Mapping[str, Any] | None = None,
        chunks: int | str | None = None,
        vote: str = Settings.vote,
        cluster: Any = None,
        n_jobs: int | None = -1,
        random_state: Any = None,
    ) -> None:
        self.template = template
        self.time_column = time_column
        self.column_types = column_types
        self.read_options = read_options
        self.chunks = chunks
        self.vote = vote
        self.cluster = cluster
        self.n_jobs = n_jobs
        self.random_state = random_state


class AutoMLClassifier(_Searching, _Classifier):
    """Searches for the best ensemble for classes, within `time_budget` seconds or `max_trials` trials.

    With neither, it takes 60 seconds. `metric` is `log_loss` (the default), `roc_auc`, `accuracy`,
    `balanced_accuracy`, `f1`, `average_precision` or a scikit-learn scorer. docs/python.md has every argument.
    """


class AutoMLRegressor(_Searching, _Regressor):
    """Searches for the best ensemble for numbers, within `time_budget` seconds or `max_trials` trials.

    With neither, it takes 60 seconds. `metric` is `rmse` (the default), `mae`, `r2`, `rmsle`, `poisson` or a
    scikit-learn scorer. docs/python.md has every argument.
    """


class TemplateClassifier(_OneTemplate, _Classifier):
    """Fits one template, such as `Bagging{5x SigmoidNorm}`, on all rows. Wildcards are drawn once."""


class TemplateRegressor(_OneTemplate, _Regressor):
    """Fits one template, such as `Residual{GLM, GBM}`, on all rows. Wildcards are drawn once."""


def load(path: str | Path, *, trust: bool = False) -> Any:
    """The fitted estimator in a model file. A wrapped estimator is a pickle, and needs `trust`."""
    model = load_model(Path(path), trust)
    kinds = (AutoMLRegressor, AutoMLClassifier) if model.validated else (TemplateRegressor, TemplateClassifier)
    estimator = kinds[bool(model.target.classes)]()
    known = estimator.get_params()
    return estimator.set_params(
        **{name: value for name, value in model.settings.items() if name in known}
    )._holding(model)
