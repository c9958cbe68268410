"""A whole model as terms: from the user's columns, as the schema encodes them, to those of `automl predict`."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from automl.export.encoded import encoded_numbers
from automl.export.refusals import CURES, refusal_of_nodes, traced_outputs
from automl.export.sql.backend import written
from automl.export.sql.categories import code_in
from automl.export.sql.cells import failure, number_in
from automl.export.sql.dates import seconds_in
from automl.export.sql.dialects import Dialect
from automl.export.sql.steps import Output
from automl.export.sql.terms import Term, Writer
from automl.model.model import Model
from automl.tables.fields import Field
from automl.tables.schema import Schema
from game.errors import InputError
from game.program.graph import Graph, UnsupportedError
from game.program.tracing import Traced


def traced_model(model: Model) -> list[Traced]:
    """Return the model's outputs, and then any class codes or quantiles, in a graph with an input per field."""
    graph = Graph()
    columns: list[Traced] = []
    for field in model.schema.fields:
        cell = Traced.input(graph, field.name, 1)
        columns += [cell] if field.kind == "category" else encoded_numbers(field, cell)
    values: Any = Traced(graph, graph.join([column.node for column in columns]))
    outputs = traced_outputs(model, values, "sql")
    if model.target.labels is not None:
        return [outputs, model.weighed(outputs).argmax(axis=1)]
    if model.quantiles:
        return [outputs, model.quantiles.predict(values, outputs, model.bounds)]  # type: ignore[list-item]
    return [outputs]


def outputs_of(
    model: Model, traced: list[Traced], writer: Writer, spellings: Mapping[str, Iterable[str]]
) -> list[Output]:
    """Return the columns that the query adds. `spellings` has further spellings of levels, by column."""
    schema = model.schema
    inputs = {each.name: _input(writer, schema, each, spellings.get(each.name, ())) for each in schema.fields}
    try:
        terms, *others = written(writer, inputs, *traced)
    except UnsupportedError as error:
        raise refusal_of_nodes(model, "sql") from error
    outputs = list(map(Output, model.target.output_names, terms))
    if model.target.labels is not None:
        labels = [_label(writer.dialect, label) for label in model.target.label_list]
        return [Output("prediction", others[0][0], labels), *outputs]
    if model.quantiles:
        outputs += map(Output, [f"q_{level}" for level in model.quantiles.levels], others[0])
    return outputs


def _input(writer: Writer, schema: Schema, field: Field, spellings: Iterable[str]) -> Term:
    if field.kind == "category":
        return code_in(writer, field, spellings)
    if field.kind == "date":
        is_time = schema.timeline and schema.timeline.column == field.name
        return seconds_in(writer, field, schema.timeline.format.pattern if schema.timeline and is_time else "")
    number = number_in(writer, field, schema.decimal == ",")
    if field.name != schema.exposure:
        return number
    text = writer.term("COALESCE(CAST({0} AS TEXT),'NULL')", number)
    refusal = failure(writer, field, text, "an exposure of zero or more")
    template = "CASE WHEN {0}>=0 AND {0}<{1} THEN {0} ELSE {2} END"
    return writer.term(template, number, writer.number(np.inf), refusal)


def _label(dialect: Dialect, label: object) -> str:
    """Return a class label as a literal of the nearest SQL type."""
    if isinstance(label, bool | np.bool_):
        return "TRUE" if label else "FALSE"
    if isinstance(label, int | np.integer):
        return str(label)
    if isinstance(label, float | np.floating):
        return dialect.double(float(label))
    if not dialect.can_hold(str(label)):
        raise InputError(f"{dialect.title} cannot hold the class {label!r}; rename it, and fit again.")
    return dialect.string(str(label))


def refuse_texts(schema: Schema) -> None:
    if texts := [field.name for field in schema.fields if field.kind == "text"]:
        raise InputError(
            f"The model reads the words of the text {texts[0]!r}, which SQL cannot; {CURES['sql']}, "
            "which reads a text as categories or leaves it out."
        )
