"""Simulated workers under the real scheduler, task loop and local executor.

The clock runs while the main process computes, by its CPU time, and jumps ahead while it waits for a worker.
So whatever the main process does for a result keeps the workers waiting, as it would on a large machine.
"""

import heapq
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from itertools import count
from typing import Any

import psutil

from automl.execution.fit_task import FitTask
from automl.execution.local import LocalExecutor
from automl.execution.tasks import Executor, Outcome, perform
from automl.execution.timing import Timer, row_microseconds
from automl.execution.workers import ProcessWorker
from benchmarks.scaling.task_model import ModelledFits, TaskModel
from game.dataset import Dataset

_LONGEST_ROUND = 1.0
"""The rounds of the feature search really run, but are told to end after this many seconds."""
_EXCHANGES = 100


class SimulatedClock:
    def __init__(self) -> None:
        self._offset = -time.thread_time()
        self.waited = 0.0

    def __call__(self) -> float:
        return self._offset + time.thread_time()

    def charge(self, seconds: float) -> None:
        """Count work of the main process that the simulation leaves out."""
        self._offset += seconds

    def wait_until(self, moment: float) -> None:
        seconds = max(0.0, moment - self())
        self._offset += seconds
        self.waited += seconds

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Stop the clock for work that belongs to the simulation."""
        now = self()
        yield
        self._offset += now - self()


@dataclass(frozen=True)
class WorkerCosts:
    """The CPU seconds that a real worker process costs."""

    spawning: float
    """What the main process spends on starting one."""
    importing: float
    """What the worker spends before it is ready."""
    exchange: float
    """What the main process spends on sending a task and receiving its result."""

    @staticmethod
    def measured(task: FitTask, outcome: Outcome) -> "WorkerCosts":
        start = time.process_time()
        with closing(ProcessWorker().loading(lambda: outcome)) as worker:
            worker.ready.result()
            ready = time.process_time()
            importing = sum(psutil.Process(worker.pid).cpu_times()[:2])
            for _ in range(_EXCHANGES):
                worker.call(lambda own, task: own, task).result()
            return WorkerCosts(ready - start, importing, (time.process_time() - ready) / _EXCHANGES)


@dataclass
class Work:
    """One task on one simulated worker."""

    task: Any
    start: float
    end: float
    is_whole: bool
    """Whether it ran to its end, and was neither cut short by its deadline nor killed."""
    is_refit: bool = False


@dataclass
class SimulatedBackend:
    """A backend for one search. `measure` gives the model of its tasks and the costs of its workers.

    Cores that the executor lends to a task neither speed it up nor count as work.
    """

    cores: int
    measure: Callable[[Dataset], tuple[TaskModel, WorkerCosts]]
    clock: SimulatedClock = field(default_factory=SimulatedClock)
    timer: Timer = row_microseconds
    log: list[Work] = field(default_factory=list)

    @contextmanager
    def executor(self, workspace: Any, end: float, seconds: float) -> Iterator[Executor]:
        with self.clock.stopped():
            model, costs = self.measure(workspace.splits.data)
            machine = _Machine(self.clock, workspace, ModelledFits(model, workspace), costs, self.log)
        with closing(_Executor(machine, self.cores, end)) as own:
            yield own


@dataclass
class _Machine:
    """What the simulated workers share, with the results that they will give, the earliest first."""

    clock: SimulatedClock
    workspace: Any
    fits: ModelledFits
    costs: WorkerCosts
    log: list[Work]
    _events: list[tuple[float, int, Future[Any], Any]] = field(default_factory=list)
    _numbers: Iterator[int] = field(default_factory=count)

    def future(self, moment: float, value: Any) -> Future[Any]:
        future: Future[Any] = Future()
        heapq.heappush(self._events, (moment, next(self._numbers), future, value))
        return future

    def wait(self, timeout: float) -> None:
        """Wait for the next result, and complete the futures of all that are due by then."""
        until = self.clock() + timeout
        self.clock.wait_until(min(until, self._events[0][0]) if self._events else until)
        now = self.clock()
        while self._events and self._events[0][0] <= now:
            _, _, future, value = heapq.heappop(self._events)
            future.set_result(value)

    def started(self, task: Any, deadline: float) -> tuple[Work, Outcome]:
        self.clock.charge(self.costs.exchange)
        now = self.clock()
        with self.clock.stopped():
            if isinstance(task, FitTask):
                needed = self.fits.seconds(task)
                seconds = max(0.0, min(needed, deadline - now))  # A learner returns what it has by then.
                outcome = Outcome("ok", seconds, value=self.fits.result(task))
                work = Work(task, now, now + seconds, seconds == needed, outcome.value.predictions is None)
            else:
                before = time.thread_time()
                outcome = perform(self.workspace, task, time.monotonic() + min(_LONGEST_ROUND, deadline - now))
                outcome = replace(outcome, seconds=time.thread_time() - before)
                work = Work(task, now, now + outcome.seconds, outcome.status == "ok")
        self.log.append(work)
        return work, outcome


class _Worker:
    """A simulated worker process. The first ones start while the table is read, as real ones do."""

    pid: int | None = 1

    def __init__(self, machine: _Machine, is_replacement: bool) -> None:
        self._machine = machine
        self._work: Work | None = None
        machine.clock.charge(machine.costs.spawning)
        self.ready = machine.future(machine.costs.importing + (machine.clock() if is_replacement else 0), None)

    def call(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        task, deadline = arguments[:2]
        self._work, outcome = self._machine.started(task, deadline)
        return self._machine.future(self._work.end, outcome)

    def close(self) -> None:
        now = self._machine.clock()
        if self._work and self._work.end > now:
            self._work.end, self._work.is_whole = now, False


class _Executor(LocalExecutor):
    def __init__(self, machine: _Machine, cores: int, end: float) -> None:
        self._machine = machine
        numbers = count()
        super().__init__(
            lambda process: _Worker(machine, next(numbers) >= cores), [True] * cores, machine.clock, end
        )

    def _wait(self, futures: list[Future[Any]], timeout: float) -> None:
        super()._wait(futures, 0)  # Its cost grows with the number of workers.
        self._machine.wait(timeout)
