"""Giving a task several threads, when there are fewer tasks than cores."""

import math
from dataclasses import replace
from typing import Any

from threadpoolctl import threadpool_limits

from automl.execution.tasks import Outcome, Task, perform

_CELLS_A_THREAD = 250_000
"""A learner gets one thread for this many cells. With fewer, its threads mostly wait for each other."""
_MOST_THREADS = 16
_SCALING = 0.7


def useful_threads(cells: float) -> int:
    """Return the most threads that are worth giving to a learner whose training rows have so many cells."""
    return max(1, min(_MOST_THREADS, int(cells / _CELLS_A_THREAD)))


def speed_up(threads: int) -> float:
    """Return how many times as fast a fit is assumed to be on so many threads as on one."""
    return threads**_SCALING


def one_thread_seconds(outcome: Outcome) -> float:
    """Return about how long a task would have taken on one thread, which is what costs are planned in."""
    return outcome.seconds * speed_up(outcome.threads)


def least_threads(task: Task) -> int:
    """Return the cores that a task has to be given. Tasks that cannot use threads need not say so."""
    return getattr(task, "threads", 1)


def most_threads(task: Task) -> int:
    """Return the cores that a task can use, if no other task wants them."""
    most = getattr(task, "most_threads", 1)
    if most > 1 and task.is_foreign:  # Its result might depend on the number of threads.
        return least_threads(task)
    return max(least_threads(task), most)


def perform_on_threads(workspace: Any, task: Any, deadline: float, threads: int, owns_process: bool) -> Outcome:
    """Run a task with this many threads for its learners.

    LightGBM's result does not depend on its number of threads, but that of BLAS does. So BLAS gets them only
    under a deadline, where results vary with the machine anyway. It has one limit for a whole process, so
    the task must also have its process to itself.
    """
    if threads != least_threads(task):
        task = replace(task, threads=threads)
    if threads > 1 and owns_process and deadline < math.inf:
        with threadpool_limits(threads, "blas"):
            outcome = perform(workspace, task, deadline)
    else:
        outcome = perform(workspace, task, deadline)
    return replace(outcome, threads=threads)
