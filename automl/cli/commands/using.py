"""The commands that use a saved model, such as `predict`, `evaluate`, `explain`, `export` and `serve`."""

import json
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, BadParameter, Option

from automl.cli.flags import (
    Json,
    ModelFile,
    OptionalTableFile,
    Out,
    Raw,
    ReadSettings,
    Related,
    TableFile,
    Trust,
    reads_tables,
)
from automl.cli.running import check_output
from automl.extras import needing
from automl.printing import printable


@reads_tables
def predict(
    model: ModelFile,
    data: OptionalTableFile = None,
    out: Out = None,
    keep: Annotated[list[str] | None, Option(metavar="COL", help="Copy this column; repeatable.")] = None,
    interval: Annotated[
        float | None,
        Option(metavar="P", help="Add an interval, or a set of classes, that is right this often."),
    ] = None,
    threshold: Annotated[
        float | None, Option(metavar="P", help="Predict the positive class above this probability.")
    ] = None,
    reasons: Annotated[
        int, Option(metavar="N", min=0, help="Add the columns that moved each prediction most.")
    ] = 0,
    raw: Raw = False,
    *,
    related: Related = None,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Write a prediction for each row of a table, or for each entity of related tables as of now."""
    from automl.cli.predicting import OutputOptions, predict_file

    predict_file(
        model,
        data,
        related,
        read,
        out,
        keep or [],
        OutputOptions(interval, threshold, reasons),
        raw,
        trust,
    )


@reads_tables
def evaluate(
    model: ModelFile,
    data: TableFile,
    as_json: Json = False,
    *,
    related: Related = None,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Score a model on a table that has the target."""
    from automl.cli.related import reading_of
    from automl.model import evaluation
    from automl.model.file import load_model

    loaded = load_model(model, trust)
    scores = evaluation.evaluate(loaded, data, reading_of(loaded, read, related))
    texts = {name: "undefined" if score is None else f"{score:.6g}" for name, score in scores.items()}
    width = max(10, *map(len, texts))
    lines = [f"{name:<{width}} {text}" for name, text in texts.items()]
    print(json.dumps(scores) if as_json else "\n".join(lines))


@reads_tables
def report(
    model: ModelFile,
    out: Annotated[Path, Option(metavar="FILE.html", help="The page to write.")],
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="New rows, best with their answers.")
    ] = None,
    *,
    related: Related = None,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Write one HTML page about a model."""
    from automl.cli.related import database_for
    from automl.model.file import load_model
    from automl.model.rows import batches, source_name
    from automl.related.opening import current_entities, reading_for
    from automl.report.page import write_report
    from automl.tables.reading import Reading

    check_output(out, model, *[data] if data else [])
    loaded = load_model(model, trust)
    database = database_for(loaded, related, read["read_options"])
    reading = reading_for(loaded.schema, Reading.of(**read), database)
    table: object = data
    if data is None and database is not None and loaded.schema.related:
        table = current_entities(loaded.schema.related, database)
    rows = None if table is None else batches(loaded, table, None, reading)
    write_report(loaded, out, rows, source_name(table))
    print(printable(f"Wrote {out}; open it in a browser."))


@reads_tables
def explain(
    model: ModelFile,
    data: TableFile,
    rows: Annotated[int, Option(metavar="N", min=0, max=1000, help="Explain this many of the first rows.")] = 3,
    as_json: Json = False,
    *,
    related: Related = None,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Show which columns matter, and what each adds to a prediction."""
    from automl.cli.explaining import explanation, show_explanation
    from automl.cli.related import reading_of
    from automl.model.file import load_model

    loaded = load_model(model, trust)
    found = explanation(loaded, data, reading_of(loaded, read, related), rows)
    if as_json:
        print(json.dumps(found))
    else:
        show_explanation(found, loaded.positive)


@reads_tables
def features(
    model: ModelFile,
    data: Annotated[
        Path | None, Argument(metavar="DATA", help="Write the features' values for these rows.")
    ] = None,
    out: Out = None,
    raw: Raw = False,
    as_json: Json = False,
    *,
    related: Related = None,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """List the features that a model has evolved, or write their values for a table."""
    from automl.cli.features import show_features, write_features

    if (out and not data) or (as_json and data):
        raise BadParameter("give DATA and --out for the values, or neither for the list.")
    if data:
        write_features(model, data, related, read, out, raw, trust)
    else:
        show_features(model, as_json, trust)


@reads_tables
def export(
    model: ModelFile,
    onnx: Annotated[Path | None, Option(metavar="FILE", help="The ONNX file to write.")] = None,
    sql: Annotated[Path | None, Option(metavar="FILE", help="The file of the SQL query to write.")] = None,
    dialect: Annotated[
        str | None, Option(metavar="D", help="The query's engine: duckdb (the default), postgres or sqlite.")
    ] = None,
    table: Annotated[
        str | None, Option(metavar="NAME", help="The table that the query scores; else rows.")
    ] = None,
    features: Annotated[
        bool | None,
        Option("--features/--predictions", help="What the query gives, for a model of related tables."),
    ] = None,
    data: Annotated[
        Path | None, Option("--data", metavar="DATA", help="Check the export on these rows too.")
    ] = None,
    *,
    related: Related = None,
    read: ReadSettings,
    trust: Trust = False,
) -> None:
    """Write a model, with its preprocessing, as ONNX or as one SQL query."""
    from automl.cli.exporting import export_file

    if (onnx is None) == (sql is None):
        raise BadParameter("give either --onnx FILE or --sql FILE.")
    if onnx and (dialect, table, features) != (None, None, None):
        raise BadParameter("--dialect, --table, --features and --predictions go with --sql.")
    export_file(model, onnx, sql, dialect or "duckdb", table or "rows", features, data, related, read, trust)


def serve(
    model: ModelFile,
    port: Annotated[int, Option(metavar="P", min=0, max=65_535, help="0 takes a free one.")] = 8080,
    host: Annotated[str, Option(metavar="ADDRESS", help="0.0.0.0 lets other machines in.")] = "127.0.0.1",
    max_body_mb: Annotated[float, Option(metavar="MB", min=0.001, help="A larger request is refused.")] = 10,
    related: Related = None,
    trust: Trust = False,
) -> None:
    """Answer requests over HTTP, in MLflow's scoring protocol."""
    from automl.cli.related import join_to_serve
    from automl.model.disclosure import disclosures
    from automl.model.file import load_model

    with needing("serve", "The server"):
        from automl.serving import app

    loaded = load_model(model, trust)
    join = join_to_serve(loaded, related)

    def announce(address: str) -> None:
        print(printable(f"Serving {model} at {address}/invocations; /openapi.json describes it."), flush=True)
        for sentence in disclosures(loaded, "The served model"):
            print(printable(f"Note: {sentence}"), file=sys.stderr, flush=True)

    app.serve(loaded, host, port, 1e6 * max_body_mb, announce, join)
