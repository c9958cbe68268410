"""Templates fitted on one chunk after another, on every core, for as long as there is time."""

import math
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace

import numpy as np

from automl.cores import one_thread
from automl.interrupts import Stop
from automl.search.store import Store, temporary_store
from automl.search.venue import Venue
from automl.search.work import DIED, Outcome, Unit, Workbench
from game.chunks import LOTS, DealtRows, combined
from game.dataset import Dataset
from game.forms.base import Fitted
from game.templates.tree import Template

_TICK = 0.1


@dataclass(frozen=True, eq=False)
class Chunks:
    rows: DealtRows
    lots: Sequence[range]
    holdout: Dataset | None
    travels_whole = False

    def dataset(self, split: int) -> Dataset:
        lots = self.lots[split]
        key = b"" if lots == range(LOTS) else repr(lots).encode()
        return replace(self.rows.between(lots), watched=self.holdout, row_key=key)


@dataclass(eq=False)
class Trained:
    """One template's models, by chunk."""

    template: Template
    outcomes: dict[int, Outcome] = field(default_factory=dict)
    models: dict[int, Fitted] = field(default_factory=dict)
    mishap: Outcome | None = None
    seconds: float = 0.0

    @property
    def _in_order(self) -> list[Outcome]:
        return [self.outcomes[chunk] for chunk in sorted(self.models)]

    @property
    def rows(self) -> int:
        return sum(outcome.rows for outcome in self._in_order)

    @property
    def size(self) -> int:
        return sum(outcome.size for outcome in self._in_order)

    def fitted(self, hard: bool) -> Fitted:
        return combined(
            [self.models[chunk] for chunk in sorted(self.models)], [each.mass for each in self._in_order], hard
        )

    def held_out(self, hard: bool) -> np.ndarray:
        answers = np.array([outcome.predictions for outcome in self._in_order], dtype=float)
        if hard:
            return np.eye(answers.shape[2])[answers.argmax(axis=2)].mean(axis=0)
        return np.average(answers, axis=0, weights=[outcome.mass for outcome in self._in_order])


@dataclass
class Training:
    """All templates get a chunk before any gets the next, so that each has a model when time ends."""

    chunks: Chunks
    trained: list[Trained]
    venue: Venue
    seed: int
    last_moment: float
    stop: Stop
    keep_rows: bool
    most_bytes: float = math.inf

    def run(self, expected_seconds: float, report: Callable[[float], None]) -> None:
        """`report` is told the share that is done."""
        count = len(self.chunks.lots)
        waiting = deque((number, chunk) for chunk in range(count) for number in range(len(self.trained)))
        total, out, retried = len(waiting), 0, set()
        end = self.last_moment - min(1.0, 0.1 * (self.last_moment - time.monotonic()))
        with one_thread(), temporary_store() as store:
            workbench = Workbench(self.chunks, store, self.seed, self.keep_rows)
            with closing(self.venue.executor(workbench, end, expected_seconds)) as executor:
                while (waiting or out) and time.monotonic() < self.last_moment and not self.stop.requested:
                    while waiting and executor.has_room:
                        if unit := self._unit(*waiting.popleft(), end):
                            executor.submit(unit)
                            out += 1
                    for unit, outcome in executor.collect(
                        min(_TICK * bool(waiting or out), self.last_moment - time.monotonic())
                    ):
                        out -= 1
                        if outcome.cause == DIED and (unit.trial, unit.split) not in retried:
                            retried.add((unit.trial, unit.split))
                            waiting.appendleft((unit.trial, unit.split))
                        else:
                            self._take(unit, outcome, store)
                    self.stop.has_model |= all(each.models for each in self.trained)
                    report(1 - (len(waiting) + out) / total)

    def _unit(self, number: int, chunk: int, end: float) -> Unit | None:
        """A few finished models beat many cut short, so a later chunk starts only if it can finish."""
        trained, left = self.trained[number], end - time.monotonic()
        if trained.mishap or sum(each.size for each in self.trained) > self.most_bytes:
            return None
        if trained.models and trained.seconds / len(trained.outcomes) > left:
            return None
        rounds = 1 if chunk else math.ceil((len(self.trained) - number) / self.venue.cores)
        return Unit(number, chunk, trained.template, left / rounds)

    def _take(self, unit: Unit, outcome: Outcome, store: Store) -> None:
        trained = self.trained[unit.trial]
        trained.seconds += outcome.seconds
        if outcome.status != "ok":
            trained.mishap = outcome
            return
        trained.outcomes[unit.split] = outcome
        if outcome.rows:
            trained.models[unit.split] = store.get(unit.trial, unit.split)
            store.drop(unit.trial, unit.split)
