"""What differs between the engines in a query over related tables, beyond what `Dialect` has."""

import re
from dataclasses import dataclass

from automl.export.sql.dialects import Dialect


@dataclass(frozen=True)
class Idioms:
    """Templates in which `{0}` is the first operand. None stands for what the engine cannot do."""

    materialized: str
    """The keyword that keeps a common table expression from being copied into each of its uses."""
    same: str
    """The comparison under which NULL equals NULL."""
    finite: str
    seconds: str
    """A date, a timestamp or ISO text without a time zone, as seconds since 1970."""
    instant: str
    """ISO text with a time zone, as seconds since 1970 in UTC."""
    local_seconds: str | None
    """The instant `{0}` as the local time of the zone that is named `{1}`."""
    date_part: str
    """The part `{1}`, one of the values of `parts`, of a whole number of seconds since 1970."""
    parts: dict[str, str]
    first_in_order: str | None
    """The aggregate that gives the first `{0}` in the order `{1}`, among the rows that meet `{2}`."""
    has_statistics: bool = True


_NOT_FINITE = "NULLIF(NULLIF(NULLIF({0}, 'NaN'::float8), 'Infinity'::float8), '-Infinity'::float8)"
_PARTS = {"year": "year", "month": "month", "day": "day", "weekday": "dow", "hour": "hour", "minute": "minute"}
_SQLITE_SECONDS = (
    "CASE WHEN {0} LIKE '____-__-__%' THEN"
    " strftime('%s', substr({0}, 1, 19) || ltrim(substr({0}, 20), '.0123456789'))"
    " + CASE WHEN substr({0}, 20, 1) = '.' THEN CAST(substr({0}, 20) AS REAL) ELSE 0.0 END END"
)
_IDIOMS = {
    "duckdb": Idioms(
        materialized="",
        same="IS NOT DISTINCT FROM",
        finite=_NOT_FINITE,
        seconds="epoch(TRY_CAST({0} AS TIMESTAMP))",
        instant="epoch(CAST({0} AS TIMESTAMPTZ))",
        local_seconds="epoch(timezone({1}, to_timestamp({0})))",
        date_part="CAST(extract({1} FROM make_timestamp(CAST({0} AS BIGINT) * 1000000)) AS float8)",
        parts=_PARTS,
        first_in_order="first({0} ORDER BY {1}) FILTER (WHERE {2})",
    ),
    "postgres": Idioms(
        materialized="MATERIALIZED ",
        same="IS NOT DISTINCT FROM",
        finite=_NOT_FINITE,
        seconds="CASE WHEN {0}::text ~ '[0-9]' THEN extract(epoch FROM {0}::text::timestamp)::float8 END",
        instant="extract(epoch FROM {0}::timestamptz)::float8",
        local_seconds="extract(epoch FROM timezone({1}, to_timestamp({0})))::float8",
        date_part="CAST(extract({1} FROM to_timestamp({0}) AT TIME ZONE 'UTC') AS float8)",
        parts=_PARTS,
        first_in_order="(array_agg({0} ORDER BY {1}) FILTER (WHERE {2}))[1]",
    ),
    "sqlite": Idioms(
        materialized="MATERIALIZED ",
        same="IS",
        finite="NULLIF(NULLIF({0}, 9e999), -9e999)",
        seconds=_SQLITE_SECONDS,
        instant=_SQLITE_SECONDS,
        local_seconds=None,
        date_part="CAST(strftime('{1}', {0}, 'unixepoch') AS REAL)",
        parts={"year": "%Y", "month": "%m", "day": "%d", "weekday": "%w", "hour": "%H", "minute": "%M"},
        first_in_order=None,
        has_statistics=False,
    ),
}


def idioms_of(dialect: Dialect) -> Idioms:
    return _IDIOMS[dialect.name]


def filled(template: str, *operands: str) -> str:
    """Return the template with its placeholders replaced. Braces in the operands stay as they are."""
    return re.sub(r"\{(\d+)\}", lambda found: operands[int(found[1])], template)
