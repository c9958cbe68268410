"""What a task, its outcome and an executor are. None of them knows what a template is."""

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
        """The seconds after which the task should return what it has."""

    @property
    def is_foreign(self) -> bool:
        """Whether it runs code from outside, which may hang or crash, and so needs a process of its own."""

    def run(self, workspace: Any, deadline: float) -> Any:
        """Do the work, on a worker. `deadline` is a reading of `time.monotonic()`."""


class Workspace(Protocol):
    """The data that tasks share, which a worker on this machine is sent once."""

    def part_for(self, task: Any) -> Hashable:
        """Return the name of the part that another machine needs for this task."""

    def portable(self, part: Any) -> Any:
        """Return a workspace with this part, which needs no file of this machine."""

    def received(self, task: Any, value: Any) -> Any:
        """Return a value from another machine as it would be had the task run here."""


@dataclass(frozen=True)
class Outcome:
    status: Literal["ok", "failed", "timeout"]
    seconds: float
    cause: str = ""
    value: Any = None
    is_fatal: bool = False
    """Whether other tasks would fail for the same cause."""
    fault: Fault | None = None
    """The error that the task raised, unless the machine's limits caused it."""


class Executor(Protocol):
    grace: float
    """The seconds that a task may overrun, for being sent there and back."""

    @property
    def has_room(self) -> bool:
        """Whether a task would start at once."""

    @property
    def running(self) -> Mapping[Task, float]:
        """The clock's reading when each running task started."""

    def submit(self, task: Task) -> None: ...

    def collect(self, timeout: float) -> list[tuple[Task, Outcome]]:
        """Return the finished tasks, as soon as there is one or there is room again."""

    def cancel(self, task: Task) -> None:
        """Kill a running task, or abandon it if it cannot be killed."""

    def close(self) -> None: ...


def perform(workspace: Any, task: Task, deadline: float) -> Outcome:
    """Run a task on a worker, and return its value or its failure."""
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
