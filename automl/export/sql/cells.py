"""Reads a cell of the user's table as a number or a duration, whatever the type of its column.

A text that the query cannot read stops it with an error. It is never taken for a missing value.
"""

import math

from automl.export.sql.arithmetic import without_nan
from automl.export.sql.lookups import is_among, looked_up
from automl.export.sql.steps import ROW
from automl.export.sql.terms import Term, Writer
from automl.tables.cells import MISSING
from automl.tables.fields import Field

_TRUTHS = {"true": 1.0, "false": 0.0}
_INFINITIES = {"inf": math.inf, "infinity": math.inf, "-inf": -math.inf, "-infinity": -math.inf}
_DASHES = {"-", "--", "\u2013", "\u2014"}


def cell_of(writer: Writer, name: str) -> Term:
    return writer.term("{0}", writer.computed.get(name) or f"{ROW}.{writer.dialect.identifier(name)}")


def unless_found(writer: Writer, found: Term, text: Term) -> Term:
    """Return the text, or NULL where `found` has a value, which spares those rows all further work on it."""
    return writer.term("CASE WHEN {0} IS NULL THEN {1} END", found, text)


def number_spelt(writer: Writer, word: Term) -> Term:
    """Return the number that a text in lower case spells, with 1 for `true` and 0 for `false`, or NULL."""
    return writer.first_present(
        [looked_up(writer, word, _TRUTHS), writer.term(writer.dialect.parsed_number, word)]
    )


def missing_or_failure(writer: Writer, field: Field, word: Term, wanted: str) -> Term:
    """Return NULL for a text in lower case that means a missing value, and stop the query at any other."""
    dialect = writer.dialect
    is_missing = is_among(writer, word, list(MISSING - _DASHES if field.dash_is_zero else MISSING))
    if field.strays:  # Training had words among its values, which count as missing.
        is_missing = writer.term("({0} OR NOT {1})", is_missing, writer.term(dialect.has_digit, word))
    refusal = failure(writer, field, word, wanted)
    return writer.term("CASE WHEN NOT {0} THEN {1} END", is_missing, refusal, is_lazy=True)


def failure(writer: Writer, field: Field, text: Term, wanted: str) -> Term:
    """Return a term that stops the query where it is reached, with a message about the cell `text`."""
    message = writer.dialect.string(f"The column {field.name!r} should hold {wanted} but has ")
    return writer.term(writer.dialect.failure, message, text, is_lazy=True)


def number_in(writer: Writer, field: Field, has_decimal_comma: bool) -> Term:
    """Return the cell of a number column as a double, or that of a duration as its seconds."""
    dialect, cell = writer.dialect, cell_of(writer, field.name)
    typed = writer.term(dialect.typed_number, cell)
    text = writer.term(dialect.text, cell)
    word = unless_found(writer, typed, writer.term("lower({0})", writer.term(dialect.trimmed, text)))
    readings = [typed, number_spelt(writer, word), looked_up(writer, word, _INFINITIES)]
    if field.kind == "duration":
        readings.append(writer.term(dialect.interval_seconds, word))
    wanted = "intervals, times or seconds" if field.kind == "duration" else "plain numbers"
    number = writer.first_present([*readings, missing_or_failure(writer, field, word, wanted)])
    if has_decimal_comma and field.kind == "number":  # The model may read the text 1.234 as a thousand or more.
        is_doubtful = writer.term("({0} AND {1} LIKE '%.___')", writer.term(dialect.is_text, cell), text)
        refusal = failure(writer, field, text, "a numeric type")
        number = writer.term("CASE WHEN {0} THEN {1} ELSE {2} END", is_doubtful, refusal, number)
    return without_nan(writer, number)
