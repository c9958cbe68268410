"""How much memory a fit's processes hold together."""

import ctypes
import sys
from collections.abc import Mapping
from contextlib import suppress

import psutil

PROCESS_BYTES = 250e6
"""An interpreter with the libraries loaded."""
_MARGIN = 0.92
"""Memory grows between two looks."""


def _resident(pid: int | None = None) -> int:
    with suppress(psutil.Error):
        return psutil.Process(pid).memory_info().rss
    return 0


def release_freed_memory() -> None:
    """Return to the system what the allocators hold for later use, which after a large table is most of it."""
    if arrow := sys.modules.get("pyarrow"):
        arrow.default_memory_pool().release_unused()
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


class MemoryLimit:
    """What the calling program held before the fit does not count."""

    def __init__(self, limit: float) -> None:
        self.limit = limit
        self._callers = max(0, _resident() - PROCESS_BYTES)

    def largest_if_over(self, workers: Mapping[int, int]) -> int | None:
        """Return the key of the worker to end, given their process ids."""
        sizes = {key: _resident(pid) for key, pid in workers.items()}
        total = _resident() - self._callers + sum(sizes.values())
        return max(sizes, key=sizes.__getitem__) if sizes and total > _MARGIN * self.limit else None
