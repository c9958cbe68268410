"""What differs between the SQL engines: one class for each, of templates in which `{0}` is the first operand.

SQLGlot quotes all names and texts. The rest of a query is put together as text, since SQLGlot needs about four
seconds for each megabyte, which is ten times as long.
"""

import math
import re
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from game.errors import InputError, advice

_SPELT_BY_CODE = re.compile(r"([\x00-\x1f\\])")
"""Matches control characters, which editors change, and the backslash, whose meaning depends on settings."""
_SURROGATE = re.compile("[\ud800-\udfff]")
_TABLE_PART = r'"(?:[^"]|"")+"|[^."]+'
_TABLE_NAME = re.compile(rf"(?:{_TABLE_PART})(?:\.(?:{_TABLE_PART})){{0,2}}")
_WHITESPACE = " \t\n\r"
_WEIGHT_DIGITS = 11
"""The significant digits of a weight that was learned in float32. That is four more than it has."""


class Dialect:
    """The SQL of one engine. This base class has what most of the engines share."""

    name: str
    title: str
    most_columns = 10**6
    """The most columns that one SELECT may have."""
    raises_on_overflow = False
    """Whether a product or a quotient that overflows or underflows is an error."""
    has_inner_product = False
    infinity = "'Infinity'::float8"
    null = "NULL::float8"

    without_nan = "NULLIF({0},'NaN'::float8)"
    least = "least({0},{1})"
    greatest = "greatest({0},{1})"
    single = "{0}::float4::float8"
    """Rounds to float32 a number that is within its range."""
    bit = "(1::int8<<{0}::int4)"
    character = "chr({0})"

    text: str
    """A cell of any type as text, which is compared by its bytes."""
    is_text: str
    is_boolean: str
    typed_number: str
    """A cell of any type as a double, or NULL if it neither is a number nor spells one."""
    parsed_number: str
    """The number that a text in lower case spells, or NULL."""
    interval_seconds: str
    """The seconds of an interval or a time of day that is given as text, or NULL."""
    date_text: str
    """A date or a timestamp as text in ISO 8601 format. A text stays as it is."""
    date_seconds: str
    """The seconds since 1970 of a text such as `2024-01-31 14:30:00.5`, or NULL."""
    failure: str
    """Stops the query with the message `{0}`, followed by the text `{1}` of the row."""
    has_digit: str
    is_beyond_ascii: str
    translated = "translate({0},{1},{2})"
    """The text `{0}`, with each character of `{1}` replaced by the one at its place in `{2}`, or by nothing."""
    position = "strpos({0},{1})"

    @cached_property
    def _generator(self) -> Any:
        from sqlglot import Dialect as Grammar

        return Grammar.get_or_raise(self.name).generator()

    def can_hold(self, text: str) -> bool:
        """Return whether the engine can store this text. None has half of a surrogate pair."""
        return not _SURROGATE.search(text)

    def identifier(self, name: str) -> str:
        from sqlglot import exp

        if not name or "\0" in name or not self.can_hold(name):
            raise InputError(f"{self.title} cannot have the name {name!r}; rename that column or table.")
        return self._generator.generate(exp.Identifier(this=name, quoted=True), copy=False)

    def table(self, name: str) -> str:
        """Return a table's quoted name. Dots separate a schema from a table, except within double quotes."""
        parts = [name]
        if _TABLE_NAME.fullmatch(name):
            written = re.findall(_TABLE_PART, name)
            parts = [part[1:-1].replace('""', '"') if part[0] == '"' else part for part in written]
        return ".".join(map(self.identifier, parts))

    def compared_name(self, name: str) -> bytes:
        """Return the form of a column's name under which the engine takes two names to be the same."""
        return name.encode(errors="replace").lower()

    def string(self, text: str) -> str:
        from sqlglot import exp

        pieces = [
            self.character.format(ord(piece))
            if place % 2
            else self._generator.generate(exp.Literal.string(piece), copy=False)
            for place, piece in enumerate(_SPELT_BY_CODE.split(text))
            if piece or not text
        ]
        return pieces[0] if len(pieces) == 1 else f"({'||'.join(pieces)})"

    @cached_property
    def trimmed(self) -> str:
        return f"trim({{0}},{self.string(_WHITESPACE)})"

    def digits(self, value: float) -> str:
        """Return digits that the engine reads as exactly this finite number."""
        return repr(value).removesuffix(".0")

    def double(self, value: float) -> str:
        """Return a literal of the type double for this number, with NULL for NaN."""
        if math.isnan(value):
            return self.null
        if math.isinf(value):
            return self.infinity if value > 0 else f"(-{self.infinity})"
        return self._typed(self.digits(value))

    def _typed(self, digits: str) -> str:
        # Without an exponent, DuckDB would read a DECIMAL, and SQLite perhaps an integer.
        return digits if "e" in digits else f"{digits}e0"

    def threshold(self, value: float) -> str:
        """Return a short literal for a number that a double is compared with."""
        return self.double(value)

    def weight(self, value: float, is_single: bool) -> str:
        """Return a short literal for a number that a double is multiplied by."""
        return self.double(value)

    def element(self, values: Sequence[float]) -> str:
        """Return the template for the entry of `values` at the place `{0}`, which is counted from 0."""
        raise NotImplementedError

    def place_among(self, keys: Sequence[Any]) -> list[str]:
        """Return SQL for a value's place among `keys`, from 1 or else NULL, in pieces that the value joins."""
        raise NotImplementedError

    def literal(self, key: float | str) -> str:
        return self.string(key) if isinstance(key, str) else self.double(key)

    def _listed(self, values: Sequence[Any]) -> str:
        """Return numbers as the inside of an array's text, which is far quicker to plan than many literals."""
        return ",".join("NULL" if math.isnan(value) else self.digits(value) for value in values)


