"""The checks of a table whose rows are examples of a database, with keys, cut-offs and aggregates.

Its rows repeat entities by design, and many have equal aggregates, so the usual tests for identifiers and
duplicates would raise false alarms.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pandas as pd

from automl.tables.examples import Examples, Prepared
from automl.tables.inputs import FitInputs
from automl.tables.lone_levels import without_lone_levels
from automl.tables.related import RelatedInputs
from automl.tables.schema import Schema
from automl.validation.copies import merged_groups, warn_of_copies
from automl.validation.folds import SplitTable
from automl.validation.table_checks import TableChecks, warn_of_identifiers, without
from game.dataset import Dataset

_FEWEST_CUTOFFS = 20
"""With fewer distinct cut-offs, the cut-off is no input: a model could only memorise each period's mean."""
_DAYS_OF_CYCLE = {"hour": 1.0, "weekday": 7.0, "month": 365.0}
_DAYS_OF_MONTH = 31.0
_LEAST_CYCLES = 2
"""A part of the cut-off, such as its month, is an input only if the table spans this many of its cycles."""
_LEAST_AGREEMENT = 0.99
"""Rows with equal keys and inputs are duplicates if this share of the repeats have the same target too."""


def checked_examples(
    examples: Examples, prepared: Prepared, given: FitInputs, series: Collection[str]
) -> tuple[Prepared, np.ndarray | None]:
    """Return the table without its keys and identifiers, and each row's first duplicate if there are any.

    A key stays an input only if the user has given it a type, or it names a series.
    """
    assert given.joined
    related = given.joined.related
    checks = TableChecks.of(examples, given.like)
    unused = [name for name in related.keys if name not in checks.inputs and name not in series]
    if related.cutoff in given.ignore or (given.like and related.cutoff not in given.like.places):
        unused.append(str(related.cutoff))
    schema, data = without(replace(prepared.schema, related=related), prepared.data, unused)
    if related.cutoff in schema.places and not series:
        schema, data = _with_usable_cutoff(schema, data, str(related.cutoff))

    entities = entities_of(examples, related)
    entities = None if entities is None else entities[prepared.kept]
    # A column that identifies an entity repeats at each of its cut-offs, so each entity is looked at once.
    once = data if entities is None else data.take(np.sort(np.unique(entities, return_index=True)[1]))
    checks = replace(checks, inputs={*checks.inputs, *related.supplied})
    identifiers = checks.identifiers(schema, once, len(once))
    own_names = [name for name in schema.given_names if name not in related.keys and name != related.cutoff]
    warn_of_identifiers(identifiers, examples, replace(schema, names=tuple(own_names)))
    schema, data = without(schema, data, identifiers)
    if entities is not None:
        # A value that only one entity has, such as its address, must not be stored in the model.
        schema, data = without_lone_levels(schema, data, None, entities, spared=related.keys)
        emptied = [field.name for field in schema.fields if field.kind == "category" and not field.levels]
        schema, data = without(schema, data, emptied)

    originals = _originals(examples, prepared, related)
    if originals is not None:
        warn_of_copies(originals)
        data = replace(data, groups=merged_groups(data.groups, originals))
    return replace(prepared, schema=schema, data=data), originals


def _with_usable_cutoff(schema: Schema, data: Dataset, name: str) -> tuple[Schema, Dataset]:
    """Return the table with only those parts of the cut-off from which something can be learned."""
    [cutoff] = (field for field in schema.fields if field.name == name)
    first = schema.places[name].start
    times = np.unique(data.values[:, first])
    if len(times) < _FEWEST_CUTOFFS or "time" not in cutoff.parts:
        return without(schema, data, [name])
    is_usable = [
        part == "time" or np.ptp(times) >= _LEAST_CYCLES * _DAYS_OF_CYCLE.get(part, _DAYS_OF_MONTH)
        for part in cutoff.parts
    ]
    parts = tuple(part for part, usable in zip(cutoff.parts, is_usable, strict=True) if usable)
    fields = tuple(replace(field, parts=parts) if field is cutoff else field for field in schema.fields)
    schema = replace(schema, fields=fields)
    values = np.delete(data.values, first + np.flatnonzero(np.logical_not(is_usable)), axis=1)
    return schema, replace(data, values=values, columns=schema.columns)


def entities_of(examples: Examples, related: RelatedInputs) -> np.ndarray | None:
    """Return a code for each row's entity, which is the same in every table, or None if the rows have no key.

    Of several keys, the one with the most distinct values counts.
    """
    keys = [examples.frame[name] for name in related.keys if name in examples.frame]
    if not keys:
        return None
    return replace(examples, groups=max(keys, key=lambda column: column.nunique())).keys


def _originals(examples: Examples, prepared: Prepared, related: RelatedInputs) -> np.ndarray | None:
    """Return each row's first duplicate, or None if there are none.

    Duplicates have equal keys, inputs and targets. In time order they share a cut-off, and so a fold, anyway.
    """
    if prepared.data.times is not None or not all(name in examples.frame for name in related.keys):
        return None
    keys = [pd.factorize(examples.frame[name])[0][prepared.kept] for name in related.keys]
    inputs = pd.DataFrame(np.column_stack([*keys, prepared.data.values]))
    hashes = pd.util.hash_pandas_object(inputs, index=False).to_numpy()
    _, firsts, places = np.unique(hashes, return_index=True, return_inverse=True)
    originals = firsts[places]
    is_repeat = originals != np.arange(len(originals))
    agrees = prepared.data.target[originals] == prepared.data.target
    if not is_repeat.any() or agrees[is_repeat].mean() < _LEAST_AGREEMENT:
        return None
    return originals


def with_label_windows(table: SplitTable, examples: Examples, held_out: Examples | None) -> SplitTable:
    """Return the table with the label window that its splits respect, and with each row's entity."""
    prepared = table.prepared
    related = prepared.schema.related
    if related is None:
        return table
    entities = entities_of(examples, related)
    if entities is not None:
        entities = entities[prepared.kept]
    if entities is not None and held_out is not None:
        later = entities_of(held_out, related)
        entities = None if later is None else np.append(entities, later[held_out.usable(prepared.target)])
    if entities is not None and len(np.unique(entities)) == len(entities):
        entities = None
    data = replace(prepared.data, label_window=related.label_window, entities=entities)
    return replace(table, prepared=replace(prepared, data=data))
