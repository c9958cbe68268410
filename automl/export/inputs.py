"""The graph's inputs: one for each of the user's columns that the model reads."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto, ValueInfoProto, helper

from automl.export.graph import ML, Graph, Tensor
from automl.tables.cells import NO_LABEL
from automl.tables.fields import Field
from automl.tables.schema import Schema

_LEVELS_WITH_VARIANTS = 1000
_UNSEEN = "a value that training never saw"
_LARGEST = 1e150


def declared(field: Field) -> ValueInfoProto:
    kind = TensorProto.STRING if field.kind == "category" else TensorProto.DOUBLE
    return helper.make_tensor_value_info(field.name, kind, ["rows", 1])


def encoded(graph: Graph, field: Field, seen: Iterable[str]) -> Tensor:
    """Return the tensor of a column's numbers or codes.

    ONNX cannot tidy a string as we do, so each level's usual spellings are listed, and any in `seen`.
    """
    column = Tensor(graph, field.name, 1)
    if field.kind != "category":
        is_finite = graph.node("LessOrEqual", column.made("Abs", column), _LARGEST)
        return column.made("Where", is_finite, column, np.nan)
    spellings = sorted(
        {"", " ", *field.levels, *seen, *_variants([*field.levels[:_LEVELS_WITH_VARIANTS], *NO_LABEL])}
    )
    [codes] = field.encode(pd.Series(spellings, dtype=object))
    held = codes != len(field.levels)  # Any other string is the user's data, and no part of the model.
    known: dict[str, Any] = {
        "keys_tensor": np.array(spellings, dtype=object)[held],
        "values_tensor": codes[held],
    }
    return column.made(
        "LabelEncoder", column, domain=ML, default_tensor=np.array([len(field.levels)], float), **known
    )


def _variants(words: list[str]) -> set[str]:
    cased = {
        change(word) for word in words for change in (str, str.lower, str.upper, str.title, str.capitalize)
    }
    cased |= {f"{word}.0" for word in words if word.lstrip("-").isdigit()} | {"NaN"}
    return {spaced for word in cased for spaced in (word, f" {word}", f"{word} ")}


def fed(schema: Schema, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return what a caller would hand the graph for a plain frame."""
    return {
        field.name: (
            _strings(frame[field.name]) if field.kind == "category" else field.encode(frame[field.name])[0]
        )[:, None]
        for field in schema.fields
    }


def _strings(column: pd.Series) -> np.ndarray:
    return np.array(
        ["" if gap else str(cell) for cell, gap in zip(column, column.isna(), strict=True)], dtype=object
    )


def frame_of(schema: Schema, values: np.ndarray) -> pd.DataFrame:
    """Return the plain frame of encoded rows."""

    def column(field: Field, own: np.ndarray) -> np.ndarray | pd.Index:
        if field.kind == "category":
            return np.array([*field.levels, _UNSEEN, None], dtype=object)[
                np.nan_to_num(own, nan=-1).astype(int)
            ]
        return pd.to_timedelta(own, unit="s") if field.kind == "duration" else own

    return pd.DataFrame(
        {field.name: column(field, own) for field, own in zip(schema.fields, values.T, strict=True)}
    )
