"""A table's rows with their targets, and their encoding as a numeric dataset."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from automl.notes import warn
from automl.tables.cells import Cells, moments_of, numbers_in
from automl.tables.condenser import Condenser
from automl.tables.exposure import exposed_rows
from automl.tables.fields import Field, field_of, key_field_of
from automl.tables.kinds import kind_of_dtype
from automl.tables.labels import counts_of, refuse_ambiguous_na, tidied, words_for_missing
from automl.tables.reading import NA_IS_LABEL, Expected
from automl.tables.schema import Schema, infer_schema
from automl.tables.spelling.styles import Spelling
from automl.tables.target import Target, as_written, is_missing
from automl.tables.timeline import Timeline
from game.dataset import Dataset
from game.errors import InputError
from game.history.date_parts import usable_parts
from game.history.frequency import SECONDS_A_DAY

TargetFor = Callable[[pd.Series], Target]
"""A function that is given the target column, and returns a `Target` with its task and its classes."""


@dataclass(frozen=True)
class Rules:
    """The rules that infer each column's encoding and clean the target, for a whole table or its batches."""

    are_labels: bool = False
    """Whether the user has said that the target is a category."""
    na: str = ""
    """What the user said NA means in the target: `na-label` (a class), `na-missing`, or an empty string."""
    earlier_rules: bool = False
    """Whether to read the table as releases before 0.3 did, because one of their runs is being resumed."""

    def field_of(self, column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
        return replace(field_of(column, counts, said), earlier_rules=self.earlier_rules)

    def typed(self, answers: pd.Series, from_file: bool) -> pd.Series:
        """Return the target column in its final dtype.

        Text from a file becomes numbers where that loses nothing. A target from memory keeps its dtype, unless
        the user declared it a category.
        """
        if from_file and self.na == NA_IS_LABEL and "na" in map(str.lower, Cells.of(answers).keys):
            answers = answers.astype(object).str.strip()  # As a number, NA would be missing.
        elif from_file:
            answers = as_written(answers, self.are_labels)
        return answers.astype("category") if self.are_labels else answers

    def tidied(self, answers: pd.Series, counts: Mapping[object, int] | None = None) -> pd.Series:
        """Return the target with one spelling for each class, and with words such as N/A made missing.

        `counts` gives each value's number of rows, if `answers` is only a sample of the column.
        """
        counts = counts or counts_of(answers)
        if not (self.na or self.earlier_rules):
            refuse_ambiguous_na(answers.name, counts)
        return tidied(answers, counts, self.na)

    def words_for_missing(self, answers: pd.Series) -> list[object]:
        return words_for_missing(list(counts_of(answers)), self.na)


@dataclass(frozen=True, eq=False)
class Prepared:
    """A table encoded for learning: the numeric dataset, with the schema and target inferred for it."""

    schema: Schema
    target: Target
    data: Dataset
    kept: np.ndarray
    """A mask of the user's rows that are in `data`. Rows with no target or with zero weight are left out."""


@dataclass(frozen=True, eq=False)
class Examples:
    """A table's input columns with its target, weights, groups and times, parsed but not yet encoded.

    The index of each part holds the rows' positions in the user's table.
    """

    frame: pd.DataFrame
    named: bool
    """Whether the columns came with names, and were not called x0, x1 and so on."""
    answers: pd.Series
    """The target column."""
    weights: pd.Series | None = None
    groups: pd.Series | None = None
    times: pd.Series | None = None
    source: str = "X"
    expected: Mapping[str, Expected] = field(default_factory=dict)
    spelling: Spelling = field(default_factory=Spelling)
    left_out_kinds: tuple[str, ...] = ()
    rules: Rules = field(default_factory=Rules)
    from_file: bool = False
    passed_over: np.ndarray | None = None
    """A mask of the rows to leave out, or None if there are none.

    They are repeated headers and totals, whose cells have been replaced by another row's, and rows whose texts
    there is no time to read.
    """
    condensed: tuple[Condenser, csr_array] | None = None
    """The condenser and the original matrix, if `frame` is the dense reduction of a wide sparse matrix."""
    time_cells: tuple[pd.Series, pd.Series] | None = None
    """Some cells of the time column, as the user gave them and as they were parsed."""
    key_counts: Mapping[str, Mapping[str, int]] | None = None
    """If these are only some series of a panel, each key column with the rows of its values in the whole."""
    timeline: Timeline | None = None
    """The table's calendar and series, once they are known. They decide how its time and keys are read."""
    is_forecast: bool = False
    """Whether the user has named series, or given a horizon."""

    @cached_property
    def row_weights(self) -> np.ndarray | None:
        if self.weights is None:
            return None
        weights = numbers_in(self.weights)
        bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
        if len(bad):
            row = self.frame.index[bad[0]] + 1
            raise InputError(f"The weight of row {row} is {weights[bad[0]]}; give numbers of zero or more.")
        return weights

    @cached_property
    def weighed(self) -> np.ndarray:
        """A mask of the rows that have a positive weight and exposure, and are no headers, totals or unread."""
        examples = np.ones(len(self.frame), dtype=bool) if self.passed_over is None else ~self.passed_over
        if self.row_weights is not None:
            examples = examples & (self.row_weights > 0)
        for name, said in self.expected.items():
            if said.is_exposure:
                examples = examples & exposed_rows(self.frame[name], self.answers, examples)
        return examples

    @cached_property
    def keys(self) -> np.ndarray:
        """An integer group id for each row, which is the same for a group in every batch of the table.

        A row without a group gets its own position as its id.
        """
        places = self.frame.index.to_numpy()
        if self.groups is None:
            return places
        cells = Cells.of(self.groups)
        hashes = pd.util.hash_array(np.array([*cells.keys, ""], dtype=object)).view(np.int64)
        return np.where(cells.places < 0, places, hashes[cells.places])

    @cached_property
    def moments(self) -> np.ndarray | None:
        """The time column as floats, which for dates are days since 1970; None if there is no time column."""
        if self.times is None:
            return None
        moments = moments_of(self.times)
        bad = np.flatnonzero(~np.isfinite(moments))
        if len(bad):
            row = self.frame.index[bad[0]] + 1
            raise InputError(
                f"The time column {self.times.name!r} is empty in row {row}; give every row a time."
            )
        return moments

    @property
    def columns(self) -> dict[str, Any]:
        """The parts that have a cell for each row, by the names of their fields."""
        parts = {name: getattr(self, name) for name in ("frame", "answers", "weights", "groups", "times")}
        return {name: part for name, part in parts.items() if part is not None}

    def take(self, rows: np.ndarray) -> "Examples":
        """Return the rows at these positions, which keep their numbers in the user's table."""
        passed_over = None if self.passed_over is None else self.passed_over[rows]
        return replace(
            self, passed_over=passed_over, **{name: part.iloc[rows] for name, part in self.columns.items()}
        )

    def with_columns(self, pieces: Sequence[dict[str, Any]]) -> "Examples":
        """Return examples like these, whose rows are those of some others' `columns`, in the table's order."""
        parts = {name: pd.concat([piece[name] for piece in pieces]).sort_index() for name in self.columns}
        # pandas joins categories that differ as plain objects.
        categories = dict.fromkeys(self.frame.select_dtypes("category"), "category")
        return replace(self, passed_over=None, **parts | {"frame": parts["frame"].astype(categories)})

    def count_of(self, rows: np.ndarray) -> int:
        """Return how many rows the mask `rows` selects, not counting headers, totals and unread rows."""
        return int((rows if self.passed_over is None else rows & ~self.passed_over).sum())

    def prepared(self, target_for: TargetFor) -> Prepared:
        """Infer the target and the schema from these rows, and encode the usable rows as a dataset."""
        require_rows(self.weighed.any(), (self.weighed & ~is_missing(self.answers)).sum(), self)
        target = target_for(self.rules.tidied(self.answers[self.weighed]))
        codes = target.encode(self.answers)
        kept = self.weighed & ~np.isnan(codes)
        require_rows(True, kept.sum(), self)
        warn_of_unanswered(self.count_of(np.isnan(codes)), target)
        schema, values = infer_schema(
            self.frame if kept.all() else self.frame[kept],
            self.named,
            self.expected,
            self.spelling,
            self.left_out_kinds,
            partial(self._field_of, keeps_keys=self.keeps_series(target)),
        )
        return Prepared(schema, target, self._dataset(values, schema, target, codes, kept), kept)

    def keeps_series(self, target: Target) -> bool:
        """Return whether the model is to know every series by its key, as a forecast needs.

        Classes in time order are mostly about people, whose keys are not stored unless a forecast is asked for.
        """
        return self.timeline is not None and (self.is_forecast or not target.classes)

    def _field_of(
        self, column: pd.Series, counts: Mapping[str, int] | None, said: Expected, keeps_keys: bool
    ) -> Field:
        timeline = self.timeline
        if timeline and column.name in timeline.series and keeps_keys:
            is_number = (said.kind or kind_of_dtype(column)) == "number" or column.name in self.spelling.styles
            if not is_number:
                return key_field_of(column, (self.key_counts or {}).get(str(column.name)), said)
        field = self.rules.field_of(column, counts, said)
        if timeline and column.name == timeline.column and field.kind == "date":
            calendar = timeline.calendar
            parts = usable_parts(calendar, float(np.ptp(moments_of(column))))
            has_whole_seconds = calendar.is_regular and calendar.period_length * SECONDS_A_DAY > 1
            return replace(field, parts=parts, periods=calendar if has_whole_seconds else None)
        return field

    def never_repeating(self, schema: Schema) -> list[str]:
        """Return the columns that the schema leaves out and whose first 1,000 values all differ."""
        used = {field.name for field in schema.fields}
        unused = (self.frame[name].head(1000) for name in schema.names if name not in used)
        return [str(column.name) for column in unused if len(Cells.of(column).keys) == len(column)]

    def usable(self, target: Target) -> np.ndarray:
        """Return a mask of the rows with a positive weight and a target value that `target` knows."""
        return self._usable(target.encode(self.answers), target)

    def _usable(self, codes: np.ndarray, target: Target) -> np.ndarray:
        return self.weighed & target.loss.is_known(codes)

    def under(self, schema: Schema, target: Target) -> Dataset:
        """Encode these rows as validation data, with the schema and the target of the training table."""
        codes = target.encode(self.answers)
        kept = self._usable(codes, target)
        if not kept.any():
            raise InputError(f"{self.source} has no row with a known value of {target.name!r}; give some.")
        if unusable := int((self.weighed & ~kept).sum()):
            warn(f"Validation rows with no target, or a new class, are left out: {unusable:,}.")
        return self.encoded(schema, target, kept)

    def encoded(self, schema: Schema, target: Target, kept: np.ndarray) -> Dataset:
        """Encode the rows that the mask `kept` selects, with the schema and the target of another table."""
        values = schema.encode(self.frame if kept.all() else self.frame[kept])
        return self._dataset(values, schema, target, target.encode(self.answers), kept)

    def _dataset(
        self, values: np.ndarray, schema: Schema, target: Target, codes: np.ndarray, kept: np.ndarray
    ) -> Dataset:
        return Dataset(
            values,
            schema.columns,
            codes[kept].astype(target.loss.target_dtype),
            target.classes,
            weights=None if self.row_weights is None else self.row_weights[kept],
            groups=None if self.groups is None else self.keys[kept],
            times=None if self.moments is None else self.moments[kept],
        )


def require_rows(any_weighed: bool | np.bool_, answered: int, examples: Examples) -> None:
    """Raise an error unless some row has a positive weight, and two or more (`answered`) have a target."""
    if not any_weighed and any(said.is_exposure for said in examples.expected.values()):
        raise InputError("No row has both an exposure and a weight above zero; give some that do.")
    if not any_weighed:
        raise InputError("Every sample weight is zero; give some rows a positive weight.")
    if not answered:
        raise InputError(f"The target {examples.answers.name!r} is empty in every row; give rows with a value.")
    if answered < 2:
        raise InputError(f"{examples.source} has only 1 sample with a target; give at least two rows.")


def warn_of_unanswered(count: int, target: Target) -> None:
    if count:
        rows = "1 row has" if count == 1 else f"{count:,} rows have"
        warn(f"{rows} no value for the target {target.name!r}, and will be left out.")
