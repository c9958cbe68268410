"""What a fitted estimator offers besides predictions: explanations, a report, a smaller model, ONNX."""

import warnings
from collections.abc import Iterator, Sequence
from copy import copy
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.utils import estimator_html_repr

from automl.estimators.base import Estimator
from automl.explaining import contributions, dependence, importance
from automl.explaining.formula import formula_of
from automl.explaining.reasons import reasons_frame
from automl.extras import needing
from automl.fitting import distilling
from automl.fitting.checking import parsed_template
from automl.fitting.formulas import resized
from automl.fitting.used_aggregates import with_importances
from automl.model.features import feature_frame, features_of
from automl.model.rows import Rows, batches, plain_frames, sampled_rows, source_name
from automl.model.sizes import formulas_of
from automl.model.training_rows import most_rows
from automl.notes import AutoMLWarning
from automl.related.opening import current_entities
from game.template import Template


class ExplainableEstimator(Estimator):
    """An estimator that can explain, distil and export its model."""

    def importance(self, X: Any, y: Any = None, *, related: Any = None) -> pd.Series:
        """Measure each column's permutation importance: how much the loss rises when it is shuffled.

        Parameters
        ----------
        X : table or path
            Rows that the model has not learned from. Up to 2,000 of them are used.
        y : array-like of shape (n_rows,), optional
            The true targets. By default they are the target's column of `X`, if it has one.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        Series
            By column, largest first, the rise in log loss or RMSE. With no targets, it is how far predictions
            move.
        """
        return importance.importance(self._fitted, self._rows(X, y, importance.MOST_ROWS, related))

    def partial_dependence(self, column: str | int, X: Any = None, *, related: Any = None) -> pd.DataFrame:
        """Show how the mean prediction changes with one column.

        Parameters
        ----------
        column : str or int
            The name or position of a column.
        X : table or path, optional
            The rows to average over. By default they are synthetic, drawn from the training distributions.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        DataFrame
            A row for each of up to 16 values or 10 levels, with the mean prediction, or each class's
            probability, when the column is set to it.
        """
        rows = (
            self._made_up(dependence.ROWS) if X is None else self._rows(X, None, importance.MOST_ROWS, related)
        )
        return dependence.partial_dependence(self._fitted, column, rows.values)

    def contributions(self, X: Any, label: Any = None, *, related: Any = None) -> pd.DataFrame:
        """Explain each row's prediction by what each column adds to it, as sampled Shapley values.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        label : label, optional
            The class whose probability is explained. By default it is the positive class of two, or else each
            row's predicted class.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        DataFrame
            A row for each of `X`, with a column for each input and one called "(baseline)". They add up to the
            prediction.
        """
        model = self._fitted
        values = np.vstack([model.encoded(frame) for frame in self._frames(X, related)])
        found = contributions.contributions(model, values, label)
        return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found

    def reasons(self, X: Any, n: int = 3, label: Any = None, *, related: Any = None) -> pd.DataFrame:
        """Name for each row the columns that moved its prediction most, quickly enough for a large table.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        n : int, default=3
            How many columns to name for each row, at most.
        label : label, optional
            The class whose probability is explained, as in `contributions`.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        DataFrame
            A row for each of `X`. `reason_1` is the name of the column that moved it most, `effect_1` is about
            what that added to the prediction or the probability, and `value_1` is the row's cell; and so on.
        """
        model = self._fitted
        source = source_name(X)
        parts = [
            reasons_frame(model, frame, model.encoded(frame, source), n, label, self.n_jobs)
            for frame in self._frames(X, related)
        ]
        found = pd.concat(parts, ignore_index=True)
        return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found

    def features(self) -> pd.DataFrame:
        """List the features that the model computes from its columns, the most important first.

        A search keeps only features that save held-out loss, and all of those are listed. So is every
        aggregate of related tables that the model needs.

        Returns
        -------
        DataFrame
            A row for each feature. Its `expression` can be used in a template's ``Features(...)``. Its
            `importance` is how far shuffling it moves the predictions, as a share of how far shuffling whole
            rows does. `loss_saved` is the share of a small model's held-out loss that the feature removes,
            with its `standard_error`; both are NaN unless a search has measured them. An aggregate's is
            measured without the other aggregates.
        """
        return features_of(self._fitted)

    def feature_values(self, X: Any, *, related: Any = None) -> pd.DataFrame:
        """Compute the values of the model's engineered features, those that `features` lists, for new rows.

        Do not train another model on these values for the training rows: a target encoding would leak each
        row's own target. Use `FeatureEvolver` for that.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        DataFrame
            A row for each of `X`, and a column for each feature, named by its expression.
        """
        model = self._fitted
        parts = [feature_frame(model, frame, source_name(X)) for frame in self._frames(X, related)]
        found = pd.concat(parts, ignore_index=True)
        return found.set_axis(X.index) if isinstance(X, pd.DataFrame) else found

    def formula(self, notation: str = "text", *, header: Sequence[str] | None = None) -> str:
        """Return a small model as text: a searched formula, that of curves, `GLM` or `GAM`, or a tree's rules.

        Parameters
        ----------
        notation : {"text", "latex", "sympy", "spreadsheet", "scorecard"}, default="text"
            All but "text" need a model of ``search="formula"``, or of a ``Formula(...)`` template. "sympy" is
            for `sympy.sympify`, "spreadsheet" is for a cell in row 2, and "scorecard" gives points for tests.
        header : list of str, optional
            For a spreadsheet, the names of all its columns, from A on. By default they are the inputs of `fit`.

        Returns
        -------
        str
            The formula or the rules, in the columns' own units.

        Raises
        ------
        ValueError
            If the model has no short formula. A fit with ``search="formula"`` always has one.
        """
        return formula_of(self._fitted, notation, header)

    def formulas(self) -> pd.DataFrame:
        """List the best formula of each size that the search found, which is the Pareto front of size and loss.

        Returns
        -------
        DataFrame
            A row for each formula, the smallest first: its `size` in numbers, names and operators, its
            estimated `loss` in the fit's metric, the `formula`, and whether it is the `chosen` one.
        """
        return formulas_of(self._fitted)

    def with_size(self, n: int) -> Self:
        """Return the model of the best formula within a size, with its own estimated loss and intervals.

        Parameters
        ----------
        n : int
            The most numbers, names and operators that the formula may have.

        Returns
        -------
        estimator
            A new fitted estimator. This one stays as it is.
        """
        model = resized(self._fitted, n)
        changed = {name: model.settings[name] for name in ("search", "quantiles")}
        return copy(self).set_params(**changed)._holding(model)

    def report(self, path: str | Path, X: Any = None, y: Any = None, *, related: Any = None) -> None:
        """Write one HTML page about the model, which loads nothing and holds no training row.

        Parameters
        ----------
        path : str or Path
            The file to write.
        X : table or path, optional
            New rows for the scores, the plots and the importance. By default the fit's held-out predictions and
            made-up rows serve.
        y : array-like of shape (n_rows,), optional
            The true targets. By default they are the target's column of `X`, if it has one.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates. Without `X`,
            the rows are the entities that the model's question was about, as of now.
        """
        from automl.report.page import write_report

        model = self._fitted
        if X is None and related is not None and model.schema.related:
            X = current_entities(model.schema.related, related)
        rows = None if X is None else batches(model, X, y, self._reading_to_score(related))
        write_report(model, Path(path), rows, source_name(X))

    def distill(
        self,
        X: Any = None,
        y: Any = None,
        *,
        template: str | Path | Template | None = None,
        related: Any = None,
    ) -> Self:
        """Distil this model: fit one small student model that imitates its predictions.

        Parameters
        ----------
        X : table or path, optional
            The rows to imitate it on. By default they are a sample of the training rows, which a fitted
            estimator has but its file has not; failing that they are made up, with a warning.
        y : array-like of shape (n_rows,), optional
            The true targets. By default they are the target's column of `X`, if it has one.
        template : str, Path or game.Template, optional
            The small model's template. By default it is a booster or a network, whichever imitates better.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        estimator
            A new fitted estimator. Its `distillation_` has the `gap` between the two models' predictions, the
            small one's `loss`, `row_us` and `megabytes`, and the same with `teacher_` in front for this one.
        """
        model = self._fitted
        if X is not None:
            rows = self._rows(
                X, y, max(distilling.MOST_TAUGHT_ROWS, most_rows(len(model.schema.columns))), related
            )
        elif model.training_rows:
            data = model.training_rows.data
            rows = Rows(data.values, data.target, data.weights)
            rows = rows.take(np.random.default_rng(0).permutation(len(rows)))
        else:
            rows = self._made_up(distilling.MOST_TAUGHT_ROWS // 10)
            warnings.warn(
                "The model is distilled on made-up rows; real ones, as X, teach it more.",
                AutoMLWarning,
                stacklevel=2,
            )
        student = distilling.distilled(model, rows, parsed_template(template), self.n_jobs)
        return copy(self)._holding(with_importances(student, rows.values))

    def export_onnx(self, path: str | Path, X: Any = None, *, related: Any = None) -> None:
        """Write the whole model, with its preprocessing, as ONNX. It needs the `onnx` extra.

        The graph has an input for each column and each aggregate, in the form that `onnx_inputs` shows. Its
        outputs are "prediction" and any "probabilities" or "quantiles". It is written only if onnxruntime
        agrees with the model on made-up rows.

        Parameters
        ----------
        path : str or Path
            The file to write.
        X : table or path, optional
            Further rows on which the two have to agree.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Raises
        ------
        ValueError
            If ONNX cannot hold a node, such as one of your own. A search with `exportable=True` avoids those.
        """
        with needing("onnx", "The export"):
            from automl.export.file import export_onnx

        frame = None if X is None else next(self._frames(X, related))
        export_onnx(self._fitted, Path(path), frame, source_name(X))

    def to_sql(
        self,
        table: str = "rows",
        dialect: str = "duckdb",
        X: Any = None,
        *,
        related: Any = None,
        features: bool | None = None,
    ) -> str:
        """Return the whole model, with its preprocessing, as one SQL query.

        The query gives every column of `table`, and then "prediction" and any "p_<class>" or "q_<level>". It
        is returned only if it agrees with the model on made-up rows. A model that was fitted with `related`
        also reads the related tables, under their own names, as of each row's cut-off.

        Parameters
        ----------
        table : str, default="rows"
            The table or view to score, such as "sales.customers". A part with a dot needs double quotes.
        dialect : {"duckdb", "postgres", "sqlite"}, default="duckdb"
            The engine that is to run the query.
        X : table or path, optional
            Further rows on which the two have to agree.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.
        features : bool, optional
            For a model of related tables, whether the query gives the aggregates in place of the predictions.
            By default it does, unless the model was fitted with `exportable="sql"`.

        Returns
        -------
        str
            A SELECT statement without a final semicolon, which can also serve as a view or a subquery.

        Raises
        ------
        ValueError
            If the model is too large, or has a part with no SQL. A search with `exportable="sql"` avoids that.
        """
        from automl.export.sql.query import checked_query

        frame = None if X is None else next(self._frames(X, related))
        return checked_query(self._fitted, table, dialect, frame, source_name(X), features).text

    def onnx_inputs(self, X: Any, *, related: Any = None) -> dict[str, np.ndarray]:
        """Convert rows to what the file from `export_onnx` takes. It needs the `onnx` extra.

        Parameters
        ----------
        X : table or path
            The rows, in any form that `fit` takes. Named columns are matched by name, and others by position.
        related : Database or path, optional
            The related tables, if the model was fitted with some and `X` lacks its aggregates.

        Returns
        -------
        dict of str to ndarray
            An array for each input of the graph. A date is given as seconds since 1970 in its local time. A
            text is given as the code points of its case-folded form, padded with zeros.
        """
        with needing("onnx", "The export"):
            from automl.export.inputs import fed

        model = self._fitted
        frames = (model.schema.matched(each, True, source_name(X)) for each in self._frames(X, related))
        return fed(model.schema, pd.concat(frames))

    def _frames(self, X: Any, related: Any) -> Iterator[pd.DataFrame]:
        return plain_frames(self._fitted, X, self._reading_to_predict(related))

    def _rows(self, X: Any, y: Any, most: int, related: Any) -> Rows:
        return sampled_rows(self._fitted, batches(self._fitted, X, y, self._reading_to_score(related)), most)

    def _made_up(self, count: int) -> Rows:
        return Rows(self._fitted.made_up(count))

    def _repr_html_(self) -> str:
        if not self.__sklearn_is_fitted__():
            return estimator_html_repr(self)
        from automl.report.page import notebook_html

        return notebook_html(self._model)

    def _repr_mimebundle_(self, **options: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}
