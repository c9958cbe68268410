"""Standard errors of differences in loss, by a bootstrap that draws the same test rows for every run."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchmarks.journal import Journal
from benchmarks.peers.measure import loss_of
from benchmarks.study import Study
from benchmarks.tables import Table

_RESAMPLES = 60
Row = Mapping[Any, Any]


class PairedErrors:
    """Computes paired bootstrap standard errors of the difference in test loss between runs.

    Each run's resampled losses are journalled, so runs can be compared after their predictions are deleted.
    """

    def __init__(self, study: Study) -> None:
        self._study = study
        self._journal = Journal(study.out / "resampled.jsonl")

    def of_difference(self, table: Table, ours: Sequence[Row], theirs: Sequence[Row]) -> float | None:
        """Return the standard error of the difference between the mean test losses of two sets of runs.

        It is None if any run has neither saved predictions nor journalled resamples.
        """
        sides = [[self.resampled(table, row) for row in side] for side in (ours, theirs)]
        if not all(side and all(side) for side in sides):
            return None
        first, second = (np.mean(side, axis=0) for side in sides)
        return float(np.std(first - second, ddof=1))

    def resampled(self, table: Table, row: Row) -> list[float]:
        key = {name: row[name] for name in ("table", "system", "budget", "seed", "loss")}
        if kept := self._journal.find(key):
            return list(kept["resampled"])
        if not (
            path := self._study.predictions_file(table, row["system"], row["budget"], row["seed"])
        ).exists():
            return []
        truth = table.split()[1][table.target]
        predictions = np.load(path)
        # Unlike Generator, RandomState promises the same draws in every version of NumPy.
        draws = np.random.RandomState(0).randint(len(truth), size=(_RESAMPLES, len(truth)))
        losses = [float(f"{loss_of(table.task, truth.iloc[rows], predictions[rows]):.6g}") for rows in draws]
        self._journal.add(key | {"resampled": losses})
        return losses
