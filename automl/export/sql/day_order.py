"""Reads dates such as 31/01/2024 or 1/31/24 10:30, in the order of day and month that training had."""

from automl.export.sql.terms import Term, Writer
from automl.tables.spelling.dates import FIRST_YEAR_OF_TWO_DIGITS


def iso_from_order(writer: Writer, text: Term, order: str) -> Term:
    """Return such a date as ISO 8601 text, and NULL for any other cell. `order` is `dmy` or `mdy`."""
    first, after_first = _leading_digits(writer, text)
    second, after_second = _leading_digits(writer, writer.term("substr({0},2)", after_first))
    year, after_year = _leading_digits(writer, writer.term("substr({0},2)", after_second))

    # Where dots are used, the day comes first.
    marks = "'/','-','.'" if order == "dmy" else "'/','-'"
    day, month = (first, second) if order == "dmy" else (second, first)
    date = writer.term(
        f"CASE WHEN substr({{0}},1,1) IN ({marks}) AND substr({{0}},1,1)=substr({{1}},1,1)"
        " THEN {2}||'-'||{3}||'-'||{4} END",
        after_first,
        after_second,
        _four_digits(writer, year),
        _two_digits(writer, month),
        _two_digits(writer, day),
    )
    # The hour of a time such as 9:30 needs a second digit too.
    clock = writer.term("CASE WHEN {0} LIKE ' _:%' THEN ' 0'||substr({0},2) ELSE {0} END", after_year)
    return writer.term("({0}||{1})", date, clock)


def _leading_digits(writer: Writer, text: Term) -> tuple[Term, Term]:
    """Return the digits with which a text starts, and the rest of it."""
    rest = writer.term("ltrim({0},'0123456789')", text)
    return writer.term("substr({0},1,length({0})-length({1}))", text, rest), rest


def _two_digits(writer: Writer, digits: Term) -> Term:
    return writer.term("CASE length({0}) WHEN 1 THEN '0'||{0} WHEN 2 THEN {0} END", digits)


def _four_digits(writer: Writer, year: Term) -> Term:
    century = f"CASE WHEN {{0}}<'{FIRST_YEAR_OF_TWO_DIGITS % 100}' THEN '20' ELSE '19' END"
    return writer.term(f"CASE length({{0}}) WHEN 4 THEN {{0}} WHEN 2 THEN {century}||{{0}} END", year)
