"""The rows that a node learns from."""

import hashlib
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from game import splitting
from game.anonymity import first_copies
from game.fitted.base import Step
from game.fitted.encoder import Encoder, fit_encoder
from game.history.calendar import Calendar
from game.losses import Loss, suited_loss
from game.losses.numbers import standard_deviation
from game.shape import Shape, one_hot_levels
from game.streams import RowStream

_LEAST_HOLDOUT = 3


@dataclass(frozen=True)
class Column:
    """The description of one column of a `Dataset`."""

    name: str
    levels: int = 0
    """How many codes a category has; 0 for a number."""
    place: tuple[int, int] | None = None
    """The position of the user's column that this column comes from, and the number of the user's columns."""
    source: str = ""
    """The name of the user's date or text column, if this column is derived from one."""
    part: str = ""
    """Which part of the date or text in `source` this column is, such as the month."""
    labels: tuple[str, ...] = field(default=(), repr=False, compare=False)
    """A category's values, by code."""
    calendar: Calendar | None = None
    """The periods of the table and its forecast horizon. Only the time column has a calendar."""
    names_series: bool = False
    """Whether this column identifies the time series that a row belongs to."""
    direction: int = 0
    """The monotone constraint: 1 if the prediction may not fall as this column rises, -1 if it may not rise.

    It is 0 for no constraint. With two classes, it applies to the second class's probability.
    """
    is_exposure: bool = False
    """Whether predictions are proportional to this column. No node sees it; see `Dataset.per_exposure`."""
    is_idle: bool = False
    """Whether learners get zeros in its place.

    That is so for a part of the time column that did not help on later periods, and for a series' key when only
    a sample of the series is learned from.
    """


