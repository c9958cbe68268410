"""Reads the columns of raw tables as `automl.related` does: numbers as doubles, dates as seconds since 1970 in
local time, and keys and categories as tidied text.
"""

from collections import Counter
from collections.abc import Collection

from automl.export.sql.categories import in_usual_characters
from automl.export.sql.dialects import Dialect
from automl.export.sql.related.idioms import filled, idioms_of
from automl.export.sql.terms import Writer
from automl.related.formats import (
    COMPACT_DATES,
    PLAIN_DAYS,
    SHEET_DAY_OF_1970,
    SHEET_DAYS,
    UNIX_UNITS,
    YEARS,
    Format,
)
from automl.tables.cells import NO_LABEL, offset_in
from game.errors import InputError
from game.related.tables import DAY

_DIGITS = "'0123456789'"
_CAPITALS = "'ABCDEFGHIJKLMNOPQRSTUVWXYZ'"
_HOUR = 3600


def is_integer(key: str) -> str:
    """Return the condition that a key is a whole number without leading zeros."""
    digits = f"CASE WHEN {key} LIKE '-_%' THEN substr({key}, 2) ELSE {key} END"
    return f"(ltrim({digits}, {_DIGITS}) = '' AND {key} NOT LIKE '0_%' AND length({key}) <= 20)"


def integer_of(key: str) -> str:
    return f"CAST({key} AS DECIMAL(20, 0))"


class ColumnReader:
    """Writes the expression that reads a number or a date. `cell` is the column in SQL, `name` for messages."""

    def __init__(self, dialect: Dialect, cell: str, name: str) -> None:
        self._dialect = dialect
        self._idioms = idioms_of(dialect)
        self._cell = cell
        self._name = name
        self._text = f"trim({filled(dialect.text, cell)})"

    def failure(self, wanted: str) -> str:
        message = self._dialect.string(f"The column {self._name!r} should hold {wanted} but has ")
        return filled(self._dialect.failure, message, f"COALESCE({self._text}, 'NULL')")

    def _or_failure(self, readings: list[str], wanted: str) -> str:
        """Return the first reading that works. Where none does, a word is missing, and all else is an error."""
        unread = f"CASE WHEN {filled(self._dialect.has_digit, self._text)} THEN {self.failure(wanted)} END"
        return "COALESCE(" + ",\n      ".join([*readings, unread]) + ")"

    def _numbers(self) -> list[str]:
        dialect = self._dialect
        typed = filled(dialect.typed_number, self._cell)
        if dialect.typed_number == dialect.parsed_number:
            return [typed]
        return [typed, filled(dialect.parsed_number, f"lower({self._text})")]

    def number(self, written: Format) -> str:
        dialect = self._dialect
        readings = [
            *self._numbers(),
            f"CASE lower({self._text}) WHEN 'true' THEN 1.0 WHEN 'false' THEN 0.0 END",
        ]
        if written.dash_is_zero:
            readings.append(f"CASE {self._text} WHEN '-' THEN 0.0 END")
        if written.is_duration:
            readings.append(filled(dialect.interval_seconds, self._text))
        if written.decimal == ",":  # The model may read the text 1.234 as a thousand or more.
            is_doubtful = f"{filled(dialect.is_text, self._cell)} AND {self._text} LIKE '%.___'"
            readings.insert(0, f"CASE WHEN {is_doubtful} THEN {self.failure('a numeric type')} END")
        return filled(self._idioms.finite, self._or_failure(readings, "plain numbers"))

    def date(self, written: Format) -> str:
        seconds = self._local_time(written)
        if written.midnight is None:
            return seconds
        double = self._dialect.double
        return f"(floor(({seconds} + ({double(DAY / 2 - written.midnight)})) / {double(DAY)}) * {double(DAY)})"

    def _local_time(self, written: Format) -> str:
        if written.numeric_time == PLAIN_DAYS:
            return f"({self._or_failure(self._numbers(), 'numbers of days')} * {DAY:.0f})"
        readings = []
        if written.numeric_time in UNIX_UNITS:
            ticks = f"COALESCE({', '.join(self._numbers())}, NULL)"
            seconds = f"({ticks} / {self._dialect.double(UNIX_UNITS[written.numeric_time])})"
            readings.append(self._local(seconds, written.zone or "UTC"))
        if written.numeric_time == SHEET_DAYS:
            days = f"(COALESCE({', '.join(self._numbers())}, NULL) - {SHEET_DAY_OF_1970})"
            readings.append(f"(floor({days} * {1000 * DAY:.0f} + 0.5) / {self._dialect.double(1000.0)})")
        if written.numeric_time == YEARS:
            year = f"substr({self._text}, 1, 4)"
            is_year = (
                f"ltrim({year}, {_DIGITS}) = '' AND ({self._text} LIKE '____' OR {self._text} LIKE '____.0')"
            )
            last_day = filled(self._idioms.seconds, f"({year} || '-12-31')")
            readings.append(f"CASE WHEN {is_year} THEN {last_day} END")
        if written.numeric_time == COMPACT_DATES:
            text = self._text
            iso = f"(substr({text}, 1, 4) || '-' || substr({text}, 5, 2) || '-' || substr({text}, 7, 2))"
            is_compact = f"ltrim(substr({text}, 1, 8), {_DIGITS}) = '' AND length({text}) >= 8"
            readings.append(f"CASE WHEN {is_compact} THEN {filled(self._idioms.seconds, iso)} END")
        if written.zone:
            text = filled(self._dialect.date_text, self._cell)
            has_zone = f"ltrim(substr({text}, 11), 'T 0123456789:.') <> '' AND {text} LIKE '____-__-__%'"
            local = self._local(filled(self._idioms.instant, text), written.zone)
            readings.append(f"CASE WHEN {has_zone} THEN {local} END")
        readings.append(filled(self._idioms.seconds, self._cell))
        return self._or_failure(readings, "dates such as 2024-01-31")

    def _local(self, instant: str, zone: str) -> str:
        """Return an instant as a local time that never runs backwards, as `automl.related.formats` explains."""
        if zone == "UTC":
            return instant
        if zone[0] in "+-":
            return f"({instant} + {60 * int(offset_in(f'2000-01-01 00:00{zone}'))})"
        template = self._idioms.local_seconds
        if template is None:
            raise InputError(
                f"The related tables' times are in the zone {zone}, which {self._dialect.title} does not know; "
                "use the dialect duckdb or postgres, or fit on local times without a zone."
            )
        local, earlier = (
            filled(template, each, self._dialect.string(zone)) for each in (instant, f"{instant} - {_HOUR}")
        )
        return f"CASE WHEN {local} <= {earlier} THEN (floor({local} / {_HOUR}) + 1) * {_HOUR} ELSE {local} END"


