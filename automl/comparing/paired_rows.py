"""Predicts one table with two models, and lines up their targets and classes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from automl.model.model import Model
from automl.model.rows import batches, source_name
from automl.model.slices import readable_places
from automl.notes import warn
from automl.tables.reading import Reading
from game.errors import InputError
from game.metrics import Metric

_MOST_SLICED_COLUMNS = 100


@dataclass(frozen=True, eq=False)
class Predicted:
    """One model's view of a table: its targets and weights, the model's outputs, and the columns to keep."""

    truth: np.ndarray
    weights: np.ndarray
    outputs: np.ndarray
    decisions: np.ndarray
    """The outputs under the model's threshold or costs, so that the largest is the predicted class."""
    values: dict[int, np.ndarray]
    """Some encoded columns, by their position in the model's schema."""
    series_names: np.ndarray
    carried: pd.DataFrame
    """Those of the columns that were asked for by name which the table has."""

    @staticmethod
    def of(
        model: Model, table: Any, answers: Any, reading: Reading, carried: tuple[str, ...] = ()
    ) -> "Predicted":
        places = list(readable_places(model.schema))[:_MOST_SLICED_COLUMNS]
        parts = []
        frames = []
        for batch in batches(model, table, answers, reading, needs_answers=answers is None, carried=carried):
            outputs = model.predicted(batch.values)
            names = model.series_names(batch.values)
            parts.append((batch.truth, batch.row_weights, outputs, batch.values[:, places], names))
            frames.append(batch.carried)
        truth, weights, outputs, values, names = map(np.concatenate, zip(*parts, strict=True))
        columns = dict(zip(places, values.T, strict=True))
        return Predicted(truth, weights, outputs, model.weighed(outputs), columns, names, pd.concat(frames))


@dataclass(frozen=True, eq=False)
class PairedRows:
    """Rows with known targets, and the predictions of both models in the form that the metric scores."""

    metric: Metric
    truth: np.ndarray
    weights: np.ndarray
    old: np.ndarray
    new: np.ndarray
    scales: np.ndarray | None = None
    """For the MASE, what each row's error is divided by."""

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: np.ndarray) -> "PairedRows":
        return replace(
            self,
            truth=self.truth[rows],
            weights=self.weights[rows],
            old=self.old[rows],
            new=self.new[rows],
            scales=None if self.scales is None else self.scales[rows],
        )

    def losses(self) -> tuple[float, float]:
        """Return the old model's loss and the new model's."""
        old, new = (
            self.metric.scaled_loss(self.truth, each, self.weights, self.scales)
            for each in (self.old, self.new)
        )
        return float(old), float(new)

    def difference(self) -> float:
        old, new = self.losses()
        return new - old

    def row_differences(self) -> np.ndarray:
        """Return the new model's loss less the old one's in each row.

        A metric such as AUC has no loss for a single row, so the loss that stands in for it is used.
        """
        if self.metric.of_labels:
            old, new = ((each.argmax(axis=1) != self.truth).astype(float) for each in (self.old, self.new))
        else:
            old, new = (self.metric.surrogate.per_row(self.truth, each) for each in (self.old, self.new))
        return new - old if self.scales is None else (new - old) / self.scales


def scored_rows(old: Predicted, new: Predicted, target: str, table: Any) -> np.ndarray:
    """Return the positions of the rows that have a target and a positive weight."""
    source = source_name(table)
    if len(old.truth) != len(new.truth):
        raise InputError(
            f"The old model reads {len(old.truth):,} rows in {source}, and the new one {len(new.truth):,}; "
            "remove any totals or repeated headers from it."
        )
    has_target = ~np.isnan(old.truth) & ~np.isnan(new.truth)
    rows = np.flatnonzero(has_target & (new.weights > 0))
    if len(rows) < 2:
        raise InputError(f"{source} has fewer than two rows with a value for {target!r}; give more.")
    if not has_target.all():
        warn(f"Rows with no value for {target!r} are left out: {(~has_target).sum():,}.")
    return rows


@dataclass(frozen=True, eq=False)
class SharedClasses:
    """One numbering of both models' classes: the new model's, then the old one's others, then all unknown ones.

    A model gives a probability of zero to each class that it has not seen.
    """

    old_codes: np.ndarray
    """The shared code of each of the old model's classes."""
    count: int
    """The number of classes that either model knows."""

    @staticmethod
    def of(old: Model, new: Model) -> "SharedClasses":
        codes = new.target.encode(pd.Series(old.target.labels)).astype(int)
        is_only_old = codes < 0
        if is_only_old.all():
            raise InputError(
                f"The models have no class in common: the old one has {old.target.label_list[0]!r}, and the "
                f"new one {new.target.label_list[0]!r}; compare models of the same target."
            )
        codes[is_only_old] = new.target.classes + np.arange(is_only_old.sum())
        return SharedClasses(codes, new.target.classes + int(is_only_old.sum()))

    def truth(self, old_truth: np.ndarray, new_truth: np.ndarray) -> np.ndarray:
        by_old = np.where(old_truth >= 0, self.old_codes[np.maximum(old_truth, 0).astype(int)], self.count)
        return np.where(new_truth >= 0, new_truth, by_old).astype(int)

    def width(self, truth: np.ndarray) -> int:
        """Return the number of shared classes that a model knows or that occur in `truth`."""
        return max(self.count, int(truth.max()) + 1)

    def outputs(self, old: np.ndarray, new: np.ndarray, truth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return both models' outputs with a column for each shared class that is known or occurs."""
        width = self.width(truth)
        spread = np.zeros((len(old), width))
        spread[:, self.old_codes] = old
        return spread, np.pad(new, ((0, 0), (0, width - new.shape[1])))
