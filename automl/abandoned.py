"""Tasks that overran in a thread and were abandoned, since a thread cannot be killed."""

import os
import sys
from concurrent.futures import Future
from typing import Any

_running: set[Future[Any]] = set()


def abandon(task: Future[Any]) -> None:
    _running.add(task)
    task.add_done_callback(_running.discard)


def any_abandoned() -> bool:
    """Return whether an abandoned task is still running."""
    return bool(_running)


def exit_without_waiting(code: int) -> None:
    """End the process at once if an abandoned task is still running, and otherwise do nothing.

    Python waits for its threads before it exits, which would make a command pass its time limit.
    """
    if _running:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(code)
