"""Local workers, which call functions on a fit's shared data in a thread or in a separate process."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE
from typing import Any, Protocol, Self

import cloudpickle
import psutil

from automl.abandoned import abandon
from automl.execution import process
from game.registry import added_nodes

_THREAD_LIMITS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")


class Worker(Protocol):
    ready: Future[Any]
    pid: int | None
    """The id of the worker's process, or None if the worker is a thread."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Start `function(workspace, *arguments)` on the worker, and return a future that fails if it dies."""

    def close(self) -> None:
        """End the worker at once, whatever is running."""


class ThreadWorker:
    """A worker that runs in a thread of this process.

    It starts at once, but it cannot be killed, so a task that overruns its time limit can only be abandoned.
    """

    def __init__(self, workspace: Any) -> None:
        self._workspace = workspace
        self._thread = ThreadPoolExecutor(1)
        self.pid: int | None = None
        self.ready: Future[Any] = Future()
        self.ready.set_result(None)
        self._latest = self.ready

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        self._latest = self._thread.submit(function, self._workspace, *arguments)
        return self._latest

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)
        abandon(self._latest)


class ProcessWorker:
    """A worker that runs in its own Python process, and is ready once it has loaded the shared data.

    It belongs to no process pool, because killing one worker would break a pool. Unlike a process from
    `multiprocessing`, it does not import the user's script again, and starts no resource tracker.
    """

    def __init__(self, threads: int = 1, modules: Sequence[str] = ()) -> None:
        """`modules` are imported at once, so that the shared data, which needs them, loads sooner."""
        environment = os.environ | {f"{name}_THREADS": str(threads) for name in _THREAD_LIMITS}
        environment["PYTHONPATH"] = os.pathsep.join(str(Path(each).absolute()) for each in sys.path)
        command = [sys.executable, "-P", "-m", process.__name__, str(os.getpid()), str(len(added_nodes()))]
        # In a session of its own, it is out of reach of Ctrl-C even while it starts.
        self._process = subprocess.Popen(
            [*command, *modules], stdin=PIPE, stdout=PIPE, env=environment, start_new_session=True
        )
        self._thread = ThreadPoolExecutor(1)
        self.pid: int | None = self._process.pid
        self._handle = psutil.Process(self.pid)  # Unlike an id, it cannot come to mean another process.
        self.ready: Future[Any] = Future()

    def loading(self, load: Callable[[], Any]) -> Self:
        """Make the process call `load` to get its tasks' shared data, and return self without waiting."""
        self.ready = self._thread.submit(self._exchange, load)
        return self

    def _exchange(self, message: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        process.send(self._process.stdin, cloudpickle.dumps(message))
        return process.received(self._process.stdout)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._thread.submit(self._exchange, (function, *arguments))

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for each in (*self._handle.children(recursive=True), self._handle):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        self._process.wait()
        self._thread.submit(self._process.__exit__, None, None, None)  # It closes the pipes.
        self._thread.shutdown(wait=False)
