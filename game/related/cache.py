"""A cache of arrays that is bounded by their size, and that threads can share."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

Value = TypeVar("Value")
_LEAST_CHARGE = 50_000
"""The bytes that even a tiny entry counts for, which bounds the number of entries."""


class Cache:
    """Keeps the most recently used results. Two threads may compute the same one, which does no harm."""

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes = most_bytes
        self._entries: OrderedDict[Hashable, tuple[Any, int]] = OrderedDict()
        self._bytes = 0
        self._lock = threading.Lock()

    def get(self, key: Hashable, compute: Callable[[], Value], size: int | Callable[[Value], int]) -> Value:
        """Return the entry for `key`, computing it if need be. `size` gives about how many bytes it takes."""
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
                return self._entries[key][0]
        value = compute()
        charge = max(_LEAST_CHARGE, size if isinstance(size, int) else size(value))
        with self._lock:
            if key not in self._entries:
                self._entries[key] = (value, charge)
                self._bytes += charge
            while self._bytes > self._most_bytes and len(self._entries) > 1:
                self._bytes -= self._entries.popitem(last=False)[1][1]
        return value
