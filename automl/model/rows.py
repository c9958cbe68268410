"""Reads a user's table into encoded rows for a fitted model, with targets and sample weights if it has them."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.model.model import Model
from automl.tables.cells import misfit, numbers_in
from automl.tables.exposure import refuse_claims_without_exposure
from automl.tables.files.reader import source_of
from automl.tables.frames import as_series, cells_of_one_row, require_single_values
from automl.tables.inputs import is_path
from automl.tables.intake import plain_numbers
from automl.tables.later import later_batches, later_frame
from automl.tables.names import found_as, own_name
from automl.tables.reading import Expected, Reading
from automl.tables.scored import scored_frames
from automl.tables.target import Target, as_written
from game.errors import InputError

_SAMPLING_SEED = 0x5A3D_91C7
"""The seed for sampling rows, which is deliberately unusual.

With a common seed, the draws could equal a column of synthetic data, and the sample would be selected by that
column.
"""


@dataclass(frozen=True, eq=False)
class Rows:
    """Encoded rows, with their targets and sample weights if those are known."""

    values: np.ndarray
    truth: np.ndarray | None = None
    """The targets, as numbers or class codes.

    In a batch, a missing target is NaN, and a class that the model does not know is negative.
    """
    weights: np.ndarray | None = None
    opening: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """The first encoded rows of the table, in their original order, if `sampled_rows` was asked for them."""
    carried: pd.DataFrame | None = None
    """The parsed columns that `batches` was asked to pass on, as far as the table has them."""

    def __len__(self) -> int:
        return len(self.values)

    @property
    def row_weights(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, places: np.ndarray | slice) -> "Rows":
        truth, weights = (None if each is None else each[places] for each in (self.truth, self.weights))
        return Rows(self.values[places], truth, weights)

    def first(self, count: int) -> "Rows":
        return self.take(slice(count))

    def followed_by(self, other: "Rows") -> "Rows":
        pairs = ((self.truth, other.truth), (self.weights, other.weights))
        truth, weights = (
            None if ours is None or theirs is None else np.append(ours, theirs) for ours, theirs in pairs
        )
        return Rows(np.vstack([self.values, other.values]), truth, weights)


def source_name(table: Any) -> str:
    return source_of(Path(table)) if is_path(table) else "X"


def plain_frames(
    model: Model, table: Any, reading: Reading, reader: str = "the model"
) -> Iterator[pd.DataFrame]:
    """Yield parsed data frames: one for an in-memory table, or one for each batch of a file."""
    if is_path(table):
        yield from (plain for _, plain in later_batches(Path(table), model.schema, reading))
    else:
        yield later_frame(table, model.schema, reading, reader)


def encoded_batches(
    model: Model, table: Any, reading: Reading, reader: str = "the model"
) -> Iterator[np.ndarray]:
    """Yield a table's encoded rows in batches. A single row takes a fast path without pandas."""
    schema = model.schema
    cells = None if reading.join else cells_of_one_row(table, schema.names, schema.named)
    row = schema.encoded_row(cells, reading) if cells else None
    if row:
        yield np.array([row], dtype=float)
        return
    for frame in plain_frames(model, table, reading, reader):
        yield model.encoded(frame, str(table) if is_path(table) else "X")


