"""The HTTP routes of the prediction server, as a Starlette application that uvicorn runs."""

import json
import socket
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import uvicorn
from anyio import CapacityLimiter, to_thread
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from automl import __version__
from automl.combinations import Trait, refuse_conflicts
from automl.cores import one_thread
from automl.model.model import Model
from automl.notes import AutoMLWarning
from automl.related.opening import Join
from automl.serving.bodies import from_csv, from_json
from automl.serving.openapi import description
from automl.serving.related import warm_up, with_aggregates
from automl.serving.scoring import answer
from automl.serving.server import Server, log
from game.errors import InputError

_JSON, _CSV = "application/json", "text/csv"


def _response(content: Any, status: int = 200) -> Response:
    return Response(json.dumps(content, default=str), status, media_type=_JSON)


def _refusal(status: int, message: str) -> Response:
    return _response(
        {"error_code": "BAD_REQUEST" if status < 500 else "INTERNAL_ERROR", "message": message}, status
    )


def _answered(model: Model, join: Join | None, kind: str, body: bytes, query: Mapping[str, str]) -> Response:
    """Return the HTTP response to a prediction request whose body has the media type `kind`."""
    schema = model.schema
    names = schema.given_names if join else schema.names
    params = {name: _value(text) for name, text in query.items()}
    try:
        if kind == _CSV:
            records = from_csv(body, names, schema.named)
        else:
            records, in_body = from_json(body, names, schema.named)
            params |= in_body
        if join:
            records = with_aggregates(records, schema, join)
        return _response(answer(model, records, params))
    except InputError as error:
        return _refusal(400, str(error))
    except Exception as error:  # Its message and its traceback may show a cell.
        log.error("A request failed with %s.", type(error).__name__)
        return _refusal(500, f"The request failed with {type(error).__name__}; report this.")


def _value(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text)
    return text


async def _body(request: Request, most_bytes: float) -> bytes | None:
    """Return the request's body, or None as soon as it is known to be longer than `most_bytes`."""
    if int(request.headers.get("content-length", 0)) > most_bytes:
        return None
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > most_bytes:
            return None
    return bytes(body)


def application(model: Model, most_bytes: float, join: Join | None = None) -> Starlette:
    # One request is scored at a time, since threads would only take turns; /ping answers meanwhile.
    turns = CapacityLimiter(1)
    described = description(model, most_bytes, joins=join is not None)

    async def invocations(request: Request) -> Response:
        kind = request.headers.get("content-type", _JSON).split(";")[0].strip().lower()
        if kind not in (_JSON, _CSV):
            return _refusal(415, f"The Content-Type has to be {_JSON} or {_CSV}.")
        try:
            body = await _body(request, most_bytes)
        except ClientDisconnect:
            return _refusal(400, "The body ended early.")
        if body is None:
            return _refusal(
                413, f"The body is past the limit of {most_bytes:,.0f} bytes; send fewer rows at a time."
            )
        return await to_thread.run_sync(_answered, model, join, kind, body, request.query_params, limiter=turns)

    fixed = {
        "/ping": PlainTextResponse("\n"),
        "/health": PlainTextResponse("\n"),
        "/version": PlainTextResponse(__version__),
        "/openapi.json": _response(described),
    }
    routes = [Route(path, response, methods=["GET"]) for path, response in fixed.items()]
    return Starlette(routes=[*routes, Route("/invocations", invocations, methods=["POST"])])


def serve(
    model: Model,
    host: str,
    port: int,
    most_bytes: float,
    announce: Callable[[str], None],
    join: Join | None = None,
) -> None:
    """Serve the model's predictions over HTTP until the process is interrupted or terminated.

    `announce` is called with the server's URL as soon as the socket accepts connections. With a `join`, the
    server computes the model's aggregates of related tables, which requests would otherwise have to hold.
    """
    if model.schema.condenser:
        refuse_conflicts({Trait.CONDENSED_MATRIX, Trait.SERVE})
    warnings.simplefilter("ignore", AutoMLWarning)  # Some quote a cell, which must stay out of the log.
    # The first prediction in a process is slow, and no client should wait for it.
    model.predicted(np.full((1, len(model.schema.columns)), np.nan))
    if join:
        warm_up(model.schema, join)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with (
        socket.create_server((host, port), family=family) as listener,
        one_thread(),
        suppress(KeyboardInterrupt),
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        config = uvicorn.Config(application(model, most_bytes, join), log_level="warning", access_log=False)
        Server(config).run([listener])
