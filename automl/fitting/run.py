"""The resources that stay open during a fit: its journal, workers, recorded warnings and temporary files."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from automl.chunks.sizing import bytes_in, cores_that_fit
from automl.cores import cores_for
from automl.execution.backend import Backend, opened_backend
from automl.interrupts import Stop, deferred_interrupts
from automl.notes import taking_notes
from automl.progress import Progress, Report, recording
from automl.runs.journal import opened_journal
from automl.search.run import Runtime
from automl.settings import Settings

_CHUNK_READERS = ("automl.chunks.holdout", "automl.chunks.training")
"""The modules with which a worker reads a chunk."""


@dataclass(frozen=True, kw_only=True)
class Run(Runtime):
    seed: int
    start: float
    deadline: float
    """The reading of the backend's clock, in seconds, by which the fit must end.

    `start` uses the same clock.
    """
    warnings: list[str]
    history: list[list[float]]
    """The search's loss curve, as [elapsed seconds, held-out loss of the ensemble] pairs."""
    cleanup: ExitStack

    def moment_at(self, share: float) -> float:
        """Return the clock reading at which the fraction `share` of the remaining time will have passed."""
        now = self.backend.clock()
        return now + share * (self.deadline - now)

    def counting_to_its_deadline(self) -> "Run":
        """Return the run for a step that ends early, whose progress is to show the time left for the whole."""

        def report(progress: Progress) -> None:
            left = self.deadline - self.backend.clock()
            self.report(
                replace(progress, seconds_left=left, share_done=1 - left / (self.deadline - self.start))
            )

        return replace(self, report=report)


@contextmanager
def opened_run(
    settings: Settings, cells: float, start: float, seconds: float, report: Report, backend: Backend | None
) -> Iterator[Run]:
    """Open the workers, the journal and the Ctrl-C handler of a fit, and yield them as a `Run`.

    `cells` is the number of cells in the table, which decides how many workers fit in memory. The time limit is
    `seconds`, counted from the clock reading `start`.
    """
    with ExitStack() as stack:
        if backend is None:
            limit = settings.memory_limit
            cores = cores_that_fit(limit, cores_for(settings.n_jobs), cells)
            memory = None if limit is None else bytes_in(limit)
            # A search runs on a sample in memory first, so only a template's workers read chunks at once.
            is_prescribed = settings.template is not None and not settings.template.has_wildcards
            readers = _CHUNK_READERS if is_prescribed and settings.chunks not in (None, 1) else ()
            backend = stack.enter_context(opened_backend(cores, settings.cluster, memory, seconds, readers))
        history: list[list[float]] = []
        journal = None
        deadline = start + seconds
        if folder := settings.run_dir:
            journal = stack.enter_context(opened_journal(Path(folder), lambda: deadline - backend.clock()))
        yield Run(
            backend,
            stack.enter_context(deferred_interrupts(Stop())),
            recording(report, lambda: backend.clock() - start, history),
            journal,
            seed=journal.facts["seed"] if journal and "seed" in journal.facts else _seed(settings.random_state),
            start=start,
            deadline=deadline,
            warnings=stack.enter_context(taking_notes()),
            history=history,
            cleanup=stack,
        )


def _seed(random_state: Any) -> int:
    """Return an integer seed for `random_state`. As in scikit-learn, None uses NumPy's global generator."""
    if isinstance(random_state, Integral):
        return int(random_state)
    return int.from_bytes((random_state or np.random).bytes(4))
