"""How a column of a related table is written, and how its cells become numbers, dates or categories."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass
from datetime import timezone, tzinfo
from itertools import chain, pairwise
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
import pandas as pd
import pyarrow

from automl.notes import warn
from automl.related.sources import Rows
from automl.tables.cells import (
    ISO_DATE,
    Cells,
    dates_and_offsets,
    holds_numbers,
    misfit,
    numbers_in,
    offset_in,
    seconds_in,
)
from automl.tables.extra_rows import Totals, repeated_headers
from automl.tables.reading import Reading
from automl.tables.spelling.evidence import Learned, spelling_of
from automl.tables.spelling.scales import USUAL_LETTERS
from automl.tables.spelling.styles import Spelling
from game.errors import InputError
from game.related.schema import Kind, TableSchema
from game.related.tables import DAY

UNIX_UNITS = {"unix-s": 1.0, "unix-ms": 1e3, "unix-us": 1e6, "unix-ns": 1e9}
"""The ways to write a time as a count since 1970, each with its number of ticks in a second."""
COMPACT_DATES = "yyyymmdd"
SHEET_DAYS = "excel"
"""The serial numbers of a spreadsheet, which count days from the end of 1899."""
SHEET_DAY_OF_1970 = 25_569
PLAIN_DAYS = "days"
"""Times that are plain numbers without a calendar, such as the day of a study. One unit counts as a day."""
YEARS = "year"
"""Calendar years. A row sums up its year, and so counts as one of 31 December."""
NUMERIC_TIMES = (*UNIX_UNITS, COMPACT_DATES, SHEET_DAYS, YEARS, PLAIN_DAYS)
_OFFSET = re.compile(r"[-+]\d\d:\d\d")
_HOUR = pd.Timedelta(hours=1)


@dataclass(frozen=True)
class Format:
    """How one column was written at training, so that later tables are read in the same way.

    The attributes that `Field` also has are documented there.
    """

    hint: str = ""
    """The order of day and month, or how a percentage is read; see `Expected.format_hint`."""
    decimal: str = ""
    unit: str = ""
    scale_letters: str = USUAL_LETTERS
    dash_is_zero: bool = False
    had_unparsable: bool = False
    is_duration: bool = False
    """Whether a number is written as a duration or a time of day, which is read as seconds."""
    numeric_time: str = ""
    """For a date that is written as a number, one of `NUMERIC_TIMES`."""
    zone: str = ""
    """The database's time zone, to whose local time a time with a zone is converted."""
    midnight: float | None = None
    """For whole days that are written as midnights of another zone, the seconds by which ours is ahead."""

    @staticmethod
    def of(table: TableSchema, column: str) -> "Format":
        return Format(**table.formats.get(column, {}))

    def to_json(self) -> dict[str, Any]:
        """Return the attributes that differ from their defaults."""
        usual = asdict(Format())
        return {name: value for name, value in asdict(self).items() if value != usual[name]}

    def expected(self, kind: Kind) -> Learned:
        """Return what the readers of tables need to know about the column."""
        if self.numeric_time:
            kind = "number"
        return Learned(
            "duration" if self.is_duration else kind,
            self.hint,
            unit=self.unit,
            had_unparsable=self.had_unparsable,
            scale_letters=self.scale_letters,
            dash_is_zero=self.dash_is_zero,
        )


@contextmanager
def naming_table(table: str) -> Iterator[None]:
    """Add the table's name to any error about a column that is raised inside the block."""
    try:
        yield
    except InputError as error:
        message = str(error)
        if not message.startswith("The column "):
            raise
        raise InputError(f"In the table {table!r}, t{message[1:]}") from None


def plain_batches(
    table: str, batches: Iterable[Rows], columns: Collection[str], reading: Reading
) -> Iterator[tuple[pd.DataFrame, Spelling]]:
    """Yield each batch's columns with numbers and dates in standard notation, and how they were read.

    Repeated headers and rows of totals are left out.
    """
    totals = Totals()
    for rows, following in pairwise(chain(batches, [None])):
        assert rows is not None
        written = rows.frame.reset_index(drop=True)
        if rows.may_have_totals:
            written = written[~repeated_headers(written)]
        frame = _with_iso_dates_parsed(written, columns, reading)
        spelling = spelling_of([frame[list(columns)]], reading, rows.decimal)
        plain, unparsable = spelling.rewritten(frame)
        if rows.may_have_totals and len(plain):
            amounts = {name for name, style in spelling.styles.items() if style.kind == "number"}
            is_total = totals.among(written, plain, amounts, following is None)
            if is_total.any():
                warn(f"The table {table!r} has a row of totals or averages, which is left out.")
                dropped = plain.index[is_total]
                unparsable = {name: each.drop(dropped, errors="ignore") for name, each in unparsable.items()}
                plain = plain[~is_total]
        spelling.report(unparsable, len(plain))
        yield plain[list(columns)], spelling


