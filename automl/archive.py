"""Reading and writing the zip archives that hold model files, knowledge files and stored fold models.

An archive has one JSON manifest and any number of NumPy arrays.
"""

import hashlib
import json
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np

from automl.saving import replacing
from automl.version import __version__
from game.errors import InputError

MOST_UNPACKED_BYTES = 4_000_000_000
_MOST_GROWTH = 100
"""The largest allowed ratio of an archive's unpacked size to its size on disk, as a guard against zip bombs."""
_SMALL_BYTES = 200_000_000
"""An archive that unpacks to at most this many bytes is accepted whatever its compression ratio."""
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
"""The exception types that reading a damaged archive can raise."""
_MANIFEST = "manifest.json"


def write_archive(
    path: Path | IO[bytes], manifest: Any, arrays: Mapping[str, np.ndarray], compress: bool
) -> None:
    method = zipfile.ZIP_DEFLATED if compress else zipfile.ZIP_STORED
    with zipfile.ZipFile(path, "w", method, compresslevel=3) as archive:
        with archive.open(_MANIFEST, "w") as member:
            member.write(json.dumps(manifest, allow_nan=False).encode())
        for name, array in arrays.items():
            with archive.open(f"arrays/{name}.npy", "w", force_zip64=array.nbytes > 2**30) as member:
                np.save(member, array, allow_pickle=False)
        archive.comment = _checksum(archive)


def _checksum(archive: zipfile.ZipFile) -> bytes:
    """Return a digest of the names and CRCs of the archive's members.

    `write_archive` stores the digest as the zip comment, so a later edit of the archive can be detected.
    """
    members = [(member.filename, member.CRC) for member in archive.infolist()]
    return hashlib.sha256(json.dumps(members).encode()).hexdigest().encode()


def _is_intact(path: Path) -> bool:
    """Return whether the archive's checksums show that it is unchanged since `write_archive` wrote it."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.comment == _checksum(archive) and archive.testzip() is None
    except (*DAMAGE, OSError):
        return False


def check_unpacked_size(archive: zipfile.ZipFile, path: Path) -> None:
    """Raise an InputError if the archive would unpack to an implausible size, as a zip bomb does.

    An archive that is not compressed always passes, since it unpacks to no more than its size on disk.
    """
    size = path.stat().st_size
    unpacked = sum(member.file_size for member in archive.infolist())
    limit = min(MOST_UNPACKED_BYTES, max(_SMALL_BYTES, _MOST_GROWTH * size))
    if unpacked > max(size, limit):
        raise InputError(f"{path} unpacks to more than the limit of {limit / 1e9:.2g} GB; give a smaller file.")


@contextmanager
def opened_archive(path: Path) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
    """Open an archive, and yield its JSON manifest and a function that reads one of its arrays by name."""
    with zipfile.ZipFile(path) as archive:
        check_unpacked_size(archive, path)
        read: dict[str, np.ndarray] = {}

        def array_named(name: str) -> np.ndarray:
            if name not in read:
                read[name] = _read_array(archive, archive.getinfo(f"arrays/{name}.npy"))
            return read[name]

        yield json.loads(archive.read(_MANIFEST)), array_named


def _read_array(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> np.ndarray:
    with archive.open(member) as file:
        try:
            return np.lib.format.read_array(file, allow_pickle=False)
        except MemoryError:  # NumPy allocates whatever the header asks for, true or not.
            file.seek(np.lib.format.MAGIC_LEN)
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
            if math.prod(shape) * dtype.itemsize > member.file_size:
                raise ValueError(f"{member.filename} is shorter than its header says") from None
            raise


def write_format(
    path: Path,
    kind: str,
    version: int,
    manifest: dict[str, Any],
    arrays: Mapping[str, np.ndarray],
    compress: bool = True,
) -> None:
    """Write a model file or a knowledge file atomically, with its kind and format version in the manifest.

    If the compressed file would be refused as a zip bomb when it is loaded, it is written uncompressed.
    """
    label = {"format": f"game-automl {kind}", "version": version, "written_by": __version__}
    with replacing(path) as temporary:
        write_archive(temporary, label | manifest, arrays, compress)
        with zipfile.ZipFile(temporary) as archive:
            try:
                check_unpacked_size(archive, temporary)
            except InputError:  # What is saved has to open.
                write_archive(temporary, label | manifest, arrays, compress=False)


def too_new(path: Path, found: int, known: int) -> InputError:
    return InputError(
        f"{path} has format version {found}, and this release reads up to {known}; upgrade game-automl."
    )


@contextmanager
def opened_format(path: Path, kind: str, version: int) -> Iterator[tuple[Any, Callable[[str], np.ndarray]]]:
    """Open a model file or a knowledge file, and yield its manifest and a function that reads arrays by name.

    A file of another `kind`, of a format newer than `version`, or with damage raises an InputError. If the
    file's checksums are intact, an error in reading it is a bug of ours, and is raised unchanged.
    """
    if not path.is_file():
        problem = "is not a file" if path.exists() else "does not exist"
        raise InputError(f"{path} {problem}; give the path of a {kind} file.")
    try:
        with opened_archive(path) as (manifest, array_named):
            if manifest.get("format") != f"game-automl {kind}":
                raise InputError(f"{path} is not a {kind} file; give one that automl wrote as such.")
            if manifest["version"] > version:
                raise too_new(path, manifest["version"], version)
            yield manifest, array_named
    except InputError:
        raise
    except DAMAGE as error:
        if _is_intact(path):
            raise
        cause = f"{type(error).__name__}: {str(error)[:200]}"
        raise InputError(
            f"{path} is not a {kind} file, or is damaged ({cause}); give one that automl wrote."
        ) from error
