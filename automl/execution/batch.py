"""Running independent tasks that have no deadline, such as the chunks of a template, with `joblib.Parallel`.

Nothing has to be killed at a deadline, so a pool of workers will do, and `joblib.parallel_config` chooses it.
"""

import math
import os
import threading
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import joblib
from joblib.parallel import BACKENDS, LokyBackend, MultiprocessingBackend, get_active_backend

from automl.cores import one_thread
from automl.execution.backend import Backend, LocalBackend, may_have_children, shared_file
from automl.execution.loop import TaskSource, run_tasks
from automl.execution.process import prepare_worker
from automl.execution.tasks import DIED, Outcome, Task, Workspace
from automl.execution.threads import most_threads, perform_on_threads
from automl.interrupts import Stop, StoppedWaiting
from game.registry import added_nodes

_IDLE_SECONDS = 30
"""How long loky keeps its workers for another fit."""
_HARMLESS_WARNINGS = (
    "A worker stopped while some jobs were given",  # loky replaces a worker that has grown or been idle.
    r"\d+ tasks (which were still being processed|have been successfully executed)",  # We have stopped early.
    "Sending large graph",  # A chunk travels inside its Dask task, so that it outlives a worker.
)


def run_batch(
    source: TaskSource,
    workspace: Workspace,
    backend: Backend,
    seconds: float,
    stop: Stop,
    report: Callable[[], None] = lambda: None,
) -> None:
    """Run a source's tasks until it has no more, or `stop` says so. `seconds` is the expected amount of work.

    No task may depend on another's result. The source gets the results in the order in which it issued the
    tasks, so that neither the workers nor their number change what it makes of them.

    Two kinds of fit keep their own executor: one with `cluster=`, and one on this machine under a memory
    limit, which has to kill single workers.
    """
    if not isinstance(backend, LocalBackend) or (backend.memory and not _is_remote(get_active_backend()[0])):
        with backend.executor(workspace, math.inf, seconds) as executor:
            run_tasks(source, executor, backend.clock, math.inf, stop, report=report)
        return
    batch = _Batch(source, stop, report)
    tasks = batch.new_tasks()
    first = list(islice(tasks, backend.cores))
    report()
    if not first:
        return
    with ExitStack() as stack, warnings.catch_warnings():
        for message in _HARMLESS_WARNINGS:
            warnings.filterwarnings("ignore", message)
        pool = _opened_pool(workspace, backend, first, seconds, stack)
        is_whole = batch.run(pool, chain(first, tasks))
        while not (is_whole or stop.requested):
            batch.run_lost_tasks(pool)
            is_whole = batch.run(pool, batch.new_tasks())


def _is_remote(joblib_backend: Any) -> bool:
    """Return whether the workers of a joblib backend may be on other machines, and so share no disk with us."""
    is_in_this_process = getattr(joblib_backend, "supports_sharedmem", False)
    return not (is_in_this_process or type(joblib_backend) in (LokyBackend, MultiprocessingBackend))


@dataclass(frozen=True)
class _Pool:
    """The arguments of `joblib.Parallel`, and how a task's data reaches its workers."""

    options: dict[str, Any]
    workspace: Workspace
    file: Path | None = None
    """The workspace on disk, for the processes of this machine."""
    is_remote: bool = False
    threads: int = 1

    def results(self, tasks: Iterable[Task]) -> Generator[tuple[Task, Outcome], None, None]:
        """Yield each task with its outcome, as it ends. Closing the iterator cancels the others."""
        sent: dict[int, Task] = {}

        def jobs() -> Iterator[Any]:
            for number, task in enumerate(tasks):
                sent[number] = task
                threads = min(self.threads, most_threads(task))
                yield joblib.delayed(_perform)(number, self._data_for(task), task, threads)

        is_all_at_once = self.is_remote and not self.options["backend"].supports_return_generator
        returns = "list" if is_all_at_once else "generator_unordered"
        parallel = joblib.Parallel(return_as=returns, batch_size=1, pre_dispatch="n_jobs", **self.options)
        for number, outcome in parallel(jobs()):
            task = sent.pop(number)
            if self.is_remote and outcome.value:
                outcome = replace(outcome, value=self.workspace.received(task, outcome.value))
            yield task, outcome

    def _data_for(self, task: Task) -> Any:
        if self.is_remote:
            return self.workspace.portable(self.workspace.part_for(task))
        return self.file or self.workspace


