"""The OpenAPI description of the prediction server.

It shows the names and types of the model's columns, but no value from the training data.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from automl import __version__
from automl.model.model import Model
from automl.serving.scoring import PARAMETERS
from automl.tables.fields import Field

JsonSchema = dict[str, Any]
_KINDS: dict[str, tuple[list[str], str]] = {
    "number": (["number"], "A number, with 0 and 1 for false and true"),
    "category": (["string", "number", "boolean"], "A category; a new level is allowed"),
    "text": (["string"], "A text"),
    "date": (["string"], "A date or a time in ISO 8601, as YYYY-MM-DD or YYYY-MM-DDThh:mm:ss"),
    "duration": (["string"], "A duration with its unit, such as 90s, or as h:mm:ss"),
}
_NUMBER, _STRING = {"type": "number"}, {"type": "string"}
_ROW = {"$ref": "#/components/schemas/Row"}


@dataclass(frozen=True)
class _Inputs:
    """The columns of a request's rows."""

    names: Sequence[str]
    """All columns, in the order that rows without names have."""
    columns: dict[str, JsonSchema]
    """The columns that the server reads."""
    required: list[str]


def _inputs(model: Model, joins: bool) -> _Inputs:
    schema = model.schema
    related = schema.related
    columns = {field.name: _column(field) for field in schema.fields}
    if not (joins and related):
        return _Inputs(schema.names, columns, list(columns))
    looked_up_by = {name: _column(Field(name, kind)) for name, kind in related.schema.examples.columns.items()}
    columns = looked_up_by | {name: each for name, each in columns.items() if name not in related.aggregates}
    for name, table in related.keys.items():
        meaning = f"A key of the table {table}. The server computes the model's aggregates from its rows."
        columns[name] = {"type": ["string", "integer"], "description": meaning}
    if related.cutoff:
        meaning = "The cut-off in ISO 8601. Only rows before it are read. By default it is the tables' end."
        columns[related.cutoff] = {"type": ["string", "null"], "description": meaning}
    return _Inputs(schema.given_names, columns, [name for name in columns if name != related.cutoff])


def description(model: Model, most_bytes: float, joins: bool = False) -> dict[str, Any]:
    """Return the description. `joins` says whether the server computes aggregates of related tables."""
    is_ready = _get("The model is ready.", "text/plain", _STRING)
    inputs = _inputs(model, joins)
    return {
        "openapi": "3.1.0",
        "info": {"title": f"A model of {model.target.name}", "version": __version__},
        "paths": {
            "/invocations": {"post": _invocations(model, inputs, most_bytes)},
            "/ping": is_ready,
            "/health": is_ready,
            "/version": _get("The release of game-automl that is serving.", "text/plain", _STRING),
            "/openapi.json": _get("This description.", "application/json", {"type": "object"}),
        },
        "components": {"schemas": {"Row": _object(inputs.required, inputs.columns)}},
    }


def _invocations(model: Model, inputs: _Inputs, most_bytes: float) -> dict[str, Any]:
    params = {name: {"type": kind, "description": meaning} for name, (kind, meaning) in PARAMETERS.items()}
    bodies = [
        _object([form], {form: table, "params": _object([], params)})
        for form, table in _tables(inputs, model.schema.named).items()
    ]
    error = _object(["error_code", "message"], {"error_code": _STRING, "message": _STRING})
    return {
        "summary": f"Predict {model.target.name}",
        "parameters": [{"name": name, "in": "query", "schema": schema} for name, schema in params.items()],
        "requestBody": {
            "required": True,
            "content": {"application/json": {"schema": {"oneOf": bodies}}, "text/csv": {"schema": _STRING}},
        },
        "responses": {
            "200": _response("An entry for each row.", _answer(model)),
            "400": _response("The message names the row, counted from 1, and the column.", error),
            "413": _response(f"The body has over {most_bytes:,.0f} bytes.", error),
            "415": _response("The body is neither JSON nor CSV.", error),
            "500": _response("The server has a fault.", error),
        },
    }


def _tables(inputs: _Inputs, named: bool) -> dict[str, JsonSchema]:
    """Return the JSON schema of the input rows for each of MLflow's request formats, by the format's name."""
    width = len(inputs.names)
    in_order = {"type": "array", "minItems": width, "maxItems": width}
    in_order["description"] = f"The cells of these columns, in this order: {', '.join(inputs.names)}."
    columns = {name: {"anyOf": [_list_of(each), each]} for name, each in inputs.columns.items()}
    row: JsonSchema = _ROW
    by_column = _object(inputs.required, columns)
    if not named:
        by_position = {"type": "object", "minProperties": width, "maxProperties": width}
        by_position["description"] = "The columns of the array that the model was fitted on, numbered from 0."
        row = {"anyOf": [row, by_position]}
        by_column = {"anyOf": [by_column, by_position]}
    header = _list_of({"type": ["string", "integer"]})
    any_layout = {"anyOf": [_list_of(row), _list_of(in_order), by_column]}
    return {
        "dataframe_records": _list_of(row),
        "dataframe_split": _object(["data"], {"columns": header, "data": _list_of({"type": "array"})}),
        "instances": any_layout,
        "inputs": any_layout,
    }


def _answer(model: Model) -> JsonSchema:
    """Return the JSON schema of the response to a successful prediction request."""
    labels = model.target.labels
    matrix = _list_of(_list_of(_NUMBER))
    if labels is None:
        predictions = _list_of(_NUMBER)
        of_task = {"intervals": matrix, "quantiles": matrix, "levels": _list_of(_NUMBER)}
    else:
        # The classes are values of the training table too, so only their type is told.
        predictions = _list_of({"type": sorted({_json_type(label) for label in labels.tolist()})})
        of_task = {"classes": predictions, "probabilities": matrix, "sets": _list_of(predictions)}
    reason = _object(["column", "effect"], {"column": _STRING, "effect": _NUMBER})
    return _object(
        ["predictions"], {"predictions": predictions, "reasons": _list_of(_list_of(reason)), **of_task}
    )


def _json_type(label: object) -> str:
    if isinstance(label, bool):
        return "boolean"
    return "number" if isinstance(label, int | float) else "string"


def _column(field: Field) -> JsonSchema:
    types, meaning = _KINDS[field.kind]
    if field.kind == "number" and field.unit:
        meaning = f"A number, in {field.unit}"
    return {"type": [*types, "null"], "description": f"{meaning}."}


def _list_of(items: JsonSchema) -> JsonSchema:
    return {"type": "array", "items": items}


def _object(required: list[str], properties: dict[str, Any]) -> JsonSchema:
    return {"type": "object", "required": required, "properties": properties}


def _response(meaning: str, schema: JsonSchema, media_type: str = "application/json") -> dict[str, Any]:
    return {"description": meaning, "content": {media_type: {"schema": schema}}}


def _get(meaning: str, media_type: str, schema: JsonSchema) -> dict[str, Any]:
    return {"get": {"responses": {"200": _response(meaning, schema, media_type)}}}
