"""What runs in a worker process. Heavy imports wait until Ctrl-C can no longer reach them."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import time
import warnings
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
    size = int.from_bytes(pipe.read(8))
    if not size or len(pickled := pipe.read(size)) < size:
        raise EOFError
    return pickle.loads(pickled)


def serve(parent: int, is_plain: bool) -> None:
    """Load the workspace as the first message says, and then answer each call on it.

    If `is_plain`, only the built-in nodes will run. Then no wrapped estimator needs the whole of LightGBM,
    and nothing that is printed is the user's own.
    """
    # The messages get these two to themselves, and what a learner prints goes with the errors.
    calls, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    if is_plain:
        _silence_libraries()
    for each in (signal.SIGINT, signal.SIGTERM):  # Only the parent ends a worker.
        signal.signal(each, signal.SIG_IGN)
    if sys.platform == "linux":  # Unlike the thread below, this also ends a worker that hangs in native code.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with quick_imports(*("sklearn", "pandas") * is_plain):
        import_module("automl.execution.round_task")
        import_module("game.registry").all_nodes()
    with suppress(EOFError, ConnectionError):
        workspace = received(calls)()
        gc.freeze()
        send(answers, pickle.dumps(None))
        while True:
            function, *arguments = received(calls)
            send(answers, pickle.dumps(function(workspace, *arguments)))


def _silence_libraries() -> None:
    """Drop what libraries print. A failed trial tells its cause in the leaderboard, and that is enough.

    Native code writes to the descriptors themselves. Python keeps the real stream, for a worker's traceback.
    """
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    nowhere = os.open(os.devnull, os.O_WRONLY)
    for descriptor in (1, 2):
        os.dup2(nowhere, descriptor)
    warnings.simplefilter("ignore")


def _end_with(parent: int) -> None:
    """On Windows, a process keeps its parent's id when that has died, so the parent itself is watched."""
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)


if __name__ == "__main__":
    serve(int(sys.argv[1]), not int(sys.argv[2]))