def _with_iso_dates_parsed(frame: pd.DataFrame, columns: Collection[str], reading: Reading) -> pd.DataFrame:
    """Return the frame with its columns of ISO 8601 texts as datetimes.

    The general parser makes several Python calls for each distinct cell, which is too slow for a long log.
    """
    expected = reading.expected(columns)
    frame = frame.copy(deep=False)
    for name in columns:
        said = expected.get(name)
        first_row = frame[name].first_valid_index() if frame[name].dtype.kind == "O" else None
        if first_row is None or (said and said.kind != "date"):
            continue
        first = frame[name].loc[first_row]
        if not (isinstance(first, str) and ISO_DATE.fullmatch(first)):
            continue
        offset = offset_in(first)
        if offset != 0 and not np.isnan(offset) and not isinstance(said, Learned):
            continue  # The database's zone is still to be inferred from the offsets.
        with suppress(pyarrow.ArrowException):
            kind = pyarrow.timestamp("us", None if np.isnan(offset) else "UTC")
            texts = pyarrow.array(frame[name], pyarrow.large_string(), from_pandas=True)
            frame[name] = texts.cast(kind).to_pandas().set_axis(frame.index)
    return frame


def floats_in(column: pd.Series, kind: Kind, written: Format) -> np.ndarray:
    """Return a plain column of numbers as floats, or one of dates as seconds since 1970."""
    if kind == "date":
        return times_in(column, written)
    if column.dtype.kind == "M":
        raise misfit(column.name, str(column.max()), "numbers")
    numbers = seconds_in(column) if written.is_duration else numbers_in(column)
    return np.where(np.isinf(numbers), np.nan, numbers)


def times_in(column: pd.Series, written: Format) -> np.ndarray:
    """Return a plain column of times as seconds since 1970, in the local time of the database's zone."""
    seconds = _local_times_in(column, written)
    if written.midnight is None:
        return seconds
    return np.floor((seconds - written.midnight) / DAY + 0.5) * DAY


def _local_times_in(column: pd.Series, written: Format) -> np.ndarray:
    if written.numeric_time and column.dtype.kind != "M":
        is_numeric = holds_numbers(column) or Cells.of(column).are_numbers()
        if is_numeric and written.numeric_time == PLAIN_DAYS:
            return numbers_in(column) * DAY
        if is_numeric and written.numeric_time == YEARS:
            return _last_days_of(numbers_in(column))
        if is_numeric and written.numeric_time == SHEET_DAYS:
            return np.round((numbers_in(column) - SHEET_DAY_OF_1970) * DAY, 3)
        if is_numeric and written.numeric_time in UNIX_UNITS:
            seconds = numbers_in(column) / UNIX_UNITS[written.numeric_time]
            if written.zone in ("", "UTC"):
                return seconds
            column = pd.Series(pd.to_datetime(seconds, unit="s", utc=True))
    if written.numeric_time == PLAIN_DAYS and column.notna().any():
        raise misfit(column.name, str(column.dropna().iloc[0]), "numbers, as the database's times do,")
    if column.dtype.kind == "M" and not isinstance(column.dtype, pd.DatetimeTZDtype):
        return _seconds(column.to_numpy())
    instants, offsets = dates_and_offsets(column)
    as_written = _seconds(instants.tz_localize(None).to_numpy())
    has_zone = ~np.isnan(offsets)
    if not has_zone.any():
        return as_written
    if not written.zone:
        raise InputError(
            f"The column {column.name!r} has a time zone, but the database's times have none; give local times "
            "without a zone, or name the database's zone before fitting, as in zone='Europe/Paris'."
        )
    return np.where(has_zone, _local_seconds(instants, zone_named(written.zone)), as_written)


def _last_days_of(years: np.ndarray) -> np.ndarray:
    is_year = (years >= 1000) & (years <= 9999)
    following = (np.where(is_year, years, 1970).astype(np.int64) + 1 - 1970).astype("datetime64[Y]")
    return np.where(is_year, _seconds(following) - DAY, np.nan)


def _seconds(times: np.ndarray) -> np.ndarray:
    return (times.astype("datetime64[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s")


def _local_seconds(instants: pd.DatetimeIndex, zone: tzinfo) -> np.ndarray:
    """Return instants as local times that never run backwards.

    When the clocks go back, an hour comes twice. Its second pass is held at the hour's end, or an event from
    then would seem to precede a cut-off in the first pass.
    """
    local = _seconds(instants.tz_convert(zone).tz_localize(None).to_numpy())
    if isinstance(zone, timezone) or str(zone) == "UTC":
        return local
    an_hour_before = _seconds((instants - _HOUR).tz_convert(zone).tz_localize(None).to_numpy())
    hour = _HOUR.total_seconds()
    return np.where(local <= an_hour_before, (np.floor(local / hour) + 1) * hour, local)


def zone_named(name: str) -> tzinfo:
    """Return the time zone with a name such as Europe/Paris, or with a fixed offset such as +01:00."""
    try:
        if _OFFSET.fullmatch(name):
            return timezone(pd.Timedelta(minutes=offset_in(f"2000-01-01 00:00{name}")))
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"There is no time zone {name!r}; give one such as UTC or Europe/Paris.") from None


def clock_of(structure: Mapping[str, TableSchema]) -> Format:
    """Return the format in which the cut-offs for a database are read and written."""
    formats = [Format.of(table, table.time) for table in structure.values() if table.time]
    units = {each.numeric_time for each in formats} - {"", YEARS}  # A cut-off is a moment, and no year.
    zone = next((each.zone for each in formats if each.zone), "")
    return Format(numeric_time=units.pop() if len(units) == 1 else "", zone=zone)


def times_as_given(seconds: np.ndarray, clock: Format) -> pd.Series:
    """Return times as the user sees them: as plain numbers if the database's are, or else as local times."""
    if clock.numeric_time == PLAIN_DAYS:
        return pd.Series(seconds / DAY)
    return pd.Series(np.round(seconds * 1e6).astype(np.int64).astype("datetime64[us]"))
