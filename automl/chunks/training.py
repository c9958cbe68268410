"""Fitting templates on the chunks of a large table, in parallel, until the chunks or the time run out."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import product

import numpy as np

from automl.cores import one_thread
from automl.execution.backend import Backend
from automl.execution.batch import run_batch
from automl.execution.fit_task import FitResult, FitTask, FitWorkspace
from automl.execution.loop import run_tasks
from automl.execution.store import Store, temporary_store
from automl.execution.tasks import Outcome
from automl.execution.threads import useful_threads
from automl.interrupts import Stop
from game.chunks import BUCKETS, PartitionedRows, combined
from game.dataset import Column, Dataset
from game.fitted.base import Fitted
from game.losses import Loss
from game.shape import Shape
from game.template import Template
from game.templates.concrete import modelled_cost


@dataclass(frozen=True, eq=False)
class Chunks:
    """The chunks of a partitioned table. Each is a range of hash buckets, and all share one holdout."""

    rows: PartitionedRows
    buckets: Sequence[range]
    holdout: Dataset | None
    shape: Shape
    """The dimensions of one chunk, such as its numbers of rows and columns."""
    columns: tuple[Column, ...] = ()
    """Column descriptions that replace those of the partitioned table, or an empty tuple to keep the table's.
    """
    travels_whole = False

    def dataset(self, split: int) -> Dataset:
        buckets = self.buckets[split]
        key = b"" if buckets == range(BUCKETS) else repr(buckets).encode()
        rows = self.rows.between(buckets)
        columns = self.columns or rows.columns
        objective = self.shape.objective
        return replace(rows, columns=columns, eval_set=self.holdout, row_key=key, objective=objective)

    def with_loss(self, loss: Loss) -> "Chunks":
        holdout = self.holdout.with_loss(loss) if self.holdout else self.holdout
        return replace(self, holdout=holdout, shape=replace(self.shape, objective=loss))


@dataclass(eq=False)
class ChunkModels:
    """The models that one template has produced on the chunks of a table, by chunk number."""

    template: Template
    fits: dict[int, FitResult] = field(default_factory=dict)
    models: dict[int, Fitted] = field(default_factory=dict)
    failure: Outcome | None = None
    seconds: float = 0.0

    @property
    def _in_order(self) -> list[FitResult]:
        return [self.fits[chunk] for chunk in sorted(self.models)]

    @property
    def rows(self) -> int:
        return sum(fit.rows for fit in self._in_order)

    @property
    def size(self) -> int:
        return sum(fit.size for fit in self._in_order)

    def fitted(self, hard: bool) -> Fitted:
        """Return the chunks' models combined, by a vote if `hard` and otherwise by a weighted mean."""
        return combined(
            [self.models[chunk] for chunk in sorted(self.models)], [each.mass for each in self._in_order], hard
        )

    def held_out(self, hard: bool) -> np.ndarray:
        """Return the holdout predictions of the chunks' models, as vote shares if `hard` or as a mean."""
        answers = np.array([fit.predictions for fit in self._in_order], dtype=float)
        if hard:
            return np.eye(answers.shape[2])[answers.argmax(axis=2)].mean(axis=0)
        return np.average(answers, axis=0, weights=[fit.mass for fit in self._in_order])


class _ChunkFits:
    """A task source that fits every template on every chunk.

    All templates are fitted on one chunk before any is fitted on the next, so each has a model when time ends.
    """

    def __init__(
        self,
        trained: list[ChunkModels],
        chunks: Chunks,
        store: Store,
        backend: Backend,
        end: float,
        most_bytes: float,
    ) -> None:
        self._trained = trained
        self._store = store
        self._backend = backend
        self._end = end
        self._most_bytes = most_bytes
        self._waiting = deque(product(range(len(chunks.buckets)), range(len(trained))))
        self._most_threads = useful_threads(chunks.shape.rows * chunks.shape.columns)

    @property
    def _is_full(self) -> bool:
        return sum(each.size for each in self._trained) > self._most_bytes

    def next_task(self, is_idle: bool) -> FitTask | None:
        """Return the next fit of a template on a chunk, or None if no more should start.

        A template that has failed is skipped. One that has a model gets another chunk only if the fit is likely
        to finish in time, since a few finished models are better than many that were cut short.
        """
        left = self._end - self._backend.clock()
        while self._waiting and not self._is_full:
            chunk, number = self._waiting.popleft()
            trained = self._trained[number]
            is_too_slow = bool(trained.models) and trained.seconds / len(trained.fits) > left
            if not trained.failure and not is_too_slow:
                # On the first chunk, the templates that are still waiting share the time that is left.
                rounds = 1 if chunk else math.ceil((len(self._trained) - number) / self._backend.cores)
                return FitTask(number, chunk, trained.template, left / rounds, most_threads=self._most_threads)
        return None

    def take(self, task: FitTask, outcome: Outcome) -> None:
        trained = self._trained[task.trial]
        trained.seconds += outcome.seconds
        if self._is_full:  # How many fits were still running depends on the number of cores.
            return
        if outcome.status != "ok":
            trained.failure = outcome
            return
        trained.fits[task.split] = outcome.value
        if outcome.value.rows:
            trained.models[task.split] = self._store.get(task.trial, task.split)
            self._store.drop(task.trial, task.split)


def train_across(
    chunks: Chunks,
    templates: Sequence[Template],
    backend: Backend,
    stop: Stop,
    deadline: float,
    seed: int,
    keep_rows: bool,
    report: Callable[[float], None],
    most_bytes: float = math.inf,
) -> list[ChunkModels]:
    """Fit each template on as many chunks as possible, and return the chunks' models for each template.

    Fitting stops at the clock reading `deadline`, or once the models together exceed `most_bytes`. `report` is
    called with the fraction of the fits that are done.
    """
    trained = [ChunkModels(each) for each in templates]
    count = len(chunks.buckets)
    left = deadline - backend.clock()
    last_moment = deadline - min(0.5, 0.1 * left)
    end = last_moment - min(1.0, 0.09 * left)
    work = min(left, count * sum(modelled_cost(template, chunks.shape) for template in templates))

    def tell() -> None:
        stop.has_model |= all(each.models for each in trained)
        report(sum(len(each.fits) for each in trained) / (count * len(trained)))

    with one_thread(), temporary_store() as store:
        workspace = FitWorkspace(chunks, store, seed, keep_rows)
        fits = _ChunkFits(trained, chunks, store, backend, end, most_bytes)
        if deadline == math.inf:
            run_batch(fits, workspace, backend, work, stop, tell)
        else:
            with backend.executor(workspace, end, work) as executor:
                run_tasks(fits, executor, backend.clock, last_moment, stop, report=tell)
    return trained