def batches(
    model: Model,
    table: Any,
    answers: Any,
    reading: Reading,
    needs_answers: bool = False,
    carried: Collection[str] = (),
) -> Iterator[Rows]:
    """Yield a table's encoded rows in order, in batches, with their targets and weights.

    The targets are `answers` if given, and otherwise the table's target column. That column may be absent
    unless `needs_answers` is set.
    """
    target, source, count = model.target, source_name(table), 0
    known = {target.name: Expected("category" if target.has_text_labels else "number")}
    if isinstance(weight := model.roles.weight, str):
        known[weight] = Expected("number")
    given = None if answers is None else _encoded_answers(answers, target, model.schema.reading(reading))
    if given is None:
        frames = scored_frames(table, model.schema, reading.knowing(known), target.name)
    else:
        frames = plain_frames(model, table, reading.knowing(known))
    for frame in frames:
        passed_on = None
        if carried:
            passed_on = pd.DataFrame(
                {name: frame[own] for name, own in found_as(set(carried), frame.columns).items()}
            )
        found = found_as(known.keys() - model.schema.names, frame.columns)
        if needs_answers:
            found[target.name] = own_name(target.name, frame.columns, source)
        columns = {name: frame.pop(written) for name, written in found.items()}
        if given is not None:
            truth = given[count : count + len(frame)]
        elif target.name in columns:
            column = columns[target.name]
            truth = target.encode(column if target.has_text_labels else as_written(column))
        else:
            truth = None
        is_weighted = truth is not None and weight in columns
        weights = _weights_in(columns[str(weight)], count, source) if is_weighted else None
        count += len(frame)
        if truth is None or len(truth) == len(frame):
            yield _counting_exposed_rows(
                Rows(model.encoded(frame, source), truth, weights, carried=passed_on), model, count
            )
    if not count:
        raise InputError(f"{source} has no rows; give some.")
    if given is not None:
        as_series(answers, count, "y")  # It refuses answers of another length.


def _counting_exposed_rows(rows: Rows, model: Model, end: int) -> Rows:
    """Return a batch in which rows without exposure have no weight. It ends at the table's row `end`."""
    if rows.truth is None or not model.schema.exposure:
        return rows
    is_exposed = rows.values[:, model.schema.exposure_place] > 0
    claims = np.flatnonzero(~is_exposed & (np.abs(rows.truth) * rows.row_weights > 0))
    refuse_claims_without_exposure(model.schema.exposure, model.target.name, claims + end - len(rows))
    return replace(rows, weights=rows.row_weights * is_exposed)


def _encoded_answers(answers: Any, target: Target, reading: Reading) -> np.ndarray:
    column = as_series(answers, len(np.array(answers, dtype=object, ndmin=1)), "y").rename(target.name)
    require_single_values(column)
    if not target.classes and column.dtype.kind == "O":
        column, words = plain_numbers(column, reading, np.ones(len(column), dtype=bool))
        if len(words):
            raise misfit(target.name, str(words.iloc[0]), "numbers")
    codes = target.encode(column)
    if not target.loss.is_known(codes).any():
        raise InputError(f"y has no value that the model knows for {target.name!r}; give it as in training.")
    return codes


def _weights_in(column: pd.Series, earlier_rows: int, source: str) -> np.ndarray:
    weights = numbers_in(column)
    bad = np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))
    if len(bad):
        raise InputError(
            f"The weight {column.name!r} in row {earlier_rows + bad[0] + 1} of {source} is {weights[bad[0]]}; "
            "give numbers of zero or more, or leave the column out."
        )
    return weights


def sampled_rows(model: Model, parts: Iterable[Rows], most: int, first: int = 0) -> Rows:
    """Return a random sample of at most `most` rows from the batches, by reservoir sampling.

    If any sampled rows have a known target and a positive weight, only those are kept. The table's `first` rows
    are returned in `opening`.
    """
    rng = np.random.default_rng(_SAMPLING_SEED)
    priorities = np.empty(0)
    sample = None
    opening = np.empty((0, len(model.schema.columns)))
    for batch in parts:
        priorities = np.append(priorities, rng.random(len(batch)))
        kept = np.argsort(priorities)[:most]
        candidates = batch if sample is None else sample.followed_by(batch)
        sample = candidates.take(kept)
        priorities = priorities[kept]
        opening = np.vstack([opening, batch.values[:first]])[:first]
    assert sample is not None
    if sample.truth is not None:
        loss = model.target.loss
        known = loss.is_known(sample.truth) & (sample.row_weights > 0)
        if known.any():
            truth = sample.truth[known].astype(loss.target_dtype)
            return Rows(sample.values[known], truth, sample.take(known).weights, opening)
    return Rows(sample.values, opening=opening)
