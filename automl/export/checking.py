"""Checks that onnxruntime gives the same results as the model, before an ONNX file is written.

First, each column's encoding must agree on every test cell. Second, the predictions must agree on nearly all
rows, since rounding can put a rare row on the other side of a tree's threshold.
"""

import unicodedata
from collections.abc import Iterator
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import ModelProto, TensorProto, helper

from automl.export import inputs
from automl.export.backend import written
from automl.export.made_up import MOST_DAYS, TEXTS, dates_at, made_up_rows
from automl.export.writer import Writer
from automl.model.model import Model
from automl.model.summarising import target_spread
from automl.tables.fields import Field
from automl.tables.schema import Schema
from game.errors import InputError

TOLERANCE = 1e-4
"""The largest difference allowed from the model: absolute, or for a regression a share of the target's spread.
"""
LEAST_AGREEING = 0.999
"""The share of the test rows on which onnxruntime's predictions must agree with the model's."""
_MOST_GIVEN_ROWS = 2000
_ROWS_AT_ONCE = 200
_MOST_EXACT_DIGITS = 15
_EXTREME_NUMBERS = (0, np.nan, 1e30, -1e30, 1e151, -1e151, 1e300, -1e300, np.inf, -np.inf)
_NOT_WRITTEN = "so nothing is written; report this."


def check(model: Model, proto: ModelProto, given: pd.DataFrame | None) -> int:
    """Raise an error unless the ONNX graph agrees with the model, and return the number of rows compared."""
    for field in _fields_to_check(model.schema):
        _check_column(field, None if given is None else given[field.name])
    frames = [] if given is None else [given.head(_MOST_GIVEN_ROWS)]
    if model.profile or not frames:
        frames.append(made_up_rows(model))
    session = _session(proto)
    agreeing = np.concatenate([agreement(model, session, frame) for frame in frames])
    if agreeing.mean() < LEAST_AGREEING:
        found = f"{(~agreeing).sum():,} of {len(agreeing):,} rows"
        raise InputError(f"onnxruntime disagrees with the model on {found}, {_NOT_WRITTEN}")
    return len(agreeing)


def agreement(model: Model, session: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return for each row whether onnxruntime's predictions equal the model's, within `TOLERANCE`."""
    values = model.schema.encode(frame)
    ours = model.predicted(values)
    if model.target.classes:
        names, spread = ["probabilities"], 1.0
    else:
        names, spread = ["prediction"], target_spread(model) or np.nanstd(ours)
    if model.quantiles:
        names.append("quantiles")
        ours = np.hstack([ours, model.quantiles_of(values, ours)])
    theirs = _outputs(session, names, inputs.fed(model.schema, frame))
    return np.isclose(theirs, ours, rtol=1e-12, atol=TOLERANCE * spread).all(axis=1)


def _session(proto: ModelProto) -> Any:
    return onnxruntime.InferenceSession(proto.SerializeToString(), providers=["CPUExecutionProvider"])


def _outputs(session: Any, names: list[str], feed: dict[str, np.ndarray]) -> np.ndarray:
    """Return the named outputs side by side."""
    blocks = []
    for first in range(0, len(next(iter(feed.values()))), _ROWS_AT_ONCE):
        block = {name: own[first : first + _ROWS_AT_ONCE] for name, own in feed.items()}
        blocks.append(np.column_stack(session.run(names, block)))
    return np.concatenate(blocks)


def _fields_to_check(schema: Schema) -> list[Field]:
    """Return the fields whose encoding must be tested.

    Number columns are encoded in only two ways (monotone or not), so one of each is enough.
    """
    numbers = {field.keeps_order: field for field in schema.fields if field.kind == "number"}
    return [*numbers.values(), *(field for field in schema.fields if field.kind != "number")]


def _check_column(field: Field, given: pd.Series | None) -> None:
    """Raise an error unless ONNX encodes a column as the model does, on test cells and on the `given` cells."""
    declared = inputs.declared(field)
    writer = Writer([each.name for each in declared])
    [name] = written(writer, inputs.joined(inputs.encoded(writer, field, ())))
    output = helper.make_tensor_value_info(name, TensorProto.DOUBLE, None)
    session = _session(writer.as_model(declared, [output]))
    columns = list(_trial_columns(field))
    if given is not None:
        columns.append(given.head(_MOST_GIVEN_ROWS) if field.kind == "text" else given)
    for column in columns:
        feed = inputs.fed_column(field, column)
        if column.dtype == float and field.kind in ("number", "duration"):
            feed = {field.name: column.to_numpy()[:, None]}  # A caller may give numbers as they are.
        theirs = _outputs(session, [output.name], feed)
        ours = np.column_stack(field.encode(column))
        differs = ~np.isclose(theirs, ours, rtol=1e-12, atol=TOLERANCE, equal_nan=True).all(axis=1)
        if differs.any():
            cell = str(column[differs].iloc[0])[:60]
            raise InputError(
                f"onnxruntime disagrees with the model on {cell!r} in the column {field.name!r}, {_NOT_WRITTEN}"
            )


def _trial_columns(field: Field) -> Iterator[pd.Series]:
    """Yield columns of edge cases for a field: every level, other spellings, and extreme numbers and dates."""
    if field.kind in ("number", "duration"):
        yield pd.Series(_EXTREME_NUMBERS, name=field.name)
    if field.kind == "date":
        days = np.linspace(-MOST_DAYS, MOST_DAYS, _ROWS_AT_ONCE)
        yield pd.Series(dates_at(np.append(days, np.nan)), name=field.name)
    if field.kind in ("category", "text"):
        respelled = (f"  {unicodedata.normalize('NFD', level.swapcase())}" for level in field.levels)
        yield pd.Series([*TEXTS, *field.levels, *respelled], dtype=object, name=field.name)
    if field.kind == "category":
        codes = [level for level in field.levels if level.isdecimal() and len(level) <= _MOST_EXACT_DIGITS]
        yield pd.Series([np.nan, *map(float, codes)], name=field.name)
