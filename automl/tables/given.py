"""The arguments of `fit` as the user gave them, which can be read whole or a batch at a time."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.examples import Examples
from automl.tables.files.reader import estimated_cells, opened_table, source_of
from automl.tables.frames import as_frame, as_series
from automl.tables.names import found_as, own_name
from automl.tables.reading import Expected, Reading
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.styles import Spelling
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
    time_column: str | int | None = None
    reading: Reading = field(default_factory=Reading)
    validation: Any = None
    """A table like this one; or a tuple of a table, its answers, and perhaps its weights."""
    like: Schema | None = None
    """The columns to take, and their kinds."""
    numeric_target: bool = False
    name: str = "X"
    exportable: bool = False
    """Whether columns that cannot be exported are left out."""

    def __post_init__(self) -> None:
        if self.answers is None and self.target is None:
            raise InputError("Fitting requires y to be passed, but the target y is None; give y or target=.")
        if self.answers is not None and self.target is not None:
            raise InputError("Both y and target= are given; keep one.")

    @property
    def source(self) -> str:
        return source_of(Path(self.table)) if is_path(self.table) else self.name

    @property
    def streams(self) -> bool:
        """Whether all of it is in files."""
        return is_path(self.table) and all(
            isinstance(each, str | None) for each in (self.answers, self.weights, self.groups)
        )

    @property
    def roles(self) -> dict[str, Any]:
        """What a command line would have to say of it, besides the target."""
        named = {"weight": self.weights, "group": self.groups}
        roles: dict[str, Any] = {
            role: each if isinstance(each, str) else role for role, each in named.items() if each is not None
        }
        return roles | {"ignore": list(self.ignore), "validation": self.validation is not None}

    @property
    def cells(self) -> float:
        if is_path(self.table):
            return estimated_cells(Path(self.table))
        return float(np.prod(getattr(self.table, "shape", 0)))

    def held_out(self, schema: Schema) -> Examples | None:
        """The user's validation rows."""
        if self.validation is None:
            return None
        weights, groups = (each if isinstance(each, str) else None for each in (self.weights, self.groups))
        held = replace(self, weights=weights, groups=groups, ignore=(), like=schema, name="validation_data")
        if isinstance(self.validation, tuple | list) and len(self.validation) in (2, 3):
            table, answers, *own = self.validation
            return replace(
                held, table=table, answers=answers, target=None, weights=own[0] if own else weights
            ).whole()
        if self.target is None and not isinstance(self.answers, str):
            raise InputError("validation_data has no answers; give (X, y) or (X, y, sample_weight).")
        return replace(held, table=self.validation).whole()

    @property
    def _reading(self) -> Reading:
        target = self.answers if self.target is None else str(self.target)
        roles = [
            *((name, Expected("category")) for name in self.ignore if name != self.time_column),
            (self.groups, Expected("category")),
            (self.weights, Expected("number")),
            (target, Expected("number" if self.numeric_target else None)),
        ]
        reading = self.like.reading(self.reading) if self.like else self.reading
        return reading.knowing({name: expected for name, expected in roles if isinstance(name, str)})

    def whole(self) -> Examples:
        if not is_path(self.table):
            frame, named = as_frame(self.table)
            return self._examples(frame, named, spelling_of([frame], self._reading), 0)
        with opened_table(Path(self.table), self._reading) as file:
            frame, spelling = file.whole()
        if not len(frame):
            raise self._no_rows()
        examples = self._examples(frame, True, spelling, 0)
        return examples.answered(as_written(examples.answers))

    def in_batches(self) -> Iterator[Examples]:
        """Their targets are as the file's reader gives them, since a batch is too little to tell their type."""
        first = 0
        with opened_table(Path(self.table), self._reading) as file:
            for batch, spelling in file.batches():
                if len(batch):
                    yield self._examples(batch, True, spelling, first)
                first += len(batch)
        if not first:
            raise self._no_rows()

    def _no_rows(self) -> InputError:
        return InputError(f"{self.source} is empty below its header; give a table with rows.")

    def _examples(self, frame: pd.DataFrame, named: bool, spelling: Spelling, first_row: int) -> Examples:
        if not len(frame):
            raise InputError(f"{self.source} is empty: it has 0 sample(s); give a table with rows.")
        frame = spelling.plain(frame).set_axis(rows := pd.RangeIndex(first_row, first_row + len(frame)))
        names = list(frame.columns)
        taken = [own_name(name, names, self.source) for name in self.ignore]
        for name in () if self.like else self.reading.types:
            own_name(name, names, self.source)

        def column(given: Any, what: str) -> pd.Series:
            if isinstance(given, str):
                taken.append(own_name(given, names, self.source))
                return frame[taken[-1]]
            series = as_series(given, len(frame), what)
            return series.rename(what if series.name is None else str(series.name)).set_axis(rows)

        answers = column(self.answers if self.target is None else str(self.target), "y")
        weights = None if self.weights is None else column(self.weights, "sample_weight")
        groups = None if self.groups is None else column(self.groups, "groups")
        times = None if self.time_column is None else frame[self._time_name(names)]
        inputs = frame.drop(columns=taken)
        if not inputs.shape[1]:
            found = f"0 feature(s) (shape={inputs.shape}) while a minimum of 1 is required"
            raise InputError(f"{self.source} has {found}; add a column to learn from.")
        if self.like:
            inputs = self.like.matched(inputs, named, self.source)
            inputs, named = (
                inputs[[name for name in self.like.names if name in inputs.columns]],
                self.like.named,
            )
        expected = self._reading.expected(inputs.columns)
        return Examples(
            inputs, named, answers, weights, groups, times, self.source, expected, spelling, self.exportable
        )

    def _time_name(self, names: list[str]) -> str:
        """A number that is no name is a position."""
        given = self.time_column
        if isinstance(given, int) and not found_as([str(given)], names) and -len(names) <= given < len(names):
            return names[given]
        return own_name(str(given), names, self.source)
