"""What runs in a worker process. Heavy imports wait until Ctrl-C can no longer reach them."""

import gc
import os
import shutil
import signal
import sys
import threading
import time
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from automl.search.work import Outcome, Unit, Workbench

_workbench: "Workbench"


def start(parent: int, workbench_file: Path, additions: bytes) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent, workbench_file.parent), daemon=True).start()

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


def _end_with(parent: int, folder: Path) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
