"""The unit of work: one template fitted on one split."""

import time
from dataclasses import dataclass, field, replace

import numpy as np

from automl.search.store import Store
from evolution.trial import Status
from game.context import FitContext
from game.dataset import Dataset
from game.splitting import Split
from game.templates.tree import Template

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


@dataclass
class Workbench:
    """What a worker is sent once. It keeps recent splits, and with them their encodings."""

    data: Dataset
    splits: tuple[Split, ...]
    store: Store
    seed: int
    _prepared: dict[int, Dataset] = field(default_factory=dict, init=False)

    def run(self, unit: Unit, deadline: float) -> Outcome:
        start = time.monotonic()
        try:
            data = self._split(unit.split)
            assert data.watched
            model = FitContext(self.seed, deadline).fit_child(unit.template, data)
            predictions = model.predict(data.watched.values)
            if predictions.shape != (len(data.watched), data.classes or 1):
                raise ValueError(f"the predictions have the shape {predictions.shape}")
            if not np.isfinite(predictions).all():
                raise ValueError("some predictions are not finite")
            size = self.store.put(unit.trial, unit.split, model)
        except Exception as error:
            return Outcome(
                "failed", time.monotonic() - start, " ".join(f"{type(error).__name__}: {error}".split())
            )
        kept = predictions.astype(np.float32) if data.classes else predictions
        return Outcome("ok", time.monotonic() - start, predictions=kept, size=size)

    def _split(self, split: int) -> Dataset:
        while sum(data.nbytes for data in self._prepared.values()) > _CACHE_BYTES:
            self._prepared.pop(max(self._prepared))  # The later a split, the fewer trials reach it.
        if split not in self._prepared:
            train, judged = self.splits[split]
            self._prepared[split] = replace(self.data.take(train), watched=self.data.take(judged))
        return self._prepared[split]
