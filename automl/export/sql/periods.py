"""Reads a time column of periods such as 2024-01 and 2024Q1, or of digits, as the training table wrote them."""

import re
from typing import NamedTuple

from automl.export.sql.terms import Term, Writer

_WIDTHS = {"%Y": 4, "%G": 4, "%b": 3, "%q": 1, "%h": 1, "%E": 10} | dict.fromkeys(
    ("%m", "%d", "%V", "%N", "%H", "%M", "%S"), 2
)
_TOKEN = re.compile(r"%-?.|[^%]")
_HARMLESS = re.compile(r"[a-z0-9 ,./:_-]", re.ASCII | re.IGNORECASE)
_MONTH_NAMES = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTHS = {
    "%b": {name: number for number, name in enumerate(_MONTH_NAMES, 1)},
    "%q": {"1": 1, "2": 4, "3": 7, "4": 10},
    "%h": {"1": 1, "2": 7},
}
_DAY = 86_400


class Period(NamedTuple):
    iso: Term
    """The period's first moment as ISO 8601 text, or for a week 4 January of its year. NULL for other cells."""
    week: Term | None


def period_in(writer: Writer, text: Term, pattern: str) -> Period | None:
    """Return the period that a text in a `TimeFormat.pattern` names.

    Return None if the pattern is ISO 8601 already, has a part of varying width, or has a year of two digits.
    """
    parts, tests, start = {}, [], 1
    for token in _TOKEN.findall(pattern):
        width = _WIDTHS.get(token, 1)
        part = f"substr({{0}},{start},{width})"
        if token in _WIDTHS:
            parts[token] = part
            if token not in (*_MONTHS, "%E"):
                tests.append(f"ltrim({part},'0123456789')=''")
        elif _HARMLESS.fullmatch(token):
            tests.append(f"lower({part})='{token.lower()}'")
        else:
            return None
        start += width
    is_iso = pattern.startswith("%Y-%m-%d") and "%E" not in parts
    if is_iso or not parts.keys() & {"%Y", "%G"}:
        return None
    month = parts.get("%m", "'01'")
    for token in _MONTHS.keys() & parts.keys():
        cases = " ".join(f"WHEN '{name}' THEN '{number:02}'" for name, number in _MONTHS[token].items())
        month = f"CASE lower({parts[token]}) {cases} END"
    day = parts.get("%d", "'04'" if "%V" in parts else "'01'")
    clock = "||':'||".join(parts.get(token, "'00'") for token in ("%H", "%M", "%S"))
    fits = " AND ".join([f"length({{0}})={start - 1}", *tests])
    year = parts.get("%Y") or parts["%G"]
    iso = writer.term(f"CASE WHEN {fits} THEN {year}||'-'||{month}||'-'||{day}||' '||{clock} END", text)
    if "%V" not in parts:
        return Period(iso, None)
    digits = writer.term(f"CASE WHEN {fits} THEN {parts['%V']} END", text)
    return Period(iso, writer.term(writer.dialect.parsed_number, digits))


def in_week(writer: Writer, seconds: Term, week: Term) -> Term:
    """Return the Monday of an ISO week, given 4 January, which lies in week 1. Without a week, the time."""
    monday = f"({7 * _DAY}*(floor(({{0}}/{_DAY}+3)/7)+{{1}}-1)-{3 * _DAY})"
    return writer.term(f"CASE WHEN {{1}} IS NULL THEN {{0}} ELSE {monday} END", seconds, week)
