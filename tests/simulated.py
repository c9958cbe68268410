"""A clock and an executor for tests, under which a task takes as long as the test says."""

from contextlib import nullcontext
from dataclasses import dataclass, field, replace

from automl.execution.tasks import DIED, Outcome, perform


class Killed(BaseException):
    """Stands for the end of the whole process."""


@dataclass
class Simulated:
    """A backend that is its own executor. `fate` gives a task's seconds, or "dies", "hangs" or "kills"."""

    cores: int = 1
    fate: object = lambda task: 1.0
    timer: object = None
    now: float = 0.0
    grace: float = 0.5
    started: list = field(default_factory=list)
    cancelled: list = field(default_factory=list)
    running: dict = field(default_factory=dict)
    queue: list = field(default_factory=list)
    fates: dict = field(default_factory=dict)
    workspace: object = None

    def clock(self):
        return self.now

    def executor(self, workspace, end, seconds):
        self.workspace = workspace
        return nullcontext(self)

    @property
    def has_room(self):
        return len(self.running) + len(self.queue) < self.cores

    def submit(self, task):
        self.queue.append(task)
        self.dispatch()

    def dispatch(self):
        while self.queue and len(self.running) < self.cores:
            self.started.append(task := self.queue.pop(0))
            self.running[task], self.fates[task] = self.now, self.fate(task)

    def end_of(self, task):
        return self.running[task] + {"dies": 0.1, "kills": 0.1, "hangs": 1e9}.get(
            fate := self.fates[task], fate
        )

    def collect(self, timeout):
        self.now = min([self.now + timeout, *map(self.end_of, self.running)])
        done = [(task, self.outcome(task)) for task in list(self.running) if self.end_of(task) <= self.now]
        self.dispatch()
        return done

    def outcome(self, task):
        seconds = self.now - self.running.pop(task)
        if self.fates[task] == "kills":
            raise Killed
        if self.fates[task] == "dies":
            return Outcome("failed", seconds, DIED)
        return replace(perform(self.workspace, task, float("inf")), seconds=seconds)

    def cancel(self, task):
        self.cancelled.append(task)
        del self.running[task]

    def close(self):
        self.running.clear()
