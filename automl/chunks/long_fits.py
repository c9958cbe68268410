"""Runs the long fits, in which the best templates of a search on a sample learn from many more rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from automl.chunks.scaling_up import (
    LongFit,
    Measured,
    Room,
    cost_ratio,
    has_booster,
    planned,
    ranked,
    streaming_learner,
)
from automl.chunks.sizing import binned_rows_that_fit, cells_that_fit
from automl.chunks.training import ChunkModels, Chunks
from automl.cores import one_thread
from automl.execution.backend import Backend
from automl.execution.fit_task import FitResult, FitTask, FitWorkspace
from automl.execution.loop import run_tasks
from automl.execution.store import Store, temporary_store
from automl.execution.tasks import Outcome
from automl.execution.threads import speed_up, useful_threads
from automl.interrupts import Stop
from automl.search.learning_curves import LearningCurve
from game.chunks import chunk_buckets
from game.context import FitContext
from game.dataset import Dataset
from game.shape import Shape
from game.streams import RowStream

_MOST_CELLS_IN_MEMORY = 30_000_000
_MOST_CELLS_BEFORE_A_STREAM = 15_000_000
_WORKING_COLUMNS = 12
"""A fit needs about as much memory for each row as this many more columns would take."""
_BLOCKS = 30
_BLOCK_CELLS = (1_500_000, 8_000_000)
"""The least and the most cells in a block of a stream. Within these, a stream has `_BLOCKS` blocks."""
_MOST_AT_ONCE = 3
"""The most long fits that run together. Each holds its own rows, and further cores go to the booster."""
_LATEST_START = 0.8
"""No fit starts after this share of the long fits' time, since it could not catch up with the others."""
_CLOSING_SECONDS, _CLOSING_SHARE = 0.6, 0.015
"""This time, and this share of the long fits' time, are kept to select the ensemble and to save the model."""
_MOST_CLOSING_SHARE = 0.1
"""On a slow or busy machine, a measured time replaces `_CLOSING_SECONDS`, up to this share."""
_RETURNING_SECONDS, _RETURNING_SHARE = 0.5, 0.015
"""This time, and this share, are kept for a learner that has stopped to predict the holdout and return."""
_BALANCING_SECONDS_A_ROW = 4e-6
"""Under a log link, a learner that has stopped also predicts its rows in memory, to balance their total."""


@dataclass(frozen=True)
class _Prepared:
    data: Dataset
    travels_whole = True

    def dataset(self, split: int) -> Dataset:
        return self.data


@dataclass(frozen=True, eq=False, kw_only=True)
class LongFitTask(FitTask):
    """Fits a template on `rows` random rows, of which `in_memory` are loaded and the rest streamed."""

    rows: int
    in_memory: int
    stop: Stop = field(default_factory=Stop)
    """Asks the learner to return, since a worker that is a thread cannot be killed."""

    def context(self, workspace: FitWorkspace, deadline: float) -> FitContext:
        return replace(super().context(workspace, deadline), is_cancelled=lambda: self.stop.requested)

    def run(self, workspace: FitWorkspace, deadline: float) -> FitResult:
        assert isinstance(workspace.splits, Chunks)
        data = first_rows(workspace.splits, self.rows, self.in_memory)
        assert data.stream
        result = super().run(replace(workspace, splits=_Prepared(data)), deadline)
        return replace(result, rows=result.rows + data.stream.rows_read)


def first_rows(chunks: Chunks, rows: int, in_memory: int) -> Dataset:
    """Return about `in_memory` training rows, with the holdout, and a stream of the others up to `rows`."""
    all_rows = chunks.shape.rows * len(chunks.buckets)
    buckets = range(chunks.buckets[0].start, chunks.buckets[-1].stop)
    wanted = buckets[: math.ceil(len(buckets) * rows / all_rows)]
    loaded = wanted[: math.ceil(len(buckets) * in_memory / all_rows)]
    streamed = wanted[len(loaded) :]
    expected = all_rows * len(streamed) / len(buckets)
    cells = expected * chunks.shape.columns
    count = math.ceil(cells / np.clip(cells / _BLOCKS, *_BLOCK_CELLS))
    blocks = replace(chunks, buckets=chunk_buckets(streamed, count), holdout=None)
    most_rows = math.ceil(expected + 5 * expected**0.5)
    return replace(chunks, buckets=[loaded]).dataset(0).with_stream(RowStream(blocks.dataset, count, most_rows))


def room_for(shape: Shape, memory_limit: str | float | None, cores: int) -> Room:
    """Return the limits that memory sets on the rows of the long fits on a table of this shape."""
    at_once = min(cores, _MOST_AT_ONCE)
    cells = min(cells_that_fit(memory_limit, at_once), _MOST_CELLS_IN_MEMORY)
    in_memory = int(cells / (shape.columns + _WORKING_COLUMNS))
    return Room(shape, in_memory, max(in_memory, binned_rows_that_fit(memory_limit, at_once, shape)))


