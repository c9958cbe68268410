"""Temporary folders, which only their owner can read and which do not outlast a kill for long."""

import os
import shutil
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

import psutil
from joblib.externals.loky.backend import resource_tracker

from automl.errors import NoRoomError
from automl.saving import reporting_full_disk

_is_tracked: dict[str, bool] = {}


def _prefix() -> str:
    """Machines and containers may share a folder, and a process id means something in only one."""
    try:
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        namespace = 0
    return f"automl-{crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}-"


def _root() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError as error:  # Python tries to write a few bytes in each folder that it knows.
        raise NoRoomError(
            f"There is no room, or no right, to write temporary files ({error.strerror}); "
            "free some disk space, or set TMPDIR to another folder."
        ) from error


def _remove_leftovers() -> None:
    prefix = _prefix()
    for folder in _root().glob(f"{prefix}*"):
        with suppress(ValueError):
            if not psutil.pid_exists(int(folder.name.removeprefix(prefix).split("-")[0])):
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """If this process is killed, the next fit removes the folder, unless `remove_if_killed` has."""
    _remove_leftovers()
    with reporting_full_disk(_root()):
        made = tempfile.TemporaryDirectory(prefix=f"{_prefix()}{os.getpid()}-", ignore_cleanup_errors=True)
    with made as folder:
        _is_tracked[folder] = False
        try:
            yield Path(folder)
        finally:
            if _is_tracked.pop(folder):
                resource_tracker.unregister(folder, "folder")


def remove_if_killed() -> None:
    """Have loky's tracker watch the open folders. That starts a process, which a short fit cannot afford."""
    for folder in [folder for folder, is_tracked in _is_tracked.copy().items() if not is_tracked]:
        resource_tracker.register(folder, "folder")
        _is_tracked[folder] = True
