"""What runs in a worker process. Heavy imports wait until Ctrl-C can no longer reach them."""

import ctypes
import gc
import os
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from automl.search.work import Outcome, Unit, Workbench

_SET_PARENT_DEATH_SIGNAL = 1
_workbench: "Workbench"


def start(parent: int, workbench_file: Path, additions: bytes) -> None:
    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, signal.SIG_IGN)
    if sys.platform == "linux":  # Unlike the thread below, this also ends a worker that hangs in native code.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()

    import joblib
    from joblib.externals.loky import process_executor

    from automl.search.additions import take_additions

    take_additions(additions)
    global _workbench
    _workbench = joblib.load(workbench_file, mmap_mode="r")
    # loky would take the cache of splits for a leak, and start the worker again.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    gc.freeze()


def run(unit: "Unit", deadline: float) -> "Outcome":
    return _workbench.run(unit, deadline)


def _end_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)
