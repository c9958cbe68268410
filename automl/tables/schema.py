"""How each of the user's columns becomes numbers. It is fixed by the training table and stored in the model."""

import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from automl.tables.cells import Cells, dates_in, holds_numbers, numbers_in, seconds_in
from game.dataset import Column
from game.errors import InputError

Kind = Literal["number", "category", "date", "duration"]
_MOST_LEVELS = 10_000
_LOOKALIKES = {
    "dates such as 2024-01-31": re.compile(
        r"(\d{1,4}([-/.])\w{1,9}\2\d{2,4}|\d\d? \w{3,9} \d{4}|\w{3,9} \d\d?, \d{4})([T ]\d.*)?"
    ),
    "plain numbers such as 1234.5": re.compile(r"(?!0\d+$)[-+($€£ ]*\d[\d.,' ]*[-)%$€£]?"),
}
_DATE_PARTS: dict[str, Callable[[pd.DatetimeIndex], pd.Index]] = {
    "time": lambda dates: (dates - pd.Timestamp(0, unit="s", tz="UTC")) / pd.Timedelta(days=1),
    "month": lambda dates: dates.month,
    "day": lambda dates: dates.day,
    "weekday": lambda dates: dates.day_of_week,
    "hour": lambda dates: dates.hour + dates.minute / 60,
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    levels: tuple[str, ...] = ()
    """A category's values, commonest first. Rare and new ones share the code after the last."""
    parts: tuple[str, ...] = ()
    """What is taken from a date."""

    @property
    def columns(self) -> list[Column]:
        if self.kind == "date":
            return [Column(f"{self.name} ({part})") for part in self.parts]
        return [Column(self.name, len(self.levels) + 1 if self.kind == "category" else 0)]

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        if self.kind == "category":
            cells, codes = Cells.of(column), {level: code for code, level in enumerate(self.levels)}
            return [cells.by_row([codes.get(key, len(codes)) for key in cells.keys])]
        if self.kind == "date":
            dates = dates_in(column)
            return [np.asarray(_DATE_PARTS[part](dates), dtype=float) for part in self.parts]
        numbers = seconds_in(column) if self.kind == "duration" else numbers_in(column)
        return [np.where(np.isinf(numbers), np.nan, numbers)]


@dataclass(frozen=True)
class Schema:
    names: tuple[str, ...]
    """All columns of the training table, in order."""
    named: bool
    """If not, later tables are matched by position."""
    fields: tuple[Field, ...]
    """The columns that have something to learn from."""

    @property
    def columns(self) -> tuple[Column, ...]:
        places = {name: (place, len(self.names)) for place, name in enumerate(self.names)}
        return tuple(
            replace(column, place=places[field.name]) for field in self.fields for column in field.columns
        )

    @property
    def text_names(self) -> list[str]:
        return [field.name for field in self.fields if field.kind != "number"]

    def matched(self, frame: pd.DataFrame, named: bool, source: str, reader: str = "the model") -> pd.DataFrame:
        """The frame under the training table's names."""
        if not (named and self.named) and not (named and set(self.names) <= set(frame.columns)):
            if frame.shape[1] != len(self.names):
                expected = f"{reader} is expecting {len(self.names)} features as input"
                raise InputError(
                    f"{source} has {frame.shape[1]} features, but {expected}; give the same columns."
                )
            return frame.set_axis(self.names, axis=1)
        if missing := [repr(field.name) for field in self.fields if field.name not in frame.columns]:
            listed = ", ".join(missing[:5]) + (f" and {len(missing) - 5} more" if len(missing) > 5 else "")
            raise InputError(
                f"{source} lacks {listed}, which the model needs; add every column it learned from."
            )
        return frame

    def encode(self, frame: pd.DataFrame) -> np.ndarray:
        return _matrix([part for field in self.fields for part in field.encode(frame[field.name])], len(frame))


def infer_schema(frame: pd.DataFrame, named: bool) -> tuple[Schema, np.ndarray]:
    """The schema, and the frame under it."""
    schema, encoded = schema_of([(column, None) for _, column in frame.items()], named)
    return schema, _matrix(encoded, len(frame))


def schema_of(
    columns: Sequence[tuple[pd.Series, Mapping[str, int] | None]], named: bool
) -> tuple[Schema, list[np.ndarray]]:
    """A column that comes with the counts of its keys only stands in for a longer one."""
    fields, encoded = [], []
    for column, counts in columns:
        field = field_of(column, counts)
        parts = field.encode(column)
        varying = [position for position, part in enumerate(parts) if _varies(part)]
        if varying:
            fields.append(replace(field, parts=tuple(field.parts[each] for each in varying if field.parts)))
            encoded += [parts[each] for each in varying]
    names = tuple(str(column.name) for column, _ in columns)
    return Schema(names, named, tuple(fields)), encoded


def _matrix(parts: list[np.ndarray], rows: int) -> np.ndarray:
    return np.column_stack(parts) if parts else np.empty((rows, 0))


def _varies(values: np.ndarray) -> bool:
    missing = np.isnan(values)
    return not missing.all() and bool(missing.any() or np.ptp(values))


def field_of(column: pd.Series, counts: Mapping[str, int] | None = None) -> Field:
    name = str(column.name)
    if holds_numbers(column):
        return Field(name, "number")
    if column.dtype.kind == "m":
        return Field(name, "duration")
    if column.dtype.kind == "M":
        return Field(name, "date", parts=tuple(_DATE_PARTS))
    cells = Cells.of(column)
    if not isinstance(column.dtype, pd.CategoricalDtype):
        if cells.are_numbers():
            return Field(name, "number")
        if cells.are_dates():
            return Field(name, "date", parts=tuple(_DATE_PARTS))
        _warn_of_lookalikes(name, cells.present)
    counts = counts or dict(zip(cells.keys, cells.counts, strict=True))
    ranked = sorted((-count, key) for key, count in counts.items() if count > 1)
    return Field(name, "category", tuple(key for _, key in ranked[:_MOST_LEVELS]))


def _warn_of_lookalikes(name: str, keys: list[str]) -> None:
    for wanted, pattern in _LOOKALIKES.items():
        if len(keys) >= 20 and np.mean([bool(pattern.fullmatch(key)) for key in keys[:1000]]) >= 0.95:
            no_number, *no_date = Cells(keys, np.zeros(0)).oddities()
            odd = (no_date if no_date and wanted.startswith("dates") else [no_number])[0]
            warnings.warn(
                f"The column {name!r} has {odd[:60]!r}, so it is read as categories; "
                f"write {wanted} to change that.",
                stacklevel=2,
            )
            return
