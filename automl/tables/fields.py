"""How one of the user's columns becomes numbers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from automl.tables import text
from automl.tables.cells import (
    NO_LABEL,
    Cells,
    are_short_codes,
    days_since_1970,
    key_of,
    numbers_in,
    seconds_in,
)
from automl.tables.kinds import kind_of_cells, kind_of_dtype
from automl.tables.levels import Levels, unwrapped
from automl.tables.reading import Expected, Kind
from automl.tables.spelling.evidence import Learned
from automl.tables.zones import NO_ZONE, local_times, zone_of
from game.dataset import Column
from game.errors import InputError

MOST_LEVELS = 100_000
NOT_EXPORTED = ("date", "text")
"""The kinds that ONNX has no operators to read."""
_DATE_PARTS: dict[str, Callable[[pd.DatetimeIndex], pd.Index | np.ndarray]] = {
    "time": days_since_1970,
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
    """What is taken from a date or a text."""
    habit: str = ""
    """As in `Expected`."""
    unit: str = ""
    """The unit that a number or a duration was written in, such as `kg`; a later one must have it, or none."""
    zone: str = ""
    """A date's time zone, in one of the forms that `zones` describes."""
    strays: bool = False
    """Whether the training column had stray words, so that a later one may have them in any row."""
    loose: bool = False
    """Whether levels match as `Levels` says. In older models only letter case and leading zeros may differ."""

    @property
    def learned(self) -> Learned:
        return Learned(self.kind, self.habit, unit=self.unit, zone=self.zone, strays=self.strays)

    @property
    def columns(self) -> list[Column]:
        if self.parts:
            return [Column(f"{self.name} ({part})") for part in self.parts]
        return [Column(self.name, len(self.levels) + 1 if self.kind == "category" else 0)]

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        if self.kind == "category":
            cells = Cells.of(column)
            if self.loose and column.dtype.kind == "f":
                return [cells.by_row([self._code_of_float(key, column.dtype.type) for key in cells.keys])]
            if not self.loose and pd.api.types.infer_dtype(column) == "decimal":
                return [cells.by_row(list(map(self._code, map(self._older_decimal, cells.keys))))]
            return [cells.by_row(list(map(self._code, cells.keys)))]
        if self.kind == "text":
            cells = Cells.of(column)
            keys = ["" if key.lower() in NO_LABEL else key for key in cells.keys]
            return list(text.features_of(keys, self.parts)[cells.places].T)
        if self.kind == "date":
            dates = local_times(column, self.zone, "hour" in self.parts)
            return [np.asarray(_DATE_PARTS[part](dates), dtype=float) for part in self.parts]
        numbers = seconds_in(column) if self.kind == "duration" else numbers_in(column)
        return [np.where(np.isinf(numbers), np.nan, numbers)]

    def encoded_cell(self, cell: object) -> float | None:
        """As `encode` gives it, for the usual cells; None for any other."""
        if self.kind == "category" and isinstance(cell, str):
            return self._code(key) if (key := key_of(cell)) else np.nan
        if isinstance(cell, float) and cell != cell and not self.parts:
            return np.nan
        return (
            float(cell)
            if self.kind == "number" and isinstance(cell, int | float) and abs(cell) < 1e100
            else None
        )

    @cached_property
    def _matcher(self) -> Levels:
        return Levels(self.levels)

    @cached_property
    def _older_codes(self) -> dict[str, int]:
        codes = list(enumerate(self.levels))
        return {_folded(level): code for code, level in reversed(codes)} | {
            level: code for code, level in codes
        }

    def _older_decimal(self, key: str) -> str:
        """An older model has a frame's decimals as they were written, and a file's as floats."""
        return key if key in self._older_codes else key_of(float(key))

    def _code(self, key: str) -> float:
        if self.loose:
            code = self._matcher.code_of(key)
        else:
            code = self._older_codes.get(key, self._older_codes.get(_folded(key)))
        if code is not None:
            return code
        return np.nan if key.lower() in NO_LABEL else len(self.levels)

    def _code_of_float(self, key: str, dtype: type[np.floating]) -> float:
        """A float has lost the last digits of a long code."""
        if abs(float(key)) < 2 ** (np.finfo(dtype).nmant + 1):
            return self._code(key)
        if len(codes := self._matcher.rounded_to(float(key), dtype)) > 1:
            raise InputError(
                f"The column {self.name!r} has long codes as floats, which cannot tell them apart; "
                "give them as whole numbers or as text."
            )
        return codes[0] if codes else len(self.levels)


def _folded(key: str) -> str:
    return (key.lstrip("0") or "0") if key.isdigit() else unwrapped(key).casefold()


FieldFor = Callable[[pd.Series, Mapping[str, int] | None, Expected], Field]


def field_of(column: pd.Series, counts: Mapping[str, int] | None, said: Expected) -> Field:
    """A column that comes with the counts of its keys only stands in for a longer one."""
    name, kind = str(column.name), said.kind or kind_of_dtype(column)
    if kind in (None, "category", "text"):
        cells = Cells.of(column)
        counts = counts or dict(zip(cells.keys, cells.counts.tolist(), strict=True))
        kind = kind or kind_of_cells(name, cells, counts)
        if kind == "category":
            return Field(name, kind, _levels(counts, bool((cells.places < 0).any())), loose=True)
        if kind == "text":
            return Field(name, kind, parts=text.common_terms(cells.present, sum(counts.values())))
    assert kind
    learned = said if isinstance(said, Learned) else Learned(kind)
    if kind == "date":
        return Field(name, kind, parts=tuple(_DATE_PARTS), zone=_zone(column, learned.zone))
    return Field(name, kind, unit=learned.unit)


def _zone(column: pd.Series, learned: str) -> str:
    """A refit keeps the model's zone, if it had one."""
    return zone_of(column) if learned in ("", NO_ZONE) else learned


def _levels(counts: Mapping[str, int], has_empty_cells: bool) -> tuple[str, ...]:
    """A word such as NA is a label if the column says missing in another way too, or if it is among codes."""
    words = [key for key in counts if key.lower() in NO_LABEL]
    among_codes = words == ["NA"] and are_short_codes(counts)
    missing = words if len(words) == 1 and not (has_empty_cells or among_codes) else []
    ranked = sorted((-count, key) for key, count in counts.items() if count > 1 and key not in missing)
    return tuple(key for _, key in ranked[:MOST_LEVELS])
