"""The task loop and the local executor, with a simulated clock and simulated workers."""

import errno
import math
import os
import subprocess
import sys
import warnings
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from simulated import Simulated

from automl import AutoMLWarning
from automl.execution.local import LocalExecutor
from automl.execution.loop import run_tasks
from automl.execution.tasks import DIED, perform
from automl.execution.workers import ProcessWorker
from automl.interrupts import Stop
from automl.saving import reporting_full_disk
from game.errors import InputError


@dataclass(frozen=True, eq=False)
class Square:
    """A task that has nothing to do with templates."""

    number: float
    allowance: float = math.inf
    is_foreign: bool = False

    def run(self, workspace, deadline):
        if self.number < 0:
            with reporting_full_disk(Path("scratch")):
                raise OSError(errno.ENOSPC, "full")
        return self.number**2


class Squares:
    def __init__(self, *tasks):
        self.waiting, self.outcomes = list(tasks), {}

    def next_task(self, is_idle):
        return self.waiting.pop(0) if self.waiting else None

    def take(self, task, outcome):
        self.outcomes[task.number] = outcome


def ran(source, executor, until=math.inf, stop=None, in_order=False):
    return run_tasks(source, executor, executor.clock, until, stop or Stop(), in_order)


@pytest.mark.parametrize(("in_order", "order"), [(False, [1, 2, 5]), (True, [5, 1, 2])])
def test_results_are_told_as_they_come_or_in_the_order_asked(in_order, order):
    source, executor = Squares(*map(Square, [5, 1, 2])), Simulated(2, lambda task: task.number)
    assert not ran(source, executor, in_order=in_order)
    assert [(number, each.value) for number, each in source.outcomes.items()] == [(n, n * n) for n in order]
    assert executor.now == pytest.approx(5)


def test_at_the_deadline_the_loop_returns_what_is_still_out():
    source, executor = Squares(*map(Square, [1, 9, 9, 1])), Simulated(2, lambda task: task.number)
    assert list(ran(source, executor, until=4).values()) == pytest.approx([4, 3])
    assert executor.now == pytest.approx(4) and list(source.outcomes) == [1]


@pytest.mark.parametrize(("deaths", "outcome"), [(1, ("ok", "")), (2, ("failed", DIED))])
def test_a_task_whose_worker_dies_is_run_once_more(deaths, outcome):
    fates = iter(["dies"] * deaths + [1.0])
    ran(source := Squares(Square(3)), executor := Simulated(1, lambda task: next(fates)))
    assert (source.outcomes[3].status, source.outcomes[3].cause) == outcome and len(executor.started) == 2


def test_a_task_that_hangs_is_cancelled_and_the_others_go_on():
    source = Squares(hanging := Square(3, allowance=2), Square(4))
    ran(source, executor := Simulated(1, lambda task: "hangs" if task is hanging else 1.0))
    assert executor.cancelled == [hanging] and source.outcomes[3].status == "timeout"
    assert source.outcomes[3].seconds == pytest.approx(3.5, abs=0.11) and source.outcomes[4].value == 16


def test_a_full_disk_ends_the_work_with_its_folder():
    with pytest.raises(InputError, match="no room to write in scratch"):
        ran(Squares(Square(-1)), Simulated())
    ran(source := Squares(*map(Square, [2, -1, 3])), Simulated(), stop=(stop := Stop(has_model=True)))
    assert list(source.outcomes) == [2] and "no room to write in scratch" in stop.cause


class Worker:
    """It answers at once. As a process, it may fail to start, or die in its first call."""

    def __init__(self, process, fault=None):
        self.pid, self.fault, self.calls, self.is_closed = process or None, fault, 0, False
        self.ready = self.future("start", lambda: None)

    def future(self, moment, work):
        future = Future()
        future.set_exception(EOFError()) if self.fault == moment else future.set_result(work())
        return future

    def call(self, function, *arguments):
        self.calls += 1
        return self.future("call", lambda: function(None, *arguments))

    def close(self):
        self.is_closed = True


def on_workers(source, processes, faults=(), **options):
    workers, faults = [], list(faults)

    def new_worker(process):
        workers.append(Worker(process, faults.pop() if process and faults else None))
        return workers[-1]

    executor = LocalExecutor(new_worker, processes, lambda: 0, math.inf, **options)
    run_tasks(source, executor, lambda: 0, math.inf, Stop())
    return [(bool(worker.pid), worker.calls, worker.is_closed) for worker in workers]


def test_a_thread_takes_the_place_of_a_worker_that_fails_to_start():
    source = Squares(Square(2), Square(3, is_foreign=True))
    with pytest.warns(AutoMLWarning, match="could not start"):
        assert on_workers(source, [True], ["start"]) == [(True, 0, True), (False, 2, False)]
    assert source.outcomes[3].value == 9


def test_a_worker_that_dies_is_replaced():
    assert on_workers(source := Squares(Square(2)), [True], ["call"]) == [(True, 1, True), (True, 1, False)]
    assert source.outcomes[2].value == 4


def test_a_thread_gives_way_to_a_process_for_foreign_code_or_after_its_head_start():
    expected = [(False, 1, True), (True, 1, False)]
    assert on_workers(Squares(Square(2), Square(3, is_foreign=True)), [False]) == expected
    assert on_workers(Squares(Square(2)), [False], threads_until=-1) == [(False, 0, True), (True, 1, False)]


def test_nothing_that_a_library_prints_leaves_a_worker_process(capfd):
    def noisy(workspace):
        os.write(1, b"native output")
        os.write(2, b"[Fatal] a native error")
        warnings.warn("a library's advice", stacklevel=1)
        return "done"

    worker = ProcessWorker().loading(dict)
    try:
        assert worker.call(noisy).result() == "done"
    finally:
        worker.close()
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("error")
def test_numpy_gives_no_warning_from_a_task():
    assert perform(None, Square(np.float64(1e200)), math.inf).value == math.inf


def test_a_command_does_not_wait_for_an_abandoned_thread():
    script = """
import threading
import typer
from automl.cli.running import run_app
from automl.execution.workers import ThreadWorker

app = typer.Typer()

@app.command()
def fit(table: str):
    worker, started = ThreadWorker(None), threading.Event()
    worker.call(lambda workspace: (started.set(), threading.Event().wait()))
    started.wait()
    worker.close()
    print("saved")

run_app(app)
"""
    done = subprocess.run([sys.executable, "-c", script, "t.csv"], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout) == (0, "saved\n")
