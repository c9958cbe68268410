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


def _prefix() -> str:
    """Machines and containers may share a folder, and a process id means something in only one."""
    try:
        namespace = Path("/proc/self/ns/pid").stat().st_ino
    except OSError:
        namespace = 0
    return f"automl-{crc32(f'{socket.gethostname()} {namespace}'.encode()):08x}-"


def _remove_leftovers() -> None:
    prefix = _prefix()
    for folder in Path(tempfile.gettempdir()).glob(f"{prefix}*"):
        with suppress(ValueError):
            if not psutil.pid_exists(int(folder.name.removeprefix(prefix).split("-")[0])):
                shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def temporary_folder() -> Iterator[Path]:
    """If this process is killed, the next fit removes the folder, unless `removed_if_killed` has."""
    _remove_leftovers()
    with tempfile.TemporaryDirectory(prefix=f"{_prefix()}{os.getpid()}-", ignore_cleanup_errors=True) as folder:
        yield Path(folder)


@contextmanager
def removed_if_killed(folder: Path) -> Iterator[None]:
    """It starts loky's tracker, a process that outlives this one, which a short fit cannot afford."""
    resource_tracker.register(str(folder), "folder")
    try:
        yield
    finally:
        resource_tracker.unregister(str(folder), "folder")
