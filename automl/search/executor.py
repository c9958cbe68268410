"""Where units run, and the second keeping of the deadline: a lane that overruns is closed and replaced."""

import math
import multiprocessing
import time
import warnings
from collections import deque
from concurrent.futures import FIRST_COMPLETED, BrokenExecutor, Future, wait
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Protocol

import joblib

from automl.search.lanes import Lane, ProcessLane, ThreadLane
from automl.search.memory import MemoryLimit
from automl.search.work import DIED, Outcome, Unit, Workbench
from automl.temporary import removed_if_killed, temporary_folder
from game.registry import added_nodes

WORTH_WORKERS = 6.0
"""Seconds of work from which worker processes repay the time that they take to start."""
_WORTH_LAST_WORKER = 20.0
"""The same for the first lane, which begins as a thread so that there is a model however slowly they start."""
_HEAD_START = 1.5
_MEMORY_TICK = 0.02


class Executor(Protocol):
    @property
    def has_room(self) -> bool:
        """Whether a unit would start at once."""

    def submit(self, unit: Unit) -> None: ...

    def collect(self, timeout: float) -> list[tuple[Unit, Outcome]]:
        """What has finished. Returns early when something has, or when there is room again."""

    def close(self) -> None: ...


@dataclass
class _Running:
    unit: Unit
    future: Future[Outcome]
    start: float
    give_up: float


class LocalExecutor:
    def __init__(
        self, workbench: Workbench, cores: int, end: float, seconds: float, memory: MemoryLimit | None = None
    ) -> None:
        self._workbench = workbench
        self._memory = memory
        self._cleaning = ExitStack()
        self._end = end
        self._can_spawn = not multiprocessing.current_process().daemon and (
            cores > 1 or end < math.inf or bool(memory)
        )
        self._wants_workers = self._can_spawn and seconds >= WORTH_WORKERS
        # With no limit of time or memory nothing has to be killed, so the first lane can stay a thread.
        hands_over = seconds >= WORTH_WORKERS if memory else end < math.inf and seconds >= _WORTH_LAST_WORKER
        self._head_start_ends = time.monotonic() + _HEAD_START if hands_over else math.inf
        self._added = {node.name for node in added_nodes()}
        self._queue: deque[Unit] = deque()
        self._running: dict[int, _Running] = {}
        self._lanes: list[Lane] = [ThreadLane(workbench)]
        self._lanes += [self._new_lane(self._wants_workers) for _ in range(cores - 1)]

    @cached_property
    def _workbench_file(self) -> Path:
        folder = self._cleaning.enter_context(temporary_folder())
        store = self._workbench.store
        for each in [folder] if store.durable else [folder, store.folder]:
            self._cleaning.enter_context(removed_if_killed(each))
        path = folder / "workbench"
        joblib.dump(self._workbench, path)
        return path

    def _new_lane(self, process: bool) -> Lane:
        return ProcessLane(self._workbench_file) if process and self._can_spawn else ThreadLane(self._workbench)

    def _replace(self, position: int, process: bool) -> None:
        self._lanes[position].close()
        self._lanes[position] = self._new_lane(process)

    def _idle(self) -> list[int]:
        idle = []
        for position, lane in enumerate(self._lanes):
            if position in self._running or not lane.ready.done():
                continue
            if lane.ready.exception():
                warnings.warn("A worker process could not start, so a thread takes its place.", stacklevel=2)
                self._can_spawn = False
                self._replace(position, process=False)
            elif isinstance(lane, ThreadLane) and self._needs_process():
                self._replace(position, process=True)
                continue
            idle.append(position)
        return idle

    def _needs_process(self) -> bool:
        """A node from outside may hang or crash, so it is kept out of this process."""
        foreign = self._queue and any(part.name in self._added for part in self._queue[0].template.walk())
        due = time.monotonic() > self._head_start_ends and all(lane.ready.done() for lane in self._lanes)
        return self._can_spawn and bool(foreign or due)

    @property
    def has_room(self) -> bool:
        return len(self._idle()) > len(self._queue)

    def submit(self, unit: Unit) -> None:
        self._queue.append(unit)
        self._dispatch()

    def _dispatch(self) -> None:
        while self._queue and (idle := self._idle()):
            unit, now = self._queue.popleft(), time.monotonic()
            try:
                future = self._lanes[idle[0]].run(unit, min(self._end, now + unit.allowance))
            except BrokenExecutor:  # Killed from outside while it was idle.
                self._queue.appendleft(unit)
                self._replace(idle[0], process=True)
            else:
                self._running[idle[0]] = _Running(unit, future, now, now + 1.5 * unit.allowance + 0.5)

    def collect(self, timeout: float) -> list[tuple[Unit, Outcome]]:
        self._dispatch()
        starting = [lane.ready for lane in self._lanes if not lane.ready.done()]
        timeout = min(
            [
                min(timeout, _MEMORY_TICK) if self._memory else timeout,
                *(each.give_up - time.monotonic() for each in self._running.values()),
            ]
        )
        wait([*starting, *(each.future for each in self._running.values())], max(0, timeout), FIRST_COMPLETED)
        finished = []
        for position, running in list(self._running.items()):
            if outcome := self._outcome(position, running):
                del self._running[position]
                finished.append((running.unit, outcome))
        finished += self._shed_memory()
        self._dispatch()
        return finished

    def _shed_memory(self) -> list[tuple[Unit, Outcome]]:
        """Over the limit, the largest worker is replaced, and its unit fails."""
        lanes = enumerate(self._lanes)
        workers = {position: pid for position, lane in lanes if (pid := lane.pid)}
        if not (self._memory and self._running) or (position := self._memory.largest_if_over(workers)) is None:
            return []
        self._replace(position, process=True)
        if not (running := self._running.pop(position, None)):
            return []
        cause = f"stopped at the memory limit of {self._memory.limit / 1e9:.3g} GB"
        return [(running.unit, Outcome("failed", time.monotonic() - running.start, cause))]

    def _outcome(self, position: int, running: _Running) -> Outcome | None:
        seconds = time.monotonic() - running.start
        if running.future.done() and not running.future.exception():
            return running.future.result()
        if running.future.done():
            outcome = Outcome("failed", seconds, DIED)
        elif time.monotonic() >= running.give_up:
            outcome = Outcome("timeout", seconds, f"stopped after {seconds:.1f} s on one split")
        else:
            return None
        self._replace(position, isinstance(self._lanes[position], ProcessLane))
        return outcome

    def close(self) -> None:
        for lane in self._lanes:
            lane.close()
        self._cleaning.close()
