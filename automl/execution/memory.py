"""Measuring and limiting the total memory of a fit's processes."""

import ctypes
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil

PROCESS_BYTES = 250e6
"""The approximate memory, in bytes, of a Python process that has imported our libraries and holds no data."""
_MARGIN = 0.92
"""The fraction of the memory limit at which a worker is stopped, leaving room for growth between two checks."""


def _resident(pid: int | None = None) -> int:
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def release_freed_memory() -> None:
    """Make Arrow's and the C library's allocators return freed memory to the operating system.

    After a large table has been read, most of the process's memory is freed memory that they keep for reuse.
    """
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux":
        trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
        if trim:
            trim(0)


class MemoryLimit:
    """A limit, in bytes, on the total resident memory of this process and its worker processes.

    Data that the calling program already held before the fit does not count against the limit.
    """

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._callers = max(0, _resident() - PROCESS_BYTES)

    def largest_if_over(self, workers: Mapping[int, int]) -> int | None:
        """Return the key of the worker that uses the most memory if the total is near the limit, and else None.

        `workers` maps a key for each worker to its process id.
        """
        sizes = {key: _resident(pid) for key, pid in workers.items()}
        total = _resident() - self._callers + sum(sizes.values())
        return max(sizes, key=sizes.__getitem__) if sizes and total > _MARGIN * self.limit else None