def trimmed_text(dialect: Dialect, cell: str) -> str:
    return filled(dialect.trimmed, filled(dialect.text, cell))


def label(
    dialect: Dialect, text: str, table: str, column: str, compared_with: Collection[str], respells: bool
) -> str:
    """Return a key or a category from its `trimmed_text`: 7.0 is 7, and a word that means missing is NULL.

    `table` and `column` are the quoted names of its origin. `compared_with` has the texts that filters name.
    With `respells`, such a text is also found in another letter case, as in `automl.related.respelling`.
    """
    words = dialect.string(f"||{'|'.join(sorted(NO_LABEL - {'na'}))}|")

    def is_missing(own: str) -> str:
        return filled(dialect.position, words, f"'|' || lower({own}) || '|'") + " > 0"

    # Among codes such as DE and FR, NA is one more.
    is_code = f"length(word) BETWEEN 2 AND 5 AND ltrim(word, {_CAPITALS}) = ''"
    other = trimmed_text(dialect, f"other.{column}")
    has_words = (
        f"EXISTS (SELECT 1 FROM (SELECT {other} AS word FROM {table} AS other) AS words"
        f"\n        WHERE NOT ({is_code}) AND NOT {is_missing('word')})"
    )
    whole = f"substr({text}, 1, {filled(dialect.position, text, dialect.string('.'))} - 1)"
    writer = Writer(dialect)
    usual = in_usual_characters(writer, writer.term("{0}", text), compared_with).sql if compared_with else text
    respellings = _respellings(dialect, text, table, column, compared_with) if respells else ""
    return (
        f"CASE WHEN {is_missing(text)} THEN NULL"
        f"\n      WHEN lower({text}) = 'na' AND {has_words} THEN NULL"
        f"\n      WHEN lower({text}) IN ('true', 'false') THEN lower({text})"
        f"\n      WHEN {text} LIKE '_%.0%' AND ltrim({text}, '-0123456789') IN ('.0', '.00') THEN {whole}"
        f"{respellings}\n      ELSE {usual} END"
    )


def _respellings(dialect: Dialect, text: str, table: str, column: str, wanted: Collection[str]) -> str:
    """Return the branches of a CASE that turn Web into a filter's web, if the column has no other spelling."""
    word = trimmed_text(dialect, f"other.{column}")
    words = f"(SELECT {word} AS word FROM (SELECT DISTINCT {column} FROM {table}) AS other) AS words"
    alike = Counter(each.lower() for each in wanted)
    branches = []
    for each in sorted(wanted):
        if each.lower() != each.upper() and alike[each.lower()] == 1 and dialect.can_hold(each):
            own = dialect.string(each)
            spellings = f"(SELECT count(DISTINCT word) FROM {words} WHERE lower(word) = lower({own}))"
            branches.append(
                f"\n      WHEN {text} <> {own} AND lower({text}) = lower({own})"
                f"\n        AND {spellings} = 1 THEN {own}"
            )
    return "".join(branches)
