"""The main program of a worker process.

Slow imports are delayed until the process ignores Ctrl-C, so that an interrupt cannot break them.
"""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import time
import warnings
from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from typing import IO, Any

import psutil

from automl.imports import quick_imports

_SET_PARENT_DEATH_SIGNAL = 1


def send(pipe: IO[bytes], pickled: bytes) -> None:
    pipe.write(len(pickled).to_bytes(8))
    pipe.write(pickled)
    pipe.flush()


def received(pipe: IO[bytes]) -> Any:
    """Read and unpickle one message that `send` wrote. Raise EOFError if the pipe has been closed."""
    size = int.from_bytes(pipe.read(8))
    pickled = pipe.read(size)
    if not size or len(pickled) < size:
        raise EOFError
    return pickle.loads(pickled)


def serve(parent: int, is_plain: bool, modules: Sequence[str]) -> None:
    """Run a worker process: receive function calls on standard input, and send results to standard output.

    The first message is a function that loads the workspace, the data that all tasks share. Each later message
    is a function to call on the workspace. The `modules` are imported while the worker waits for the first.
    """
    # Reserve the original standard input and output for messages. What a learner prints goes to standard error.
    calls = os.fdopen(os.dup(0), "rb")
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if sys.platform == "linux":  # Unlike `_end_with`, this also ends a worker that hangs in native code.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    prepare_worker(parent, is_plain, modules)
    with suppress(EOFError, ConnectionError):
        workspace = received(calls)()
        gc.freeze()
        send(answers, pickle.dumps(None))
        while True:
            function, *arguments = received(calls)
            send(answers, pickle.dumps(function(workspace, *arguments)))


def prepare_worker(parent: int, is_plain: bool, modules: Sequence[str] = ()) -> None:
    """Set up a worker process, of ours or of loky's. It exits when the process with the id `parent` ends.

    `is_plain` means that only built-in nodes will run. LightGBM is then imported without its scikit-learn and
    pandas support, and printed output is discarded, since none of it comes from the user's code.
    """
    if is_plain:
        _silence_libraries()
    for each in (signal.SIGINT, signal.SIGTERM):  # Only the parent ends a worker.
        signal.signal(each, signal.SIG_IGN)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    unused = ("sklearn", "pandas") if is_plain else ()
    with quick_imports(*unused):
        for name in ("automl.execution.round_task", "automl.execution.threads", *modules):
            import_module(name)
        import_module("game.registry").all_nodes()


def _silence_libraries() -> None:
    """Discard the warnings and the native output of libraries in this worker process.

    The leaderboard already shows why a trial failed. Native code writes straight to file descriptors 1 and 2,
    so those are redirected. `sys.stderr` keeps the real stream, so that a crashing worker's traceback is still
    seen.
    """
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    warnings.simplefilter("ignore")


def _end_with(parent: int) -> None:
    """Wait until the process with the id `parent` has ended, and then exit this process.

    Polling `os.getppid()` would not do, because on Windows its value stays the same after the parent has died.
    """
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    serve(int(sys.argv[1]), not int(sys.argv[2]), sys.argv[3:])
