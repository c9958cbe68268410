"""What runs in a worker process. Heavy imports wait until Ctrl-C can no longer reach them."""

import ctypes
import gc
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection

import psutil

from automl.imports import quick_imports

_SET_PARENT_DEATH_SIGNAL = 1


def serve(parent: int, connection: Connection, is_plain: bool) -> None:
    """Load the workspace as the first message says, and then answer each call on it.

    If `is_plain`, only the built-in nodes will run, so no wrapped estimator needs the whole of LightGBM.
    """
    for each in (signal.SIGINT, signal.SIGTERM):  # Only the parent ends a worker.
        signal.signal(each, signal.SIG_IGN)
    if sys.platform == "linux":  # Unlike the thread below, this also ends a worker that hangs in native code.
        ctypes.CDLL(None).prctl(_SET_PARENT_DEATH_SIGNAL, signal.SIGKILL)
    threading.Thread(target=_end_with, args=(parent,), daemon=True).start()
    with quick_imports(*("sklearn", "pandas") * is_plain):
        import_module("automl.execution.round_task")
        import_module("game.registry").all_nodes()
    with suppress(EOFError, ConnectionError):
        workspace = pickle.loads(connection.recv_bytes())()
        gc.freeze()
        connection.send(None)
        while True:
            function, *arguments = pickle.loads(connection.recv_bytes())
            connection.send(function(workspace, *arguments))


def _end_with(parent: int) -> None:
    """On Windows, a process keeps its parent's id when that has died, so the parent itself is watched."""
    with suppress(psutil.Error):
        process = psutil.Process(parent)
        while process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    os._exit(1)
