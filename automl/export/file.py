"""The ONNX file, which is written only once onnxruntime agrees with the model."""

import json
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import ModelProto, helper

from automl.combinations import Trait, refuse_conflicts
from automl.export import inputs
from automl.export.graph import ML, Graph
from automl.export.restated import traceable
from automl.model.disclosure import disclosures
from automl.model.model import Model
from automl.model.summarising import target_spread
from automl.notes import AutoMLWarning
from automl.saving import replacing
from automl.version import __version__
from game.errors import InputError
from game.fitted.base import parts_within
from game.fitted.local import LocalFit
from game.fitted.pickled import Pickled
from game.registry import known_names, unexportable_nodes
from game.template import WORD
from game.templates.notation import FEATURES_HEAD

TOLERANCE, LEAST_AGREEING = 1e-4, 0.999
_OUTPUTS = ("prediction", "probabilities", "quantiles")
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
    for sentence in disclosures(model, str(path)):
        warnings.warn(sentence, AutoMLWarning, 3)
    return len(agreeing)


def agreement(model: Model, session: Any, frame: pd.DataFrame) -> np.ndarray:
    """Return for each row whether onnxruntime agrees with the model, within a share of the target's spread."""
    feed, ours = inputs.fed(model.schema, frame), model.predicted(values := model.schema.encode(frame))
    spread = 1 if model.target.classes else target_spread(model) or ours.std()
    names = [_OUTPUTS[bool(model.target.classes)], *_OUTPUTS[2:] * bool(model.quantiles)]
    ours = np.hstack([ours, model.quantiles_of(values, ours)]) if model.quantiles else ours
    theirs = [
        np.column_stack(
            session.run(names, {name: own[first : first + _ROWS_AT_ONCE] for name, own in feed.items()})
        )
        for first in range(0, len(frame), _ROWS_AT_ONCE)
    ]
    return np.isclose(np.concatenate(theirs), ours, 1e-12, TOLERANCE * spread).all(axis=1)


def check_exportable(model: Model) -> None:
    if not model.schema.fields:
        raise InputError(
            "The model reads no column, so there is nothing to export; fit it on columns that vary."
        )
    if model.schema.condenser:
        refuse_conflicts({Trait.CONDENSED_MATRIX, Trait.EXPORT})
    for field in model.schema.fields:
        if field.kind == "text" and not field.topics:
            raise InputError(
                f"The text {field.name!r} is read as an earlier release did; refit the model first."
            )
        if field.name in ("", *_OUTPUTS[: 2 + bool(model.quantiles)]):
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
    columns = [own for each in fields for own in inputs.encoded(graph, each, np.ravel(seen.get(each.name, [])))]
    values: Any = columns[0].joined(columns)
    values = bounds.inputs(values) if bounds else values
    try:
        outputs = traceable(model.fitted).predict(values).astype(float)
    except (TypeError, AttributeError, ValueError, IndexError) as error:
        if all(type(each).__module__.startswith("game.") for each in parts_within(model.fitted)):
            raise
        raise _refusal(model) from error
    ends: dict[str, tuple[str, np.dtype, list[Any]]]
    if labels is None:
        outputs = bounds.outputs(outputs) if bounds else outputs
        ends = {"prediction": (graph.node("Squeeze", outputs, np.array([1])), np.dtype(float), ["rows"])}
        if own := model.quantiles:
            found: Any = traceable(own.fitted).predict(values.joined([values, outputs])).astype(float)
            found = (found + own.shifts).least(len(own.levels))[0][:, own.ranks]
            found = bounds.interval(found) if bounds else found
            ends["quantiles"] = (found.name, np.dtype(float), ["rows", found.width])
    else:
        labels = labels if labels.dtype.kind in "biuf" else np.array(list(map(str, labels)), dtype=object)
        chosen = graph.node("ArgMax", model.weighed(outputs), axis=1, keepdims=0)
        ends = {
            "prediction": (graph.node("Gather", labels, chosen), labels.dtype, ["rows"]),
            "probabilities": ((outputs / outputs.sum()).name, np.dtype(float), ["rows", len(labels)]),
        }
    declared = []
    for name, (inner, dtype, shape) in ends.items():
        graph.nodes.append(helper.make_node("Identity", [inner], [name]))
        declared.append(helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape))
    proto = helper.make_model(
        helper.make_graph(
            graph.nodes,
            "automl",
            [own for each in fields for own in inputs.declared(each)],
            declared,
            graph.constants,
        ),
        opset_imports=[helper.make_opsetid(*pair) for pair in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="game-automl",
        producer_version=__version__,
    )
    classes = {} if labels is None else {"classes": json.dumps(labels.tolist())}
    levels = {"quantiles": json.dumps(model.quantiles.levels)} if model.quantiles else {}
    helper.set_model_props(proto, {"target": model.target.name, **classes, **levels})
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
