"""Hooks into a fit's progress reports, to see whether its search began and to interrupt it reproducibly."""

import math
import signal
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from unittest import mock

from automl.progress import Progress, Report


@contextmanager
def watched(report: Report) -> Iterator[None]:
    """Send the progress of every fit to `report`. The estimators have no public callback."""
    with mock.patch("automl.estimators.base.progress_display", lambda verbose: nullcontext(report)):
        yield


class Interrupter:
    """Presses Ctrl-C once, as soon as a model has finished all its folds."""

    def __init__(self) -> None:
        self.has_fired = False

    def __call__(self, progress: Progress) -> None:
        if not self.has_fired and math.isfinite(progress.loss):
            self.has_fired = True
            signal.raise_signal(signal.SIGINT)


@contextmanager
def interrupting() -> Iterator[Interrupter]:
    # A background job starts with Ctrl-C ignored.
    earlier = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with watched(interrupter := Interrupter()):
            yield interrupter
    finally:
        signal.signal(signal.SIGINT, earlier)
