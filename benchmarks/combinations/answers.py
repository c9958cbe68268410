"""Checks that single rows, the command, ONNX, SQL and the server all predict the same as a batch in Python."""

import asyncio
import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from typer.testing import CliRunner

from automl.cli.main import app as command
from benchmarks.combinations.estimates import LEVEL
from benchmarks.combinations.subject import BrokenInvariant, Subject
from benchmarks.databases import engine_for

Answers = dict[str, np.ndarray]
"""A model's outputs by kind: "prediction", "probabilities", "interval", "set" or "quantiles"."""
_TOLERANCE = 1e-5
"""The allowed difference between two predictions, as a probability or in standard deviations of the target.

Networks compute in single precision, whose rounding depends on the size of the batch.
"""
_ONNX_TOLERANCE = 1e-4


def answers_of(subject: Subject, estimator: Any, X: Any) -> Answers:
    given = subject.probe.given
    answers = {"prediction": estimator.predict(X, **given)}
    if subject.has_classes:
        answers["probabilities"] = estimator.predict_proba(X, **given)
        answers["set"] = estimator.predict_set(X, LEVEL, **given)
    else:
        answers["interval"] = estimator.predict_interval(X, LEVEL, **given)
    if "quantiles" in subject.arguments:
        answers["quantiles"] = estimator.predict_quantiles(X, **given)
    return answers


def check_same(subject: Subject, way: str, answers: Answers, tolerance: float = _TOLERANCE) -> None:
    """Raise `BrokenInvariant` unless `answers` match the batch predictions for the first probe rows.

    `way` names how the answers were obtained, for the error message.
    """
    expected = answers_of(subject, subject.estimator, subject.probe.X)
    for name, found in answers.items():
        wanted = expected[name][: len(found)]
        if found.shape != wanted.shape:
            raise BrokenInvariant(f"{way} gives a {name} of shape {found.shape}, and a batch {wanted.shape}")
        if wanted.dtype.kind == "f":
            scale = 1.0 if subject.has_classes else subject.training.target.std()
            differs = ~np.isclose(found, wanted, rtol=0, atol=tolerance * scale)
        else:
            differs = found != wanted
        if differs.any():
            raise BrokenInvariant(
                f"{way} differs from a batch in {differs.sum()} of {differs.size} values of the {name}: "
                f"{found[differs][0]} and {wanted[differs][0]}"
            )


def check_single_rows(subject: Subject) -> None:
    """Check that rows predicted one at a time get the same outputs as in a batch.

    A row of a frame is passed as a dict, and a row of a matrix as a matrix.
    """
    probe = subject.probe
    count = 3
    rows = list(probe.X[:count]) if probe.is_matrix else probe.inputs[:count].to_dict("records")
    singles = [answers_of(subject, subject.estimator, row) for row in rows]
    joined = {name: np.concatenate([each[name] for each in singles]) for name in singles[0]}
    check_same(subject, "a single row", joined)


def check_command(subject: Subject, model_file: Path) -> None:
    rows = subject.folder / "rows.csv"
    out = subject.folder / "predictions.parquet"
    subject.probe.named_inputs.to_csv(rows, index=False)
    words = ["predict", str(model_file), str(rows), "--interval", str(LEVEL), "--out", str(out)]
    if subject.probe.related:
        tables = subject.folder / "tables"
        tables.mkdir(exist_ok=True)
        for name, table in subject.probe.related.items():
            table.to_csv(tables / f"{name}.csv", index=False)
        words += ["--related", str(tables)]
    done = CliRunner().invoke(command, words, catch_exceptions=False)
    if done.exit_code:
        raise BrokenInvariant(f"the command ends with code {done.exit_code}: {done.output}")
    written = pd.read_parquet(out)
    columns: dict[str, Any] = {"prediction": "prediction"}
    if subject.has_classes:
        columns["probabilities"] = [f"p_{label}" for label in subject.estimator.classes_]
        columns["set"] = [f"in_{label}" for label in subject.estimator.classes_]
    else:
        columns["interval"] = ["low", "high"]
    if "quantiles" in subject.arguments:
        columns["quantiles"] = [f"q_{level}" for level in subject.arguments["quantiles"]]
    check_same(subject, "the command", {name: written[own].to_numpy() for name, own in columns.items()})


def check_onnx(subject: Subject, onnx_file: Path) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(onnx_file), options, providers=["CPUExecutionProvider"])
    names = ["prediction"]
    if subject.has_classes:
        names.append("probabilities")
    if "quantiles" in subject.arguments:
        names.append("quantiles")
    outputs = session.run(names, subject.estimator.onnx_inputs(subject.probe.X, **subject.probe.given))
    check_same(subject, "ONNX", dict(zip(names, outputs, strict=True)), _ONNX_TOLERANCE)


def check_sql(subject: Subject) -> None:
    with engine_for("sqlite") as engine:
        rows = subject.probe.named_inputs.rename(columns=str)
        for name, table in {"rows": rows, **subject.probe.related}.items():
            engine.store(name, table)
        added = engine.result(subject.estimator.to_sql(dialect="sqlite")).iloc[:, rows.shape[1] :]
    found = {"prediction": added.pop("prediction").to_numpy()}
    if not added.columns.empty:
        found["probabilities" if subject.has_classes else "quantiles"] = added.to_numpy()
    check_same(subject, "SQL", found)


def check_server(subject: Subject, application: Any) -> str:
    """Check that the server predicts the same as a batch in Python, and return its response as text."""
    frame = subject.probe.named_inputs
    dates = frame.select_dtypes("datetime").astype(str)
    cells = frame.assign(**dates).astype(object).where(frame.notna(), None)
    params = {"interval": LEVEL, "reasons": 2, "probabilities": subject.has_classes}
    params["quantiles"] = "quantiles" in subject.arguments
    text = requested(
        application, "/invocations", {"dataframe_records": cells.to_dict("records"), "params": params}
    )
    body = json.loads(text)
    answers = {"prediction": np.array(body["predictions"])}
    if subject.has_classes:
        answers["probabilities"] = np.array(body["probabilities"])
        answers["set"] = np.array([[label in own for label in body["classes"]] for own in body["sets"]])
    else:
        answers["interval"] = np.array(body["intervals"])
    if params["quantiles"]:
        answers["quantiles"] = np.array(body["quantiles"])
    check_same(subject, "the server", answers)
    return text


def requested(application: Any, path: str, body: Any = None) -> str:
    """Call an ASGI application in this process, with no socket. With a body, the request is a POST."""
    scope = {
        "type": "http",
        "method": "GET" if body is None else "POST",
        "path": path,
        "query_string": b"",
        "headers": [(b"content-type", b"application/json")],
    }
    sent: list[dict[str, Any]] = []

    async def receive() -> dict[str, Any]:
        return {"type": "http.request", "body": json.dumps(body).encode()}

    async def send(message: dict[str, Any]) -> None:
        sent.append(message)

    asyncio.run(application(scope, receive, send))
    text = b"".join(message.get("body", b"") for message in sent).decode()
    if sent[0]["status"] != 200:
        raise BrokenInvariant(f"the server answers {path} with status {sent[0]['status']}: {text}")
    return text
