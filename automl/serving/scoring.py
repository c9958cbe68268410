"""Computing the response to a prediction request, or an error that names the first bad row and column."""

from collections.abc import Mapping, Sequence
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from automl.explaining.reasons import ranked_reasons
from automl.model.model import Model
from automl.serving.bodies import Record, single_cell
from automl.tables.cells import MISSING, is_quantity, key_of, misfit
from automl.tables.durations import duration_in
from automl.tables.names import found_as
from automl.tables.reading import Reading
from automl.tables.schema import Schema
from automl.tables.spelling.evidence import spelling_of
from automl.tables.spelling.numbers import amount_in
from game.errors import InputError, advice

PARAMETERS: dict[str, tuple[str, str]] = {
    "probabilities": ("boolean", "Add each class's probability."),
    "interval": ("number", "Add an interval, or a set of classes, that is right this often."),
    "quantiles": ("boolean", "Add the quantiles that the model was fitted for."),
    "reasons": ("integer", "Add this many of the columns that moved each prediction most."),
    "threshold": ("number", "Predict the positive class above this probability."),
}
"""The optional parameters of a prediction request, each with its JSON type and its description."""
_TYPES = {"boolean": bool, "number": Real, "integer": int}
_MOST_EXPLAINED_ROWS = 10_000


def answer(model: Model, records: Sequence[Record], params: Mapping[str, Any]) -> dict[str, Any]:
    _check(params)
    if params.get("reasons") and len(records) > _MOST_EXPLAINED_ROWS:
        raise InputError(f"Reasons are for {_MOST_EXPLAINED_ROWS:,} rows at most; send fewer at a time.")
    values = _encoded(model.schema, records)
    outputs = model.predicted(values)
    deciding = model.with_threshold(params["threshold"]) if "threshold" in params else model
    found: dict[str, Any] = {"predictions": deciding.decided(outputs).tolist()}
    labels = [] if model.target.labels is None else model.target.labels.tolist()
    if params.get("probabilities"):
        if not labels:
            raise InputError("probabilities need classes, but this is regression; ask for an interval.")
        found |= {"classes": labels, "probabilities": outputs.tolist()}
    if "interval" in params:
        ends = model.conformal(values, outputs, params["interval"]).tolist()
        found |= {"sets": [list(compress(labels, row)) for row in ends]} if labels else {"intervals": ends}
    if params.get("quantiles"):
        found["quantiles"] = model.quantiles_of(values, outputs).tolist()
        found["levels"] = model.quantiles.levels if model.quantiles else None
    if count := params.get("reasons"):
        found["reasons"] = [
            [{"column": name, "effect": effect} for name, effect in zip(*row, strict=True)]
            for row in zip(*(each.tolist() for each in ranked_reasons(model, values, count)), strict=True)
        ]
    return found


def _check(params: Mapping[str, Any]) -> None:
    for name, value in params.items():
        if name not in PARAMETERS:
            raise InputError(f"There is no parameter {name[:60]!r}; {advice(name[:60], PARAMETERS)}")
        kind, _ = PARAMETERS[name]
        if not isinstance(value, _TYPES[kind]) or isinstance(value, bool) != (kind == "boolean"):
            raise InputError(f"The parameter {name} has to be of the type {kind}.")


def _encoded(schema: Schema, records: Sequence[Record]) -> np.ndarray:
    """Return the request's rows as the model's numeric input matrix, by the fast row-wise path if possible."""
    rows = []
    reading = Reading()
    for record in records:
        row = schema.encoded_row(record, reading)
        if row is None:
            return _through_a_frame(schema, _frame(schema, records))
        rows.append(row)
    return np.array(rows, dtype=float)


def _frame(schema: Schema, records: Sequence[Record]) -> pd.DataFrame:
    """Return the request's rows as a DataFrame of the model's columns, indexed by row number from 1."""
    names = list(schema.places)
    rows = []
    for number, record in enumerate(records, 1):
        written = found_as(schema.places, record)
        for name in names:
            if name not in written and name in schema.aggregates:
                raise InputError(
                    f"Row {number} lacks the aggregate {name!r}; give every one, or serve with --related."
                )
            if name not in written:
                raise InputError(f"Row {number} lacks the column {name!r}; give it, as null if it is missing.")
        rows.append([single_cell(record[written[name]], number, name) for name in names])
    return pd.DataFrame(rows, pd.RangeIndex(1, len(rows) + 1), names, dtype=object)


def _through_a_frame(schema: Schema, frame: pd.DataFrame) -> np.ndarray:
    """Parse and encode a request's rows with pandas, and return the model's numeric input matrix.

    An unparsable cell is an error however many good rows come with it, unless that column had unparsable cells
    in training too. After an error, the rows are bisected to find the first bad one, which the message names.
    """
    try:
        for field in schema.fields:
            if field.kind == "duration":
                _refuse_bare_numbers(frame[field.name])
        spelling = spelling_of([frame], schema.reading(Reading()))
        plain, unparsable = spelling.rewritten(frame)
        for name, words in unparsable.items():
            style = spelling.styles[name]
            for word in map(key_of, words):
                if style.tolerance != "usual" or (style.kind == "date" and _is_number(word)):
                    raise misfit(name, word, style.description)
        return schema.encode(plain)
    except InputError as error:
        if len(frame) == 1:
            raise InputError(f"Row {frame.index[0]}: {error}") from None
        for half in (frame.iloc[: len(frame) // 2], frame.iloc[len(frame) // 2 :]):
            _through_a_frame(schema, half)
        raise


def _refuse_bare_numbers(durations: pd.Series) -> None:
    """Raise an InputError if a duration column has a number without a unit.

    `predict` assumes the training data's unit and warns. That is unsafe in a server, because the client sees no
    warning, and pandas writes durations to JSON in milliseconds.
    """
    for key in map(key_of, durations.dropna()):
        if _is_number(key) and not duration_in(key):
            raise InputError(
                f"The column {durations.name!r} should hold durations but has the number {key[:60]}, "
                'whose unit is not known; send text such as "90s", "1500ms" or "1:30:00".'
            )


def _is_number(key: str) -> bool:
    return key.lower() not in MISSING and (key.isdecimal() or is_quantity(key) or amount_in(key) is not None)
