"""The ONNX file, which is written only once onnxruntime agrees with the model."""

import json
import re
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import ModelProto, helper

from automl.export import inputs
from automl.export.graph import ML, Graph
from automl.export.restated import traceable
from automl.model.model import Model
from automl.notes import AutoMLWarning
from automl.saving import replacing
from automl.tables.fields import NOT_EXPORTED
from game.errors import InputError
from game.fitted.base import parts_within
from game.fitted.local import LocalFit
from game.fitted.pickled import Pickled
from game.registry import known_names, unexportable_nodes
from game.template import WORD
from game.templates.notation import FEATURES_HEAD

TOLERANCE, LEAST_AGREEING = 1e-4, 0.999
_OUTPUTS = ("prediction", "probabilities")
_OPSETS, _IR_VERSION = {"": 21, ML: 5}, 10
_MADE_UP_ROWS, _MOST_GIVEN_ROWS, _ROWS_AT_ONCE = 1000, 2000, 200
_ODD_SHARE, _WILD_SHARE = 0.02, 0.005
_CURE = "fit with exportable=True (--exportable)"


def export_onnx(model: Model, path: Path, frame: pd.DataFrame | None = None, source: str = "X") -> int:
    """Write the model as ONNX, and return the number of rows that were checked. `frame` is plain."""
    check_exportable(model)
    frames = [] if frame is None else [model.schema.matched(frame, True, source)]
    proto = _proto(model, inputs.fed(model.schema, frames[0]) if frames else {})
    if proto.ByteSize() >= 2**31:
        raise InputError("The model is past ONNX's limit of 2 GB; export its distill() in its place.")
    frames = [each.head(_MOST_GIVEN_ROWS) for each in frames]
    if model.profile or not frames:
        frames.append(_made_up(model))
    session = onnxruntime.InferenceSession(
        content := proto.SerializeToString(), providers=["CPUExecutionProvider"]
    )
    agreeing = np.concatenate([agreement(model, session, each) for each in frames])
    if agreeing.mean() < LEAST_AGREEING:
        found = f"{(~agreeing).sum():,} of {len(agreeing):,} rows"
        raise InputError(
            f"onnxruntime disagrees with the model on {found}, so nothing is written; report this."
        )
    with replacing(path) as temporary:
        temporary.write_bytes(content)
    if any(getattr(each, "holds_rows", False) for each in parts_within(model.fitted)):
        warnings.warn(f"{path} holds training rows; a search without --keep-rows keeps none.", AutoMLWarning, 3)
    return len(agreeing)


def agreement(model: Model, session: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return for each row whether onnxruntime agrees with the model, within a share of the target's spread."""
    feed, ours = inputs.fed(model.schema, frame), model.predicted(model.schema.encode(frame))
    output = [_OUTPUTS[bool(model.target.classes)]]
    theirs = [
        session.run(output, {name: own[first : first + _ROWS_AT_ONCE] for name, own in feed.items()})[0]
        for first in range(0, len(frame), _ROWS_AT_ONCE)
    ]
    spread = 1 if model.target.classes else (model.held_out.target if model.held_out else ours).std()
    return np.isclose(np.concatenate(theirs).reshape(ours.shape), ours, 1e-12, TOLERANCE * spread).all(axis=1)


def check_exportable(model: Model) -> None:
    if not model.schema.fields:
        raise InputError(
            "The model reads no column, so there is nothing to export; fit it on columns that vary."
        )
    if model.schema.condenser:
        raise InputError(f"A model of a wide sparse matrix cannot be exported; {_CURE}.")
    for field in model.schema.fields:
        if field.kind in NOT_EXPORTED:
            raise InputError(
                f"The {field.kind} column {field.name!r} cannot be exported; {_CURE}, or ignore it."
            )
        if field.name in ("", *_OUTPUTS):
            raise InputError(
                f"An input of ONNX's cannot be called {field.name!r} here; rename that column, and refit."
            )
    if any(isinstance(each, LocalFit | Pickled) for each in parts_within(model.fitted)):
        raise _refusal(model)


def _refusal(model: Model) -> InputError:
    texts = (re.sub(FEATURES_HEAD, "", text) for text in model.members)
    words = {word for text in texts for word in re.findall(rf"(?<![=<>\w]){WORD}(?![=\w])", text)}
    named = sorted(words - (known_names().keys() - set(unexportable_nodes())))
    return InputError(f"The node {', '.join(named) or 'TreeEvolution'} cannot be exported; {_CURE}.")


def _proto(model: Model, seen: dict[str, np.ndarray]) -> ModelProto:
    fields, labels, bounds = model.schema.fields, model.target.labels, model.bounds
    graph = Graph([field.name for field in fields])
    columns = [inputs.encoded(graph, field, np.ravel(seen.get(field.name, []))) for field in fields]
    values: Any = columns[0].joined(columns)
    try:
        outputs = traceable(model.fitted).predict(bounds.inputs(values) if bounds else values).astype(float)
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        if all(type(each).__module__.startswith("game.") for each in parts_within(model.fitted)):
            raise
        raise _refusal(model) from error
    ends: list[tuple[str, np.dtype, list[Any]]]
    if labels is None:
        outputs = bounds.outputs(outputs) if bounds else outputs
        ends = [(graph.node("Squeeze", outputs, np.array([1])), np.dtype(float), ["rows"])]
    else:
        labels = labels if labels.dtype.kind in "biuf" else np.array(list(map(str, labels)), dtype=object)
        chosen = graph.node("ArgMax", model.weighed(outputs), axis=1, keepdims=0)
        ends = [
            (graph.node("Gather", labels, chosen), labels.dtype, ["rows"]),
            ((outputs / outputs.sum()).name, np.dtype(float), ["rows", len(labels)]),
        ]
    declared = []
    for name, (inner, dtype, shape) in zip(_OUTPUTS, ends, strict=False):
        graph.nodes.append(helper.make_node("Identity", [inner], [name]))
        declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "automl", list(map(inputs.declared, fields)), declared, graph.constants),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="game-automl",
        producer_version=version("game-automl"),
    )
    classes = {} if labels is None else {"classes": json.dumps(labels.tolist())}
    helper.set_model_props(proto, {"target": model.target.name, **classes})
    return proto


def _made_up(model: Model) -> pd.DataFrame:
    """Return rows with gaps in every column, new levels in every category, and values beyond any bounds."""
    values, rng = model.made_up(_MADE_UP_ROWS), np.random.default_rng(0)
    levels = np.array([column.levels for column in model.schema.columns])
    values = np.where((rng.random(values.shape) < _ODD_SHARE) & (levels > 0), levels - 1, values)
    if bounds := model.bounds:
        for limit, other in ((bounds.low, bounds.above), (bounds.high, bounds.below)):
            is_wild = (rng.random(values.shape) < _WILD_SHARE) & np.isfinite(limit)
            values = np.where(is_wild, 2 * limit - other, values)
    return inputs.frame_of(model.schema, np.where(rng.random(values.shape) < _ODD_SHARE, np.nan, values))
