"""Work without a deadline, on the backends of joblib."""

import math
import os
import signal
import subprocess
import sys
import threading
import time

import distributed
import joblib
import numpy as np
import psutil
import pytest
from generated import customers

from automl import TemplateClassifier
from automl.execution import batch
from automl.execution.backend import LocalBackend
from automl.execution.batch import run_batch
from automl.execution.memory import MemoryLimit
from automl.execution.tasks import DIED
from automl.interrupts import Stop, deferred_interrupts

X, Y = customers(1500)


def call(function):
    """Return a task. Its class is local, so that it is pickled whole and no worker imports this module."""

    class Call:
        allowance, is_foreign = math.inf, False

        def run(self, workspace, deadline):
            return function()

    return Call()


class Calls:
    def __init__(self, *functions):
        self.waiting, self.outcomes = list(map(call, functions)), []

    def next_task(self, is_idle):
        return self.waiting.pop(0) if self.waiting else None

    def take(self, task, outcome):
        self.outcomes.append(outcome)


def outcomes_of(*functions, seconds=100, backend=None, stop=None):
    run_batch(source := Calls(*functions), None, backend or LocalBackend(2), seconds, stop or Stop())
    return source.outcomes


@pytest.fixture(scope="module")
def table(tmp_path_factory):
    X.join(Y["churn"]).to_parquet(path := tmp_path_factory.mktemp("table") / "t.parquet")
    return path


def predictions(table, n_jobs):
    model = TemplateClassifier(
        "Bagging{GBM(rounds=20, leaves=4), GLM}", chunks=5, n_jobs=n_jobs, random_state=0
    )
    return model.fit(table, target="churn").predict_proba(X)


@pytest.fixture(scope="module")
def expected(table):
    return predictions(table, 1)


@pytest.mark.parametrize("backend", ["loky", "threading", "multiprocessing"])
def test_local_backends_give_the_predictions_of_one_core(table, expected, backend):
    with joblib.parallel_config(backend=backend):
        np.testing.assert_array_equal(predictions(table, 2), expected)


def test_dask_fits_every_chunk_and_gives_the_predictions_of_one_core(table, expected):
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "processes": False, "protocol": "tcp"}
    with (
        distributed.LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        found = predictions(table, 1)
        executed = sum(worker.state.executed_count for worker in cluster.workers.values())
    assert executed == 5
    np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    ("backend", "seconds", "is_here"),
    [(None, 100, False), (None, 0, True), ("loky", 0, False), ("threading", 100, True)],
)
def test_the_configured_backend_runs_the_tasks_and_otherwise_only_long_work_gets_processes(
    backend, seconds, is_here
):
    with joblib.parallel_config(**({"backend": backend} if backend else {})):
        [outcome] = outcomes_of(os.getpid, seconds=seconds)
    assert outcome.status == "ok"
    assert (outcome.value == os.getpid()) == is_here


def test_results_come_in_the_order_asked():
    second_is_done = threading.Event()
    outcomes = outcomes_of(lambda: second_is_done.wait(60), lambda: 2, second_is_done.set, seconds=0)
    assert [each.value for each in outcomes] == [True, 2, None]


def test_an_interrupt_keeps_the_finished_tasks_and_kills_the_others(tmp_path):
    def interrupts_and_hangs():
        while not (tmp_path / "first is done").exists():
            time.sleep(0.01)
        os.kill(parent, signal.SIGINT)
        threading.Event().wait()

    def report():
        if source.outcomes:
            (tmp_path / "first is done").touch()

    parent, source = os.getpid(), Calls(os.getpid, interrupts_and_hangs)
    with deferred_interrupts(Stop(has_model=True)) as stop:
        run_batch(source, None, LocalBackend(2), 100, stop, report)
    assert stop.requested
    assert not psutil.pid_exists(source.outcomes[0].value)


def test_a_task_whose_worker_dies_is_run_once_more_and_no_other_fails(tmp_path, monkeypatch):
    # Each death starts a new pool, whose workers need not import the learners for these tasks.
    monkeypatch.setattr(batch, "prepare_worker", lambda *arguments: None)

    def dies():
        with (tmp_path / "attempts").open("a") as file:
            file.write("x")
        os._exit(1)

    outcomes = outcomes_of(lambda: 1, dies, lambda: 3, lambda: 4, lambda: 5, lambda: 6, lambda: 7)
    assert [each.value or each.cause for each in outcomes] == [1, DIED, 3, 4, 5, 6, 7]
    assert (tmp_path / "attempts").read_text() == "xx"


def test_a_memory_limit_keeps_the_workers_that_can_be_killed_singly(monkeypatch):
    monkeypatch.delattr(joblib, "Parallel")
    [outcome] = outcomes_of(lambda: 1, seconds=0, backend=LocalBackend(1, MemoryLimit(1e12)))
    assert outcome.value == 1


SCRIPT = """
import joblib
import numpy as np
from automl import TemplateRegressor
from game import Node, form, register

print("started")

@form("process")
class Process:
    is_a_worker: float

    def predict(self, values):
        return np.full((len(values), 1), self.is_a_worker)

def fit(template, data, context):
    import multiprocessing
    return Process(float(multiprocessing.parent_process() is not None))

register(Node("Process", "Whether it was fitted in a worker.", fit, tasks=("regression",)))
X = np.random.default_rng(0).random((100, 1))
print(TemplateRegressor("Process", chunks=2, n_jobs=2).fit(X, X[:, 0]).predict(X[:1]))
"""


@pytest.mark.skipif(joblib.cpu_count() < 2, reason="One core starts no workers.")
def test_a_scripts_own_node_is_fitted_in_workers_that_do_not_run_the_script_again(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=300)
    assert (done.stdout, done.stderr) == ("started\n[1.]\n", "")
