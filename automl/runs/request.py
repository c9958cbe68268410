"""The arguments of `automl fit`, written before anything slow so that even the earliest kill can be resumed."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from automl.saving import replacing, reporting_full_disk
from automl.settings import Settings

VERSION = 4
TABLE_VERSION = 4
"""The version of the table-reading rules for new runs. A resumed run keeps the version that it began with."""
FORMAT = "game-automl run"
REQUEST, JOURNAL, SPLITS = "request.json", "journal.sqlite", "splits.zip"


@dataclass(frozen=True)
class Request:
    """What `automl fit` was asked. A table is a path, and each role is a column's name."""

    table: str | None
    """It is None if the examples are made from the related tables. `target` is then an expression."""
    target: str
    validation: str | None
    weights: str | None
    groups: str | None
    ignore: list[str]
    task: str | None
    settings: Settings
    related: str | None = None
    entity: str | None = None
    """The related table whose rows the examples are about, if they are made from a question."""
    where: str | None = None


@contextmanager
def remembered(request: Request) -> Iterator[None]:
    """Save the arguments of `automl fit` in the run folder, so that the fit inside this context can be resumed.

    Nothing is saved if the table is a stream. An earlier request is replaced only once the new fit succeeds.
    """
    tables = [Path(each) for each in (request.table, request.validation, request.related) if each]
    if request.settings.run_dir is None or not all(each.is_file() or each.is_dir() for each in tables):
        yield
        return
    folder = Path(request.settings.run_dir)
    is_new = not any((folder / name).exists() for name in (REQUEST, JOURNAL))
    if is_new:
        _write(folder, request)
    try:
        yield
    except ValueError:
        if is_new and not (folder / SPLITS).exists():  # A mistake, found before the run began.
            for name in (REQUEST, JOURNAL):
                (folder / name).unlink(missing_ok=True)
        raise
    _write(folder, request)


def stored_request(folder: Path) -> tuple[int, Request | None]:
    """Return the version of a folder's request, and the request unless it is damaged or too new."""
    try:
        stored = json.loads((folder / REQUEST).read_text(encoding="utf-8"))
        version, parts = int(stored["version"]), stored["arguments"]
        if version > VERSION or stored["format"] != FORMAT:
            return version, None
        return version, Request(**parts["table"], task=parts["task"], settings=Settings(**parts["settings"]))
    except (ValueError, LookupError, TypeError):
        return 0, None


def _write(folder: Path, request: Request) -> None:
    """Write the request with absolute paths, so that the run can go on from any working folder."""

    def anchored(part: dict[str, Any], *names: str) -> dict[str, Any]:
        files = [name for name in names if part[name] not in (None, "default") and os.path.exists(part[name])]  # noqa: PTH110
        return part | {name: str(Path(part[name]).absolute()) for name in files}

    table = anchored(asdict(request), "table", "validation", "related")
    parts = {"task": table.pop("task"), "settings": anchored(table.pop("settings"), "template", "knowledge")}
    with reporting_full_disk(folder):
        folder.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(folder / REQUEST) as temporary:
        content = {"format": FORMAT, "version": VERSION, "arguments": parts | {"table": table}}
        temporary.write_text(json.dumps(content, indent=1), encoding="utf-8")
