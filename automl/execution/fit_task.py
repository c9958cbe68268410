"""The task that fits one template on one split, and the workspace that such tasks share."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from automl.execution.additions import Additions
from automl.execution.memory import release_freed_memory
from automl.execution.store import Store, archived
from game.context import FitContext
from game.dataset import Dataset, without_values
from game.fitted.row_cost import row_cost
from game.mase import with_series_weights
from game.registry import added_nodes
from game.splitting import Split
from game.stopping import Stops
from game.template import Template

_CACHE_BYTES = 170_000_000
"""The memory, in bytes, for cached splits and the running fit together."""
_COPIES = 2
"""The number of copies of its training rows that a fit is assumed to make."""
_BLOCK_BYTES = 32_000_000
"""The bytes of a memory-mapped table that are read at a time."""


@dataclass(frozen=True)
class FitResult:
    predictions: np.ndarray | None = None
    """The model's predictions for the split's held-out rows."""
    size: int = 0
    """The bytes that the model would take in a model file."""
    rows: int = 0
    mass: float = 0.0
    """The summed weight of the rows that the model learned from."""
    archive: bytes = b""
    """The serialised model, if it is sent back by a worker that cannot write to the model store."""
    row_us: float = 0.0
    """The estimated time to predict one row, in microseconds."""


class Splits(Protocol):
    @property
    def travels_whole(self) -> bool:
        """Whether a remote worker is sent all splits at once, and not each split when it needs it."""

    def dataset(self, split: int) -> Dataset:
        """Return the training rows, with any held-out ones as `eval_set`."""


@dataclass(eq=False)
class Folds:
    """A table and its cross-validation splits.

    Prepared splits and their encodings are cached within a limit.
    """

    data: Dataset
    splits: tuple[Split, ...]
    _prepared: dict[int, Dataset] = field(default_factory=dict, init=False)
    travels_whole = True

    def dataset(self, split: int) -> Dataset:
        # A fit takes a few times its rows' bytes. Threads share the cache, so it is read through copies.
        room = _CACHE_BYTES - _COPIES * len(self.splits[split][0]) * self.data.values[:1].nbytes
        kept = self._prepared.copy()
        while kept and sum(each.nbytes for each in kept.values()) > room:
            self._prepared.pop(max(kept), None)  # The later a split, the fewer trials reach it.
            kept = self._prepared.copy()
        data = self._prepared.get(split)
        if data is None:
            train, scored = self.splits[split]
            data = replace(self._taken(train), eval_set=self._taken(scored) or None, whole=self._shared)
            data = self._prepared[split] = with_series_weights(data)
        return data

    def _taken(self, rows: np.ndarray) -> Dataset:
        """Return these rows of the table as a dataset.

        A large memory-mapped table is read in blocks, each through a new mapping, so that the pages already
        read do not stay in the worker's memory.
        """
        table = self.data.values
        if not isinstance(table, np.memmap) or table.nbytes < _BLOCK_BYTES or table.flags.fnc:
            return self.data.take(rows)
        values = np.empty((len(rows), table.shape[1]), table.dtype)
        for block in np.array_split(np.argsort(rows), table.nbytes // _BLOCK_BYTES + 1):
            values[block] = np.memmap(str(table.filename), table.dtype, "r", table.offset, table.shape)[
                rows[block]
            ]
        return replace(without_values(self.data).take(rows), values=values, columns=self.data.columns)

    @cached_property
    def _shared(self) -> Dataset | None:
        """The whole table if all folds may share encoders fitted on it, or else None.

        They may if every row is a training row of some fold and the rows have no times. Encoders never see the
        target, so it cannot leak.
        """
        learned = np.zeros(len(self.data), dtype=bool)
        for train, _ in self.splits:
            learned[train] = True
        return self.data if learned.all() and self.data.times is None else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Folds, (self.data, self.splits)


@dataclass(frozen=True)
class _OneSplit:
    data: Dataset
    travels_whole = True

    def dataset(self, split: int) -> Dataset:
        return self.data


@dataclass(frozen=True)
class FitWorkspace:
    splits: Splits
    store: Store | None
    seed: int
    keep_rows: bool
    additions: Additions = field(default_factory=Additions)

    def part_for(self, task: "FitTask") -> int | None:
        return None if self.splits.travels_whole else task.split

    def portable(self, part: int | None) -> "FitWorkspace":
        splits = self.splits if part is None else _OneSplit(self.splits.dataset(part))
        return replace(self, splits=splits, store=None)

    def received(self, task: "FitTask", value: Any) -> Any:
        if not (self.store and isinstance(value, FitResult) and value.archive):
            return value
        self.store.put(task.trial, task.split, value.archive)
        return replace(value, archive=b"")


@dataclass(frozen=True, eq=False)
class FitTask:
    trial: int
    split: int
    template: Template
    allowance: float
    stops: Mapping[str, float] = field(default_factory=dict)
    """The steps, by learner, at which to stop if the split has no held-out rows for early stopping.

    See `Stops`.
    """
    threads: int = 1
    """The threads of the learners. A local executor reserves as many cores, and a cluster gives only one."""
    most_threads: int = 1
    """The number to which a local executor may raise `threads`, with cores that no other task wants."""

    @property
    def is_foreign(self) -> bool:
        """Whether the template uses a node that the user has registered."""
        return not {node.name for node in added_nodes()}.isdisjoint(part.name for part in self.template.walk())

    def context(self, workspace: FitWorkspace, deadline: float) -> FitContext:
        return FitContext(
            workspace.seed, deadline, self.threads, keep_rows=workspace.keep_rows, stops=Stops(self.stops)
        )

    def run(self, workspace: FitWorkspace, deadline: float) -> FitResult:
        data = workspace.splits.dataset(self.split)
        if not len(data):
            return FitResult()
        if data.values.nbytes > _BLOCK_BYTES / 4:
            release_freed_memory()
        context = self.context(workspace, deadline)
        model = context.fit_child(self.template, data)
        predictions = _checked(model.predict(data.eval_set.values), data.eval_set) if data.eval_set else None
        archive, size = archived(model, context.stops.noted)
        mass = len(data) if data.weights is None else float(data.weights.sum())
        return workspace.received(self, FitResult(predictions, size, len(data), mass, archive, row_cost(model)))


def _checked(predictions: np.ndarray, scored: Dataset) -> np.ndarray:
    if predictions.shape != (len(scored), scored.loss.width):
        raise ValueError(f"the predictions have the shape {predictions.shape}")
    if not np.isfinite(predictions).all():
        raise ValueError("some predictions are not finite")
    return predictions.astype(scored.loss.prediction_dtype, copy=False)