class DuckDB(Dialect):
    name = "duckdb"
    title = "DuckDB"
    has_inner_product = True
    text = "CAST({0} AS VARCHAR)"
    is_text = "(typeof({0})='VARCHAR')"
    is_boolean = "(typeof({0})='BOOLEAN')"
    typed_number = parsed_number = "TRY_CAST({0} AS DOUBLE)"
    interval_seconds = "epoch(TRY_CAST({0} AS INTERVAL))"
    date_text = text
    date_seconds = "epoch(TRY_CAST({0} AS TIMESTAMP))"
    failure = "error({0}||{1})"
    has_digit = "regexp_matches({0},'[0-9]')"
    is_beyond_ascii = "(strlen({0})>length({0}))"

    def element(self, values: Sequence[float]) -> str:
        return f"('[{self._listed(values)}]'::DOUBLE[])[{{0}}::int4+1]"

    def place_among(self, keys: Sequence[Any]) -> list[str]:
        if isinstance(keys[0], str):
            return [f"list_position([{','.join(map(self.literal, keys))}],", ")"]
        return [f"list_position('[{self._listed(keys)}]'::DOUBLE[],", ")"]

    def weights(self, column: np.ndarray) -> str:
        """Return one column of a matrix as a list, for `list_inner_product`."""
        if column.dtype == np.float32:
            return f"'[{','.join(map(str, column))}]'::FLOAT[]::DOUBLE[]"
        return f"'[{self._listed(column.tolist())}]'::DOUBLE[]"


