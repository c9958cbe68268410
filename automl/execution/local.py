"""Running tasks on this machine's cores.

A worker is replaced if it dies, if it uses too much memory, or if its task is cancelled.
"""

import math
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass
from typing import Any

from automl.abandoned import any_abandoned
from automl.execution.memory import MemoryLimit, release_freed_memory
from automl.execution.tasks import DIED, Clock, Outcome, Task
from automl.execution.threads import least_threads, most_threads, perform_on_threads
from automl.execution.workers import Worker
from automl.notes import AutoMLWarning

_MEMORY_TICK = 0.02
"""The longest time, in seconds, between two checks of the memory limit."""


@dataclass(frozen=True)
class _Running:
    position: int
    future: Future[Outcome]
    start: float
    threads: int


class LocalExecutor:
    """Runs tasks on a fixed number of local workers, each of which is a thread or a process.

    `new_worker(True)` makes a process if it can, and `new_worker(False)` makes a thread. `processes` says which
    kind each worker starts as. The first starts as a thread, so that a model is fitted however slowly the
    processes start. After the clock reading `threads_until`, idle threads are replaced by processes, which can
    be killed.

    There is one core for each worker. A task with several threads takes as many cores, so other workers rest.
    """

    grace = 0.5

    def __init__(
        self,
        new_worker: Callable[[bool], Worker],
        processes: list[bool],
        clock: Clock,
        end: float,
        threads_until: float = math.inf,
        memory: MemoryLimit | None = None,
    ) -> None:
        self._new_worker = new_worker
        self._clock = clock
        self._end = end
        self._threads_until = threads_until
        self._memory = memory
        self._can_spawn = True
        self._queue: deque[Task] = deque()
        self._running: dict[Task, _Running] = {}
        self._workers = list(map(new_worker, processes))

    @property
    def has_room(self) -> bool:
        return self._spare_cores() > 0

    @property
    def running(self) -> dict[Task, float]:
        return {task: running.start for task, running in self._running.items()}

    def submit(self, task: Task) -> None:
        self._queue.append(task)
        self._dispatch(may_lend=False)

    def collect(self, timeout: float) -> list[tuple[Task, Outcome]]:
        self._dispatch(may_lend=True)
        futures = [worker.ready for worker in self._workers if not worker.ready.done()]
        futures += [running.future for running in self._running.values()]
        self._wait(futures, max(0, min(timeout, _MEMORY_TICK) if self._memory else timeout))
        done = [task for task, running in self._running.items() if running.future.done()]
        finished = [(task, self._outcome(task)) for task in done] + self._shed_memory()
        self._dispatch(may_lend=False)
        return finished

    def cancel(self, task: Task) -> None:
        position = self._running.pop(task).position
        self._replace(position, process=self._workers[position].pid is not None)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _wait(self, futures: list[Future[Any]], timeout: float) -> None:
        wait(futures, timeout, FIRST_COMPLETED)

    def _replace(self, position: int, process: bool) -> None:
        self._workers[position].close()
        self._workers[position] = self._new_worker(process and self._can_spawn)
        if process and self._workers[position].pid is None:
            self._can_spawn = False

    def _idle(self) -> list[int]:
        """Return the positions of the workers that can start a task now.

        Before that, a process that failed to start is replaced by a thread, and a free thread is replaced by a
        process if one is needed.
        """
        busy = {running.position for running in self._running.values()}
        free = [position for position in range(len(self._workers)) if position not in busy]
        for position in free:
            worker = self._workers[position]
            if worker.ready.done() and worker.ready.exception():
                warnings.warn("A worker process could not start, so a thread takes its place.", AutoMLWarning)  # noqa: B028
                self._can_spawn = False
                self._replace(position, process=False)
            elif worker.pid is None and self._needs_process():
                self._replace(position, process=True)
                release_freed_memory()
        return [position for position in free if self._workers[position].ready.done()]

    def _needs_process(self) -> bool:
        """Return whether to replace a free thread by a process: it is time to, or foreign code is next."""
        is_due = self._clock() > self._threads_until and all(worker.ready.done() for worker in self._workers)
        return self._can_spawn and bool(is_due or (self._queue and self._queue[0].is_foreign))

    def _free_cores(self) -> int:
        return len(self._workers) - sum(running.threads for running in self._running.values())

    def _spare_cores(self) -> int:
        """Return how many cores are ready for work, beyond those that the queued tasks need."""
        return min(len(self._idle()), self._free_cores()) - sum(map(least_threads, self._queue))

    def _dispatch(self, may_lend: bool) -> None:
        """Start the queued tasks for which there are cores.

        A task that could use spare cores waits until `may_lend`, when it is known that no other task follows.
        """
        while self._queue:
            task, idle = self._queue[0], self._idle()
            threads = min(least_threads(task), len(self._workers))
            if not idle or threads > self._free_cores():
                break
            position = idle[0]
            if most_threads(task) > 1:  # Only in a process can BLAS have threads too.
                position = next((each for each in idle if self._workers[each].pid), position)
            if most_threads(task) > threads and self._spare_cores() > 0:
                if not may_lend:
                    break
                threads = self._threads_with_spare_cores(task, position)
            self._start(self._queue.popleft(), position, threads)

    def _threads_with_spare_cores(self, task: Task, position: int) -> int:
        """Return a queued task's threads, if the spare cores are shared evenly by those that can use them."""
        borrowers = sum(most_threads(each) > least_threads(each) for each in self._queue)
        threads = min(most_threads(task), least_threads(task) + math.ceil(self._spare_cores() / borrowers))
        if self._workers[position].pid:
            return threads
        # LightGBM keeps one number of threads for a whole process, so no other task may run in this one.
        is_only_thread = sum(worker.pid is None for worker in self._workers) == 1
        is_alone = (is_only_thread or threads == len(self._workers)) and not any_abandoned()
        return threads if is_alone else least_threads(task)

    def _start(self, task: Task, position: int, threads: int) -> None:
        worker, now = self._workers[position], self._clock()
        deadline = min(self._end, now + task.allowance)
        future = worker.call(perform_on_threads, task, deadline, threads, worker.pid is not None)
        self._running[task] = _Running(position, future, now, threads)

    def _outcome(self, task: Task) -> Outcome:
        if self._running[task].future.exception():
            return self._failed(task, DIED)
        return self._running.pop(task).future.result()

    def _failed(self, task: Task, cause: str) -> Outcome:
        seconds = self._clock() - self._running[task].start
        self.cancel(task)
        return Outcome("failed", seconds, cause)

    def _shed_memory(self) -> list[tuple[Task, Outcome]]:
        """If memory is over the limit, replace the largest worker process and return its task as failed."""
        pids = {
            position: each.pid for position, each in enumerate(self._workers) if each.pid and each.ready.done()
        }
        if not (self._memory and self._running):
            return []
        largest = self._memory.largest_if_over(pids)
        if largest is None:
            return []
        cause = f"stopped at the memory limit of {self._memory.limit / 1e9:.3g} GB"
        tasks = [task for task, running in self._running.items() if running.position == largest]
        if not tasks:
            self._replace(largest, process=True)
        return [(task, self._failed(task, cause)) for task in tasks]