class _LongFits:
    """A task source that gives each free core the next template, with as many rows as its time allows.

    A fit that ends early has measured its true cost. Its template is then planned again, and is fitted once
    more if the time allows many more rows or a much lower rate.
    """

    def __init__(
        self,
        promising: list[LearningCurve],
        spare: list[LearningCurve],
        room: Room,
        store: Store,
        backend: Backend,
        end: float,
    ) -> None:
        self.trained: list[tuple[LearningCurve, ChunkModels]] = []
        self._waiting = promising + spare
        self._room = room
        self._store = store
        self._backend = backend
        self._end = end
        self._least_seconds = max(0.0, (1 - _LATEST_START) * (end - backend.clock()))
        self._ratios = {curve: cost_ratio(curve, room) for curve in self._waiting}
        self._finished: dict[LearningCurve, LongFit] = {}
        self._running: dict[FitTask, LongFit] = {}
        # LightGBM has one number of threads for a whole process, so every booster gets the same.
        first = promising[: min(backend.cores, _MOST_AT_ONCE)]
        others = sum(not has_booster(curve.template) for curve in first)
        self._booster_threads = int(np.clip(backend.cores - others, 1, useful_threads(_MOST_CELLS_IN_MEMORY)))

    def next_task(self, is_idle: bool) -> FitTask | None:
        left = self._end - self._backend.clock()
        if len(self._running) >= _MOST_AT_ONCE or left <= self._least_seconds:
            return None
        free_cores = self._backend.cores - sum(task.threads for task in self._running)
        for curve in list(self._waiting):
            threads = self._booster_threads if has_booster(curve.template) else 1
            if threads > free_cores:
                continue
            self._waiting.remove(curve)
            modelled_seconds = left * speed_up(threads) / self._ratios[curve]
            if fit := planned(curve, self._room, modelled_seconds, self._finished.get(curve)):
                return self._task(fit, left, threads)
        return None

    def _task(self, fit: LongFit, seconds: float, threads: int) -> FitTask:
        shape, in_memory = self._room.shape, min(fit.rows, self._room.in_memory)
        if streaming_learner(fit.template):
            in_memory = min(in_memory, _MOST_CELLS_BEFORE_A_STREAM // (shape.columns + _WORKING_COLUMNS))
        if shape.loss.link == "log":
            seconds -= min(seconds / 2, _BALANCING_SECONDS_A_ROW * in_memory)
        number = len(self.trained)
        task = LongFitTask(
            number, 0, fit.template, seconds, threads=threads, rows=fit.rows, in_memory=in_memory
        )
        self.trained.append((fit.curve, ChunkModels(fit.template)))
        self._running[task] = fit
        return task

    def cancel_running(self) -> None:
        for task in self._running:
            assert isinstance(task, LongFitTask)
            task.stop.requested = True

    def take(self, task: FitTask, outcome: Outcome) -> None:
        fit = self._running.pop(task)
        curve, trained = self.trained[task.trial]
        trained.seconds = outcome.seconds
        if outcome.status != "ok":
            trained.failure = outcome
            return
        trained.fits[0] = outcome.value
        if outcome.value.rows:
            trained.models[0] = self._store.get(task.trial, task.split)
            self._store.drop(task.trial, task.split)
        self._ratios[curve] = outcome.seconds * speed_up(task.threads) / fit.modelled_seconds
        self._finished[curve] = fit
        # The learners that have had no long fit come first if this one cannot grow with its rows.
        self._waiting.insert(0 if streaming_learner(fit.template) else len(self._waiting), curve)


def train_long(
    chunks: Chunks,
    measured: Measured,
    room: Room,
    backend: Backend,
    stop: Stop,
    deadline: float,
    seed: int,
    keep_rows: bool,
    report: Callable[[], None],
    closing_seconds: float,
) -> list[tuple[LearningCurve, ChunkModels]]:
    """Fit the most promising templates on as many rows as the time allows, each as one model.

    Returns each fit with the curve of the template that it was scaled up from. `deadline` is the clock
    reading at which the whole fit has to end, and `closing_seconds` a measured estimate of the work that
    follows these fits.
    """
    left = max(0.0, deadline - backend.clock())
    closing = max(_CLOSING_SECONDS, min(closing_seconds, _MOST_CLOSING_SHARE * left))
    last_moment = deadline - closing - _CLOSING_SHARE * left
    end = last_moment - _RETURNING_SECONDS - _RETURNING_SHARE * left
    promising, spare = ranked(measured, room, end - backend.clock())
    # Expecting no work keeps the workers as threads, which share the table and need no time to start.
    with (
        one_thread(),
        temporary_store() as store,
        backend.executor(FitWorkspace(chunks, store, seed, keep_rows), end, 0) as executor,
    ):
        fits = _LongFits(promising, spare, room, store, backend, end)
        try:
            unfinished = run_tasks(fits, executor, backend.clock, last_moment, stop, report=report)
        finally:
            fits.cancel_running()
    for task, seconds in unfinished.items():
        trained = fits.trained[task.trial][1]
        trained.seconds, trained.failure = seconds, Outcome("timeout", seconds, "the run ended first")
    return fits.trained
