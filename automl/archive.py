"""A zip of one JSON manifest and NumPy arrays: the container of model files, knowledge files and stores."""

import json
import os
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version as release_of
from pathlib import Path
from typing import Any

import numpy as np

from game.errors import InputError

MOST_UNPACKED_BYTES = 8_000_000_000
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    RuntimeError,
    AttributeError,
)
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
                f"{path} unpacks to more than {MOST_UNPACKED_BYTES / 1e9:g} GB; give a smaller file."
            )
        read: dict[str, np.ndarray] = {}

        def array_named(name: str) -> np.ndarray:
            if name not in read:
                with archive.open(f"arrays/{name}.npy") as member:
                    read[name] = np.lib.format.read_array(member, allow_pickle=False)
            return read[name]

        yield json.loads(archive.read(_MANIFEST)), array_named


def write_format(
    path: Path, kind: str, version: int, manifest: dict[str, Any], arrays: Mapping[str, np.ndarray]
) -> None:
    """A file for the user to keep, which says what it is."""
    label = {"format": f"game-automl {kind}", "version": version, "written_by": release_of("game-automl")}
    with replacing(path) as temporary:
        write_archive(temporary, label | manifest, arrays, compress=True)


@contextmanager
def opened_format(path: Path, kind: str, version: int) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
    """A file of this kind and up to this version. What goes wrong in reading it is reported as damage."""
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}; give the path of a {kind} file.")
    try:
        with opened_archive(path) as (manifest, array_named):
            if manifest["format"] != f"game-automl {kind}":
                raise KeyError("format")
            if manifest["version"] > version:
                found = f"format version {manifest['version']}, and this release reads up to {version}"
                raise InputError(f"{path} has {found}; upgrade game-automl.")
            yield manifest, array_named
    except InputError:
        raise
    except DAMAGE as error:
        raise InputError(f"{path} is not a {kind} file, or is damaged; give one that automl wrote.") from error
