"""Evolved features as a scikit-learn transformer."""

import time
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from automl.fitting.evolving import evolve_features
from automl.related.opening import reading_for
from automl.settings import Settings
from automl.tables.inputs import FitInputs, is_path
from automl.tables.later import later_batches, later_frame
from automl.tables.reading import Reading
from automl.tables.target_inference import target_for
from game.errors import InputError


class FeatureEvolver(TransformerMixin, BaseEstimator):
    """Evolve features from a table's columns, for any model to learn from.

    Genetic programming searches for expressions that explain the residuals of a gradient-boosted model, and
    keeps those that lower its loss on held-out rows. Each feature that is kept helps even beside the others.
    The task, classification or regression, is inferred from `y`.

    The output has only the new columns, and none if nothing helps. To add them to the original columns, use
    ``make_union("passthrough", FeatureEvolver())``. Where a feature is undefined, as in a division by zero, it
    takes its median from training. Only a row with a missing number can get NaN.

    Parameters
    ----------
    time_budget : float, default=10
        The most seconds for `fit`, on one core. It ends sooner when nothing more is found.
    max_features : int, default=20
        The most columns to give.
    time_column : str or int, optional
        The name or position of a column that orders the rows. A row's statistics then come from earlier rows.
    column_types : dict, optional
        A kind for each column whose inferred one is wrong, such as ``{"zip": "category"}``.
    random_state : int, RandomState or Generator, optional
        The seed. The same one gives the same features, unless the time runs short.
    exposure : str or int, optional
        The name or position of a column to which the expected target is proportional. Features then explain the
        rate, and do not read that column.

    Attributes
    ----------
    n_features_in_ : int
        The number of input columns in `fit`.
    feature_names_in_ : ndarray of str
        Their names. It is absent if they had none.

    Examples
    --------
    >>> import numpy as np
    >>> import pandas as pd
    >>> from automl import FeatureEvolver
    >>> X = pd.DataFrame(np.random.default_rng(0).lognormal(size=(400, 2)), columns=["debt", "income"])
    >>> evolver = FeatureEvolver(max_features=1, random_state=0)
    >>> evolver.fit_transform(X, np.log(X["debt"] / X["income"])).shape
    (400, 1)
    >>> evolver.get_feature_names_out().tolist() in (["debt / income"], ["income / debt"])
    True
    """

    def __init__(
        self,
        time_budget: float = 10,
        *,
        max_features: int = 20,
        time_column: str | int | None = None,
        column_types: Mapping[Any, str] | None = None,
        random_state: Any = None,
        exposure: str | int | None = None,
    ) -> None:
        self.time_budget = time_budget
        self.max_features = max_features
        self.time_column = time_column
        self.column_types = column_types
        self.random_state = random_state
        self.exposure = exposure

    def fit(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *, related: Any = None
    ) -> Self:
        """Search for features that help to predict `y`.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `AutoMLClassifier.fit` takes.
        y : array-like of shape (n_rows,)
            The targets.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row.
        groups : array-like of shape (n_rows,), optional
            A group for each row. No split divides a group, and no row's statistics come from its own.
        related : Database or path, optional
            Tables that `X` has keys of. Their numeric aggregates come first in the output, NaN where undefined.

        Returns
        -------
        self
            This transformer, fitted.
        """
        self._fit(X, y, sample_weight, groups, related)
        return self

    def fit_transform(
        self, X: Any, y: Any = None, sample_weight: Any = None, groups: Any = None, *, related: Any = None
    ) -> np.ndarray:
        """Search for features, and return their values for the training rows, with cross-fitting.

        Features that use the target, such as target encodings, are computed for each row from other rows only.
        Train on this output, as a pipeline does: ``fit(X, y).transform(X)`` would leak each row's own target.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `AutoMLClassifier.fit` takes.
        y : array-like of shape (n_rows,)
            The targets.
        sample_weight : array-like of shape (n_rows,), optional
            A weight for each row.
        groups : array-like of shape (n_rows,), optional
            A group for each row. No split divides a group, and no row's statistics come from its own.
        related : Database or path, optional
            Tables that `X` has keys of. Their numeric aggregates come first in the output, NaN where undefined.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The new columns.
        """
        is_learned, own = self._fit(X, y, sample_weight, groups, related)
        if is_learned.all():
            return own
        values = self._values(X, related)
        values[is_learned] = own
        return values

    def transform(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Return the features of new rows.

        Parameters
        ----------
        X : table or path
            The rows. Named columns are matched by name, and others by position.
        related : Database or path, optional
            The related tables, if `fit` was given some.

        Returns
        -------
        ndarray of shape (n_rows, n_features)
            The new columns.
        """
        check_is_fitted(self)
        return self._values(X, related)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return each new column's expression, the most useful first.

        Parameters
        ----------
        input_features : array-like of str, optional
            The names of the input columns, which are only checked against those in `fit`.

        Returns
        -------
        ndarray of str
            The expressions.
        """
        check_is_fitted(self)
        if input_features is not None:
            if not np.array_equal(input_features, getattr(self, "feature_names_in_", input_features)):
                raise InputError("input_features is not equal to feature_names_in_; leave it out.")
            if len(input_features) != self.n_features_in_:
                raise InputError(
                    f"input_features should have length equal to {self.n_features_in_}; leave it out."
                )
        return np.array([*self._evolved.aggregates, *self._evolved.names], dtype=object)

    def _fit(self, X: Any, y: Any, weights: Any, groups: Any, related: Any) -> tuple[np.ndarray, np.ndarray]:
        """Search for features, and return a mask of the rows that were used and the features of those rows."""
        start = time.monotonic()
        arguments = self.get_params()
        most = arguments.pop("max_features")
        if not isinstance(most, Integral) or int(most) < 1:
            raise InputError(f"max_features cannot be {most!r}; give a whole number of 1 or more.")
        if y is None:
            raise InputError("Fitting requires y to be passed, but the target y is None; give y.")
        settings = Settings(n_jobs=1, **arguments)
        given = FitInputs.of(settings, X, y, weights=weights, groups=groups, related=related)
        if self.exposure is not None:
            given = replace(given, numeric_target=True, target_for=target_for("regression"))
        self._evolved, is_learned, values = evolve_features(given, settings, int(most), start)
        schema = self._evolved.schema
        self.n_features_in_ = len(schema.given_names)
        self.__dict__.pop("feature_names_in_", None)
        if schema.named:
            self.feature_names_in_ = np.array(schema.given_names, dtype=object)
        return is_learned, values

    def _values(self, X: Any, related: Any) -> np.ndarray:
        schema = self._evolved.schema
        reading = reading_for(schema, Reading.of(None, self.column_types), related, predicts=True)
        if is_path(X):
            frames = (
                schema.matched(plain, True, str(X)) for _, plain in later_batches(Path(X), schema, reading)
            )
            return np.vstack([self._evolved.values(schema.encode(frame)) for frame in frames])
        return self._evolved.values(schema.encode(later_frame(X, schema, reading, type(self).__name__)))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.sparse = True
        tags.target_tags.required = True
        return tags
