"""Where a fit's tasks run: on this machine's cores, or on a Dask cluster."""

import math
import multiprocessing
import time
from collections.abc import Iterator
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

_WORTH_PROCESSES, _WORTH_TIMED_PROCESSES = 4.0, 1.5
"""Under a time limit they pay sooner, since they start while the table is read."""
_WORTH_LAST_PROCESS = 20.0
"""The seconds of work from which even the first worker, which begins as a thread, becomes a process."""
_WORTH_TRACKER = 6.0
_HEAD_START = 1.5


class Backend(Protocol):
    @property
    def cores(self) -> int: ...

    @property
    def clock(self) -> Clock: ...

    @property
    def timer(self) -> Timer: ...

    def executor(self, workspace: Workspace, end: float, seconds: float) -> AbstractContextManager[Executor]:
        """Open an executor whose tasks should all return by `end`, for work of about so many `seconds`."""


@dataclass(frozen=True)
class LocalBackend:
    cores: int
    memory: MemoryLimit | None = None
    worth_processes: float = _WORTH_PROCESSES
    """The seconds of work from which worker processes repay the time that they take to start."""
    clock: Clock = time.monotonic
    timer: Timer = row_microseconds
    started: list[ProcessWorker] = field(default_factory=list)
    """These processes have been started ahead of the first executor."""

    @contextmanager
    def executor(self, workspace: Workspace, end: float, seconds: float) -> Iterator[Executor]:
        # With no limit of time or memory nothing has to be killed, so a worker can stay a thread.
        has_limit, is_worth = (
            end < math.inf or bool(self.memory),
            bool(self.started) or seconds >= self.worth_processes,
        )
        can_spawn = _may_have_children() and (self.cores > 1 or has_limit)
        hands_over = has_limit and (is_worth if self.memory else seconds >= _WORTH_LAST_PROCESS)
        with ExitStack() as stack:

            @cache
            def shared_file() -> Path:
                folder = stack.enter_context(temporary_folder())
                if seconds >= _WORTH_TRACKER:
                    remove_if_killed()
                with reporting_full_disk(folder.parent):
                    joblib.dump(workspace, folder / "workspace")
                return folder / "workspace"

            def new_worker(process: bool) -> Worker:
                if process and can_spawn:
                    worker = self.started.pop() if self.started else ProcessWorker()
                    return worker.loading(partial(joblib.load, shared_file(), mmap_mode="r"))
                return ThreadWorker(workspace)

            processes = [False] + [is_worth] * (self.cores - 1)
            threads_until = self.clock() + _HEAD_START if hands_over else math.inf
            with closing(
                LocalExecutor(new_worker, processes, self.clock, end, threads_until, self.memory)
            ) as own:
                yield own


def _may_have_children() -> bool:
    return not multiprocessing.current_process().daemon


@contextmanager
def opened_backend(cores: int, cluster: Any, memory_bytes: float | None, seconds: float) -> Iterator[Backend]:
    """`cluster` is None, a scheduler's address, or a Dask cluster or client. `seconds` is the time limit."""
    if cluster is None:
        backend = LocalBackend(cores, None if memory_bytes is None else MemoryLimit(memory_bytes))
        try:
            if _WORTH_TIMED_PROCESSES <= seconds < math.inf and _may_have_children():
                backend.started.extend(ProcessWorker() for _ in range(cores - 1))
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
