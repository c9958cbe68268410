"""Ctrl-C, put off to a moment at which the best model so far is whole."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from game.errors import InputError


@dataclass
class Stop:
    has_model: bool = False
    requested: bool = False
    cause: str = "The search was interrupted."

    def give_up(self, cause: str) -> None:
        """End the work for a cause that would fail every task: with the best model so far, or an error."""
        if not self.has_model:
            raise InputError(cause)
        self.requested, self.cause = True, cause

    def __call__(self, number: int, frame: object) -> None:
        """With nothing to save, or when asked twice, it interrupts at once."""
        if self.requested or not self.has_model:
            raise KeyboardInterrupt
        self.requested = True


@contextmanager
def deferred_interrupts(stop: Stop) -> Iterator[Stop]:
    """Let `stop` handle the signals that would raise KeyboardInterrupt; the caller's own handlers stay."""
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    taken = [each for each in signals if signal.getsignal(each) is signal.default_int_handler]
    for each in taken:
        signal.signal(each, stop)
    try:
        yield stop
    finally:
        for each in taken:
            signal.signal(each, signal.default_int_handler)
