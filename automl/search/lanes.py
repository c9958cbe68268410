"""A lane is one core's way to run units: a thread of this process, or a worker process."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, Protocol

from joblib.externals.loky import ProcessPoolExecutor

from automl.search import worker
from automl.search.additions import packed_additions
from automl.search.work import Outcome, Unit, Workbench


def thread_limits(count: int) -> dict[str, str]:
    """For a new process's environment."""
    names = ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "BLIS_NUM", "VECLIB_MAXIMUM")
    return {f"{name}_THREADS": str(count) for name in names}


class Lane(Protocol):
    ready: Future[Any]

    @property
    def pid(self) -> int | None:
        """Of its worker, once that has started."""

    def run(self, unit: Unit, deadline: float) -> Future[Outcome]: ...

    def close(self) -> None:
        """At once, whatever is running."""


class ThreadLane:
    """Ready at once, but what overruns can only be abandoned."""

    pid = None

    def __init__(self, workbench: Workbench) -> None:
        self._workbench = workbench
        self._executor = ThreadPoolExecutor(1)
        self.ready: Future[Any] = Future()
        self.ready.set_result(None)

    def run(self, unit: Unit, deadline: float) -> Future[Outcome]:
        return self._executor.submit(self._workbench.run, unit, deadline)

    def close(self) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)


class ProcessLane:
    """An executor of its own, since killing a worker breaks its whole pool."""

    def __init__(self, workbench_file: Path) -> None:
        arguments = (os.getpid(), workbench_file, packed_additions())
        self._executor = ProcessPoolExecutor(
            1, initializer=worker.start, initargs=arguments, env=thread_limits(1)
        )
        self.ready: Future[Any] = self._executor.submit(os.getpid)

    @property
    def pid(self) -> int | None:
        return self.ready.result() if self.ready.done() and not self.ready.exception() else None

    def run(self, unit: Unit, deadline: float) -> Future[Outcome]:
        return self._executor.submit(worker.run, unit, deadline)

    def close(self) -> None:
        self._executor.shutdown(kill_workers=True)
