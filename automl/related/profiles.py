"""What a sample of a table's rows shows: each column's kind and format, and its values for inference."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.related.catalog import Catalog
from automl.related.formats import (
    COMPACT_DATES,
    NUMERIC_TIMES,
    PLAIN_DAYS,
    SHEET_DAYS,
    UNIX_UNITS,
    Format,
    naming_table,
    plain_batches,
)
from automl.related.keys import keys_in
from automl.related.naming import Names, suggests_a_period, suggests_a_time, words_in
from automl.related.sources import Rows
from automl.tables.cells import Cells, holds_numbers, numbers_in
from automl.tables.kinds import kind_of_cells, kind_of_dtype
from automl.tables.reading import Expected
from automl.tables.spelling.styles import Spelling
from game.errors import InputError
from game.related.schema import Kind
from game.related.tables import Categories

SAMPLE_ROWS = 100_000
_PLAUSIBLE_TIMES = {
    SHEET_DAYS: (29_000, 55_000),
    COMPACT_DATES: (18000101, 99991231),
    **{unit: (3e8 * ticks, 4.2e9 * ticks) for unit, ticks in UNIX_UNITS.items()},
}
"""The range in which each way of writing times gives likely dates, from about 1980 on. No two overlap."""


@dataclass
class Profile:
    """A sample of one table, with what its columns hold."""

    name: str
    rows: int
    """The number of rows in the whole table."""
    sample: pd.DataFrame
    is_whole: bool
    written: Rows
    """The sampled rows as they are written."""
    kinds: dict[str, Kind] = field(default_factory=dict)
    formats: dict[str, Format] = field(default_factory=dict)

    @cached_property
    def possible_keys(self) -> dict[str, Categories]:
        """The sampled values of the columns that could be keys or links: those of integers or of labels."""
        found = {}
        for column, kind in self.kinds.items():
            cells = self.sample[column]
            if kind == "date" or cells.dtype.kind in "bMm":
                continue
            if kind == "number":
                numbers = numbers_in(cells)
                if (numbers[np.isfinite(numbers)] % 1 != 0).any():
                    continue
            try:
                found[column] = keys_in(cells)
            except InputError:  # Long floats. That matters only if the column turns out to be a key.
                continue
        return found

    def keys(self, column: str) -> Categories:
        """Return the sampled values of a column that is known to be a key or a link."""
        if column in self.possible_keys:
            return self.possible_keys[column]
        with naming_table(self.name):
            return keys_in(self.sample[column])

    def distinct_share(self, column: str) -> float:
        """Return the number of distinct values over the number of filled cells, which is 1 for a key."""
        keys = self.keys(column)
        filled = int((keys.codes >= 0).sum())
        return len(keys.levels) / filled if filled else 1.0

    def is_unique(self, column: str) -> bool:
        """Return whether every sampled row has a value of its own in the column."""
        return column in self.possible_keys and 0 < len(self.keys(column).levels) == len(self.sample)

    @property
    def dates(self) -> list[str]:
        return [column for column, kind in self.kinds.items() if kind == "date"]


def profile_of(
    catalog: Catalog,
    table: str,
    columns: list[str],
    identifiers: Collection[str],
    times: Collection[str],
    names: Names,
) -> Profile:
    """Read a sample of a table's columns, of which the user has declared some `identifiers` and `times`."""
    types = catalog.column_types(table)
    known = {
        column: Expected("category")
        for column in columns
        if column in identifiers or (names.subject(column).is_identifier and not _may_be_a_time(column))
        if column not in times
    }
    reading = catalog.reading(table).knowing(known)
    with naming_table(table):
        rows, count = catalog.source(table).sample(SAMPLE_ROWS, columns, reading)
        [(sample, spelling)] = plain_batches(table, [rows], columns, reading)
        profile = Profile(table, count, sample, count <= SAMPLE_ROWS, rows)
        expected = reading.expected(columns)
        for column in columns:
            said = expected.get(column, Expected(None))
            kind, written = _kind_and_format(table, sample[column], said, spelling)
            if types.get(column) in NUMERIC_TIMES:
                kind, written = "date", replace(written, numeric_time=types[column])
            elif kind == "number" and not written.is_duration and column not in types:
                unit = _numeric_time(sample[column], column in times)
                if unit:
                    kind, written = "date", replace(written, numeric_time=unit)
            if kind:
                profile.kinds[column], profile.formats[column] = kind, written
    return profile


def _may_be_a_time(column: str) -> bool:
    return suggests_a_time(column) or suggests_a_period(column)


def _kind_and_format(
    table: str, column: pd.Series, said: Expected, spelling: Spelling
) -> tuple[Kind | None, Format]:
    """Return what a parsed column holds, or None if nothing can be learned from it, and how it was written."""
    name = str(column.name)
    kind = said.kind or kind_of_dtype(column)
    if kind is None and holds_numbers(column) and suggests_a_time(name):
        kind = "number"  # Nanoseconds since 1970 are as long as codes.
    if kind is None:
        cells = Cells.of(column)
        counts = dict(zip(cells.keys, cells.counts.tolist(), strict=True))
        is_categorical = isinstance(column.dtype, pd.CategoricalDtype)
        try:
            kind = "date" if cells.are_dates() else kind_of_cells(name, cells, counts, is_categorical)
        except InputError:
            warn(f"The column {table}.{name} holds lists or the like, and is left out.")
            return None, Format()
    written = Format(hint=said.format_hint, is_duration=kind == "duration")
    if kind == "number":
        written = replace(written, decimal="," if spelling.decimal == "," else "")
    if style := spelling.styles.get(name):
        written = replace(
            written,
            hint=style.format_hint or said.format_hint,
            decimal=spelling.decimal if kind == "number" else "",
            unit=style.unit,
            scale_letters=style.scale_letters,
            dash_is_zero=style.dash_is_zero,
            had_unparsable=style.tolerance in ("usual", "any"),
        )
    return "number" if kind == "duration" else kind, written


def _numeric_time(column: pd.Series, is_declared: bool) -> str:
    """Return how a column of numbers writes times, or an empty string if it is not sure to hold any."""
    if is_declared:
        return plausible_time_unit(column) or PLAIN_DAYS
    name = str(column.name)
    unit = plausible_time_unit(column) if suggests_a_time(name) else ""
    # A `date_id` of 20240131 is a date, but other ids may have any size.
    return unit if unit == COMPACT_DATES or "id" not in words_in(name) else ""


def plausible_time_unit(column: pd.Series) -> str:
    """Return the way of writing times under which a column's numbers are recent dates, or an empty string."""
    numbers = numbers_in(column)
    numbers = numbers[np.isfinite(numbers) & (numbers > 0)]
    if not len(numbers):
        return ""
    least, greatest = np.quantile(numbers, [0.01, 0.99], method="nearest")
    for unit, (first, last) in _PLAUSIBLE_TIMES.items():
        if first <= least and greatest <= last and (unit != COMPACT_DATES or _are_compact_dates(numbers)):
            return unit
    return ""


def _are_compact_dates(numbers: np.ndarray) -> bool:
    texts = np.unique(numbers).astype(np.int64).astype(str)
    return bool(pd.to_datetime(texts, format="%Y%m%d", errors="coerce").notna().mean() > 0.9)
