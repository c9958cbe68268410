"""The command `tables`, which shows how related tables are understood."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from automl.cli.flags import ReadSettings, reads_tables
from automl.cli.running import check_output


@reads_tables
def tables(
    related: Annotated[
        Path, Argument(metavar="PATH", help="A folder of tables, a DuckDB or SQLite file, or a YAML file.")
    ],
    out: Annotated[
        Path | None, Option(metavar="FILE.yaml", help="Save them, to correct and to give as --related.")
    ] = None,
    *,
    read: ReadSettings,
) -> None:
    """Show the keys, times and links of related tables."""
    from automl.related.database import Database

    if out:
        check_output(out, related)
    database = Database(related, **read, verbose=False)
    print(database)
    if out:
        database.save(out)
