"""The base class of the estimators, with the methods that they all share, such as fit, predict and save."""

import time
import warnings
from collections.abc import Callable, Mapping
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
from automl.model.aggregates import whole_best_template
from automl.model.drift import DriftDetector
from automl.model.file import save_model
from automl.model.forecasting import forecast
from automl.model.leaderboard import as_table
from automl.model.model import Model
from automl.model.rows import encoded_batches
from automl.model.summarising import without_rows
from automl.notes import AutoMLWarning
from automl.progress import progress_display
from automl.related.opening import reading_for
from automl.settings import Settings
from automl.tables.inputs import FitInputs
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.target_inference import infer_target
from game.errors import InputError
from game.tasks import REGRESSION, Task


class Estimator(BaseEstimator):
    """The base of all four estimators, with the arguments and the fitted attributes that they share.

    Parameters
    ----------
    time_column : str or int, optional
        The name or position of a column of dates or numbers that orders the rows. In every split, a model is
        then scored only on rows later than those that it learned from. The column stays an input.
    series : str or list of str, optional
        With a time column, the columns that name a series, such as ``["store", "item"]``. By default they are
        inferred; ``[]`` makes the table one series.
    horizon : float or str, optional
        With a time column, how far ahead predictions will be: a span such as "28D" or "6 months", or a number.
        A number counts days for dates, periods for periods such as 2024-01, and otherwise the column's units.
        By default, as far as the latest quarter of the rows reaches, within a limit for plain series.
    column_types : dict, optional
        A kind for each column whose inferred one is wrong, such as ``{"zip": "category"}``: "number",
        "category", "text", "duration", "date", "date-dmy" or "date-mdy". "na-label" and "na-missing" say what
        NA means in a category or in the target; a separate y is called "y".
    read_options : dict, optional
        How every file is read: "sep" (the separator), "decimal" (the decimal mark), "encoding", "sheet" (its
        name) and "header" (False if the first row is data). By default text is UTF-8 with a header, and the
        rest is detected. It is not saved with the model.
    chunks : int or "auto", optional
        Split the rows into this many chunks, fit one model on each, and combine the models. A file is then
        never whole in memory. "auto" makes chunks of at most 8 million cells, and lets a timed search of a
        long table train each model on many of them. With 1, a table is never fitted in chunks.
    vote : {"soft", "hard"}, default="soft"
        Whether the chunks' probabilities are averaged, or a class's probability is its share of their votes.
    cluster : str or Dask client or cluster, optional
        A Dask scheduler, or its address, whose workers do the fitting. It needs the `cluster` extra.
    n_jobs : int or None, default=-1
        The cores for fitting and predicting. -1 is all that the container allows, -2 all but one, and None one.
    random_state : int, RandomState or Generator, optional
        The seed. None draws one from NumPy's global state, and so follows `np.random.seed`.
    monotone : dict, optional
        A direction for some columns of numbers, such as ``{"debt": 1, "income": -1}``. The prediction, or the
        positive class's probability, never moves the other way as that column rises.
    costs : dict, optional
        For classes, the cost of (true, predicted) pairs, such as ``{("bad", "good"): 10}``. Any other
        error costs 1. `predict` then gives the class of least expected cost.
    exposure : str or int, optional
        The name or position of a column, such as a policy's years, to which the expected target is
        proportional. Rows to predict need it too. The default metric is then "poisson" for whole numbers, and
        otherwise "tweedie".
    tweedie_power : float, default=1.5
        The power of the metric "tweedie", from 1 (Poisson) to 2 (gamma).

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns in `fit`.
    feature_names_in_ : ndarray of str
        Their names. It is absent if they had none.
    best_template_ : str
        The text of the best single template, with every default written out, and with any aggregates.
    general_template_ : str or None
        The best template that has wildcards, or None unless a search drew three trials from one.
    distillation_ : dict
        The accuracy lost and the time and size saved by distilling. Only the result of `distill` has it.
    """

    _task: ClassVar[Task]
    _validates: ClassVar[bool]
    _model: Model
    _related_of_fit: Any = None
    """The related tables that `fit` was given, for `score`. They are never saved or pickled."""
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
        related: Any = None,
    ) -> Self:
        """Learn to predict `y`, or the column `target` of `X`.

        Parameters
        ----------
        X : table or path
            A pandas or Polars frame, an Arrow table, an array or a sparse matrix; or the path of a CSV, Parquet
            or xlsx file, or of a folder. Numbers, categories, dates, text and missing values need no
            preparation.
        y : array-like of shape (n_rows,), optional
            The targets. Give either this or `target`.
        sample_weight : array-like of shape (n_rows,) or str, optional
            A weight for each row, or the name of the column of `X` that has them. Rows of weight zero are left
            out.
        groups : array-like of shape (n_rows,) or str, optional
            A group for each row, or the name of the column of `X` that has them. No split divides a group.
        target : str, optional
            The name of the column of `X` to predict.
        validation_data : tuple, table or path, optional
            Rows to score models on, in place of a search's folds: ``(X, y)``, ``(X, y, sample_weight)``, or a
            table with the column `target`. They are never learned from. A Template estimator takes none.
        related : Database or path, optional
            Tables that `X` has keys of, such as customers with their orders. Aggregates of their rows before
            each row's cut-off, which is its `time_column`, are searched for and become inputs.

        Returns
        -------
        self
            This estimator, fitted.

        Raises
        ------
        ValueError
            If the table or an argument cannot be used. The message names the cause.
        """
        start = time.monotonic()
        settings = self._settings()
        if getattr(y, "ndim", 1) == 2 and y.shape[1] == 1:
            warnings.warn(
                "A column-vector y was passed when a 1d array was expected.", DataConversionWarning, 2
            )
        given = FitInputs.of(
            settings,
            X,
            y,
            target=target,
            weights=sample_weight,
            groups=groups,
            validation=validation_data,
            related=related,
            numeric_target=self._task == REGRESSION,
            target_for=partial(infer_target, task=self._task),
            may_condense=settings.template is None and settings.chunks is None and not settings.monotone,
        )
        with progress_display(getattr(self, "verbose", 0)) as report:
            model = fit(given, settings, None if self._validates else Recipe(), start, report)
        return self._holding(model, related)

    def refit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        target: str | None = None,
        related: Any = None,
    ) -> Self:
        """Fit the same templates, with the same ensemble weights, on other rows.

        There is no search and no time limit. The weight and group columns, time order, the positive class and a
        `threshold_` that you have set carry over.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        y : array-like of shape (n_rows,), optional
            The true targets. By default they are the target's column of `X`, if it has one.
        sample_weight : array-like of shape (n_rows,) or str, optional
            As in `fit`. If `fit` was given weights as values, they must be given again.
        groups : array-like of shape (n_rows,) or str, optional
            As in `fit`. If `fit` was given groups as values, they must be given again.
        target : str, optional
            The name of the column of `X` to predict, if it is not the same as in `fit`.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        estimator
            A new fitted estimator. This one stays as it is.
        """
        model = self._fitted
        target = model.target.name if y is None and target is None else target
        given = FitInputs.of(
            self._settings(), X, y, target=target, weights=sample_weight, groups=groups, related=related
        )
        with progress_display(getattr(self, "verbose", 0)) as report:
            return copy(self)._holding(refit(model, given, self._settings(), report), related)

    def predict(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Predict a label or a number for each row.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        ndarray of shape (n_rows,)
            Numbers, or labels in the type that the target had. With two classes, `threshold_` decides.

        Warns
        -----
        DriftWarning
            If the rows are unlike the training rows.
        """
        outputs = self._outputs(X, self._reading_to_predict(related))
        return self._model.decided(outputs)

    def forecast(self, X: Any = None, *, horizon: Any = None, interval: float | None = None) -> pd.DataFrame:
        """Predict every series of the training table, in each period of the horizon after its end.

        A series that ended long before the table is forecast from its own last row, with a warning.

        Parameters
        ----------
        X : table or path, optional
            Inputs that are known ahead, such as promotions, with the time and the keys that they hold for. It
            is not needed for inputs that never change within a series.
        horizon : float or str, optional
            How far to forecast, in the form that the estimator's `horizon` takes. By default it is that one.
        interval : float, optional
            A confidence level, such as 0.9, for the columns `low` and `high`, or for a set of classes.

        Returns
        -------
        DataFrame
            The series' keys and the time as the training table had them, `prediction`, and any interval,
            quantiles (`q_0.9`) and probabilities (`p_yes`). It is ordered by series, and then by time.

        Raises
        ------
        ValueError
            If the model has no regular time column, or `X` lacks an input that it needs.
        """
        return forecast(self._fitted, X, self._reading, horizon, interval)

    def leaderboard(self) -> pd.DataFrame:
        """List the trials of the fit, best first.

        Returns
        -------
        DataFrame
            A row for each trial: its `template`, its `origin` (what proposed it), its `status` ("ok", "failed"
            or "timeout"), the `rows` and the held-out `loss` of its last stage, its `seconds`, its `weight` in
            the ensemble, and the `cause` if it ended early. Losses compare only among trials that went equally
            far.
        """
        return as_table(self._fitted.leaderboard)

    def backtest(self) -> pd.DataFrame:
        """List the held-out loss by period, beside that of the best simple rule. It needs rows in time order.

        Returns
        -------
        DataFrame
            A row for each held-out period, the earliest first: its `start` and `end`, its `rows`, the model's
            `loss` in the fit's metric, and the `baseline_loss` of the `baseline`. For a forecast, that is the
            best of the last value, the last value in the same season and the recent mean. Otherwise it is a
            constant.
        """
        model = self._fitted
        if model.backtest:
            return model.backtest.frame()
        if not model.validated:
            raise InputError("The model held out no rows; give the template to an AutoML estimator.")
        if not model.roles.time_order:
            raise InputError("A backtest needs rows in time order; fit with time_column (--time-column).")
        raise InputError("The model is distilled, or from a release without backtests; refit it to get one.")

    def save(self, path: str | Path) -> None:
        """Write the model to one file, which `automl.load` opens.

        Parameters
        ----------
        path : str or Path
            The file to write. An existing one is replaced only once the new one is whole.

        Warns
        -----
        AutoMLWarning
            If the file holds training rows, a series' latest targets, or a pickle.
        """
        for note in save_model(self._fitted, Path(path), self._keeps_rows):
            warnings.warn(note, AutoMLWarning, stacklevel=2)

    @property
    def _keeps_rows(self) -> bool:
        return bool(getattr(self, "keep_rows", False))

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, without per-row training data unless `keep_rows` is set."""
        state = dict(super().__getstate__())
        state.pop("_related_of_fit", None)
        if "_model" in state and not self._keeps_rows:
            state["_model"] = without_rows(self._model)
            state.pop("oof_predictions_", None)
        return state

    def _settings(self) -> Settings:
        return Settings(
            **{name: value for name, value in self.get_params(deep=False).items() if name != "verbose"}
        )

    def _holding(self, model: Model, related: Any = None) -> Self:
        """Store the fitted model in this estimator, set the fitted attributes from it, and return self."""
        self._model = model
        self._related_of_fit = related
        out_of_fold = model.out_of_fold
        attributes = {
            "n_features_in_": model.schema.width,
            "feature_names_in_": np.array(model.schema.given_names, dtype=object)
            if model.schema.named
            else None,
            "classes_": model.target.labels,
            "estimated_loss_": model.estimated_loss if model.validated else None,
            "estimated_loss_error_": model.estimated_loss_error if model.validated else None,
            "pos_label_": model.target.positive_label(model.positive),
            "forward_loss_": model.forward.loss if model.forward else None,
            "forward_loss_error_": model.forward.error if model.forward else None,
            "readiness_": model.insight["readiness"] if model.insight else None,
            "distillation_": model.fit_history.distillation if model.fit_history else None,
            "best_template_": whole_best_template(model),
            "oof_predictions_": None if out_of_fold is None else model.target.for_user(out_of_fold),
        }
        for name, value in attributes.items():
            self.__dict__.pop(name, None)
            if value is not None:
                setattr(self, name, value)
        self.general_template_ = model.general.template if model.general else None
        return self

    def _outputs(
        self, X: Any, reading: Reading, then: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the model's raw predictions for `X`, computed in batches, and warn if the rows have drifted.

        If `then` is given, each batch's result is `then(encoded rows, predictions)` instead.
        """
        model = self._fitted
        drift = DriftDetector(model)
        parts = []
        for values in encoded_batches(model, X, reading, type(self).__name__):
            drift.add(values)
            outputs = model.predicted(values, self.n_jobs)
            parts.append(then(values, outputs) if then else outputs)
        drift.warn()
        return np.concatenate(parts)

    @property
    def _fitted(self) -> Model:
        check_is_fitted(self)
        return self._model

    @property
    def _reading(self) -> Reading:
        return Reading.of(self.read_options, self.column_types)

    def _reading_to_predict(self, related: Any) -> Reading:
        return reading_for(self._fitted.schema, self._reading, related, predicts=True, n_jobs=self.n_jobs)

    def _reading_to_score(self, related: Any) -> Reading:
        """Return the options for reading rows that may have targets, and so need their own cut-offs."""
        return reading_for(self._fitted.schema, self._reading, related, n_jobs=self.n_jobs)

    def _related_or_that_of_fit(self, X: Any, related: Any) -> Any:
        """Return the tables with which to score `X`. scikit-learn's searches give them only to `fit`."""
        if related is not None or self._related_of_fit is None or not hasattr(X, "columns"):
            return related
        names = getattr(X, "column_names", X.columns)  # An Arrow table's `columns` are its values.
        has_aggregates = bool(found_as(self._fitted.schema.aggregates, list(map(str, names))))
        return None if has_aggregates else self._related_of_fit

    def __sklearn_is_fitted__(self) -> bool:
        return "_model" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        return tags
