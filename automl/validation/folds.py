"""Makes a run's cross-validation folds: automatically, from the user's splitter, or from validation rows."""

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from automl.notes import warn
from automl.tables.cells import Cells
from automl.tables.examples import Examples, Prepared
from automl.tables.schema import Schema
from automl.tables.target import Target
from automl.validation.copies import copies_among, delegates
from game.dataset import Dataset, without_values
from game.errors import InputError
from game.splitting import Split, forward_folds, label_ends

_HOLDOUT_ROWS = 3000
_MOST_HOLDOUT_ROWS = 30_000
_EXTRA_SPLITS = 4
_MOST_PARTS_WITH_REFITS = 10
MOST_SHARED = 0.95
"""The largest share of training rows that may be dropped for being duplicates of validation rows."""


@dataclass(frozen=True, eq=False)
class SplitTable:
    """The encoded table, together with any folds or validation rows that the user has given."""

    prepared: Prepared
    folds: list[Split] | None = None
    """The folds from the user's splitter or validation data; None if the run makes its own."""
    validation_rows: int = 0
    """The number of validation rows, which follow the training rows in the dataset."""


def _holdout_parts(data: Dataset) -> int:
    """Return k such that a holdout is 1/k of the rows: a fifth of a small table, and less of a larger one."""
    return int(np.clip(len(data) // _HOLDOUT_ROWS, 5, max(10, len(data) // _MOST_HOLDOUT_ROWS)))


def is_holdout_negligible(data: Dataset) -> bool:
    """Return whether a holdout is so small a share of the rows that a model would gain little from them."""
    return _holdout_parts(data) > _MOST_PARTS_WITH_REFITS


def extra_splits(data: Dataset, first_fold: Split, most_rows: int, seed: int) -> list[Split]:
    """Return the splits on which the ensemble's members are refitted after a search with one holdout.

    Normally each split trains on all rows, in a different order. If a model may learn from only `most_rows`,
    the splits train on rows that the first fold left unused. There are no splits if the holdout is too small to
    matter.
    """
    train, scored = first_fold
    rng = np.random.default_rng(seed)
    unused = np.arange(0)
    if len(data) > most_rows:
        unused = np.delete(np.arange(len(data)), np.append(train, scored))
    if len(unused):
        order = np.append(rng.permutation(unused), rng.permutation(train))
        firsts = range(0, len(unused), len(train))[:_EXTRA_SPLITS]
        return [(np.sort(order[first : first + len(train)]), scored) for first in firsts]
    if is_holdout_negligible(data):
        return []
    return [(np.roll(np.arange(len(data)), turn), np.arange(0)) for turn in range(_EXTRA_SPLITS)]


def at_most(count: int, rows: np.ndarray, data: Dataset, seed: int) -> np.ndarray:
    """Return at most about `count` of `rows`: the latest if the table is in time order, or else a sample."""
    if len(rows) <= count:
        return rows
    if data.times is not None:
        return np.sort(rows[np.argsort(data.times[rows], kind="stable")[-count:]])
    return rows[without_values(data).take(rows).subsample(count, np.random.default_rng(seed))]


def own_folds(data: Dataset, count: int, seed: int) -> list[Split]:
    """Return `count` cross-validation folds, or one holdout if `count` is 1."""
    parts = count if count > 1 else _holdout_parts(data)
    if folds := data.folds(parts, np.random.default_rng(seed))[:count]:
        return folds
    if data.times is None:
        raise InputError("All rows are in one group, so none can be held out; give at least two groups.")
    if data.label_window and forward_folds(data.times, data.groups, parts):
        # Purging has left no training rows. Scoring only the latest cut-off leaves the most.
        last_step = float(np.diff(np.unique(data.times))[-1])
        return without_overlaps(forward_folds(data.times, data.groups, 1, last_step), data)
    raise InputError(
        "No rows are later than others, in another group, so none can be held out; give more times."
    )


def without_overlaps(folds: list[Split], data: Dataset) -> list[Split]:
    """Return the folds without the training rows whose label windows overlap those of the scored period."""
    times = data.times
    if times is None or not data.label_window:
        return folds
    ends = label_ends(times, data.label_window)
    purged = []
    for train, scored in folds:
        is_apart = (ends[train] < times[scored].min()) | (times[train] > ends[scored].max())
        if is_apart.any():
            purged.append((train[is_apart], scored))
    if not purged:
        raise InputError(
            f"Every example's label window (the horizon, {data.label_window:g}) overlaps those of the held-out "
            "examples, so none is left to learn from; give cut-offs that span more time, or a shorter horizon."
        )
    return purged


def with_given_folds(
    examples: Examples, prepared: Prepared, originals: np.ndarray | None, cv: Any, held_out: Examples | None
) -> SplitTable:
    """Return the table together with the folds from the user's `cv` or validation data, if either is given.

    `originals` gives each row's first duplicate. The user's folds are adjusted to keep duplicates together.
    """
    data = prepared.data
    if held_out is not None:
        validation = validation_rows(held_out, prepared.schema, prepared.target, data)
        rows = np.arange(len(data) + len(validation))
        joined = replace(prepared, data=_joined(data, validation))
        return SplitTable(joined, [(rows[: len(data)], rows[len(data) :])], len(validation))
    if cv is None or isinstance(cv, Integral):
        return SplitTable(prepared)
    folds = _splitter_folds(cv, examples, prepared)
    if data.times is None and len(folds) > 1 and all(train.max() < scored.min() for train, scored in folds):
        # The rows are in time order, which stacks and early stops inside a fold have to keep too.
        data = replace(data, times=np.arange(len(data), dtype=float))
        prepared = replace(prepared, data=data)
    times = data.times
    if times is not None:
        if any(times[train].max() > times[scored].min() for train, scored in folds):
            raise InputError(
                "cv scores rows older than it trains on; sort the rows by time, or give cv a number."
            )
        folds.sort(key=lambda fold: -times[fold[0]].max())
    groups = None if examples.groups is None else examples.keys[prepared.kept]
    divides = groups is not None and any(
        np.isin(groups[scored], groups[train]).any() for train, scored in folds
    )
    if divides:
        warn("cv divides some groups, so the loss may be optimistic; use GroupKFold.")
    if originals is not None:
        units = originals if divides or data.groups is None else data.groups
        folds = _undivided(folds, units, data.times is not None)
    return SplitTable(prepared, folds)


def _undivided(folds: list[Split], units: np.ndarray, in_time_order: bool) -> list[Split]:
    """Return the folds changed so that no unit (a group, or a set of duplicates) is on both sides of one.

    All rows of a unit follow one randomly chosen row of it.
    """
    if in_time_order:  # No row may move through time, so a copy of a training row is just not scored.
        folds = [(train, scored[~np.isin(units[scored], units[train])]) for train, scored in folds]
    else:
        leading = delegates(units)
        folds = [
            (np.flatnonzero(np.isin(leading, train)), np.flatnonzero(np.isin(leading, scored)))
            for train, scored in folds
        ]
    folds = [(train, scored) for train, scored in folds if len(train) and len(scored)]
    if not folds:
        raise InputError("cv scores only copies of the rows that it trains on; give cv a number.")
    return folds


def without_validation_copies(table: SplitTable, as_version_2: bool = False) -> SplitTable:
    """Return the table with duplicates of validation rows removed from the training side of its fold."""
    if not (table.folds and table.validation_rows):
        return table
    [(train, scored)] = table.folds
    data = table.prepared.data
    copies = copies_among(data.take(train), data.take(scored), table.prepared.schema, as_version_2)
    if copies.mean() > MOST_SHARED:
        warn_of_shared_rows()
    elif copies.any():
        warn(f"Training rows that are copies of validation rows are not learned from: {copies.sum():,}.")
        return replace(table, folds=[(train[~copies], scored)])
    return table


def warn_of_shared_rows() -> None:
    warn("The validation rows are the training rows, so the loss is a training loss; give other rows.")


def validation_rows(held_out: Examples, schema: Schema, target: Target, training: Dataset) -> Dataset:
    validation = held_out.under(schema, target)
    if _share_groups(training, validation):
        warn("Some groups have validation and training rows, so the loss may be optimistic.")
    if (
        training.times is not None
        and validation.times is not None
        and validation.times.min() < training.times.max()
    ):
        warn("Some validation rows are older than training rows, so the loss may be optimistic.")
    return validation


def _share_groups(one: Dataset, other: Dataset) -> bool:
    return one.groups is not None and other.groups is not None and bool(np.isin(other.groups, one.groups).any())


def _joined(training: Dataset, validation: Dataset) -> Dataset:
    """Return the training rows followed by the validation rows, with each part's weights scaled to mean 1.

    If only the training rows have groups, each validation row gets a group of its own.
    """
    if training.groups is not None and validation.groups is None:
        validation = replace(validation, groups=-1 - np.arange(len(validation)))
    parts = [training, validation]
    if any(part.weights is not None for part in parts):
        parts = [part.reweighted(part.row_weights) for part in parts]
    return Dataset.joined(parts)


def _as_given(examples: Examples) -> np.ndarray:
    """Return the user's own group values, for a splitter. A row without a group gets a value of its own."""
    assert examples.groups is not None
    groups = examples.groups
    cells = Cells.of(examples.groups)
    if groups.dtype.kind == "O":  # A file's group column is read as text.
        numbers = pd.to_numeric(pd.Series(cells.keys), errors="coerce")
        keys = numbers if numbers.notna().all() and numbers.is_unique else pd.Series(cells.keys, dtype=object)
        groups = keys.take(cells.places) if len(keys) else pd.Series(np.zeros(len(groups)))
    values = groups.to_numpy(copy=True)
    missing = np.flatnonzero(cells.places < 0)
    if len(missing) and values.dtype.kind in "iuf":
        values[missing] = np.nanmax(np.append(values, 0)) + 1 + np.arange(len(missing))
    elif len(missing):
        values = groups.astype(str).to_numpy(dtype=object, copy=True)
        values[missing] = [f"(no group {row})" for row in missing]
    return values


def _splitter_folds(cv: Any, examples: Examples, prepared: Prepared) -> list[Split]:
    """Return the folds of the user's splitter or list of splits, as indices among the rows that were kept."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(f"cv cannot be {cv!r}; give a number of folds, a splitter or a list of splits.")
    kept = prepared.kept
    position = np.cumsum(kept) - 1
    rows = np.arange(len(kept))
    try:
        if hasattr(cv, "split"):
            target = np.zeros(len(kept), dtype=prepared.data.target.dtype)
            target[kept] = prepared.data.target
            cv = cv.split(examples.frame, target, None if examples.groups is None else _as_given(examples))
        folds = [(position[rows[train][kept[train]]], position[rows[test][kept[test]]]) for train, test in cv]
    except (ValueError, IndexError) as error:
        raise InputError(
            f"cv cannot divide this table ({str(error).rstrip('.')}); use another splitter."
        ) from error
    folds = [(train, test) for train, test in folds if len(train) and len(test)]
    if not folds or any(np.isin(test, train).any() for train, test in folds):
        raise InputError("cv must give splits whose two parts have rows and share none; use another splitter.")
    return folds
