"""Running tasks on a Dask cluster.

The workers share no disk or clock with the client. A late task cannot be killed, so it is abandoned.
"""

import threading
import time
from collections.abc import Hashable, Iterator
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from pkgutil import resolve_name
from typing import Any

import distributed

from automl.cores import one_thread
from automl.execution.tasks import DIED, Clock, Executor, Outcome, Task, Workspace
from automl.execution.threads import perform_on_threads
from automl.execution.timing import Timer, row_microseconds
from automl.version import __version__
from game.errors import InputError

_ATTEMPTS = 4
_SECONDS_WITHOUT_WORKERS = 60
_NETWORK_SECONDS = 5.0
_NO_WORKERS = "The Dask cluster has lost its workers; start them, and fit again."


@contextmanager
def connected(cluster: Any, patience: float = 10) -> Iterator[distributed.Client]:
    """Yield a Dask client for `cluster`, after checking that it has workers with this release of automl.

    `patience` is the timeout in seconds. If `cluster` is already a client, it is left open afterwards.
    """
    try:
        own = not isinstance(cluster, distributed.Client)
        opened = (
            distributed.Client(cluster, timeout=patience, set_as_default=False) if own else nullcontext(cluster)
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {cluster!r}; start one, or correct the address."
        ) from error
    with opened as client:
        try:
            client.wait_for_workers(1, timeout=patience)
        except TimeoutError:
            raise InputError(f"The Dask cluster at {cluster!r} has no workers; start some.") from None
        _require_same_release(client)
        yield client


def _require_same_release(client: distributed.Client) -> None:
    # A function of the standard library asks, since a worker may have another release of ours, or none.
    for worker, theirs in client.run(resolve_name, "automl:__version__", on_error="return").items():
        if theirs != __version__:
            found = f"has game-automl {theirs}" if isinstance(theirs, str) else "cannot import game-automl"
            raise InputError(f"The Dask worker {worker} {found}; install version {__version__} there.")


def _slots_of(client: distributed.Client) -> int:
    return sum(client.nthreads().values())


class ClusterBackend:
    def __init__(self, client: distributed.Client) -> None:
        self._client = client
        self.cores = _slots_of(client)
        self.clock: Clock = time.monotonic
        self.timer: Timer = row_microseconds

    def executor(self, workspace: Workspace, end: float, seconds: float) -> AbstractContextManager[Executor]:
        return closing(ClusterExecutor(self._client, workspace, end))


def _perform(workspace: Any, order: list[Any]) -> Outcome:
    """Run a task on a Dask worker.

    `order` holds the task and its time limit in seconds. The limit is sent as a duration, because the worker's
    clock differs from the client's.
    """
    task, seconds = order
    with one_thread():
        return perform_on_threads(workspace, task, time.monotonic() + seconds, threads=1, owns_process=False)


@dataclass(frozen=True)
class _Sent:
    """A submitted task: the futures of its result and of the data that it needs, and when it was submitted."""

    future: distributed.Future
    part: distributed.Future
    start: float


class ClusterExecutor:
    grace = _NETWORK_SECONDS

    def __init__(self, client: distributed.Client, workspace: Workspace, end: float) -> None:
        self._client = client
        self._workspace = workspace
        self._end = end
        self._parts: dict[Hashable, distributed.Future] = {}
        self._sent: dict[Task, _Sent] = {}
        self._news = threading.Event()
        self._slots = _slots_of(client)
        self._counted = self._last_worker = time.monotonic()

    @property
    def has_room(self) -> bool:
        return len(self._sent) < self._slots

    @property
    def running(self) -> dict[Task, float]:
        return {task: sent.start for task, sent in self._sent.items()}

    def submit(self, task: Task) -> None:
        name = self._workspace.part_for(task)
        # A part is sent once, and again only if every worker that held it has died.
        if name not in self._parts or self._parts[name].status != "finished":
            # Parts come in order, so an earlier one is needed only by the tasks that hold it already.
            self._parts = {name: self._scattered(self._workspace.portable(name))}
        order = [task, min(task.allowance, self._end - time.monotonic())]
        future = self._client.submit(_perform, self._parts[name], order, pure=False)
        future.add_done_callback(lambda done: self._news.set())
        self._sent[task] = _Sent(future, self._parts[name], time.monotonic())

    def collect(self, timeout: float) -> list[tuple[Task, Outcome]]:
        self._news.wait(max(0, timeout))
        self._news.clear()
        self._count_slots()
        finished = [(task, outcome) for task in self._sent if (outcome := self._outcome(task))]
        for task, _ in finished:
            self.cancel(task)
        return finished

    def cancel(self, task: Task) -> None:
        del self._sent[task]

    def close(self) -> None:
        self._sent.clear()  # Dask drops the tasks and the data that no future refers to.
        self._parts.clear()

    def _scattered(self, part: Any, attempts: int = 1) -> distributed.Future:
        """Send a part of the workspace to the cluster, and return its future. A failed transfer is retried."""
        try:
            patience = max(1, min(_SECONDS_WITHOUT_WORKERS, self._end - time.monotonic()))
            return self._client.scatter(part, hash=False, timeout=patience)
        except OSError as error:  # The worker died as it was being sent to.
            if attempts == _ATTEMPTS or isinstance(error, TimeoutError):
                raise InputError(_NO_WORKERS) from error
            return self._scattered(part, attempts + 1)

    def _count_slots(self) -> None:
        """Recount the cluster's threads at most once a second, and raise if it has long had no workers."""
        now = time.monotonic()
        if now > self._counted + 1:
            self._slots = _slots_of(self._client)
            self._counted = now
            if self._slots:
                self._last_worker = now
        if now > self._last_worker + _SECONDS_WITHOUT_WORKERS:
            raise InputError(_NO_WORKERS)

    def _outcome(self, task: Task) -> Outcome | None:
        """Return the outcome of a submitted task, or None if it is not available yet."""
        sent = self._sent[task]
        if sent.future.status in ("pending", "lost"):
            return None
        try:
            outcome: Outcome = sent.future.result(timeout=_NETWORK_SECONDS)
        except TimeoutError:
            return None
        except (distributed.KilledWorker, CancelledError, OSError):
            self._parts = {name: each for name, each in self._parts.items() if each is not sent.part}
            return Outcome("failed", time.monotonic() - sent.start, DIED)
        if outcome.value:
            return replace(outcome, value=self._workspace.received(task, outcome.value))
        return outcome
