"""Rows with their answers, and the dataset that is made of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from automl.notes import warn
from automl.tables.cells import Cells, moments_of, numbers_in
from automl.tables.condenser import Condenser
from automl.tables.fields import Field, field_of
from automl.tables.labels import counts_of, refuse_ambiguous_na, tidied, words_for_missing
from automl.tables.reading import NA_IS_LABEL, Expected
from automl.tables.schema import Schema, infer_schema
from automl.tables.spelling.styles import Spelling
from automl.tables.target import Target, as_written, is_missing
from game.dataset import Dataset
from game.errors import InputError

TargetFor = Callable[[pd.Series], Target]
"""A function that decides the task and the classes, given the answers."""


@dataclass(frozen=True)
class Rules:
    """How plain cells become fields and classes, whether the table comes whole or in batches."""

    are_labels: bool = False
    """Whether the user has said that the target is a category."""
    na: str = ""
    """What the user has said of the word NA in the target, if anything."""
    earlier_rules: bool = False
    """Whether a run of an earlier release resumes."""

    def field_of(self, column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
        return replace(field_of(column, counts, said), earlier_rules=self.earlier_rules)

    def typed(self, answers: pd.Series, from_file: bool) -> pd.Series:
        """Return the answers in the type that the labels will have. A table in memory keeps its own."""
        if from_file and self.na == NA_IS_LABEL and "na" in map(str.lower, Cells.of(answers).keys):
            answers = answers.astype(object).str.strip()  # As a number, NA would be missing.
        elif from_file:
            answers = as_written(answers, self.are_labels)
        return answers.astype("category") if self.are_labels else answers

    def tidied(self, answers: pd.Series, counts: Mapping[object, int] | None = None) -> pd.Series:
        counts = counts or counts_of(answers)
        if not (self.na or self.earlier_rules):
            refuse_ambiguous_na(answers.name, counts)
        return tidied(answers, counts, self.na)

    def words_for_missing(self, answers: pd.Series) -> list[object]:
        return words_for_missing(list(counts_of(answers)), self.na)


@dataclass(frozen=True, eq=False)
class Prepared:
    schema: Schema
    target: Target
    data: Dataset
    kept: np.ndarray
    """For each of the user's rows, whether it is in `data`."""


@dataclass(frozen=True, eq=False)
class Examples:
    """A table's rows with their answers. The index of each part is the rows' places in the table."""

    frame: pd.DataFrame
    named: bool
    answers: pd.Series
    weights: pd.Series | None = None
    groups: pd.Series | None = None
    times: pd.Series | None = None
    source: str = "X"
    expected: Mapping[str, Expected] = field(default_factory=dict)
    spelling: Spelling = field(default_factory=Spelling)
    drops_dates_and_texts: bool = False
    rules: Rules = field(default_factory=Rules)
    from_file: bool = False
    passed_over: np.ndarray | None = None
    """Which rows are left unread; or are a header or totals, whose places have the cells of another row."""
    condensed: tuple[Condenser, csr_array] | None = None
    """If the frame stands for a wide sparse matrix, these are how it was made, and the matrix."""

    @cached_property
    def row_weights(self) -> np.ndarray | None:
        if self.weights is None:
            return None
        weights = numbers_in(self.weights)
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            row = self.frame.index[bad[0]] + 1
            raise InputError(f"The weight of row {row} is {weights[bad[0]]}; give numbers of zero or more.")
        return weights

    @cached_property
    def weighed(self) -> np.ndarray:
        """For each row, whether it is an example and has a weight above zero."""
        examples = np.ones(len(self.frame), dtype=bool) if self.passed_over is None else ~self.passed_over
        return examples if self.row_weights is None else examples & (self.row_weights > 0)

    @cached_property
    def keys(self) -> np.ndarray:
        """A number per row that is equal within a group, in any batch. A row without a group stands alone."""
        places = self.frame.index.to_numpy()
        if self.groups is None:
            return places
        cells = Cells.of(self.groups)
        hashes = pd.util.hash_array(np.array([*cells.keys, ""], dtype=object)).view(np.int64)
        return np.where(cells.places < 0, places, hashes[cells.places])

    @cached_property
    def moments(self) -> np.ndarray | None:
        if self.times is None:
            return None
        if len(bad := np.flatnonzero(~np.isfinite(moments := moments_of(self.times)))):
            row = self.frame.index[bad[0]] + 1
            raise InputError(
                f"The time column {self.times.name!r} is empty in row {row}; give every row a time."
            )
        return moments

    def count_of(self, rows: np.ndarray) -> int:
        """Return how many of the marked rows are examples."""
        return int((rows if self.passed_over is None else rows & ~self.passed_over).sum())

    def prepared(self, target_for: TargetFor) -> Prepared:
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
            self.drops_dates_and_texts,
            self.rules.field_of,
        )
        return Prepared(schema, target, self._dataset(values, schema, target, codes, kept), kept)

    def never_repeating(self, schema: Schema) -> list[str]:
        """Return the columns that the schema has left out and whose values never repeat."""
        used = {field.name for field in schema.fields}
        unused = (self.frame[name].head(1000) for name in schema.names if name not in used)
        return [str(column.name) for column in unused if len(Cells.of(column).keys) == len(column)]

    def usable(self, target: Target) -> np.ndarray:
        """Mark the rows that can be scored against another table's target."""
        return self._usable(target.encode(self.answers), target)

    def _usable(self, codes: np.ndarray, target: Target) -> np.ndarray:
        return self.weighed & target.loss.is_known(codes)

    def under(self, schema: Schema, target: Target) -> Dataset:
        """Return these rows as validation rows for another table."""
        kept = self._usable(codes := target.encode(self.answers), target)
        if not kept.any():
            raise InputError(f"{self.source} has no row with a known value of {target.name!r}; give some.")
        if unusable := int((self.weighed & ~kept).sum()):
            warn(f"Validation rows with no target, or a new class, are left out: {unusable:,}.")
        return self._dataset(schema.encode(self.frame[kept]), schema, target, codes, kept)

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
