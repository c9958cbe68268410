"""The graph's inputs: those of each of the user's columns that the model reads."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto, ValueInfoProto, helper

from automl.export.dates import date_parts
from automl.export.graph import ML, Graph, Tensor
from automl.export.text import text_parts
from automl.tables.cells import NO_LABEL
from automl.tables.fields import Field
from automl.tables.schema import Schema
from automl.tables.text.parts import VALUE
from automl.tables.zones import local_times

_LEVELS_WITH_VARIANTS = 1000
_UNSEEN = "a value that training never saw"
_LARGEST, _MOST_DAYS = 1e150, 100_000
_TEXTS = (
    None,
    "It's not what we ordered, but it works well!",
    "the the THE end 42",
    "Gr\u00f6\u00dfe \u597d\u8bc4",
)
"""A model has only the hashes of its words, so these stand for texts."""


def _characters_name(field: Field) -> str:
    return f"{field.name} (characters)"


def declared(field: Field) -> list[ValueInfoProto]:
    kind = TensorProto.STRING if field.kind in ("category", "text") else TensorProto.DOUBLE
    own = [helper.make_tensor_value_info(field.name, kind, ["rows", 1])]
    if field.kind != "text":
        return own
    shape = ["rows", f"{field.name} length"]
    return [
        helper.make_tensor_value_info(_characters_name(field), TensorProto.INT64, shape),
        *own * (VALUE in field.parts),
    ]


def encoded(graph: Graph, field: Field, seen: Iterable[str]) -> list[Tensor]:
    """Return a tensor for each of a field's encoded columns."""
    column = Tensor(graph, field.name, 1)
    if field.kind == "category":
        return [_codes(column, field, seen)]
    if field.kind == "text":
        parts = text_parts(graph, _characters_name(field), field)
        if VALUE in field.parts:
            parts[VALUE] = _codes(column, Field(field.name, "category", field.levels), seen)
        return [parts[name] for name in field.parts]
    column = column.made(
        "Where", graph.node("LessOrEqual", column.made("Abs", column), _LARGEST), column, np.nan
    )
    return list(map(date_parts(column).__getitem__, field.parts)) if field.kind == "date" else [column]


def _codes(column: Tensor, field: Field, seen: Iterable[str]) -> Tensor:
    """ONNX cannot tidy a string as we do, so each level's usual spellings are listed, and any in `seen`."""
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
    feed = {}
    for field in schema.fields:
        column = frame[field.name]
        if field.kind == "text":
            texts, places = field.texts(column)
            feed[_characters_name(field)] = _characters(texts, places)
            if VALUE in field.parts:
                feed[field.name] = np.array(texts, dtype=object)[places, None]
        elif field.kind == "category":
            feed[field.name] = _strings(column)[:, None]
        elif field.kind == "date":
            since = local_times(column, field.zone, "hour" in field.parts) - pd.Timestamp(0, unit="s", tz="UTC")
            feed[field.name] = np.asarray(since / pd.Timedelta(seconds=1).as_unit("s"), dtype=float)[:, None]
        else:
            feed[field.name] = field.encode(column)[0][:, None]
    return feed


def _characters(texts: list[str], places: np.ndarray) -> np.ndarray:
    folded = np.array([text.casefold() for text in texts], dtype=str)
    return folded.view(np.uint32).reshape(len(texts), -1)[places].astype(np.int64)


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
        if field.kind == "text":
            return np.resize(np.array([*_TEXTS, *field.levels], dtype=object), len(own))
        if field.kind == "date":
            days = own if field.parts[0] == "time" else np.arange(len(own))
            return pd.to_datetime(np.clip(days, -_MOST_DAYS, _MOST_DAYS) * 86_400 // 1, unit="s")
        return pd.to_timedelta(own, unit="s") if field.kind == "duration" else own

    firsts = (values[:, place.start] for place in schema.places.values())
    return pd.DataFrame(
        {field.name: column(field, own) for field, own in zip(schema.fields, firsts, strict=True)}
    )
