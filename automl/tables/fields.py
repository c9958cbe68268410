"""How one of the user's columns becomes numbers."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables import text
from automl.tables.cells import (
    NO_LABEL,
    Cells,
    dates_in,
    days_since_1970,
    holds_numbers,
    key_of,
    numbers_in,
    seconds_in,
)
from automl.tables.reading import Kind
from automl.tables.spelling.dates import moments_in
from automl.tables.spelling.numbers import amount_in
from game.dataset import Column

MOST_LEVELS = 100_000
NOT_EXPORTED = ("date", "text")
"""The kinds that ONNX has no operators to read."""
_SHORT_CODE = re.compile("[A-Z]{2,5}")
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

    @property
    def columns(self) -> list[Column]:
        if self.parts:
            return [Column(f"{self.name} ({part})") for part in self.parts]
        return [Column(self.name, len(self.levels) + 1 if self.kind == "category" else 0)]

    def encode(self, column: pd.Series) -> list[np.ndarray]:
        if self.kind == "category":
            cells = Cells.of(column)
            return [cells.by_row(list(map(self._code, cells.keys)))]
        if self.kind == "text":
            cells = Cells.of(column)
            keys = ["" if key.lower() in NO_LABEL else key for key in cells.keys]
            return list(text.features_of(keys, self.parts)[cells.places].T)
        if self.kind == "date":
            dates = dates_in(column)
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
    def _codes(self) -> dict[str, int]:
        """A level also answers in another letter case, and without the zeros that a spreadsheet drops."""
        codes = list(enumerate(self.levels))
        return {_loose(level): code for code, level in reversed(codes)} | {level: code for code, level in codes}

    def _code(self, key: str) -> float:
        if (code := self._codes.get(key, self._codes.get(_loose(key)))) is not None:
            return code
        return np.nan if key.lower() in NO_LABEL else len(self.levels)


def _loose(key: str) -> str:
    return (key.lstrip("0") or "0") if key.isdigit() else key.casefold()


def field_of(column: pd.Series, counts: Mapping[str, int] | None = None, kind: Kind | None = None) -> Field:
    """A column that comes with the counts of its keys only stands in for a longer one."""
    name = str(column.name)
    kind = kind or ("number" if holds_numbers(column) else _KINDS_OF_DTYPES.get(column.dtype.kind))
    if kind in (None, "category", "text"):
        cells = Cells.of(column)
        counts = counts or dict(zip(cells.keys, cells.counts.tolist(), strict=True))
        rows = sum(counts.values())
        kind = kind or (
            "category" if isinstance(column.dtype, pd.CategoricalDtype) else _kind_of(name, cells, rows)
        )
        if kind == "category":
            return Field(name, kind, _levels(counts, bool((cells.places < 0).any())))
        if kind == "text":
            return Field(name, kind, parts=text.common_terms(cells.present, rows))
    assert kind
    return Field(name, kind, parts=tuple(_DATE_PARTS) if kind == "date" else ())


_KINDS_OF_DTYPES: dict[str, Kind] = {"m": "duration", "M": "date"}


def _kind_of(name: str, cells: Cells, rows: int) -> Kind:
    if cells.are_numbers():
        return "number"
    if cells.are_dates():
        return "date"
    present = cells.present
    _warn_of_lookalikes(name, present)
    return "text" if text.is_free_text(present, rows) else "category"


def _levels(counts: Mapping[str, int], has_empty_cells: bool) -> tuple[str, ...]:
    """A word such as NA is a label if the column says missing in another way too, or if it is among codes."""
    words = [key for key in counts if key.lower() in NO_LABEL]
    among_codes = words == ["NA"] and all(map(_SHORT_CODE.fullmatch, counts))
    missing = words if len(words) == 1 and not (has_empty_cells or among_codes) else []
    ranked = sorted((-count, key) for key, count in counts.items() if count > 1 and key not in missing)
    return tuple(key for _, key in ranked[:MOST_LEVELS])


def _warn_of_lookalikes(name: str, keys: list[str]) -> None:
    if len(keys) < 20:
        return
    for kind, read in (("number", amount_in), ("date", moments_in)):
        if np.mean([bool(read(key)) for key in keys[:200]]) >= 0.95:
            odd = next((key for key in keys if not read(key)), None)
            if odd is None or not odd.isdigit():  # A leading zero marks a code.
                cause = f"has {odd[:60]!r}" if odd else "mixes units or spellings"
                warn(
                    f"The column {name!r} {cause}, so it is read as categories, not as {kind}s; "
                    f"correct that, or confirm it with --type {f'{name}=category'!r}."
                )
            return
