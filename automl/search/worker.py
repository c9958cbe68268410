"""What runs in a worker process. Heavy imports wait until Ctrl-C can no longer reach them."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import psutil

if TYPE_CHECKING:
    from automl.search.work import Outcome, Unit, Workbench

_SET_PARENT_DEATH_SIGNAL = 1
_workbench: "Workbench"


def end_with(parent: int) -> None:
    """Makes this a worker that only its parent ends, by a kill or by its own end."""
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    if sys.platform == "linux":  # Unlike the thread below, this also ends a worker that hangs in native code.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    threading.Thread(target=_watch, args=(parent,), daemon=True).start()

    from joblib.externals.loky import process_executor

    # loky would take what a worker keeps between fits for a leak, and start the worker again.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize


def start(parent: int, workbench_file: Path, additions: bytes) -> None:
    end_with(parent)

    import joblib

    from automl.search.additions import take_additions

    take_additions(additions)
    global _workbench
    _workbench = joblib.load(workbench_file, mmap_mode="r")
    gc.freeze()


def run(unit: "Unit", deadline: float) -> "Outcome":
    return _workbench.run(unit, deadline)


def _watch(parent: int) -> None:
    """On Windows, a process keeps its parent's id when that has died, so the parent itself is watched."""
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
