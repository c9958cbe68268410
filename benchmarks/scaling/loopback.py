"""A real Dask scheduler with two worker processes on loopback, and a way to kill one at work."""

import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import distributed
import psutil

_PATIENCE_SECONDS = 120


@contextmanager
def loopback_cluster() -> Iterator[distributed.Client]:
    """Start a local Dask scheduler with two workers, and yield its client. A killed worker is not restarted."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        contact = str(Path(folder) / "scheduler.json")
        shared = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--scheduler-file", contact]
        worker = ["worker", "--nthreads", "1", "--no-nanny", "--local-directory", folder]
        for command in (["scheduler", "--port", "0"], worker, worker):
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *command, *shared, "--no-dashboard"], stderr=subprocess.DEVNULL
            )
            stack.enter_context(process)
            stack.callback(process.kill)
        client = distributed.Client(scheduler_file=contact, timeout=_PATIENCE_SECONDS, set_as_default=False)
        stack.enter_context(client)
        client.wait_for_workers(2, timeout=_PATIENCE_SECONDS)
        yield client


@contextmanager
def killing_a_busy_worker(client: distributed.Client) -> Iterator[list[str]]:
    """Kill the first Dask worker that is seen running a task. The yielded list then receives its address."""
    processes = client.run(os.getpid)
    over = threading.Event()
    killed: list[str] = []

    def watch() -> None:
        while not killed and not over.wait(0.01):
            if busy := [address for address, tasks in client.processing().items() if tasks]:
                psutil.Process(processes[busy[0]]).kill()
                killed.append(busy[0])

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield killed
    finally:
        over.set()
        watcher.join()
