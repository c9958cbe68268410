"""Private temporary folders, which are cleaned up even if the process that made them is killed."""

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
"""For each open temporary folder, whether it is registered with loky's resource tracker."""


def _prefix() -> str:
    """Return the prefix of our temporary folders' names, which identifies this host and process-id namespace.

    Several machines or containers may share a temporary directory, and the process id in a folder's name is
    meaningful only on the one that made the folder.
    """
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
    """Delete the temporary folders of earlier fits whose process no longer exists."""
    prefix = _prefix()
    for folder in _root().glob(f"{prefix}*"):
        with suppress(ValueError):
            if not psutil.pid_exists(int(folder.name.removeprefix(prefix).split("-")[0])):
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield a private temporary folder, and delete it afterwards.

    If the process is killed, the next fit deletes the folder. See `remove_if_killed` for immediate clean-up.
    """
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
    """Register the open temporary folders with loky's resource tracker, which deletes them if we are killed.

    The tracker is a separate process. Starting it takes time, so short fits do not call this function.
    """
    for folder in [folder for folder, is_tracked in _is_tracked.copy().items() if not is_tracked]:
        resource_tracker.register(folder, "folder")
        _is_tracked[folder] = True
