"""A study's measurements, one JSON line each, so that a second run skips what is done."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any


class Journal:
    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        self.path = path
        content = path.read_bytes()
        # A kill in mid-write leaves a last line without its end; that measurement is taken again.
        whole = content[: content.rfind(b"\n") + 1]
        if whole != content:
            with path.open("r+b") as file:
                file.truncate(len(whole))
        self.rows: list[dict[str, Any]] = [json.loads(line) for line in whole.splitlines()]

    def find(self, key: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the first row that has all the items of `key`, or None."""
        return next((row for row in self.rows if key.items() <= row.items()), None)

    def add(self, row: Mapping[str, Any]) -> None:
        self.rows.append(dict(row))
        with self.path.open("a") as file:
            file.write(json.dumps(row) + "\n")
