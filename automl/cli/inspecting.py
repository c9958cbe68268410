"""The human-readable output of the command `automl inspect`."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich import box
from rich.columns import Columns
from rich.console import Console
from rich.table import Table

from automl.cli.summary import plain_console
from automl.printing import printable

_MOST_COLUMNS = 60


def show_inspection(found: dict[str, Any]) -> None:
    console = plain_console()
    readiness = found["readiness"]
    columns = found["columns"]
    console.width = min(console.width, 120)
    console.print(f"Task: {found['task']}; {found['rows']:,} rows, {len(columns):,} columns\n")
    names: tuple[str, ...] = ("name", "kind", "levels", "missing")
    _show_table(
        console, ("column", *names[1:]), ([each[name] for name in names] for each in columns[:_MOST_COLUMNS])
    )
    if len(columns) > _MOST_COLUMNS:
        console.print(f"and {len(columns) - _MOST_COLUMNS:,} more; --json lists all.")
    console.print("\nMeta-features")
    console.print(Columns([f"{name} {value:.4g}" for name, value in found["metafeatures"].items()], (0, 3)))
    verdict = (
        "an outlier, so a search starts from the portfolio alone" if readiness["outlier"] else "not an outlier"
    )
    console.print(f"\nReadiness: {readiness['score']:.2f}, where 1 is most familiar; {verdict}")
    console.print(f"Nearest known tables: {printable(', '.join(readiness['nearest']))}\n")
    console.print("Predicted hyperparameters")
    names = ("node", "parameter", "value", "low", "high")
    rows = []
    for each, rating in zip(found["hyperparameters"], readiness["predictors"], strict=True):
        remark = " outlier" if rating["outlier"] else ""
        rows.append([*(each[name] for name in names), f"{rating['score']:.2f}{remark}"])
    _show_table(console, (*names, "readiness"), rows)


def _show_table(console: Console, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    table = Table(*header, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(
            *(
                f"{cell:g}" if isinstance(cell, float) else printable("" if cell is None else str(cell))
                for cell in row
            )
        )
    console.print(table)
