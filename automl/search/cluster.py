"""Units on a Dask cluster. Workers share no disk or clock with the client, and a late task is abandoned."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from importlib.metadata import version
from typing import Any

import distributed

from automl.cores import one_thread
from automl.search.additions import packed_additions, take_additions
from automl.search.store import temporary_store
from automl.search.work import DIED, Outcome, Splits, Unit, Workbench
from game.dataset import Dataset
from game.errors import InputError

_CONNECT_SECONDS = 10
_ATTEMPTS = 4
_SECONDS_WITHOUT_WORKERS = 60
_NETWORK_SECONDS = 5


@contextmanager
def connected(cluster: Any) -> Iterator[distributed.Client]:
    """The user's own client is left open."""
    try:
        own = not isinstance(cluster, distributed.Client)
        opened = (
            distributed.Client(cluster, timeout=_CONNECT_SECONDS, set_as_default=False)
            if own
            else nullcontext(cluster)
        )
    except (OSError, ValueError, TypeError) as error:
        raise InputError(
            f"No Dask scheduler answers at {cluster!r}; start one, or correct the address."
        ) from error
    with opened as client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_SECONDS)
        except TimeoutError:
            raise InputError(f"The Dask cluster at {cluster!r} has no workers; start some.") from None
        ours = version("game-automl")
        for worker, theirs in client.run(version, "game-automl", on_error="return").items():
            if theirs != ours:
                raise InputError(
                    f"The Dask worker {worker} lacks game-automl {ours}; install that version there."
                )
        yield client


def slots_of(client: distributed.Client) -> int:
    return sum(client.nthreads().values())


@dataclass(frozen=True)
class _OneSplit:
    data: Dataset
    travels_whole = True

    def dataset(self, split: int) -> Dataset:
        return self.data


@dataclass(frozen=True)
class _Parcel:
    splits: Splits
    seed: int
    keep_rows: bool
    additions: bytes


def _run(parcel: _Parcel, order: list[Unit]) -> tuple[Outcome, bytes]:
    """On a worker. The model goes back as the bytes of its file in the store."""
    unit = order[0]
    deadline = time.monotonic() + unit.allowance
    take_additions(parcel.additions)
    with one_thread(), temporary_store() as store:
        outcome = Workbench(parcel.splits, store, parcel.seed, parcel.keep_rows).run(unit, deadline)
        path = store.path(unit.trial, unit.split)
        return outcome, path.read_bytes() if path.exists() else b""


@dataclass
class _Sent:
    future: distributed.Future
    parcel: distributed.Future
    start: float
    attempts: int


class ClusterExecutor:
    def __init__(self, client: distributed.Client, workbench: Workbench, end: float) -> None:
        self._client = client
        self._workbench = workbench
        self._end = end
        self._additions = packed_additions()
        self._parcels: dict[int, distributed.Future] = {}
        self._sent: dict[Unit, _Sent] = {}
        self._news = threading.Event()
        self._slots = slots_of(client)
        self._counted = self._last_worker = time.monotonic()

    @property
    def has_room(self) -> bool:
        return len(self._sent) < self._slots

    def submit(self, unit: Unit, attempts: int = 1) -> None:
        parcel = self._parcel(unit.split)
        timed = replace(unit, allowance=min(unit.allowance, self._end - time.monotonic()))
        future = self._client.submit(_run, parcel, [timed], pure=False)
        future.add_done_callback(lambda done: self._news.set())
        self._sent[unit] = _Sent(future, parcel, time.monotonic(), attempts)

    def _parcel(self, split: int) -> distributed.Future:
        """Sent once, and again only if every worker that held it has died."""
        splits = self._workbench.splits
        key = -1 if splits.travels_whole else split
        if key not in self._parcels or self._parcels[key].status != "finished":
            content = splits if splits.travels_whole else _OneSplit(splits.dataset(split))
            # Chunks come in order, so an earlier one is needed only by the tasks that hold it already.
            self._parcels = {
                key: self._scattered(
                    _Parcel(content, self._workbench.seed, self._workbench.keep_rows, self._additions)
                )
            }
        return self._parcels[key]

    def _scattered(self, parcel: _Parcel, attempts: int = 1) -> distributed.Future:
        try:
            patience = max(1, min(_SECONDS_WITHOUT_WORKERS, self._end - time.monotonic()))
            return self._client.scatter(parcel, hash=False, timeout=patience)
        except OSError as error:  # The worker died as it was being sent to.
            if attempts == _ATTEMPTS or isinstance(error, TimeoutError):
                raise InputError("The Dask cluster has lost its workers; start them, and fit again.") from error
            return self._scattered(parcel, attempts + 1)

    def collect(self, timeout: float) -> list[tuple[Unit, Outcome]]:
        self._news.wait(max(0, timeout))
        self._news.clear()
        self._count_slots()
        outcomes = [(unit, self._outcome(unit, sent)) for unit, sent in list(self._sent.items())]
        finished = [(unit, outcome) for unit, outcome in outcomes if outcome]
        for unit, _ in finished:
            del self._sent[unit]
        return finished

    def _count_slots(self) -> None:
        if (now := time.monotonic()) > self._counted + 1:
            self._slots, self._counted = slots_of(self._client), now
            self._last_worker = now if self._slots else self._last_worker
        if now > self._last_worker + _SECONDS_WITHOUT_WORKERS:
            raise InputError("The Dask cluster has lost its workers; start them, and fit again.")

    def _outcome(self, unit: Unit, sent: _Sent) -> Outcome | None:
        seconds = time.monotonic() - sent.start
        if sent.future.status in ("pending", "lost"):
            if seconds < 1.5 * unit.allowance + _NETWORK_SECONDS:
                return None
            return Outcome("timeout", seconds, f"abandoned after {seconds:.1f} s on one split")
        try:
            outcome, model = sent.future.result(timeout=_NETWORK_SECONDS)
        except TimeoutError:
            return None
        except distributed.KilledWorker:
            return Outcome("failed", seconds, DIED)
        except (CancelledError, OSError):
            if sent.attempts == _ATTEMPTS:
                return Outcome("failed", seconds, DIED)
            self._parcels = {key: each for key, each in self._parcels.items() if each is not sent.parcel}
            self.submit(unit, sent.attempts + 1)
            return None
        if model:
            with self._workbench.store.writing(unit.trial, unit.split) as path:
                path.write_bytes(model)
        return outcome

    def close(self) -> None:
        self._sent.clear()  # Dask drops the tasks and the data that no future refers to.
        self._parcels.clear()
