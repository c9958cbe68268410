"""The inputs of an exported ONNX graph: how each column is declared, encoded in the graph, and fed."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from onnx import TensorProto, ValueInfoProto, helper

from automl.export.encoded import encoded_numbers
from automl.export.levels import category_of, looked_up
from automl.export.spellings import in_utf8, stored_spellings
from automl.export.text import code_points, text_parts
from automl.export.writer import Writer
from automl.tables.fields import Field
from automl.tables.schema import Schema
from automl.tables.text.parts import VALUE
from automl.tables.zones import local_times
from game.program.tracing import Traced


def has_levels(field: Field) -> bool:
    """Return whether the graph takes the column as strings: a category, or a text whose values repeat."""
    return field.kind == "category" or (field.kind == "text" and VALUE in field.parts)


def _characters_name(field: Field) -> str:
    return f"{field.name} (characters)"


def declared(field: Field) -> list[ValueInfoProto]:
    """Return the ONNX input declarations for one of the user's columns. A text may need two."""
    found = []
    if field.kind == "text":
        shape = ["rows", f"{field.name} length"]
        found.append(helper.make_tensor_value_info(_characters_name(field), TensorProto.INT64, shape))
    if has_levels(field):
        found.append(helper.make_tensor_value_info(field.name, TensorProto.STRING, ["rows", 1]))
    return found or [helper.make_tensor_value_info(field.name, TensorProto.DOUBLE, ["rows", 1])]


def described(field: Field) -> dict[str, Any]:
    """Return a column's metadata, which lets a caller prepare its ONNX input without this package."""
    found: dict[str, Any] = {"kind": field.kind}
    if has_levels(field):
        found["levels"] = [in_utf8(level) for level in field.levels]
    if field.kind == "date":
        found["zone"] = field.zone or "UTC"
    if field.kind == "number":
        found |= {"unit": field.unit, "one_percent": 0.01 if field.habit == "fraction" else 1}
    return found


def encoded(writer: Writer, field: Field, seen: Iterable[str]) -> list[Traced]:
    """Add a column's encoding to the ONNX graph, and return the encoded columns.

    `seen` has further spellings of its levels that the graph should recognise.
    """
    if field.kind == "category":
        return [looked_up(writer, field, seen)]
    if field.kind == "text":
        parts = text_parts(writer, _characters_name(field), field)
        if has_levels(field):
            parts[VALUE] = looked_up(writer, category_of(field), seen)
        return [parts[name] for name in field.parts]
    return encoded_numbers(field, writer.traced(field.name))


def joined(columns: list[Traced]) -> Any:
    """Return encoded columns as the matrix that the model's program reads."""
    return Traced(columns[0].graph, columns[0].graph.join([column.node for column in columns]))


def fed(schema: Schema, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    """Return the arrays to feed to the ONNX graph, by input name, for a frame whose cells are
    already parsed.
    """
    return {name: own for field in schema.fields for name, own in fed_column(field, frame[field.name]).items()}


def fed_column(field: Field, column: pd.Series) -> dict[str, np.ndarray]:
    """Return the arrays to feed to the ONNX graph for one column, by input name.

    Each cell of a category is replaced by the stored spelling of the level that the model matches it to.
    """
    if field.kind == "category":
        return {field.name: stored_spellings(field, field.encode(column)[0])[:, None]}
    if field.kind == "text":
        texts, places = field.texts(column)
        feed = {_characters_name(field): code_points(texts)[places]}
        if has_levels(field):
            feed |= fed_column(category_of(field), pd.Series(texts, dtype=object).iloc[places])
        return feed
    if field.kind == "date":
        since = local_times(column, field.zone, "hour" in field.parts) - pd.Timestamp(0, unit="s", tz="UTC")
        return {field.name: np.asarray(since / pd.Timedelta(seconds=1).as_unit("s"), dtype=float)[:, None]}
    return {field.name: field.encode(column)[0][:, None]}
