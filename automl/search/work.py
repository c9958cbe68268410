"""The unit of work: one template fitted on one split."""

import time
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from automl.search.store import Store
from evolution.trial import Status
from game.context import FitContext
from game.dataset import Dataset
from game.splitting import Split
from game.templates.tree import Template

DIED = "its worker died, perhaps for lack of memory"
_CACHE_BYTES = 150_000_000


@dataclass(frozen=True, eq=False)
class Unit:
    trial: int
    split: int
    template: Template
    allowance: float
    """Seconds after which iterative learners should return what they have."""


@dataclass(frozen=True)
class Outcome:
    status: Status
    seconds: float
    cause: str = ""
    predictions: np.ndarray | None = None
    """For the split's judged rows."""
    size: int = 0
    rows: int = 0
    mass: float = 0.0
    """The summed weight of the rows that it learned from."""


class Splits(Protocol):
    @property
    def travels_whole(self) -> bool:
        """Whether another machine is sent all splits once, or each as it is needed."""

    def dataset(self, split: int) -> Dataset:
        """The training rows, with the judged ones, if any, as `watched`."""


@dataclass(eq=False)
class Folds:
    """It keeps recent splits, and with them their encodings."""

    data: Dataset
    splits: tuple[Split, ...]
    _prepared: dict[int, Dataset] = field(default_factory=dict, init=False)
    travels_whole = True

    def dataset(self, split: int) -> Dataset:
        # Threads share the cache, so it is read through copies.
        while (kept := self._prepared.copy()) and sum(each.nbytes for each in kept.values()) > _CACHE_BYTES:
            self._prepared.pop(max(kept), None)  # The later a split, the fewer trials reach it.
        if (data := self._prepared.get(split)) is None:
            train, judged = self.splits[split]
            data = self._prepared[split] = replace(
                self.data.take(train), watched=self.data.take(judged) or None, whole=self._shared
            )
        return data

    @cached_property
    def _shared(self) -> Dataset | None:
        """The table, if some fold learns from each of its rows. Encoders never see the target."""
        learned = np.zeros(len(self.data), dtype=bool)
        for train, _ in self.splits:
            learned[train] = True
        return self.data if learned.all() and self.data.times is None else None

    def __reduce__(self) -> tuple[Any, ...]:
        return Folds, (self.data, self.splits)


@dataclass(frozen=True)
class Workbench:
    """What a worker is sent once."""

    splits: Splits
    store: Store
    seed: int
    keep_rows: bool

    def run(self, unit: Unit, deadline: float) -> Outcome:
        start = time.monotonic()
        try:
            data = self.splits.dataset(unit.split)
            if not len(data):
                return Outcome("ok", time.monotonic() - start)
            model = FitContext(self.seed, deadline, keep_rows=self.keep_rows).fit_child(unit.template, data)
            predictions = _checked(model.predict(data.watched.values), data.watched) if data.watched else None
            size = self.store.put(unit.trial, unit.split, model)
        except Exception as error:
            return Outcome(
                "failed", time.monotonic() - start, " ".join(f"{type(error).__name__}: {error}".split())
            )
        mass = len(data) if data.weights is None else float(data.weights.sum())
        return Outcome("ok", time.monotonic() - start, "", predictions, size, len(data), mass)


def _checked(predictions: np.ndarray, judged: Dataset) -> np.ndarray:
    if predictions.shape != (len(judged), judged.classes or 1):
        raise ValueError(f"the predictions have the shape {predictions.shape}")
    if not np.isfinite(predictions).all():
        raise ValueError("some predictions are not finite")
    return predictions.astype(np.float32) if judged.classes else predictions
