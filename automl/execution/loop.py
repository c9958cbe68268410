"""The one loop that runs tasks, for trials, refits and chunks alike."""

from collections.abc import Callable
from typing import Any, Protocol

from automl.execution.tasks import DIED, Clock, Executor, Outcome, Task
from automl.interrupts import Stop

WINDOW = 12
"""The tasks that are out at once when results are told in order, on any number of cores."""
_TICK = 0.1
_OVERRUN = 1.5
"""A task is cancelled at this multiple of its allowance."""


class TaskSource(Protocol):
    def next_task(self, is_idle: bool) -> Task | None:
        """Return a task, or None if there is none until a result comes. `is_idle` means that none will."""

    def take(self, task: Any, outcome: Outcome) -> None: ...


def run_tasks(
    source: TaskSource,
    executor: Executor,
    clock: Clock,
    until: float,
    stop: Stop,
    in_order: bool = False,
    report: Callable[[], None] = lambda: None,
) -> dict[Any, float]:
    """Run a source's tasks until it has no more, the clock reads `until`, or a stop is requested.

    A task that overruns is cancelled, and one whose worker dies is run once more. With `in_order`, results are
    told in the order asked, so that neither speed nor the number of cores changes what the source does.
    Returns the tasks that were still out, with the seconds that each had been.
    """
    sent: dict[Task, float] = {}
    finished: dict[Task, Outcome] = {}
    retried: set[Task] = set()

    def hand_out() -> bool:
        """Return whether there is anything to wait for."""
        while len(sent) < WINDOW if in_order else executor.has_room:
            if (task := source.next_task(not sent)) is None:
                return bool(sent)
            sent[task] = clock()
            executor.submit(task)
        return True

    while clock() < until and not stop.requested and hand_out():
        for task, outcome in executor.collect(min(_TICK, until - clock())) + _cancelled(executor, clock()):
            if outcome.is_fatal:
                stop.give_up(outcome.cause)
            elif outcome.cause == DIED and task not in retried:
                retried.add(task)
                executor.submit(task)
            else:
                finished[task] = outcome
        for task in list(sent):
            if task in finished:
                del sent[task]
                source.take(task, finished.pop(task))
                if in_order:
                    hand_out()
            elif in_order:
                break
        report()
    return {task: clock() - since for task, since in sent.items()}


def _cancelled(executor: Executor, now: float) -> list[tuple[Task, Outcome]]:
    seconds = {task: now - start for task, start in executor.running.items()}
    late = [task for task in seconds if seconds[task] >= _OVERRUN * task.allowance + executor.grace]
    for task in late:
        executor.cancel(task)
    return [
        (task, Outcome("timeout", seconds[task], f"stopped after {seconds[task]:.1f} s on one split"))
        for task in late
    ]
