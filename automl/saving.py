"""Atomic file writing: an interrupted write never leaves a partial file behind."""

import errno
import os
import secrets
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def reporting_full_disk(folder: Path) -> Iterator[None]:
    """Turn a full disk, a spent quota or a limit on file size into a `NoRoomError` that names the folder."""
    try:
        yield
    except OSError as error:
        if error.errno not in _NO_ROOM:
            raise
        from automl.errors import NoRoomError  # Not at the top, where `--help` would wait for NumPy.

        is_limit = error.errno == errno.EFBIG
        cure = "raise the limit on the size of a file (ulimit -f)" if is_limit else "free some disk space"
        is_temporary = str(folder) == tempfile.tempdir
        other = "use another folder (TMPDIR sets the temporary one)" if is_temporary else "use another folder"
        raise NoRoomError(
            f"There is no room to write in {folder} ({os.strerror(error.errno)}); {cure}, or {other}."
        ) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Write a file atomically: yield a temporary path to write to, and then rename it to `path`.

    The temporary file is readable only by its owner. Just before the rename it gets the permissions of the file
    that it replaces, or those of a new file.
    """
    path = path.resolve()
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.tmp")
    try:
        with reporting_full_disk(path.parent):
            access = path.stat() if path.exists() else _new_file_status(temporary)
            temporary.touch(0o600, exist_ok=False)
            yield temporary
            with temporary.open("rb+") as file:
                os.fsync(file.fileno())
            _grant(temporary, access)
            temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _new_file_status(path: Path) -> os.stat_result:
    """Return the owner, group and mode that a new file at `path` would get, by creating one and removing it.

    The umask cannot be read without changing it, so it is not used.
    """
    path.touch(exist_ok=False)
    status = path.stat()
    path.unlink()
    return status


def _grant(path: Path, access: os.stat_result) -> None:
    """Give the file the owner, group and mode in `access`, as far as the user and the file system allow."""
    mode = stat.S_IMODE(access.st_mode)
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(path, -1, access.st_gid)
            os.chown(path, access.st_uid, -1)
        if path.stat().st_gid != access.st_gid:  # Another group must not inherit these rights.
            mode &= ~stat.S_IRWXG
    with suppress(OSError):
        path.chmod(mode)
