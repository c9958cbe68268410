"""A search's progress on standard error: one live line on a terminal, and plain lines elsewhere."""

import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cache

from rich.console import Console
from rich.progress import BarColumn, SpinnerColumn, TextColumn
from rich.progress import Progress as Bar

from automl.printing import counted, figure


@dataclass(frozen=True)
class Progress:
    trials: int
    loss: float
    loss_name: str
    seconds_left: float
    share_done: float
    chunks: tuple[int, int] | None = None
    """For a fit in chunks, the number of chunks that are finished and the total number of chunks."""
    constant_loss: float = math.inf
    """The loss of the best constant prediction, which a search falls back on if no trial beats it."""
    unit: str = "trial"
    """What `trials` counts."""

    @property
    def beats_constant(self) -> bool:
        return self.loss < self.constant_loss


Report = Callable[[Progress], None]


@contextmanager
def progress_display(verbose: int, opening: Sequence[str] = ()) -> Iterator[Report]:
    """Yield a callback that shows a search's progress on standard error, or shows nothing if `verbose` is 0.

    The `opening` lines are printed only at the first call, so an input error before the search appears alone.
    """
    console = Console(stderr=True)
    with ExitStack() as stack:

        @cache
        def display() -> Report:
            for line in opening:
                print(line, file=sys.stderr)
            return _live_line(console, stack) if console.is_interactive else _PlainLines()

        yield lambda progress: display()(progress) if verbose else None


def recording(report: Report, elapsed: Callable[[], float], history: list[list[float]]) -> Report:
    """Return a progress callback that records the loss curve in `history`, and then calls `report`.

    An entry of [elapsed seconds, loss] is appended whenever the best loss changes.
    """

    def record(progress: Progress) -> None:
        is_new = not history or history[-1][1] != progress.loss
        if is_new and progress.beats_constant and not progress.chunks:
            history.append([round(elapsed(), 3), progress.loss])
        report(progress)

    return record


def _live_line(console: Console, stack: ExitStack) -> Report:
    columns = SpinnerColumn(), BarColumn(20), TextColumn("{task.description}", markup=False)
    bar = stack.enter_context(Bar(*columns, console=console, transient=True, refresh_per_second=5))
    task = bar.add_task("", total=1)
    return lambda progress: bar.update(task, description=_line(progress), completed=progress.share_done)


class _PlainLines:
    """A progress callback for logs, which prints at growing intervals so that a long run leaves a short log."""

    def __init__(self) -> None:
        self._start = time.monotonic()
        self._next = 0.0

    def __call__(self, progress: Progress) -> None:
        elapsed = time.monotonic() - self._start
        if elapsed >= self._next and (progress.chunks or not math.isnan(progress.loss)):
            self._next = elapsed + min(60, max(2, elapsed / 3))
            print(_line(progress), file=sys.stderr, flush=True)


def _line(progress: Progress) -> str:
    parts = [f"{max(0, progress.seconds_left):.0f} s left"] if progress.seconds_left < math.inf else []
    parts.append(counted(progress.trials, progress.unit) if progress.trials else "searching")
    if progress.chunks:
        parts.append("{:,} of {:,} chunks".format(*progress.chunks))
    if progress.beats_constant:
        parts.append(f"best loss ({progress.loss_name}) {figure(progress.loss)}")
    elif not math.isnan(progress.loss):
        parts.append("nothing beats a constant yet")
    return ", ".join(parts)
