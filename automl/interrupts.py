"""Deferred handling of Ctrl-C, so that an interrupted search still returns its best model so far."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from game.errors import InputError


class StoppedWaiting(BaseException):
    """Ends a wait on Ctrl-C, where the fit itself goes on to return its model. See `Stop.waiting`."""


@dataclass
class Stop:
    """A flag that asks a running fit to stop early, and the signal handler that sets it on Ctrl-C."""

    has_model: bool = False
    requested: bool = False
    cause: str = "The search was interrupted."
    _is_waiting: bool = field(default=False, init=False)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """Make Ctrl-C also raise `StoppedWaiting` in the `with` block, whose code cannot look at the flag."""
        self._is_waiting = True
        try:
            yield
        finally:
            self._is_waiting = False

    def give_up(self, cause: str) -> None:
        """Stop the fit because of a problem, such as a full disk, that would make every further task fail.

        If a model exists already, the fit ends with it. Otherwise this raises an InputError with `cause`.
        """
        if not self.has_model:
            raise InputError(cause)
        self.requested, self.cause = True, cause

    def __call__(self, number: int, frame: object) -> None:
        """Handle Ctrl-C by asking the fit to stop.

        On a second Ctrl-C, or if there is no model to save yet, raise KeyboardInterrupt instead.
        """
        if self.requested or not self.has_model:
            raise KeyboardInterrupt
        self.requested = True
        if self._is_waiting:
            raise StoppedWaiting


@contextmanager
def deferred_interrupts(stop: Stop) -> Iterator[Stop]:
    """Install `stop` as the handler of SIGINT and SIGTERM for the duration of the `with` block.

    Only signals that would otherwise raise KeyboardInterrupt are taken over, so a caller's own handlers stay.
    """
    signals = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    taken = [each for each in signals if signal.getsignal(each) is signal.default_int_handler]
    for each in taken:
        signal.signal(each, stop)
    try:
        yield stop
    finally:
        for each in taken:
            signal.signal(each, signal.default_int_handler)
