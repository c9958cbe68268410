"""Where a fit's tasks run: on this machine's cores, or on a Dask cluster."""

import math
import multiprocessing
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Protocol

import joblib

from automl.execution.local import LocalExecutor
from automl.execution.memory import MemoryLimit
from automl.execution.tasks import Clock, Executor, Workspace
from automl.execution.timing import Timer, row_microseconds
from automl.execution.workers import ProcessWorker, ThreadWorker, Worker
from automl.saving import reporting_full_disk
from automl.temporary import remove_if_killed, temporary_folder
from game.errors import InputError

_WORTH_PROCESSES = 4.0
"""The least expected work, in seconds, for which worker processes are worth their start-up time."""
_WORTH_TIMED_PROCESSES = 1.5
"""The least time limit, in seconds, for which worker processes are started while the table is still read."""
_WORTH_LAST_PROCESS = 20.0
"""The least expected work, in seconds, for which the first worker also changes from a thread to a process."""
_WORTH_TRACKER = 6.0
"""The least expected work, in seconds, for which a process is started to delete temporary files after a kill.
"""
_HEAD_START = 1.5
"""The time in seconds for which the first worker stays a thread, before a process may replace it."""


class Backend(Protocol):
    """The computing resources of a fit, local or on a cluster, which open executors for its tasks."""

    @property
    def cores(self) -> int: ...

    @property
    def clock(self) -> Clock: ...

    @property
    def timer(self) -> Timer: ...

    def executor(self, workspace: Workspace, end: float, seconds: float) -> AbstractContextManager[Executor]:
        """Return a context manager that opens an executor for tasks on the shared data in `workspace`.

        All tasks should finish by the clock reading `end`. `seconds` is the expected amount of work, which
        decides whether worker processes are worth starting.
        """


@dataclass(frozen=True)
class LocalBackend:
    cores: int
    memory: MemoryLimit | None = None
    worth_processes: float = _WORTH_PROCESSES
    """The least expected work, in seconds, for which worker processes are worth their start-up time."""
    clock: Clock = time.monotonic
    timer: Timer = row_microseconds
    started: list[ProcessWorker] = field(default_factory=list)
    """Worker processes that were started early, while the table was read, and that no executor has taken yet.
    """

    @contextmanager
    def executor(self, workspace: Workspace, end: float, seconds: float) -> Iterator[Executor]:
        # With no limit of time or memory nothing has to be killed, so a worker can stay a thread.
        has_limit = end < math.inf or bool(self.memory)
        is_worth = bool(self.started) or seconds >= self.worth_processes
        can_spawn = may_have_children() and (self.cores > 1 or has_limit)
        hands_over = has_limit and (is_worth if self.memory else seconds >= _WORTH_LAST_PROCESS)
        with ExitStack() as stack:

            @cache
            def file() -> Path:
                return stack.enter_context(shared_file(workspace, is_tracked=seconds >= _WORTH_TRACKER))

            def new_worker(process: bool) -> Worker:
                if process and can_spawn:
                    worker = self.started.pop() if self.started else ProcessWorker()
                    return worker.loading(partial(joblib.load, file(), mmap_mode="r"))
                return ThreadWorker(workspace)

            # The first worker starts as a thread, unless a process is already waiting to take its place.
            processes = [len(self.started) >= self.cores] + [is_worth] * (self.cores - 1)
            threads_until = self.clock() + _HEAD_START if hands_over else math.inf
            with closing(
                LocalExecutor(new_worker, processes, self.clock, end, threads_until, self.memory)
            ) as own:
                yield own


@contextmanager
def shared_file(workspace: Workspace, is_tracked: bool = True) -> Iterator[Path]:
    """Yield a temporary file with the workspace, from which this machine's processes can map its arrays.

    If `is_tracked`, the fit's temporary files are deleted at once even if it is killed.
    """
    with temporary_folder() as folder:
        if is_tracked:
            remove_if_killed()
        with reporting_full_disk(folder.parent):
            joblib.dump(workspace, folder / "workspace")
        yield folder / "workspace"


def may_have_children() -> bool:
    return not multiprocessing.current_process().daemon


@contextmanager
def opened_backend(
    cores: int, cluster: Any, memory_bytes: float | None, seconds: float, readers: Sequence[str] = ()
) -> Iterator[Backend]:
    """Yield the backend that runs a fit's tasks: this machine's cores if `cluster` is None, and else Dask.

    `cluster` may be a scheduler's address, or a Dask cluster or client. `seconds` is the fit's time limit.

    If the workers will read their own rows, as in a fit in chunks, `readers` names the modules for that. They
    are slow to import, so every worker of a long fit starts now, on the cores that are idle while we read.
    """
    if cluster is None:
        backend = LocalBackend(cores, None if memory_bytes is None else MemoryLimit(memory_bytes))
        try:
            if _WORTH_TIMED_PROCESSES <= seconds < math.inf and may_have_children():
                starts_all = bool(readers) and cores > 1 and seconds >= _WORTH_LAST_PROCESS
                count = cores if starts_all else cores - 1
                backend.started.extend(ProcessWorker(modules=readers) for _ in range(count))
            yield backend
        finally:
            while backend.started:
                backend.started.pop().close()
        return
    if not find_spec("distributed"):
        raise InputError("A cluster needs Dask; install game-automl[cluster].")
    from automl.execution.cluster import ClusterBackend, connected

    with connected(cluster) as client:
        yield ClusterBackend(client)
