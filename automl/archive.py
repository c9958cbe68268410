"""A zip of one JSON manifest and NumPy arrays: the container of model files and of the run's store."""

import json
import os
import secrets
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from game.errors import InputError

MOST_UNPACKED_BYTES = 8_000_000_000
_MANIFEST = "manifest.json"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary name beside `path`, which takes its place only once it is written whole."""
    path = path.resolve()
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def write_archive(path: Path, manifest: Any, arrays: Mapping[str, np.ndarray], compress: bool) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "w", method, compresslevel=3) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest, allow_nan=False).encode())
        for name, array in arrays.items():
            with archive.open(f"arrays/{name}.npy", "w") as member:
                np.save(member, array, allow_pickle=False)


@contextmanager
def opened_archive(path: Path) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
    """The manifest, and a function that reads an array by name."""
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise InputError(
                f"{path} unpacks to more than {MOST_UNPACKED_BYTES / 1e9:g} GB; give a smaller model."
            )
        read: dict[str, np.ndarray] = {}

        def array_named(name: str) -> np.ndarray:
            if name not in read:
                with archive.open(f"arrays/{name}.npy") as member:
                    read[name] = np.lib.format.read_array(member, allow_pickle=False)
            return read[name]

        yield json.loads(archive.read(_MANIFEST)), array_named
