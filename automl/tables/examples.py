"""Rows with their answers, as the user gave them, and the dataset that is made of them."""

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from automl.tables.cells import numbers_in
from automl.tables.files import read_table
from automl.tables.frames import as_frame, as_series
from automl.tables.schema import Schema, infer_schema
from automl.tables.target import Target, as_written, infer_target, is_missing
from game.dataset import Dataset
from game.errors import InputError, advice
from game.shape import Task


@dataclass(frozen=True, eq=False)
class Prepared:
    schema: Schema
    target: Target
    data: Dataset
    kept: np.ndarray
    """For each of the user's rows, whether it is in `data`."""


@dataclass(frozen=True, eq=False)
class Examples:
    frame: pd.DataFrame
    named: bool
    answers: pd.Series
    weights: pd.Series | None = None
    groups: pd.Series | None = None
    source: str = "X"

    def prepared(self, task: Task) -> Prepared:
        weights = self._checked_weights()
        weighed = np.ones(len(self.frame), dtype=bool) if weights is None else weights > 0
        name = self.answers.name
        if not (weighed & ~is_missing(self.answers)).any():
            raise InputError(f"The target {name!r} is empty in every row; give rows with a value to learn.")
        target = infer_target(self.answers[weighed], task)
        codes = target.encode(self.answers)
        if missing := int(np.isnan(codes).sum()):
            rows = "1 row has" if missing == 1 else f"{missing:,} rows have"
            warnings.warn(f"{rows} no value for the target {name!r}, and will be left out.", stacklevel=2)
        kept = weighed & ~np.isnan(codes)
        if kept.sum() < 2:
            raise InputError(f"{self.source} has only 1 sample with a target; give at least two rows.")
        schema, values = infer_schema(self.frame if kept.all() else self.frame[kept], self.named)
        data = Dataset(
            values,
            schema.columns,
            codes[kept].astype(int if target.classes else float),
            target.classes,
            weights=None if weights is None else weights[kept],
            groups=None if self.groups is None else self.group_codes()[kept],
        )
        return Prepared(schema, target, data, kept)

    def group_codes(self) -> np.ndarray:
        """A row without a group is a group of its own."""
        codes = pd.factorize(self.groups)[0]
        return np.where(codes < 0, len(codes) + np.arange(len(codes)), codes)

    def _checked_weights(self) -> np.ndarray | None:
        if self.weights is None:
            return None
        weights = numbers_in(self.weights)
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            raise InputError(
                f"The weight of row {bad[0] + 1} is {weights[bad[0]]}; give numbers of zero or more."
            )
        if not weights.any():
            raise InputError("Every sample weight is zero; give some rows a positive weight.")
        return weights


def is_path(table: Any) -> bool:
    return isinstance(table, str | Path)


def examples_of(
    table: Any,
    answers: Any = None,
    target: str | None = None,
    weights: Any = None,
    groups: Any = None,
    ignore: Collection[str] = (),
    as_text: Collection[str] = (),
) -> Examples:
    """`table` is a path or is in memory. `weights` and `groups` are values, or names of its columns."""
    source = str(table) if is_path(table) else "X"
    frame, named = (read_table(Path(table), as_text), True) if is_path(table) else as_frame(table)
    if (answers is None) == (target is None):
        if answers is None:
            raise InputError("Fitting requires y to be passed, but the target y is None; give y or target=.")
        raise InputError("Both y and target= are given; keep one.")
    if not len(frame):
        raise InputError(f"{source} is empty: it has 0 sample(s); give a table with rows.")
    taken = [str(name) for name in ignore]

    def column(given: Any, what: str) -> pd.Series:
        if not isinstance(given, str):
            series = as_series(given, len(frame), what)
            return series.rename(what if series.name is None else str(series.name))
        taken.append(given)
        return named_column(frame, given, source)

    series = column(answers if target is None else str(target), "y")
    weights, groups = (
        None if given is None else column(given, what)
        for given, what in ((weights, "sample_weight"), (groups, "groups"))
    )
    for name in ignore:
        named_column(frame, name, source)
    frame = frame.drop(columns=taken)
    if not frame.shape[1]:
        found = f"0 feature(s) (shape={frame.shape}) while a minimum of 1 is required"
        raise InputError(f"{source} has {found}; add a column to learn from.")
    return Examples(frame, named, as_written(series) if is_path(table) else series, weights, groups, source)


def named_column(frame: pd.DataFrame, name: str, source: str) -> pd.Series:
    if name not in frame.columns:
        raise InputError(f"{source} has no column {name!r}; {advice(name, frame.columns)}")
    return frame[name].reset_index(drop=True)
