"""Exports a model as an ONNX file, after checking that onnxruntime agrees with the model."""

import json
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from onnx import ModelProto, helper

from automl.export import inputs
from automl.export.backend import written
from automl.export.checking import check
from automl.export.refusals import require_exportable, traced_outputs
from automl.export.writer import Writer
from automl.model.disclosure import disclosures
from automl.model.model import Model
from automl.notes import AutoMLWarning
from automl.saving import replacing
from automl.tables.fields import Field
from game.errors import InputError

_Ends = dict[str, tuple[str, np.dtype, list[Any]]]
"""The outputs of an ONNX file by name, each as (name of the inner tensor, data type, shape)."""


def export_onnx(model: Model, path: Path, frame: pd.DataFrame | None = None, source: str = "X") -> int:
    """Write the model to `path` as ONNX, and return the number of rows on which the export was checked.

    `frame` has optional rows of the user's, already parsed, which are checked too.
    """
    check_exportable(model)
    given = None if frame is None else model.schema.matched(frame, True, source)
    proto = _proto(model, given)
    if proto.ByteSize() >= 2**31:
        raise InputError("The model is past ONNX's limit of 2 GB; export its distill() in its place.")
    rows = check(model, proto, given if given is not None and len(given) else None)
    with replacing(path) as temporary:
        temporary.write_bytes(proto.SerializeToString())
    for sentence in disclosures(model, str(path)):
        warnings.warn(sentence, AutoMLWarning, 3)
    return rows


def check_exportable(model: Model) -> None:
    require_exportable(model, "onnx")
    for field in model.schema.fields:
        if field.kind == "text" and not field.topics:
            raise InputError(
                f"The text {field.name!r} is read as an earlier release did; refit the model first."
            )
        if field.name in ("", "prediction", "probabilities") or (model.quantiles and field.name == "quantiles"):
            raise InputError(
                f"An input of ONNX's cannot be called {field.name!r} here; rename that column, and refit."
            )


def _proto(model: Model, given: pd.DataFrame | None) -> ModelProto:
    fields, labels = model.schema.fields, model.target.labels
    declared_inputs = [own for field in fields for own in inputs.declared(field)]
    writer = Writer([each.name for each in declared_inputs])
    columns = [own for field in fields for own in inputs.encoded(writer, field, _spellings(field, given))]
    if (place := model.schema.exposure_place) is not None:
        # A graph cannot refuse a negative exposure, so it gives NaN, as it does for a missing one.
        exposure: Any = columns[place]
        columns[place] = np.where(exposure < 0, np.nan, exposure)  # type: ignore[call-overload]
    values = inputs.joined(columns)
    outputs = traced_outputs(model, values, "onnx")
    ends = _numbers(writer, model, values, outputs) if labels is None else _classes(writer, model, outputs)
    declared_outputs = []
    for name, (inner, dtype, shape) in ends.items():
        writer.nodes.append(helper.make_node("Identity", [inner], [name]))
        element = helper.np_dtype_to_tensor_dtype(dtype)
        declared_outputs.append(helper.make_tensor_value_info(name, element, shape))
    proto = writer.as_model(declared_inputs, declared_outputs)
    metadata = {
        "target": model.target.name,
        "columns": json.dumps({field.name: inputs.described(field) for field in fields}),
    }
    if labels is not None:
        metadata["classes"] = json.dumps(labels.tolist())
    if model.quantiles:
        metadata["quantiles"] = json.dumps(model.quantiles.levels)
    helper.set_model_props(proto, metadata)
    return proto


def _numbers(writer: Writer, model: Model, values: Any, outputs: Any) -> _Ends:
    matrices = [outputs]
    if model.quantiles:
        matrices.append(model.quantiles.predict(values, outputs, model.bounds))
    names = written(writer, *matrices)
    ends: _Ends = {"prediction": (writer.node("Squeeze", names[0], [1]), np.dtype(float), ["rows"])}
    if model.quantiles:
        ends["quantiles"] = names[1], np.dtype(float), ["rows", len(model.quantiles.levels)]
    return ends


def _classes(writer: Writer, model: Model, outputs: Any) -> _Ends:
    labels = np.asarray(model.target.labels)
    if labels.dtype.kind not in "biuf":
        labels = np.array(list(map(str, labels)), dtype=object)
    weighed: Any = model.weighed(outputs)
    probabilities, scores = written(writer, outputs, weighed)
    chosen = writer.node("ArgMax", scores, axis=1, keepdims=0)
    return {
        "prediction": (writer.node("Gather", labels, chosen), labels.dtype, ["rows"]),
        "probabilities": (probabilities, np.dtype(float), ["rows", len(labels)]),
    }


def _spellings(field: Field, given: pd.DataFrame | None) -> set[str]:
    """Return the distinct strings that the user's rows have in a categorical column."""
    if given is None or not inputs.has_levels(field):
        return set()
    return {str(cell) for cell in given[field.name].dropna()}
