"""Turning `n_jobs` into a number of cores, and controlling the threads of this process."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import joblib
from threadpoolctl import ThreadpoolController


def cores_for(n_jobs: int | None) -> int:
    """Return the number of cores to use.

    As in scikit-learn, None is one core, -1 is all and -2 is all but one.
    """
    available = joblib.cpu_count()
    wanted = int(n_jobs or 1)
    return min(wanted, available) if wanted > 0 else max(1, available + 1 + wanted)


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """Return a controller for the thread pools of the loaded BLAS and OpenMP libraries.

    Finding the libraries takes milliseconds, so the result is cached. `modules_imported` is only the cache key:
    a new library can appear only after an import.
    """
    return ThreadpoolController()


_limiting = threading.Lock()
_SHORT_SWITCH_SECONDS = 1e-4


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit BLAS and OpenMP to one thread for the duration of the `with` block."""
    libraries = _libraries(len(sys.modules))
    with _limiting:
        # BLAS has one limit for the process. If another thread has set it, that thread alone puts it back.
        unlimited = [library["filepath"] for library in libraries.info() if library["num_threads"] != 1]
        limits = libraries.select(filepath=unlimited).limit(limits=1)
    with limits:
        yield


@contextmanager
def frequent_thread_switches() -> Iterator[None]:
    """Make Python switch between threads more often for the duration of the `with` block.

    While another thread is busy, each file read or array operation has to wait for the switch interval, by
    default 5 ms, to get the global interpreter lock back. A shorter interval cuts that wait.
    """
    with _limiting:
        usual = sys.getswitchinterval()
        is_slow = usual > 2 * _SHORT_SWITCH_SECONDS
        if is_slow:
            sys.setswitchinterval(_SHORT_SWITCH_SECONDS)
    try:
        yield
    finally:
        if is_slow:
            sys.setswitchinterval(usual)
