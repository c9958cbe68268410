"""The scheduling loop that runs all tasks: the trials of a search, refits, and fits on chunks."""

from collections.abc import Callable
from typing import Any, Protocol

from automl.execution.tasks import DIED, Clock, Executor, Outcome, Task
from automl.interrupts import Stop

WINDOW = 12
"""The number of tasks that are submitted at once in a reproducible run, whatever the number of cores."""
_TICK = 0.1
_OVERRUN = 1.5
"""A task is cancelled once it has run for this multiple of its time allowance, plus a grace period."""


class TaskSource(Protocol):
    def next_task(self, is_idle: bool) -> Task | None:
        """Return the next task to run, or None if there is nothing to start now.

        `is_idle` is True if no task is outstanding. Returning None then ends the loop, since no result can
        arrive.
        """

    def take(self, task: Any, outcome: Outcome) -> None:
        """Receive the outcome of a task that `next_task` returned earlier."""


def run_tasks(
    source: TaskSource,
    executor: Executor,
    clock: Clock,
    until: float,
    stop: Stop,
    in_order: bool = False,
    report: Callable[[], None] = lambda: None,
    ends_early: Callable[[], bool] = lambda: False,
) -> dict[Any, float]:
    """Run a source's tasks until it has no more, the clock reads `until`, or `stop` or `ends_early` says so.

    A task that overruns is cancelled, and one whose worker dies is run once more. With `in_order`, the source
    gets the results in the order in which it issued the tasks, so that neither speed nor the number of cores
    changes what it does.

    Returns the unfinished tasks, each with the seconds since it was submitted.
    """
    sent: dict[Task, float] = {}
    finished: dict[Task, Outcome] = {}
    retried: set[Task] = set()

    def hand_out() -> bool:
        """Submit tasks while there is room for them, and return whether there is anything to wait for."""
        while len(sent) < WINDOW if in_order else executor.has_room:
            task = source.next_task(not sent)
            if task is None:
                return bool(sent)
            sent[task] = clock()
            executor.submit(task)
        return True

    while clock() < until and not (stop.requested or ends_early()):
        if not hand_out():
            break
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
    """Cancel the tasks that have overrun their time allowance, and return them with timeout outcomes."""
    seconds = {task: now - start for task, start in executor.running.items()}
    late = [task for task in seconds if seconds[task] >= _OVERRUN * task.allowance + executor.grace]
    for task in late:
        executor.cancel(task)
    return [
        (task, Outcome("timeout", seconds[task], f"stopped after {seconds[task]:.1f} s on one split"))
        for task in late
    ]
