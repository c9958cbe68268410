"""Tasks on this machine's cores. A worker that is cancelled, dies or takes too much memory is replaced."""

import math
import warnings
from collections import deque
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from dataclasses import dataclass

from automl.execution.memory import MemoryLimit, release_freed_memory
from automl.execution.tasks import DIED, Clock, Outcome, Task, perform
from automl.execution.workers import Worker
from automl.notes import AutoMLWarning

_MEMORY_TICK = 0.02


@dataclass(frozen=True)
class _Running:
    position: int
    future: Future[Outcome]
    start: float


class LocalExecutor:
    """`new_worker` gives a process if asked for one and it can, and else a thread.

    The first worker begins as a thread, so that there is a model however slowly the others start. From
    `threads_until`, a reading of the clock, every worker is a process.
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
        return len(self._idle()) > len(self._queue)

    @property
    def running(self) -> dict[Task, float]:
        return {task: running.start for task, running in self._running.items()}

    def submit(self, task: Task) -> None:
        self._queue.append(task)
        self._dispatch()

    def collect(self, timeout: float) -> list[tuple[Task, Outcome]]:
        self._dispatch()
        futures = [worker.ready for worker in self._workers if not worker.ready.done()]
        futures += [running.future for running in self._running.values()]
        wait(futures, max(0, min(timeout, _MEMORY_TICK) if self._memory else timeout), FIRST_COMPLETED)
        done = [task for task, running in self._running.items() if running.future.done()]
        finished = [(task, self._outcome(task)) for task in done] + self._shed_memory()
        self._dispatch()
        return finished

    def cancel(self, task: Task) -> None:
        position = self._running.pop(task).position
        self._replace(position, process=self._workers[position].pid is not None)

    def close(self) -> None:
        while self._workers:
            self._workers.pop().close()

    def _replace(self, position: int, process: bool) -> None:
        self._workers[position].close()
        self._workers[position] = self._new_worker(process and self._can_spawn)
        self._can_spawn &= not process or self._workers[position].pid is not None

    def _idle(self) -> list[int]:
        busy = {running.position for running in self._running.values()}
        free = [position for position in range(len(self._workers)) if position not in busy]
        for position, worker in ((position, self._workers[position]) for position in free):
            if worker.ready.done() and worker.ready.exception():
                warnings.warn("A worker process could not start, so a thread takes its place.", AutoMLWarning)  # noqa: B028
                self._can_spawn = False
                self._replace(position, process=False)
            elif worker.pid is None and self._needs_process():
                self._replace(position, process=True)
                release_freed_memory()
        return [position for position in free if self._workers[position].ready.done()]

    def _needs_process(self) -> bool:
        is_due = self._clock() > self._threads_until and all(worker.ready.done() for worker in self._workers)
        return self._can_spawn and bool(is_due or (self._queue and self._queue[0].is_foreign))

    def _dispatch(self) -> None:
        while self._queue and (idle := self._idle()):
            task, now = self._queue.popleft(), self._clock()
            future = self._workers[idle[0]].call(perform, task, min(self._end, now + task.allowance))
            self._running[task] = _Running(idle[0], future, now)

    def _outcome(self, task: Task) -> Outcome:
        if self._running[task].future.exception():
            return self._failed(task, DIED)
        return self._running.pop(task).future.result()

    def _failed(self, task: Task, cause: str) -> Outcome:
        seconds = self._clock() - self._running[task].start
        self.cancel(task)
        return Outcome("failed", seconds, cause)

    def _shed_memory(self) -> list[tuple[Task, Outcome]]:
        """Over the limit, the largest worker is replaced, and its task fails."""
        pids = {
            position: each.pid for position, each in enumerate(self._workers) if each.pid and each.ready.done()
        }
        if not (self._memory and self._running) or (largest := self._memory.largest_if_over(pids)) is None:
            return []
        cause = f"stopped at the memory limit of {self._memory.limit / 1e9:.3g} GB"
        if not (tasks := [task for task, running in self._running.items() if running.position == largest]):
            self._replace(largest, process=True)
        return [(task, self._failed(task, cause)) for task in tasks]
