"""Reads a date, a timestamp or ISO 8601 text as seconds since 1970, in the local time that training had.

A cell is read through its text, which says whether it has a time zone. The rules are those of
`automl.tables.zones`. A named zone's changes of offset are written into the query, since SQLite knows no zones.
"""

import numpy as np
import pandas as pd

from automl.export.sql.cells import cell_of, failure, missing_or_failure, unless_found
from automl.export.sql.day_order import iso_from_order
from automl.export.sql.lookups import binary_search
from automl.export.sql.periods import in_week, period_in
from automl.export.sql.terms import Range, Term, Writer
from automl.tables.cells import offset_in
from automl.tables.fields import Field
from automl.tables.spelling.dates import ORDERS
from automl.tables.zones import NO_ZONE

_DAY = 86_400
_HOUR = 3600
_ZONE_YEARS = "1900", "2100"
"""The years between which a named zone's changes of offset are known to the query."""
_ALL_TIMES = Range(-1e14, 1e14, True, 1e-9)


def seconds_in(writer: Writer, field: Field, pattern: str = "") -> Term:
    """Return a cell's seconds. A time column may also be written in its `TimeFormat.pattern`."""
    dialect = writer.dialect
    text = writer.term(dialect.trimmed, writer.term(dialect.date_text, cell_of(writer, field.name)))
    iso = writer.term(
        "CASE WHEN {0} LIKE '____-__-__%' THEN {0} WHEN length({0})=8 AND ltrim({0},'0123456789')=''"
        " THEN substr({0},1,4)||'-'||substr({0},5,2)||'-'||substr({0},7,2) END",
        text,
    )
    if field.habit in ORDERS:
        iso = writer.first_present([iso_from_order(writer, text, field.habit), iso])
    period = period_in(writer, text, pattern)
    if period:
        iso = writer.first_present([period.iso, iso])
    zone = writer.term("ltrim(substr({0},11),'T 0123456789:.')", iso)
    clock = writer.term("rtrim(substr({0},1,length({0})-length({1})))", iso, zone)
    whole_clock = writer.term("CASE WHEN length({0})=13 THEN {0}||':00' ELSE {0} END", clock)
    offset = _offset(writer, zone)
    as_written = writer.term(
        "CASE WHEN {0}='' OR {1} IS NOT NULL THEN {2} END",
        zone,
        offset,
        writer.term(dialect.date_seconds, whole_clock),
    )
    if period and period.week:
        as_written = in_week(writer, as_written, period.week)
    word = unless_found(writer, as_written, writer.term("lower({0})", text))
    unread = missing_or_failure(writer, field, word, "dates such as 2024-01-31")
    local = _local(writer, field, as_written, offset, text)
    template = "CASE WHEN {0} IS NULL THEN {1} WHEN {2} IS NULL THEN {0} ELSE {3} END"
    return writer.term(template, as_written, unread, offset, local, range=_ALL_TIMES)


def _offset(writer: Writer, zone: Term) -> Term:
    """Return the seconds by which a zone such as `Z`, `+02` or `-07:00` is ahead of UTC, or NULL for none."""
    digits = writer.term("substr(replace({0},':','')||'0000',2,6)", zone)
    number = writer.term(writer.dialect.parsed_number, digits)
    # The digits are hhmmss, in which an hour counts 10,000 and a minute 100.
    seconds = writer.term("({0} - 40*floor({0}/100) - 2400*floor({0}/10000))", number)
    template = "CASE substr({0},1,1) WHEN 'Z' THEN {2} WHEN '+' THEN {1} WHEN '-' THEN -{1} END"
    return writer.term(template, zone, seconds, writer.number(0))


def _local(writer: Writer, field: Field, as_written: Term, offset: Term, text: Term) -> Term:
    """Return the local time of a cell that has a time zone."""
    instant = writer.term("({0} - {1})", as_written, offset)
    if field.zone in ("", "UTC"):
        return instant
    if field.zone == NO_ZONE:
        refusal = failure(writer, field, text, "local times without a zone, as in training")
        if "hour" in field.parts:
            return refusal
        template = f"CASE WHEN {{0}}={_DAY}*floor({{0}}/{_DAY}) THEN {{0}} ELSE {{1}} END"
        return writer.term(template, as_written, refusal, is_lazy=True)
    if field.zone[0] not in "+-":
        return writer.term("({0}+{1})", instant, _offset_in_zone(writer, instant, field.zone))
    known = [60 * int(offset_in(f"2000-01-01 00:00{each}")) for each in field.zone.split(",")]
    if len(known) == 1:
        foreign = writer.term("({0}+{1})", instant, writer.number(known[0]))
        usual = [known[0], *(other for other in (known[0] - _HOUR, known[0] + _HOUR) if other)]
    else:
        foreign = failure(writer, field, text, f"times with the offsets {field.zone}, as in training")
        usual = known
    if max(known) - min(known) > _HOUR:  # The training rows came from several zones.
        is_local = "1=1" if 0 in known else "{0}<>0"
    else:
        is_local = f"{{0}} IN ({','.join(map(str, usual))})"
    template = f"CASE WHEN {is_local} THEN {{1}} ELSE {{2}} END"
    return writer.term(template, offset, as_written, foreign, is_lazy=True)


def _offset_in_zone(writer: Writer, instant: Term, zone: str) -> Term:
    starts, offsets = _changes_of_offset(zone)
    parts = binary_search(instant, list(map(str, starts)), lambda place: [str(offsets[place])], 0, len(starts))
    return writer.joined(["(", *parts, ")"], 1 + len(starts).bit_length())


def _changes_of_offset(zone: str) -> tuple[list[int], list[int]]:
    """Return the instants from which a named zone has another offset from UTC, and those offsets."""

    def offsets_at(instants: np.ndarray) -> np.ndarray:
        there = pd.DatetimeIndex(instants.astype("datetime64[s]"), tz="UTC").tz_convert(zone).tz_localize(None)
        return there.to_numpy("datetime64[s]").astype(np.int64) - instants

    first, last = np.array(_ZONE_YEARS, dtype="datetime64[s]").astype(np.int64)
    weeks = np.arange(first, last, 7 * _DAY)
    changed = np.flatnonzero(np.diff(offsets_at(weeks)))
    before, after = weeks[changed], weeks[changed + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_unchanged = offsets_at(middle) == offsets_at(before)
        before, after = np.where(is_unchanged, middle, before), np.where(is_unchanged, after, middle)
    starts = np.append(first, after)
    return starts.tolist(), offsets_at(starts).tolist()
