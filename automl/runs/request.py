"""The arguments of `automl fit`, written before anything slow so that even the earliest kill can be resumed."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from automl.saving import replacing

VERSION = 2
FORMAT = "game-automl run"
REQUEST, JOURNAL, SPLITS = "request.json", "journal.sqlite", "splits.zip"


@contextmanager
def remembered(folder: Path | None, arguments: dict[str, Any]) -> Iterator[None]:
    """An earlier request is replaced only by one that succeeds. A table from a stream is copied instead."""
    tables = [Path(each) for each in (arguments["table"]["table"], arguments["table"]["validation"]) if each]
    if folder is None or not all(each.is_file() or each.is_dir() for each in tables):
        yield
        return
    if is_new := not any((folder / name).exists() for name in (REQUEST, JOURNAL)):
        _write(folder, arguments)
    try:
        yield
    except ValueError:
        if is_new and not (folder / SPLITS).exists():  # A mistake, found before the run began.
            for name in (REQUEST, JOURNAL):
                (folder / name).unlink(missing_ok=True)
        raise
    _write(folder, arguments)


def _write(folder: Path, arguments: dict[str, Any]) -> None:
    """With absolute paths, so that the run can go on from any working folder."""

    def anchored(part: dict[str, Any], *names: str) -> dict[str, Any]:
        files = [name for name in names if part[name] not in (None, "default") and os.path.exists(part[name])]  # noqa: PTH110
        return part | {name: str(Path(part[name]).absolute()) for name in files}

    parts = {
        "table": anchored(arguments["table"], "table", "validation"),
        "settings": anchored(arguments["settings"], "template", "knowledge"),
    }
    folder.mkdir(0o700, parents=True, exist_ok=True)
    with replacing(folder / REQUEST) as temporary:
        content = {"format": FORMAT, "version": VERSION, "arguments": arguments | parts}
        temporary.write_text(json.dumps(content, indent=1), encoding="utf-8")