class Postgres(Dialect):
    """PostgreSQL checks types before it reads a row, so a cell of unknown type has to go through its text."""

    name = "postgres"
    title = "PostgreSQL"
    most_columns = 1600
    raises_on_overflow = True
    text = '({0}::text COLLATE "C")'
    is_text = "(pg_typeof({0})::text IN ('text','character varying'))"
    is_boolean = "(pg_typeof({0})='boolean'::regtype)"
    typed_number = (
        "CASE WHEN pg_typeof({0})='real'::regtype THEN {0}::text::float4::float8"
        " WHEN pg_typeof({0})=ANY('{float8,int2,int4,int8,numeric}'::regtype[]) THEN {0}::text::float8 END"
    )
    parsed_number = (
        "CASE WHEN {0}~'^[-+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[-+]?[0-9]{1,3})?$' THEN"
        " CASE WHEN abs({0}::numeric)<1e-323 THEN 0 WHEN abs({0}::numeric)<1e308 THEN {0}::float8"
        " ELSE sign({0}::numeric)*'Infinity'::float8 END END"
    )
    interval_seconds = "CASE WHEN {0}~'[0-9]' THEN extract(epoch FROM upper({0})::interval)::float8 END"
    date_text = "((to_json({0})#>>'{}') COLLATE \"C\")"  # A cast would follow the session's DateStyle.
    date_seconds = "extract(epoch FROM {0}::timestamp)::float8"
    failure = "CAST({0}||{1} AS float8)"
    has_digit = "({0}~'[0-9]')"
    is_beyond_ascii = "(octet_length({0})>length({0}))"
    _LONGEST_NAME = 63

    def can_hold(self, text: str) -> bool:
        return "\0" not in text and super().can_hold(text)

    def compared_name(self, name: str) -> bytes:
        return name.encode(errors="replace")[: self._LONGEST_NAME].decode(errors="ignore").encode()

    @cached_property
    def trimmed(self) -> str:
        return f"btrim({{0}},{self.string(_WHITESPACE)})"

    def _typed(self, digits: str) -> str:
        # Any literal is of the type numeric, which is slow and does not round as a double does.
        return f"({digits})::float8" if digits[0] == "-" else f"{digits}::float8"

    def threshold(self, value: float) -> str:
        return self.digits(value) if math.isfinite(value) else self.double(value)

    def weight(self, value: float, is_single: bool) -> str:
        return f"{value:.{_WEIGHT_DIGITS}g}" if is_single else self.digits(value)

    def element(self, values: Sequence[float]) -> str:
        # The space keeps an array of one number from looking like a placeholder.
        return f"('{{ {self._listed(values)}}}'::float8[])[{{0}}::int4+1]"

    def place_among(self, keys: Sequence[Any]) -> list[str]:
        if isinstance(keys[0], str):
            return [f"array_position(ARRAY[{','.join(map(self.literal, keys))}],", ")"]
        return [f"array_position('{{{self._listed(keys)}}}'::float8[],", ")"]