def _perform(number: int, data: Any, task: Task, threads: int) -> tuple[int, Outcome]:
    """Run a task on one of joblib's workers. `data` is the workspace, or the path of its file."""
    workspace = joblib.load(data, mmap_mode="r") if isinstance(data, Path) else data
    with one_thread():
        return number, perform_on_threads(workspace, task, math.inf, threads, owns_process=False)


def _opened_pool(
    workspace: Workspace, backend: LocalBackend, first: list[Task], seconds: float, stack: ExitStack
) -> _Pool:
    """Return the pool that `joblib.parallel_config` names. `first` has the first task of each core.

    If the user has named none, it is loky's processes, or threads for work that is too short to start those.
    """
    needs_processes = seconds >= backend.worth_processes or any(task.is_foreign for task in first)
    chosen, _ = (
        get_active_backend() if needs_processes and may_have_children() else get_active_backend("threads")
    )
    if type(chosen) is MultiprocessingBackend:  # It forks, after which LightGBM can hang.
        chosen = LokyBackend()
    if _is_remote(chosen):
        if type(chosen) is BACKENDS.get("dask"):
            from automl.execution.cluster import connected

            stack.enter_context(connected(chosen.client))  # It checks the release of each worker.
        return _Pool({"backend": chosen, "n_jobs": -1}, workspace, is_remote=True)
    # With one job, joblib would run in this process what has to be kept out of it.
    options = {"backend": chosen, "n_jobs": min(backend.cores, max(2, len(first)))}
    if getattr(chosen, "supports_sharedmem", False) or backend.cores == 1:
        return _Pool(options, workspace)
    options["initializer"] = prepare_worker
    options["initargs"] = (os.getpid(), not added_nodes())
    options["idle_worker_timeout"] = _IDLE_SECONDS
    file = stack.enter_context(shared_file(workspace))
    return _Pool(options, workspace, file, threads=backend.cores // len(first))


class _Batch:
    """Keeps account of the tasks that a source has issued, and hands it their outcomes in the same order."""

    def __init__(self, source: TaskSource, stop: Stop, report: Callable[[], None]) -> None:
        self._source = source
        self._stop = stop
        self._report = report
        self._issued: deque[Task] = deque()
        self._finished: dict[Task, Outcome] = {}
        self._lock = threading.Lock()
        """joblib asks for further tasks from a thread of its own, and a source is not made for that."""

    def new_tasks(self) -> Iterator[Task]:
        while True:
            with self._lock:
                task = self._source.next_task(not self._issued)
                if task is None:
                    return
                self._issued.append(task)
            yield task

    def run(self, pool: _Pool, tasks: Iterable[Task]) -> bool:
        """Run the tasks until they are done or the fit is stopped. Return False if a worker has died."""
        with closing(pool.results(tasks)) as results, suppress(StoppedWaiting):
            while not self._stop.requested:
                try:
                    with self._stop.waiting():
                        result = next(results, None)
                except BrokenExecutor:
                    return False
                if result is None:
                    break
                self._record(*result)
        return True

    def run_lost_tasks(self, pool: _Pool) -> None:
        """Run each unfinished task once more.

        A worker that dies takes all tasks of loky's pool with it. Each is now run alone, so that only the one
        that is at fault can fail, and it has all the memory.
        """
        for task in [each for each in self._issued if each not in self._finished]:
            if not self.run(pool, [task]):
                self._record(task, Outcome("failed", 0.0, DIED))

    def _record(self, task: Task, outcome: Outcome) -> None:
        if outcome.is_fatal:
            self._stop.give_up(outcome.cause)
            return
        self._finished[task] = outcome
        with self._lock:
            while self._issued and self._issued[0] in self._finished:
                first = self._issued.popleft()
                self._source.take(first, self._finished.pop(first))
        self._report()
