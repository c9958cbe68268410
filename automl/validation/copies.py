"""Finds duplicate rows, and groups them so that no fold is scored on a duplicate of a training row."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from automl.notes import warn
from automl.tables.schema import Schema
from automl.tables.text.parts import SCORE
from automl.validation import version_2
from automl.validation.identifiers import words_of
from automl.validation.jitter import jittered_rows
from automl.validation.repeats import first_equal, half_equal, repeated_rows, row_hashes
from game.dataset import Dataset

LEAST_ROWS = 30
_LARGEST_GROUP = 0.25
_SAMPLE_ROWS = 200
_MOST_COUNTERS = 4
_LEAST_DISTINCT = 0.995
_EARLIEST_EPOCH = 1e8
_MOST_UNIFORM_DISTANCE = 0.12
"""The largest Kolmogorov-Smirnov distance at which a column counts as uniformly distributed.

A sample from a uniform distribution is closer than this 99 times in 100.
"""
_CLOCK_WORDS = {"at", "elapsed", "epoch", "loaded", "seq", "sequence", "stamp", "time", "timestamp", "ts"}


def originals_in(data: Dataset, schema: Schema, as_version_2: bool = False) -> np.ndarray | None:
    """Return for each row the index of the first row that it duplicates, or None if there are no duplicates."""
    if len(data) < LEAST_ROWS or not data.columns:
        return None
    if as_version_2:
        return version_2.originals_in(data, schema)
    # The tests draw samples. Sorting the rows by their hashes makes the result independent of the file's order.
    order = np.argsort(row_hashes(data), kind="stable")
    sets = _sets_of_copies(data.take(order), schema)
    return None if sets is None else first_equal(sets[np.argsort(order)])


def _sets_of_copies(data: Dataset, schema: Schema) -> np.ndarray | None:
    """Return a label for each row that its duplicates share, or None if there are no duplicates.

    Exact duplicates are looked for first, and then noisy ones. Each test sees one row of every set found so
    far.
    """
    dates = _dates(schema)
    counters = _counters(data)
    stamps = _unless_all(dates | counters)
    tests = [partial(repeated_rows, stamps=stamps), partial(jittered_rows, stamps=stamps)]
    # Copies of an event keep its own time, which tells them from other events. So that date counts at first.
    load_times = _unless_all(counters | _dates_that_never_repeat(data, schema))
    if (load_times != stamps).any():
        tests.insert(0, partial(repeated_rows, stamps=load_times))
    sets = np.arange(len(data))
    rows = data
    for test in tests:
        first = test(rows)
        if first is not None:
            kept, places = np.unique(first, return_inverse=True)
            sets = places[sets]
            rows = rows.take(kept)
    return sets if len(rows) < len(data) else None


def _dates(schema: Schema) -> np.ndarray:
    return np.array([field.kind == "date" for field in schema.fields for _ in (field.parts or [field])])


def _dates_that_never_repeat(data: Dataset, schema: Schema) -> np.ndarray:
    marked = np.zeros(len(data.columns), dtype=bool)
    for field in schema.fields:
        if field.kind == "date":
            columns = schema.places[field.name]
            marked[columns] = _never_repeats(data.values[:, columns.start])
    return marked


def _never_repeats(values: np.ndarray) -> bool:
    return len(np.unique(values)) >= _LEAST_DISTINCT * len(values)


def _unless_all(stamps: np.ndarray) -> np.ndarray:
    return stamps & ~stamps.all()


def _counters(data: Dataset) -> np.ndarray:
    """Return a mask of the columns in which duplicates may differ: timestamps, counters and text scores."""
    sample = np.sort(data.values[:_SAMPLE_ROWS], axis=0)
    is_plain = np.array([not each.part and not each.levels for each in data.columns])
    is_candidate = is_plain & (np.diff(sample, axis=0) > 0).all(axis=0)
    is_epoch = (sample[0] > _EARLIEST_EPOCH) & (sample[-1] < 2 * sample[0])
    is_whole = (sample == sample.round()).all(axis=0)
    is_clock = np.array([words_of(each.name)[-1] in _CLOCK_WORDS for each in data.columns])
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        shares = (sample - sample[0]) / (sample[-1] - sample[0])
    distance = np.abs(shares - np.linspace(0, 1, len(sample))[:, None]).max(axis=0)
    is_uniform = is_candidate & (distance < _MOST_UNIFORM_DISTANCE)
    # A steady clock is spread evenly. Where several columns are, that says nothing of any one of them.
    is_likely = is_epoch | is_clock | (is_uniform & (is_whole | (is_uniform.sum() == 1)))
    marked = np.array([each.part.startswith(SCORE) for each in data.columns])
    for place in np.flatnonzero(is_candidate & is_likely)[:_MOST_COUNTERS]:
        marked[place] = _never_repeats(data.values[:, place])
    return marked


def copies_among(
    training: Dataset, held_out: Dataset, schema: Schema, as_version_2: bool = False
) -> np.ndarray:
    """Return a mask of the training rows that are duplicates of held-out rows."""
    marked = np.zeros(len(training), dtype=bool)
    # A few held-out rows are too small a share of a large table, so they also meet its likeliest copies alone.
    subsets = [np.arange(len(training))]
    if len(training) > 4 * len(held_out) and training.columns:
        subsets.append(_likely_copies(training, held_out, schema, as_version_2))
    for rows in subsets:
        values = np.vstack([held_out.values, training.values[rows]])
        target = np.concatenate([held_out.target, training.target[rows]])
        both = Dataset(values, training.columns, target, training.classes)
        originals = originals_in(both, schema, as_version_2)
        if originals is not None:
            marked[rows] |= originals[len(held_out) :] < len(held_out)
    return marked


def _likely_copies(training: Dataset, held_out: Dataset, schema: Schema, as_version_2: bool) -> np.ndarray:
    """Return the training rows that equal some held-out row in one half of the columns."""
    if as_version_2:
        return half_equal(training, held_out, version_2.stamps_of(training, schema))
    stamps = _unless_all(_dates(schema) | _counters(training))
    # Rows that were chosen for an equal target would all look like copies, so the target has no say here.
    training, held_out = (replace(each, target=np.zeros_like(each.target)) for each in (training, held_out))
    return half_equal(training, held_out, stamps)


def merged_groups(groups: np.ndarray | None, originals: np.ndarray) -> np.ndarray:
    """Return group labels that keep each row with its duplicates, and as far as possible with its own group."""
    if groups is None:
        return originals
    names, units = np.unique(groups, return_inverse=True)
    links = coo_array((np.ones(len(units), dtype=bool), (units, units[originals])), shape=(len(names),) * 2)
    joined = connected_components(links, directed=False)[1]
    largest = max(_LARGEST_GROUP * len(units), 2 * np.bincount(units).max())
    if np.bincount(joined[units]).max() <= largest and (joined.max() or len(names) == 1):
        return names[np.unique(joined, return_index=True)[1]][joined[units]]
    # Copies chain most groups into one. So each row goes with its copies to the group of any one of them.
    return groups[delegates(originals)]


def delegates(units: np.ndarray) -> np.ndarray:
    """Return for each row the index of one randomly chosen row that represents its label in `units`."""
    shuffled = np.random.default_rng(0).permutation(len(units))
    _, first, inverse = np.unique(units[shuffled], return_index=True, return_inverse=True)
    return shuffled[first][inverse][np.argsort(shuffled)]


def warn_of_copies(originals: np.ndarray) -> None:
    copies = np.count_nonzero(originals != np.arange(len(originals)))
    warn(f"{copies:,} of {len(originals):,} rows are duplicates of others; each stays in its original's fold.")
