"""Tasks with several threads: who gets them, and that they change no result without a time limit."""

import math
from concurrent.futures import Future
from dataclasses import dataclass

import numpy as np
import pytest
from generated import numeric
from threadpoolctl import threadpool_info

from automl.execution.fit_task import FitTask, FitWorkspace, Folds
from automl.execution.local import LocalExecutor
from automl.execution.threads import perform_on_threads
from game.learners import gbm
from game.templates.concrete import concrete
from game.templates.notation import parse


@dataclass(frozen=True, eq=False)
class Job:
    """A task that returns its threads, and those of BLAS."""

    threads: int = 1
    most_threads: int = 1
    allowance: float = math.inf
    is_foreign: bool = False

    def run(self, workspace, deadline):
        return self.threads, max(
            each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"
        )


class Worker:
    """It notes the threads of each task that it is given, and never finishes one."""

    def __init__(self, process, given):
        self.pid, self.given, self.ready = process or None, given, Future()
        self.ready.set_result(None)

    def call(self, function, task, deadline, threads, owns_process):
        self.given.append(threads)
        return Future()


def started(tasks, processes):
    """Return the threads of the tasks that start, and whether there is room for another."""
    given = []
    executor = LocalExecutor(lambda process: Worker(process, given), processes, lambda: 0, math.inf)
    for task in tasks:
        executor.submit(task)
    executor.collect(0)
    return given, executor.has_room


@pytest.mark.parametrize(
    ("most", "threads", "has_room"),
    [
        ([16], [8], False),
        ([16, 16, 16], [3, 3, 2], False),
        ([2, 16], [2, 6], False),
        ([1, 16, 1], [1, 6, 1], False),
        ([2, 1], [2, 1], True),
        ([16] * 9, [1] * 8, False),
    ],
)
def test_spare_cores_are_shared_by_the_tasks_that_can_use_them(most, threads, has_room):
    assert started([Job(most_threads=each) for each in most], [True] * 8) == (threads, has_room)


def test_a_task_waits_until_it_has_the_cores_that_it_asks_for():
    assert started([Job(threads=3), Job(threads=2)], [True] * 4)[0] == [3]


@pytest.mark.parametrize(("most", "threads"), [([4], [4]), ([4, 4], [1, 1]), ([2], [1])])
def test_tasks_that_may_share_a_process_get_no_spare_cores(most, threads):
    assert started([Job(most_threads=each) for each in most], [False] * 4)[0] == threads


@pytest.mark.parametrize(
    ("deadline", "owns_process", "blas"), [(1e12, True, 2), (1e12, False, 1), (math.inf, True, 1)]
)
def test_blas_gets_threads_only_under_a_deadline_and_in_a_process_of_its_own(deadline, owns_process, blas):
    assert perform_on_threads(None, Job(), deadline, 2, owns_process).value == (2, blas)


def test_a_booster_uses_its_threads_and_gives_the_same_model(monkeypatch):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(12_000, 20)) * (rng.random((12_000, 20)) < np.linspace(0.02, 1, 20) ** 2)
    data = numeric(values, values.sum(axis=1) + rng.normal(size=12_000))
    workspace = FitWorkspace(Folds(data, ((np.arange(11_000), np.arange(11_000, 12_000)),)), None, 0, False)
    task = FitTask(1, 0, concrete(parse("GBM(rounds=50, leaves=4)"), data.shape, rng), math.inf)
    used, booster = [], gbm.lightgbm.Booster
    monkeypatch.setattr(
        gbm.lightgbm,
        "Booster",
        lambda settings, rows: used.append(settings["num_threads"]) or booster(settings, rows),
    )
    one, two = (perform_on_threads(workspace, task, math.inf, threads, True).value for threads in (1, 2))
    assert used == [1, 2]
    np.testing.assert_array_equal(one.predictions, two.predictions)