class SQLite(Dialect):
    name = "sqlite"
    title = "SQLite"
    most_columns = 1990
    infinity = "9e999"
    null = "NULL"
    without_nan = "{0}"  # SQLite turns NaN into NULL by itself.
    least = "min({0},{1})"
    greatest = "max({0},{1})"
    single = "({0}*536870913e0-({0}*536870913e0-{0}))"
    """SQLite has no float32. Veltkamp's splitting with 2**29 + 1 rounds a double to 24 bits, ties to even."""
    bit = "(1<<{0})"
    character = "char({0})"
    # A cast keeps only 15 digits of a real number.
    text = "(CASE typeof({0}) WHEN 'real' THEN quote({0}) ELSE CAST({0} AS TEXT) END COLLATE BINARY)"
    is_text = "(typeof({0})='text')"
    is_boolean = "FALSE"
    typed_number = "CASE WHEN typeof({0}) IN ('integer','real') THEN CAST({0} AS REAL) END"
    # A cast reads `12abc` as 12, but a comparison converts a text only if all of it is a number.
    parsed_number = "CASE WHEN CAST({0} AS NUMERIC)={0} THEN CAST({0} AS REAL) END"
    interval_seconds = (
        "CASE WHEN {0} GLOB '[0-9]*:[0-5][0-9]' OR {0} GLOB '[0-9]*:[0-5][0-9]:[0-5][0-9].[0-9]*' THEN"
        " CASE WHEN {0} NOT GLOB '*[^0-9:.]*' THEN 3600e0*CAST({0} AS INTEGER)"
        "+60*substr({0},instr({0},':')+1,2)+CAST(substr({0},instr({0},':')+4) AS REAL) END END"
    )
    date_text = "CAST({0} AS TEXT)"
    date_seconds = "(strftime('%s',substr({0},1,19))+CAST(substr({0},20) AS REAL))"
    failure = "json_extract('[]',{0}||{1})"  # The error about a bad path quotes that path.
    has_digit = "({0} GLOB '*[0-9]*')"
    is_beyond_ascii = "(length(CAST({0} AS BLOB))>length({0}))"
    translated = (
        "CASE WHEN {0} IS NOT NULL THEN (WITH RECURSIVE walk(rest,done,place) AS (SELECT ' '||{0},'',-1"
        " UNION ALL SELECT substr(rest,2),done||CASE WHEN place>0 THEN substr({2},place,1)"
        " WHEN place=0 THEN substr(rest,1,1) ELSE '' END,instr({1},substr(rest,2,1)) FROM walk WHERE rest<>'')"
        " SELECT done FROM walk WHERE rest='') END"
    )
    position = "instr({0},{1})"

    def digits(self, value: float) -> str:
        # SQLite may misread the last bit of the shortest form, if that lies near the middle of two doubles.
        shortest = super().digits(value)
        return shortest if Decimal(shortest) == Decimal(value) else f"{value:.18g}"

    def threshold(self, value: float) -> str:
        return super().digits(value) if math.isfinite(value) else self.double(value)

    def weight(self, value: float, is_single: bool) -> str:
        return f"{value:.{_WEIGHT_DIGITS}g}" if is_single else repr(value)

    def element(self, values: Sequence[float]) -> str:
        """SQLite has no arrays, so the entries are fields of one width in a blob."""
        fields = [self.digits(value) if math.isfinite(value) else self.double(value) for value in values]
        width = max(map(len, fields))
        table = "".join(field.strip("()").ljust(width) for field in fields)
        entry = f"CAST(substr(CAST('{table}' AS BLOB),{width}*{{0}}+1,{width}) AS TEXT)"
        return f"CAST(NULLIF({entry},'{self.null.ljust(width)}') AS REAL)"

    def place_among(self, keys: Sequence[Any]) -> list[str]:
        """Texts and whole numbers are sought in a text of fields, which is half as long as a CASE for them."""
        if all(isinstance(key, float) and key.is_integer() and abs(key) < 2**53 for key in keys):
            fields = [str(int(key)) for key in keys]
            value = ["CASE WHEN ", "=CAST(", " AS INTEGER) THEN CAST(", " AS INTEGER) END"]
        elif all(isinstance(key, str) and key.isprintable() and "~" not in key for key in keys):
            fields = list(map(str, keys))
            value = ["NULLIF(replace(", ",'~',char(1)),'')"]
        else:
            cases = "".join(f" WHEN {self.literal(key)} THEN {place}" for place, key in enumerate(keys, 1))
            return ["CASE ", f"{cases} END"]
        width = 1 + max(map(len, fields))
        table = self.string("".join(f"~{field}".ljust(width, "~") for field in fields) + "~")
        first, *middle, last = value
        return [f"(NULLIF(instr({table},'~'||{first}", *middle, f"{last}||'~'),0)+{width - 1})/{width}"]


DIALECTS: dict[str, type[Dialect]] = {each.name: each for each in (DuckDB, Postgres, SQLite)}


def dialect_named(name: object) -> Dialect:
    known = "postgres" if name == "postgresql" else name
    if not isinstance(known, str) or known not in DIALECTS:
        raise InputError(f"There is no dialect {name!r}; {advice(name, DIALECTS)}")
    return DIALECTS[known]()
