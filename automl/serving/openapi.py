"""The server's description, with the model's own columns."""

from typing import Any

from automl import __version__
from automl.model.model import Model
from automl.serving.scoring import PARAMETERS
from automl.tables.fields import Field

_EXAMPLES = 20
_KINDS: dict[str, tuple[str, str]] = {
    "number": ("number", "A number"),
    "category": ("string", "A category; a new level is allowed"),
    "text": ("string", "A text"),
    "date": ("string", "A date or a time, such as 2024-01-31T14:30:00"),
    "duration": ("string", "A duration, such as 90s or 1:30:00"),
}


def _column(field: Field) -> dict[str, Any]:
    kind, meaning = _KINDS[field.kind]
    unit = f", in {field.unit}" * bool(field.unit and field.kind == "number")
    examples = {"examples": field.levels[:_EXAMPLES]} if field.kind == "category" else {}
    return {"type": [kind, "null"], "description": f"{meaning}{unit}.", **examples}


def _list_of(items: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": items}


def _object(required: list[str], **properties: Any) -> dict[str, Any]:
    return {"type": "object", "required": required, "properties": properties}


def _json(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {"application/json": {"schema": schema}}}


def description(model: Model, most_bytes: float) -> dict[str, Any]:
    fields, labels = model.schema.fields, model.target.labels
    row = _object([each.name for each in fields]) | {
        "properties": {each.name: _column(each) for each in fields}
    }
    own = {name: {"type": kind, "description": meaning} for name, (kind, meaning) in PARAMETERS.items()}
    params, numbers = _object([], **own), _list_of(_list_of({"type": "number"}))
    split = _object(["data"], columns=_list_of({"type": "string"}), data=_list_of({"type": "array"}))
    bodies = [
        _object(
            ["dataframe_records"],
            dataframe_records=_list_of({"$ref": "#/components/schemas/Row"}),
            params=params,
        ),
        _object(["dataframe_split"], dataframe_split=split, params=params),
    ]
    predictions = _list_of({"type": "number"} if labels is None else {"enum": labels.tolist()})
    of_task = (
        {"intervals": numbers, "quantiles": numbers, "levels": numbers["items"]}
        if labels is None
        else {"classes": predictions, "probabilities": numbers, "sets": _list_of(predictions)}
    )
    reasons = _list_of(
        _list_of(_object(["column", "effect"], column={"type": "string"}, effect={"type": "number"}))
    )
    error = _object(["error_code", "message"], error_code={"type": "string"}, message={"type": "string"})
    invocations = {
        "summary": f"Predict {model.target.name}",
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in own.items()],
        "requestBody": {
            "required": True,
            "content": {
                "application/json": {"schema": {"oneOf": bodies}},
                "text/csv": {"schema": {"type": "string"}},
            },
        },
        "responses": {
            "200": _json(
                "An entry for each row.",
                _object(["predictions"], predictions=predictions, reasons=reasons, **of_task),
            ),
            "400": _json("The message names the row, counted from 1, and the column.", error),
            "413": _json(f"The body has over {most_bytes:,.0f} bytes.", error),
            "415": _json("The body is neither JSON nor CSV.", error),
        },
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": f"A model of {model.target.name}", "version": __version__},
        "paths": {
            "/ping": {"get": {"responses": {"200": {"description": "The model is ready."}}}},
            "/invocations": {"post": invocations},
        },
        "components": {"schemas": {"Row": row}},
    }