@dataclass(frozen=True, eq=False)
class Dataset:
    """The rows that a node learns from. The engine makes them, and hands them to the node's `fit`.

    Parameters
    ----------
    values : ndarray of shape (n_rows, n_columns)
        In each cell a number, a category's code, or NaN where it is missing.
    columns : tuple of Column
        Each column's `name`, and its `levels`: how many codes a category has, or 0 for a number.
    target : ndarray of shape (n_rows,)
        Numbers, or class codes below `classes`.
    classes : int, default=0
        The number of classes, or 0 for regression.
    weights : ndarray of shape (n_rows,), optional
        The rows' weights as given. Learners use `row_weights`.
    groups : ndarray of shape (n_rows,), optional
        A code for each row's group, which no split divides.
    times : ndarray of shape (n_rows,), optional
        Each row's time. Splits then hold out only later rows.
    offset : ndarray, optional
        Raw class scores that a learner starts from.
    eval_set : Dataset, optional
        Rows to stop early on, never to learn from. Changes of columns and target reach them too.
    row_key : bytes, default=b""
        A hash of which rows were taken, so that fits on different rows get different seeds.
    whole : Dataset, optional
        The table that these rows are a fold of. Its encoders serve every fold, so a model encodes a row once.
    keep_rows : bool, default=True
        Whether its encoders may reveal the values of single rows. `FitContext.fit_child` sets it.
    objective : Loss, optional
        The loss that is asked for, such as the user's metric or a pinball loss. Learners use `loss`.
    label_window : float, default=0
        How long after its time a row's target is known, in the units of `times`. A split then trains on no row
        whose window reaches into the held-out period.
    entities : ndarray of shape (n_rows,), optional
        A code for what each row is about, such as a customer at several cut-offs. A split may divide an entity,
        but its rows count together in a standard error.
    divisors : ndarray of shape (n_rows,), optional
        If the target is a rate, the exposures that it was divided by.

    Examples
    --------
    >>> import numpy as np
    >>> from game.dataset import Column, Dataset
    >>> data = Dataset(np.arange(8.0)[:, None], (Column("x"),), np.array([0, 1] * 4), classes=2)
    >>> len(data), data.shape.task, data.loss.name
    (8, 'classification', 'log_loss')
    >>> data.reweighted(np.array([1.0, 3.0] * 4)).prior
    array([0.25, 0.75])
    >>> encoder, matrix = data.encoded()
    >>> matrix.shape
    (8, 1)
    >>> [(len(train), len(held_out)) for train, held_out in data.folds(2, np.random.default_rng(0))]
    [(4, 4), (4, 4)]
    """

    values: np.ndarray
    columns: tuple[Column, ...]
    target: np.ndarray
    classes: int = 0
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None
    times: np.ndarray | None = None
    offset: np.ndarray | None = None
    eval_set: "Dataset | None" = None
    row_key: bytes = b""
    whole: "Dataset | None" = field(default=None, repr=False)
    keep_rows: bool = True
    objective: Loss | None = None
    label_window: float = 0.0
    entities: np.ndarray | None = None
    divisors: np.ndarray | None = None
    _cache: dict[Hashable, Any] = field(default_factory=dict, init=False, repr=False)
    _stream: "RowStream[Dataset] | None" = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.target)

    @property
    def stream(self) -> "RowStream[Dataset] | None":
        """Further training rows of a long table, which are read in blocks. A learner is free to ignore them.

        Changes of columns and target reach them as they reach the eval set. A dataset that is made from this
        one in any other way, such as a fold or a reweighted copy, has no stream.
        """
        return self._stream

    def with_stream(self, stream: "RowStream[Dataset] | None") -> "Dataset":
        """Return the same rows with a `stream` of further ones.

        Parameters
        ----------
        stream : RowStream or None
            Blocks with the same columns, which share no row and no group with these rows.

        Returns
        -------
        Dataset
            A copy that shares the values and their encodings, or this dataset if `stream` is its own.
        """
        if stream is self._stream:
            return self
        longer = self._with()
        object.__setattr__(longer, "_stream", stream)
        return longer

    def _mapped_stream(self, change: Callable[["Dataset"], "Dataset"]) -> "RowStream[Dataset] | None":
        return self._stream.mapped(change) if self._stream else None

    @cached_property
    def loss(self) -> Loss:
        """The loss to minimise: `objective` if it suits the target, or else log loss or squared error."""
        return suited_loss(self.objective, self.classes, self._lowest_target)

    @property
    def quantiles(self) -> tuple[float, ...]:
        """The quantile levels to predict, one column each. It is empty unless the loss is a pinball loss."""
        return self.loss.quantiles

    @property
    def _lowest_target(self) -> float:
        return float(self.target.min()) if len(self) else np.inf

    @cached_property
    def levels(self) -> np.ndarray:
        """The number of codes in each column, which is 0 for a number."""
        return np.array([column.levels for column in self.columns], dtype=int)

    @cached_property
    def time_place(self) -> int | None:
        """The position of the time column, or None if there is none."""
        return next((place for place, column in enumerate(self.columns) if column.calendar), None)

    @property
    def calendar(self) -> Calendar | None:
        """The time column's periods, seasons and forecast horizon, or None if there is no time column."""
        return None if self.time_place is None else self.columns[self.time_place].calendar

    @cached_property
    def series_places(self) -> list[int]:
        """The positions of the columns that together identify a row's series."""
        return [place for place, column in enumerate(self.columns) if column.names_series]

    @cached_property
    def exposure_place(self) -> int | None:
        """The position of the exposure column, or None if there is none."""
        return next((place for place, column in enumerate(self.columns) if column.is_exposure), None)

    @property
    def exposure(self) -> np.ndarray | None:
        """The values of the exposure column, or None if there is none."""
        return None if self.exposure_place is None else self.values[:, self.exposure_place].astype(float)

    @property
    def per_exposure(self) -> "Dataset":
        """The rows as nodes learn them: with any exposure as a divisor of the target and as a weight."""
        return self if self.exposure_place is None else self._rates

    @cached_property
    def _rates(self) -> "Dataset":
        exposure = self.exposure
        assert exposure is not None
        others = [place for place, column in enumerate(self.columns) if not column.is_exposure]
        return replace(
            self,
            values=self.values.take(others, axis=1),
            columns=tuple(self.columns[place] for place in others),
            target=self.target / exposure,
            weights=exposure if self.weights is None else self.weights * exposure,
            divisors=exposure,
            eval_set=self.eval_set.per_exposure if self.eval_set else None,
            whole=self.whole.per_exposure if self.whole else None,
        ).with_stream(self._mapped_stream(lambda block: block.per_exposure))

    @cached_property
    def rows_per_event(self) -> float:
        """How many rows say as much as one row of an ordinary target does. It is above 1 for rare claims."""
        return self.loss.rows_per_event(self.target, self.row_weights)

    @cached_property
    def shape(self) -> Shape:
        """The size and the task of the table: its `rows`, `numbers`, `categories`, `classes` and more."""
        categories = self.levels[self.levels > 0]
        return Shape(
            rows=len(self),
            numbers=len(self.columns) - len(categories),
            categories=len(categories),
            levels=int(np.minimum(categories, one_hot_levels(len(self.whole or self))).sum()),
            classes=self.classes,
            lowest_target=self._lowest_target,
            most_levels=int(categories.max(initial=0)),
            has_time=self.calendar is not None,
            is_panel=any(column.names_series for column in self.columns),
            is_monotone=any(column.direction for column in self.columns),
            objective=self.objective,
            has_label_window=self.label_window > 0,
        )

    @cached_property
    def row_weights(self) -> np.ndarray:
        """The rows' weights with a mean of one, so that penalties mean the same with and without them."""
        if self.weights is None or not self.weights.any():
            return np.ones(len(self))
        return self.weights / self.weights.mean()

    @cached_property
    def distinct_weights(self) -> np.ndarray:
        """The `row_weights`, with the total weight of duplicate rows moved to the first of them."""
        firsts = first_copies(self.values, self.target, [each.source for each in self.columns])
        return np.bincount(firsts, self.row_weights, len(self))

    @cached_property
    def target_matrix(self) -> np.ndarray:
        """The prediction that would be exactly right: a column for each class, or one column of numbers."""
        return self.loss.target_matrix(self.target)

    @cached_property
    def prior(self) -> np.ndarray:
        """The constant prediction with the least `loss`.

        A class with no rows still gets a small probability.
        """
        return self.loss.best_constant(self.target, self.row_weights)

    @cached_property
    def target_spread(self) -> float:
        """The weighted standard deviation of a numeric target, or 1 if it is constant."""
        return standard_deviation(self.target, self.row_weights)

    @property
    def target_varies(self) -> bool:
        """Whether the rows that have weight differ in their target."""
        return bool(np.ptp(self.target[self.row_weights > 0]))

    @property
    def nbytes(self) -> int:
        """The bytes that the values and their cached encodings take."""
        return self.values.nbytes + sum(getattr(each, "nbytes", 0) for each in self._cache.copy().values())

    def encoder(self, style: str = "plain", bins: int = 0, levels: int | None = None) -> Encoder:
        """Return the encoder of these columns, which is fitted once for all folds of a table.

        Parameters
        ----------
        style : {"plain", "robust", "quantile"}, default="plain"
            How numbers are scaled: by mean and spread, robustly with outliers squashed, or to normal scores.
        bins : int, default=0
            Above 0, each number also gets a piecewise-linear encoding with this many quantile bins.
        levels : int, optional
            How many of a category's commonest levels get a one-hot column: 48 to 150, by the rows, if unset.

        Returns
        -------
        Encoder
            A step whose ``transform(values)`` gives scaled numbers and one-hot categories, with no NaN.
        """
        table = self.whole or self
        if levels is None:
            levels = one_hot_levels(len(table))
        key = (style, bins, levels, self.keep_rows)
        if key not in table._cache:
            counted = None if self.keep_rows else table.distinct_weights > 0
            table._cache[key] = fit_encoder(
                table.values, table.levels, style, bins, levels, counted, table.shape.is_monotone
            )
        return table._cache[key]

    def encoded(
        self, style: str = "plain", bins: int = 0, levels: int | None = None
    ) -> tuple[Encoder, np.ndarray]:
        """Return these rows as a matrix for learners that need finite numbers, with its encoder.

        Parameters
        ----------
        style : {"plain", "robust", "quantile"}, default="plain"
            How numbers are scaled: by mean and spread, robustly with outliers squashed, or to normal scores.
        bins : int, default=0
            Above 0, each number also gets a piecewise-linear encoding with this many quantile bins.
        levels : int, optional
            How many of a category's commonest levels get a one-hot column: 48 to 150, by the rows, if unset.

        Returns
        -------
        encoder : Encoder
            The step that a fitted model keeps, to encode new rows.
        matrix : ndarray of float32
            These rows, encoded. It is shared and read-only.
        """
        encoder = self.encoder(style, bins, levels)
        if encoder not in self._cache:
            matrix = encoder.transform(self.values)
            matrix.flags.writeable = False
            self._cache[encoder] = matrix
        return encoder, self._cache[encoder]

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields that have an entry for each row, by name."""
        per_row = ("values", "target", "weights", "groups", "times", "offset", "entities", "divisors")
        return {name: getattr(self, name) for name in per_row if getattr(self, name) is not None}

    @staticmethod
    def joined(parts: Sequence["Dataset"]) -> "Dataset":
        """Put the rows of several datasets one after another.

        Parameters
        ----------
        parts : sequence of Dataset
            Datasets with the same columns and fields.

        Returns
        -------
        Dataset
            All their rows, with the first one's other fields.
        """
        arrays: dict[str, Any] = {
            name: np.concatenate([part.arrays[name] for part in parts]) for name in parts[0].arrays
        }
        return replace(parts[0], **arrays)

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return some of the rows.

        Parameters
        ----------
        rows : ndarray of int
            Their positions, which may repeat.

        Returns
        -------
        Dataset
            Those rows, with their targets, weights, groups and times.
        """
        taken: dict[str, Any] = {name: array[rows] for name, array in self.arrays.items()}
        key = hashlib.blake2b(self.row_key + rows.astype(np.int64).tobytes(), digest_size=8).digest()
        return replace(self, row_key=key, **taken)

    def reweighted(self, weights: np.ndarray) -> "Dataset":
        """Return the same rows under other weights.

        Parameters
        ----------
        weights : ndarray of shape (n_rows,)
            The weights, which replace any earlier ones.

        Returns
        -------
        Dataset
            A copy that shares the values and their encodings.
        """
        return self._with(weights=weights)

    def with_loss(self, loss: Loss) -> "Dataset":
        """Return these rows and the eval set with another loss to minimise.

        Parameters
        ----------
        loss : Loss
            The new `objective`.

        Returns
        -------
        Dataset
            A copy that shares the values and their encodings.
        """
        return self.changed(lambda rows: {"objective": loss})

    def without_kept_rows(self) -> "Dataset":
        """Return these rows with encoders that reveal no single row's values.

        Returns
        -------
        Dataset
            The same rows, with `keep_rows` off.
        """
        return self._with(keep_rows=False).with_stream(self._stream) if self.keep_rows else self

    def changed(self, change: Callable[["Dataset"], dict[str, Any]]) -> "Dataset":
        """Change some fields, in these rows and in the eval set alike.

        Parameters
        ----------
        change : callable
            It is given a dataset, and returns a dict of that one's new fields.

        Returns
        -------
        Dataset
            A copy with those fields. Under a new target, a loss with a log link becomes squared error.
        """
        changed = self._with(eval_set=self.eval_set.changed(change) if self.eval_set else None, **change(self))
        return changed.with_stream(self._mapped_stream(lambda block: block.changed(change)))

    def _with(self, **fields: Any) -> "Dataset":
        if "target" in fields:
            fields.setdefault("objective", self.loss.for_derived_target)
        if "values" in fields:
            return replace(self, whole=None, **fields)
        changed = replace(self, **fields)
        object.__setattr__(changed, "_cache", self._cache)  # Encodings depend on the values alone.
        return changed

    def through(self, step: Step, columns: tuple[Column, ...], values: np.ndarray | None = None) -> "Dataset":
        """Pass these rows and the eval set through a fitted step.

        Parameters
        ----------
        step : object
            Anything with a ``transform(values)`` that returns new values.
        columns : tuple of Column
            The columns that the step gives.
        values : ndarray, optional
            Values to use for these rows in place of the step's output, such as cross-fitted ones.

        Returns
        -------
        Dataset
            The transformed rows.
        """

        def change(rows: Dataset) -> dict[str, Any]:
            given = rows is self and values is not None
            return {"values": values if given else step.transform(rows.values), "columns": columns}

        return self.changed(change)

    def folds(self, count: int, rng: np.random.Generator) -> list[splitting.Split]:
        """Split the rows for cross-validation, keeping class shares, groups and time order.

        Parameters
        ----------
        count : int
            The most folds to make.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        list of (ndarray, ndarray)
            The positions of each fold's training rows and held-out rows.
        """
        if self.times is not None:
            return splitting.forward_folds(self.times, self.groups, count, label_window=self.label_window)
        return splitting.stratified_folds(self.target, self.groups, count, rng)

    def holdout(self, share: float, rng: np.random.Generator) -> splitting.Split | None:
        """Split the rows once, keeping class shares, groups and time order.

        Parameters
        ----------
        share : float
            About what share of the rows to hold out.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        (ndarray, ndarray) or None
            The positions of the training rows and the held-out rows, or None if either part would be tiny.
        """
        size = round(share * len(self))
        if min(size, len(self) - size) < _LEAST_HOLDOUT:
            return None
        if self.times is not None:
            return next(iter(self.folds(max(1, round(1 / share) - 1), rng)), None)
        withheld = self.subsample(size, rng)
        train = np.delete(np.arange(len(self)), withheld)
        return (train, withheld) if self.row_weights[train].any() else None

    def subsample(self, size: int, rng: np.random.Generator) -> np.ndarray:
        """Draw rows in whole groups. With the same seed, a smaller sample is a subset of a larger one.

        Parameters
        ----------
        size : int
            About how many rows to draw.
        rng : numpy.random.Generator
            The source of randomness.

        Returns
        -------
        ndarray of int
            The positions of the rows.
        """
        return splitting.nested_sample(self.loss.strata(self.target), self.groups, size, rng)


def without_values(data: Dataset) -> Dataset:
    """Return the rows with no columns. Taking rows copies their values, which no split needs."""
    return replace(data, values=np.empty((len(data), 0)), columns=())


def directions_of(data: Dataset) -> np.ndarray:
    return np.array([column.direction for column in data.columns], dtype=int)


def number_columns(prefix: str, count: int, direction: int = 0) -> tuple[Column, ...]:
    return tuple(Column(f"{prefix} {position}", direction=direction) for position in range(count))
