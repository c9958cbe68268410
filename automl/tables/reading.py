"""What is said about a table before it is read: by the user's flags, and by a model's schema."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from automl.tables.names import found_as
from game.errors import InputError, advice

Kind = Literal["number", "category", "date", "duration", "text"]
AS_WRITTEN = ("category", "text", "duration")
BATCH_CELLS = 2_000_000
FILE_OPTIONS = ("sep", "decimal", "encoding", "sheet", "header")
NA_IS_LABEL, NA_IS_MISSING = "na-label", "na-missing"
_SEPARATORS = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


@dataclass(frozen=True)
class Expected:
    kind: Kind | None
    """None stands for a target, which may be numbers or labels."""
    habit: str = ""
    """How to take what is ambiguous.

    A date is `dmy` or `mdy`, 5% is a `fraction` or `points`, and a category has `na-label` or `na-missing`.
    """
    insists: bool = False
    """The user has said so, and the values are not asked."""
    earlier_rules: bool = False
    """Whether a model of an earlier release has learned the column, which is then read as it was."""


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
    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    types: Mapping[str, Expected] = field(default_factory=dict)
    """The column types that the user has given."""
    known: Mapping[str, Expected] = field(default_factory=dict)
    """What a model has learned, or the role of a column implies."""
    usual_decimal: str = ""
    """The mark of the table that the model learned from."""
    known_only: bool = False
    """Other columns will not be used, so nothing about them is an error."""
    kept: tuple[str, ...] = ()
    """Columns that are to be copied as they are written."""
    header: bool = True
    """Whether the first row of a text file or a sheet holds the names."""
    positions: tuple[str, ...] = ()
    """The names that a table without a header takes, if it has as many columns."""
    empty_rows: bool = False
    """Whether a row of empty cells in a text file or a sheet is one of the table's rows."""
    raw_times: bool = False
    """Whether Parquet's durations and periods are the integers that store them, unless `known` as times."""
    batch_cells: int = BATCH_CELLS
    """About how many cells a batch has. It has at least 2,048 rows of a file, and one of a sparse matrix."""
    may_sample: bool = False
    """Whether a sample may be asked for, so that a text file keeps one from its first pass."""
    for_earlier_run: bool = False
    """Whether a run of table version 1 or 2 resumes, whose fold models need the table as it was read then."""

    @staticmethod
    def of(read_options: Mapping[str, Any] | None, column_types: Mapping[Any, str] | None) -> "Reading":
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
        if not isinstance(header := (options or {}).get("header", True), bool):
            raise InputError(f"header cannot be {header!r}; give True, or False if the first row is data.")
        sep = sep and _SEPARATORS.get(sep, sep)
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
        """Whether to read as releases before 0.3 did, for a run or a model of theirs.

        They knew no limits (<5), scales (3.4k), dashes for zero ($-) or headers of several rows.
        """
        return self.for_earlier_run or any(each.earlier_rules for each in self.known.values())

    def knowing(self, known: Mapping[str, Expected]) -> "Reading":
        return replace(self, known={**self.known, **known})

    def expected(self, names: Iterable[str]) -> dict[str, Expected]:
        """Return what is said of each column, under the table's own names."""
        names = list(names)
        said = [
            {own: each[name] for name, own in found_as(each, names).items()}
            for each in (self.known, self.types)
        ]
        return said[0] | said[1]

    def as_written(self, names: Iterable[str]) -> set[str]:
        names = list(names)
        texts = {name for name, each in self.expected(names).items() if each.kind in AS_WRITTEN}
        return texts | set(found_as(self.kept, names).values())
