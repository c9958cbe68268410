"""The arguments of `fit` as the user gave them, which can be read whole or a batch at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.examples import Examples
from automl.tables.files import batches, estimated_cells, read_table
from automl.tables.frames import as_frame, as_series, named_column
from automl.tables.schema import Schema
from automl.tables.target import as_written
from game.errors import InputError


def is_path(table: Any) -> bool:
    return isinstance(table, str | Path)


@dataclass(frozen=True, eq=False)
class Given:
    """`table` is a path or is in memory. `weights` and `groups` are values, or names of its columns."""

    table: Any
    answers: Any = None
    target: str | None = None
    weights: Any = None
    groups: Any = None
    ignore: Collection[str] = ()
    like: Schema | None = None
    """In a refit, the columns to take and which of them are categories."""

    def __post_init__(self) -> None:
        if self.answers is None and self.target is None:
            raise InputError("Fitting requires y to be passed, but the target y is None; give y or target=.")
        if self.answers is not None and self.target is not None:
            raise InputError("Both y and target= are given; keep one.")

    @property
    def source(self) -> str:
        return str(self.table) if is_path(self.table) else "X"

    @property
    def streams(self) -> bool:
        """Whether all of it is in files."""
        return is_path(self.table) and all(
            isinstance(each, str | None) for each in (self.answers, self.weights, self.groups)
        )

    @property
    def cells(self) -> float:
        return (
            estimated_cells(Path(self.table))
            if is_path(self.table)
            else float(np.prod(getattr(self.table, "shape", 0)))
        )

    @property
    def _as_text(self) -> list[str]:
        return self.like.text_names if self.like else []

    def whole(self) -> Examples:
        if not is_path(self.table):
            return self._examples(*as_frame(self.table), 0)
        examples = self._examples(read_table(Path(self.table), self._as_text), True, 0)
        return examples.answered(as_written(examples.answers))

    def in_batches(self) -> Iterator[Examples]:
        """Their targets are as the file's reader gives them, since a batch is too little to tell their type."""
        first = 0
        for batch in batches(Path(self.table), self._as_text):
            if len(batch):
                yield self._examples(batch, True, first)
            first += len(batch)
        if not first:
            raise InputError(f"{self.source} is empty below its header; give a table with rows.")

    def _examples(self, frame: pd.DataFrame, named: bool, first_row: int) -> Examples:
        if not len(frame):
            raise InputError(f"{self.source} is empty: it has 0 sample(s); give a table with rows.")
        taken = [str(named_column(frame, name, self.source).name) for name in self.ignore]

        def column(given: Any, what: str) -> pd.Series:
            if isinstance(given, str):
                taken.append(given)
                series = named_column(frame, given, self.source)
            else:
                series = as_series(given, len(frame), what)
            return series.rename(what if series.name is None else str(series.name)).set_axis(rows)

        rows = pd.RangeIndex(first_row, first_row + len(frame))
        answers = column(self.answers if self.target is None else str(self.target), "y")
        weights = None if self.weights is None else column(self.weights, "sample_weight")
        groups = None if self.groups is None else column(self.groups, "groups")
        frame = frame.drop(columns=taken).set_axis(rows)
        if not frame.shape[1]:
            found = f"0 feature(s) (shape={frame.shape}) while a minimum of 1 is required"
            raise InputError(f"{self.source} has {found}; add a column to learn from.")
        if self.like:
            frame = self.like.matched(frame, named, self.source)
            categories = {field.name: "category" for field in self.like.fields if field.kind == "category"}
            frame = frame[[name for name in self.like.names if name in frame.columns]].astype(categories)
        return Examples(frame, self.like.named if self.like else named, answers, weights, groups, self.source)
