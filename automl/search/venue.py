"""Where a fit's units run: on this machine's cores, or on a Dask cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from automl.search.executor import Executor, LocalExecutor
from automl.search.memory import MemoryLimit
from automl.search.work import Workbench
from game.errors import InputError


@dataclass(frozen=True)
class Venue:
    cores: int
    client: Any = None
    memory: MemoryLimit | None = None

    def executor(self, workbench: Workbench, end: float, seconds: float) -> Executor:
        """By `end` all learners should have returned. `seconds` is how long the work should last."""
        if self.client is None:
            return LocalExecutor(workbench, self.cores, end, seconds, self.memory)
        from automl.search.cluster import ClusterExecutor

        return ClusterExecutor(self.client, workbench, end)


@contextmanager
def opened_venue(cores: int, cluster: Any, memory_bytes: float | None = None) -> Iterator[Venue]:
    """`cluster` is None, a scheduler's address, or a Dask cluster or client."""
    if cluster is None:
        memory = None if memory_bytes is None else MemoryLimit(memory_bytes)
        yield Venue(cores, memory=memory)
        return
    if not find_spec("distributed"):
        raise InputError("A cluster needs Dask; install game-automl[cluster].")
    from automl.search.cluster import connected, slots_of

    with connected(cluster) as client:
        yield Venue(slots_of(client), client)
