"""A sample of a user's table as a model sees it, with the answers if it has them."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.model.model import Model
from automl.tables.frames import as_series
from automl.tables.given import is_path
from automl.tables.later import later_batches, later_frame
from automl.tables.names import found_as
from automl.tables.reading import Expected, Reading
from automl.tables.target import Target, as_written
from game.errors import InputError


@dataclass(frozen=True, eq=False)
class Rows:
    values: np.ndarray
    truth: np.ndarray | None = None
    """Numbers or class codes."""
    opening: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    """The table's first rows, if they were asked for."""

    def __len__(self) -> int:
        return len(self.values)

    def first(self, count: int) -> "Rows":
        return Rows(self.values[:count], None if self.truth is None else self.truth[:count])


def _has_text_labels(target: Target) -> bool:
    return target.labels is not None and target.labels.dtype.kind in "OU"


def expecting(target: Target, reading: Reading) -> Reading:
    return reading.knowing({target.name: Expected("category" if _has_text_labels(target) else "number")})


def answers_in(column: pd.Series, target: Target) -> np.ndarray:
    return target.encode(column if _has_text_labels(target) else as_written(column))


def plain_frames(
    model: Model, table: Any, reading: Reading, reader: str = "the model"
) -> Iterator[pd.DataFrame]:
    """A table in memory, or a file's batches."""
    if is_path(table):
        yield from (plain for _, plain in later_batches(Path(table), model.schema, reading))
    else:
        yield later_frame(table, model.schema, reading, reader)


def sampled_rows(model: Model, table: Any, answers: Any, reading: Reading, most: int, first: int = 0) -> Rows:
    """In a drawn order. Without `answers`, they come from the target's column if there is one."""
    target, source, rng = model.target, str(table) if is_path(table) else "X", np.random.default_rng(0)
    values, places, lots = np.empty((0, len(model.schema.columns))), np.empty(0, dtype=int), np.empty(0)
    truths, count, opening = [], 0, values
    for frame in plain_frames(model, table, expecting(target, reading)):
        if target.name not in model.schema.names and (found := found_as([target.name], frame.columns)):
            truths.append(answers_in(frame.pop(found[target.name]), target))
        lots = np.append(lots, rng.random(len(frame)))
        kept = np.argsort(lots)[:most]
        encoded = model.encoded(frame, source)
        values, opening = np.vstack([values, encoded])[kept], np.vstack([opening, encoded[:first]])[:first]
        places, lots = np.append(places, count + np.arange(len(frame)))[kept], lots[kept]
        count += len(frame)
    if not count:
        raise InputError(f"{source} has no rows; give some.")
    if answers is not None:
        truths = [target.encode(as_series(answers, count, "y"))]
    if not truths:
        return Rows(values, None, opening)
    truth = np.concatenate(truths)[places]
    known = truth >= (0 if target.classes else -np.inf)
    if answers is not None and not known.any():
        raise InputError(f"y has no value that the model knows for {target.name!r}; give it as in training.")
    if not known.any():
        return Rows(values, None, opening)
    return Rows(values[known], truth[known].astype(int if target.classes else float), opening)
