"""A worker is one core's way to call functions on a workspace: a thread of this process, or a process."""

import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from typing import Any, Protocol, Self

import cloudpickle
import psutil
from joblib.externals.loky.backend import get_context

from automl.execution.process import serve
from game.registry import added_nodes

_THREAD_LIMITS = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")


class Worker(Protocol):
    ready: Future[Any]
    pid: int | None
    """The id of its process; None for a thread."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        """Call a function of the workspace and these arguments. The future fails if the worker dies."""

    def close(self) -> None:
        """End the worker at once, whatever is running."""


class ThreadWorker:
    """A thread is ready at once, but a task that overruns in it can only be abandoned."""

    def __init__(self, workspace: Any) -> None:
        self._workspace = workspace
        self._thread = ThreadPoolExecutor(1)
        self.pid: int | None = None
        self.ready: Future[Any] = Future()
        self.ready.set_result(None)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._thread.submit(function, self._workspace, *arguments)

    def close(self) -> None:
        self._thread.shutdown(wait=False, cancel_futures=True)


class ProcessWorker:
    """A process that is ready once it has loaded its workspace. It is in no pool, which killing it would break.

    It is one of loky's, which do not run the user's script again.
    """

    def __init__(self, threads: int = 1) -> None:
        context, limits = get_context("loky"), {f"{name}_THREADS": str(threads) for name in _THREAD_LIMITS}
        self._connection, theirs = context.Pipe()
        self._process = context.Process(target=serve, args=(os.getpid(), theirs, not added_nodes()), env=limits)
        with theirs:
            self._process.start()
        self._thread = ThreadPoolExecutor(1)
        self.pid: int | None = self._process.pid
        self._handle = psutil.Process(self.pid)  # Unlike an id, it cannot come to mean another process.
        self.ready: Future[Any] = Future()

    def loading(self, load: Callable[[], Any]) -> Self:
        """Have the process get its workspace from `load`, and return this worker."""
        self.ready = self._thread.submit(self._exchange, load)
        return self

    def _exchange(self, message: Any) -> Any:
        self._connection.send_bytes(cloudpickle.dumps(message))
        return self._connection.recv()

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._thread.submit(self._exchange, (function, *arguments))

    def close(self) -> None:
        with suppress(psutil.NoSuchProcess):
            for each in (*self._handle.children(recursive=True), self._handle):
                with suppress(psutil.NoSuchProcess):
                    each.kill()
        self._process.join()
        self._thread.submit(self._connection.close)
        self._thread.shutdown(wait=False)
