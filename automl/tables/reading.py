"""The options for reading a table: the user's own, and the column kinds that a fitted model expects."""

import codecs
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import pandas as pd

from automl.tables.names import found_as
from game.errors import InputError, advice

Kind = Literal["number", "category", "date", "duration", "text"]
AS_WRITTEN = ("category", "text", "duration")
"""The column kinds whose cells a file reader leaves as text, even if they look like numbers."""
BATCH_CELLS = 2_000_000
FILE_OPTIONS = ("sep", "decimal", "encoding", "sheet", "header")
NA_IS_LABEL, NA_IS_MISSING = "na-label", "na-missing"
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Expected:
    """What is known about a column before it is read, from the user, a fitted model or the column's role."""

    kind: Kind | None
    """The kind of the column, or None for a target, which may turn out to be numbers or labels."""
    format_hint: str = ""
    """How to read the column's ambiguous cells, or an empty string if that is not known.

    For dates it is `dmy`, `mdy`, or a layout of digits such as `yyyymm`. For percentages, `fraction` reads 5%
    as 0.05, and `points` as 5. For categories, `na-label` or `na-missing` says what the word NA means.
    """
    insists: bool = False
    """Whether the user gave this column type explicitly, so that it overrides what the values suggest."""
    earlier_rules: bool = False
    """Whether the column belongs to a model of a release before 0.3, and is parsed by its older rules."""
    is_exposure: bool = False


TYPES = {
    "number": Expected("number", insists=True),
    "category": Expected("category", insists=True),
    "text": Expected("text", insists=True),
    "duration": Expected("duration", insists=True),
    "date": Expected("date"),
    "date-dmy": Expected("date", "dmy", insists=True),
    "date-mdy": Expected("date", "mdy", insists=True),
    NA_IS_LABEL: Expected("category", NA_IS_LABEL, insists=True),
    NA_IS_MISSING: Expected("category", NA_IS_MISSING, insists=True),
}


@dataclass(frozen=True)
class Reading:
    """The options for reading one table: its file format, and what is known about its columns beforehand."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    types: Mapping[str, Expected] = field(default_factory=dict)
    """The column types that the user has given."""
    known: Mapping[str, Expected] = field(default_factory=dict)
    """The column kinds that a fitted model has learned, or that a role such as weight or group implies."""
    usual_decimal: str = ""
    """The decimal mark of the model's training table, which is used if the new table does not show one."""
    known_only: bool = False
    """Whether only the columns in `known` will be used, so that other columns are not parsed or checked."""
    kept: tuple[str, ...] = ()
    """The names of the columns to copy to the output, which are read exactly as they are written."""
    only: tuple[str, ...] = ()
    """The names of the only columns that will be used, if not all will. Parquet's others are not read."""
    header: bool = True
    """Whether the first row of a text file or a sheet holds the names."""
    positions: tuple[str, ...] = ()
    """The names to give the columns of a table without a header, if it has exactly this many columns."""
    empty_rows: bool = False
    """Whether a row whose cells are all empty, in a text file or a sheet, is kept instead of being skipped."""
    raw_times: bool = False
    """Whether to read Parquet's durations and periods as their stored integers, as early releases did.

    Columns that `known` lists as dates or durations are exempt.
    """
    batch_cells: int = BATCH_CELLS
    """About how many cells to read in one batch.

    A batch of a file has at least 2,048 rows, unless it is the last, and a batch of a sparse matrix has at
    least one.
    """
    may_sample: bool = False
    """Whether a text file's first pass should keep a sample of rows in memory, for a later sampled read."""
    time_column: str | int | None = None
    """The name or position of a training table's time column, whose periods and digits are read as dates."""
    for_earlier_run: bool = False
    """Whether to read the table by older rules, to resume a run of table version 1 or 2 with the same data."""
    join: Callable[[pd.DataFrame, str], pd.DataFrame] | None = None
    """A function that computes a model's aggregates of related tables, if the user has given the database.

    It takes parsed rows and the name of their source, and returns the new columns.
    """

    @staticmethod
    def of(read_options: Mapping[str, Any] | None, column_types: Mapping[Any, str] | None) -> "Reading":
        """Check the user's `read_options` and `column_types`, and return them as a `Reading`."""
        options, types = read_options, column_types
        for name, given in (("read_options", options), ("column_types", types)):
            if not isinstance(given, Mapping | None):
                raise InputError(f"{name} cannot be {given!r}; give a dict.")
        if unknown := [name for name in options or {} if name not in FILE_OPTIONS]:
            raise InputError(f"There is no read option {unknown[0]!r}; {advice(unknown[0], FILE_OPTIONS)}")
        if unknown := [kind for kind in (types or {}).values() if str(kind) not in TYPES]:
            raise InputError(f"There is no column type {unknown[0]!r}; {advice(unknown[0], TYPES)}")
        said = {name: str(value) for name, value in (options or {}).items() if value is not None}
        sep, decimal, encoding, sheet = map(said.get, ("sep", "decimal", "encoding", "sheet"))
        # pandas says header=None and header=0 for the opposite of what they would mean here.
        header = (options or {}).get("header", True)
        if not isinstance(header, bool):
            raise InputError(f"header cannot be {header!r}; give True, or False if the first row is data.")
        if sep:
            sep = _SEPARATORS.get(sep, sep)
        if sep is not None and (len(sep) != 1 or sep in '"\r\n'):
            raise InputError(f"sep (--sep) cannot be {sep!r}; give one character, such as ';', or tab.")
        if decimal not in (None, ".", ","):
            raise InputError(f"decimal (--decimal) cannot be {decimal!r}; give '.' or ','.")
        try:
            codecs.decode(b"", encoding or "utf-8").strip("")
        except (LookupError, TypeError):
            raise InputError(f"There is no encoding {encoding!r}; give one such as cp1252 or utf-16.") from None
        kinds = {str(name): TYPES[kind] for name, kind in (types or {}).items()}
        return Reading(sep, decimal, encoding, sheet, kinds, header=header)

    @property
    def earlier_rules(self) -> bool:
        """Whether to parse as releases before 0.3 did, because a run or a model of theirs is being used.

        Those releases did not read censored values (<5), multipliers (3.4k), dashes for zero ($-) or headers of
        several rows.
        """
        return self.for_earlier_run or any(each.earlier_rules for each in self.known.values())

    def knowing(self, known: Mapping[str, Expected]) -> "Reading":
        return replace(self, known={**self.known, **known})

    def expected(self, names: Iterable[str]) -> dict[str, Expected]:
        """Return what is known beforehand about the columns in `names`, keyed by those names.

        A type that the user gave overrides what a model has learned.
        """
        names = list(names)
        expected = {}
        for said in (self.known, self.types):
            for name, own in found_as(said, names).items():
                expected[own] = said[name]
        return expected

    def as_written(self, names: Iterable[str]) -> set[str]:
        """Return those of `names` whose cells must stay text when a file is read, even if they look numeric."""
        names = list(names)
        texts = {name for name, each in self.expected(names).items() if each.kind in AS_WRITTEN}
        return texts | set(found_as(self.kept, names).values())
