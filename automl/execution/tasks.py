"""The interfaces for running work in parallel: tasks, their outcomes, their shared data and executors.

They are generic, and know nothing of models or templates.
"""

import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from typing import Any, Literal, Protocol

import numpy as np

from automl.errors import NoRoomError
from automl.faults import Fault

Clock = Callable[[], float]
DIED = "its worker died, perhaps for lack of memory"


class Task(Protocol):
    @property
    def allowance(self) -> float:
        """The task's time limit in seconds, after which it should return the result that it has so far."""

    @property
    def is_foreign(self) -> bool:
        """Whether the task runs third-party code, which may hang or crash, and so needs a worker process."""

    def run(self, workspace: Any, deadline: float) -> Any:
        """Do the task's work on a worker, and return its result by `deadline`, a `time.monotonic()` reading."""


class Workspace(Protocol):
    """The data that all tasks of a fit share. Each local worker receives it once, and not with every task."""

    def part_for(self, task: Any) -> Hashable:
        """Return a key for the part of the shared data that a remote worker needs in order to run the task."""

    def portable(self, part: Any) -> Any:
        """Return the shared data with the key `part`, in a form that a worker on another machine can use."""

    def received(self, task: Any, value: Any) -> Any:
        """Convert the result of a task that ran on a remote worker to the form that a local worker returns."""


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "failed", "timeout"]
    seconds: float
    cause: str = ""
    value: Any = None
    is_fatal: bool = False
    """Whether the failure, such as a full disk, would make all other tasks fail too."""
    fault: Fault | None = None
    """The exception that the task raised, or None if it raised none or only ran out of memory or disk space."""
    threads: int = 1
    """The number of cores that the task held."""


class Executor(Protocol):
    grace: float
    """The extra seconds that a task may run before it is cancelled, to allow for sending it and its result."""

    @property
    def has_room(self) -> bool:
        """Whether a worker is free, so that a task submitted now would start at once."""

    @property
    def running(self) -> Mapping[Task, float]:
        """The running tasks, each with the clock reading at which it started."""

    def submit(self, task: Task) -> None: ...

    def collect(self, timeout: float) -> list[tuple[Task, Outcome]]:
        """Wait up to `timeout` seconds for a result or a free worker, and return the finished tasks."""

    def cancel(self, task: Task) -> None:
        """Kill a running task, or abandon it if it cannot be killed."""

    def close(self) -> None: ...


def perform(workspace: Any, task: Task, deadline: float) -> Outcome:
    """Run a task in the current worker, and return an `Outcome` with its result or its exception."""
    start = time.monotonic()
    try:
        # A task's result is checked, so NumPy's warnings on the way would only clutter the user's terminal.
        with np.errstate(all="ignore"):
            value = task.run(workspace, deadline)
    except NoRoomError as error:
        return Outcome("failed", time.monotonic() - start, str(error), is_fatal=True)
    except Exception as error:
        fault = Fault.of(error)
        cause = f"{fault.kind}: {fault.message}".strip()
        is_ours = not isinstance(error, MemoryError)
        return Outcome("failed", time.monotonic() - start, cause, fault=fault if is_ours else None)
    return Outcome("ok", time.monotonic() - start, value=value)
