"""How many cores `n_jobs` stands for, and keeping numerical libraries from taking more."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import joblib
from threadpoolctl import ThreadpoolController


def cores_for(n_jobs: int | None) -> int:
    available, wanted = joblib.cpu_count(), int(n_jobs or 1)
    return min(wanted, available) if wanted > 0 else max(1, available + 1 + wanted)


@lru_cache(maxsize=1)
def _libraries(modules_imported: int) -> ThreadpoolController:
    """Finding the numerical libraries takes milliseconds, and only an import can add one."""
    return ThreadpoolController()


_limiting = threading.Lock()
_QUICK_TURN = 1e-4


@contextmanager
def one_thread() -> Iterator[None]:
    """BLAS and OpenMP start no threads of their own inside this."""
    libraries = _libraries(len(sys.modules))
    with _limiting:
        # BLAS has one limit for the process. If another thread has set it, that thread alone puts it back.
        unlimited = [library["filepath"] for library in libraries.info() if library["num_threads"] != 1]
        limits = libraries.select(filepath=unlimited).limit(limits=1)
    with limits:
        yield


@contextmanager
def quick_turns() -> Iterator[None]:
    """Beside a busy thread, each read or array operation waits a turn of 5 ms to get Python's lock back."""
    with _limiting:
        if is_slow := (usual := sys.getswitchinterval()) > 2 * _QUICK_TURN:
            sys.setswitchinterval(_QUICK_TURN)
    try:
        yield
    finally:
        if is_slow:
            sys.setswitchinterval(usual)
