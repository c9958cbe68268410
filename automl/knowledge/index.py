"""Reading index.csv, the file that lists a folder's tables with their targets and tasks."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from automl.tables.files.reader import opened_table
from automl.tables.reading import Reading
from automl.tables.target_inference import TASKS
from game.errors import InputError, advice

_COLUMNS = (
    "name",
    "target",
    "task",
    "family",
    "role",
    "time_column",
    "group_column",
    "drop",
    "series",
    "horizon",
)
_ENDINGS = (".parquet", ".csv", "")


@dataclass(frozen=True)
class ListedTable:
    name: str
    path: Path
    target: str
    task: str | None
    family: str
    role: str
    time_column: str | None = None
    group_column: str | None = None
    dropped: tuple[str, ...] = ()
    series: tuple[str, ...] = ()
    horizon: str | float | None = None
    """How far ahead the table is forecast. With a time column, this makes it a panel of series."""

    @property
    def is_panel(self) -> bool:
        return bool(self.time_column and self.horizon)


def listed_tables(folder: Path) -> list[ListedTable]:
    """Return the tables that the folder's index.csv lists.

    Each row needs a `name` and a `target`. A row with no `role` gets the role "corpus", which marks a table to
    learn from.
    """
    path = folder / "index.csv"
    if not path.is_file():
        raise InputError(f"{path} does not exist; give a folder with an index.csv of name and target.")
    with opened_table(path, Reading(kept=_COLUMNS, known_only=True)) as index:
        rows = index.whole()[0].rename(columns=str.lower).to_dict("records")
    if not rows:
        raise InputError(f"{path} is empty below its header; list some tables.")
    tables: dict[str, ListedTable] = {}
    for number, row in enumerate(rows, 1):
        cells = {key: str(value).strip() for key, value in row.items() if not pd.isna(value)}
        if empty := [key for key in ("name", "target") if not cells.get(key)]:
            raise InputError(
                f"Row {number} of {path} has no {empty[0]!r}; give each table a name and a target."
            )
        name = cells["name"]
        task = cells.get("task") or None
        if task not in (None, *TASKS):
            raise InputError(f"{path} gives {name!r} the task {task!r}; {advice(task, TASKS)}")
        if name in tables:
            raise InputError(f"{path} lists {name!r} twice; keep one row.")
        files = [folder / f"{name}{ending}" for ending in _ENDINGS]
        file = next((each for each in files if each.exists()), files[0])
        tables[name] = ListedTable(
            name,
            file,
            cells["target"],
            task,
            family=cells.get("family") or name,
            role=cells.get("role") or "corpus",
            time_column=cells.get("time_column") or None,
            group_column=cells.get("group_column") or None,
            dropped=_names_in(cells.get("drop", "")),
            series=_names_in(cells.get("series", "")),
            horizon=_horizon_in(cells.get("horizon", "")),
        )
    return list(tables.values())


def _names_in(cell: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, cell.split(";"))))


def _horizon_in(cell: str) -> str | float | None:
    try:
        return float(cell)
    except ValueError:
        return cell or None
