"""The arguments and flags that several commands share."""

from collections.abc import Callable
from functools import wraps
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file.", readable=False)]
TableFile = Annotated[
    Path, Argument(metavar="DATA", help="A CSV, Parquet or xlsx file, a folder, or - for standard input.")
]
OptionalTableFile = Annotated[
    Path | None,
    Argument(metavar="DATA", help="A CSV, Parquet or xlsx file, a folder, or -; optional after fit --for."),
]
ModelOut = Annotated[Path, Option("--out", metavar="MODEL", help="The model file to write.")]
Out = Annotated[
    Path | None, Option(metavar="FILE", help="A CSV, TSV, xlsx or Parquet file; else standard output.")
]
Raw = Annotated[bool, Option("--raw", help="Put no ' before text that looks like a formula.")]
Weight = Annotated[str | None, Option(metavar="COL", help="The column of row weights.")]
Group = Annotated[str | None, Option(metavar="COL", help="Rows with one value here are never split.")]
Jobs = Annotated[int, Option("--jobs", metavar="N", help="Cores to use; -1 is all.")]
ChunksFlag = Annotated[
    str | None, Option(metavar="N", help="Fit a model per chunk of rows; auto picks the number.")
]
Memory = Annotated[
    str | None, Option("--memory", metavar="SIZE", help="The most memory for all processes, such as 4GB.")
]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
Quiet = Annotated[bool, Option("--quiet", help="Show no progress.")]
Details = Annotated[bool, Option("--details", help="Also print the leaderboard and the templates.")]
TargetFlag = Annotated[str, Option(metavar="COL", help="The column to predict.")]
TaskFlag = Annotated[
    str | None, Option(metavar="T", help="binary, multiclass, classification or regression; or inferred.")
]
Ignore = Annotated[list[str] | None, Option(metavar="COL", help="Leave this column out; repeatable.")]
KnowledgeFlag = Annotated[
    str | None, Option(metavar="FILE", help="A knowledge file, in place of the shipped one.")
]
IntervalLevelFlag = Annotated[
    float, Option(metavar="P", help="The level of predicted hyperparameters' intervals.")
]
Related = Annotated[
    Path | None,
    Option(metavar="PATH", help="Related tables: a folder, a DuckDB or SQLite file, or a YAML file of them."),
]
Entity = Annotated[
    str | None, Option("--for", metavar="TABLE", help="Make the examples from this related table's rows.")
]
Where = Annotated[
    str | None, Option(metavar="EXPR", help='With --for, only rows like "count(orders[90D]) > 0".')
]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Trust = Annotated[bool, Option("--trust", help="Open a model that holds a pickle, which can run any code.")]
Sep = Annotated[str | None, Option(metavar="CHAR", help="The separator of cells, or tab; else detected.")]
Decimal = Annotated[str | None, Option(metavar="MARK", help="The decimal mark, if the values leave it open.")]
Encoding = Annotated[str | None, Option(metavar="NAME", help="Such as cp1252 or utf-16; else UTF-8.")]
SheetFlag = Annotated[str | None, Option(metavar="NAME", help="The sheet, if a workbook has several.")]
NoHeader = Annotated[
    bool, Option("--no-header", help="The first row is data, and the columns are x0, x1 and so on.")
]
Types = Annotated[
    list[str] | None,
    Option(
        "--type",
        metavar="COL=KIND",
        help="number, category, text, duration, date, date-dmy or date-mdy; na-label or na-missing for a "
        "category with NA; repeatable.",
    ),
]
ReadSettings = dict[str, Any]
"""The settings `read_options` and `column_types`, as built from flags such as --sep and --type."""


def _read_settings(
    *,
    sep: Sep = None,
    decimal: Decimal = None,
    encoding: Encoding = None,
    sheet: SheetFlag = None,
    no_header: NoHeader = False,
    types: Types = None,
) -> ReadSettings:
    if odd := [each for each in types or [] if "=" not in each]:
        raise BadParameter(f"--type takes COL=KIND, such as zip=category, and not {odd[0]!r}")
    options: dict[str, Any] = {"sep": sep, "decimal": decimal, "encoding": encoding, "sheet": sheet}
    return {
        "read_options": options | ({"header": False} if no_header else {}),
        "column_types": dict(each.rsplit("=", 1) for each in types) if types else None,
    }


def reads_tables(command: Callable[..., None]) -> Callable[..., None]:
    """Decorate a command so that it accepts the shared flags for reading a table, such as --sep and --type.

    In the signature that Typer sees, the flags replace the command's keyword parameter `read`. The command
    receives their values in `read`, as one dict.
    """
    flags = signature(_read_settings).parameters
    own = signature(command).parameters

    @wraps(command)
    def run(**given: Any) -> None:
        read = _read_settings(**{name: given.pop(name) for name in flags})
        command(read=read, **given)

    parameters = [each for name in own for each in (flags.values() if name == "read" else [own[name]])]
    run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    return run


def chunk_setting(chunks: ChunksFlag) -> int | str | None:
    return int(chunks) if chunks and chunks.isdecimal() else chunks


def monotone_setting(flags: list[str] | None) -> dict[str, int] | None:
    signs = {"+": 1, "+1": 1, "1": 1, "-": -1, "-1": -1}
    directions = {}
    for flag in flags or []:
        name, _, sign = flag.rpartition("=")
        if not name or sign not in signs:
            raise BadParameter(f"--monotone takes COL=+ or COL=-, and not {flag!r}")
        directions[name] = signs[sign]
    return directions or None


def cost_setting(flags: list[str] | None) -> list[list[Any]] | None:
    """Parse --cost flags of the form TRUE:PREDICTED=COST into [true label, predicted label, cost] lists.

    The labels may contain colons themselves, provided that both contain the same number.
    """
    costs = []
    for each in flags or []:
        pair, _, cost = each.rpartition("=")
        parts = pair.split(":")
        message = f"--cost takes TRUE:PREDICTED=COST, such as bad:good=10, and not {each!r}"
        if len(parts) % 2:
            raise BadParameter(message)
        middle = len(parts) // 2
        try:
            costs.append([":".join(parts[:middle]), ":".join(parts[middle:]), float(cost)])
        except ValueError:
            raise BadParameter(message) from None
    return costs or None
