"""From a fitted model to a program: its `predict` is traced once, and a back end then runs the graph."""

import threading
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

import numpy as np

from game.fitted.base import Fitted, Stopped, parts_within, unstopped
from game.program.graph import Graph, UnsupportedError, in_order
from game.program.native.backend import NativeProgram
from game.program.numpy_backend import NumpyProgram
from game.program.tracing import Traced


def _plain_prediction(fitted: Fitted, values: np.ndarray) -> np.ndarray:
    return fitted.predict(values)


class Program:
    """Gives a fitted model's own predictions up to rounding, faster, and with equal parts computed once.

    The graph runs as machine code, unless it has an opaque node: a wrapped estimator, a local polynomial, or
    any class of the user's. Then NumPy runs it. `statement` may put more arithmetic around the model.

    >>> from game.fitted.linear import Linear
    >>> Program(Linear(np.array([[2.0]]), np.array([1.0]), "identity")).predict(np.array([[3.0]]))
    array([[7.]])
    """

    def __init__(self, fitted: Fitted, statement: Callable[[Fitted, Any], Any] = _plain_prediction) -> None:
        self._fitted, self._statement = fitted, statement
        self._backend: NativeProgram | NumpyProgram | None = None
        self._lowering = threading.Lock()

    def predict(self, values: Any) -> Any:
        """Predict an array of rows. Given a traced matrix, add the whole model to that matrix's graph."""
        if isinstance(values, Traced):
            return self._without_opaque_nodes(values)
        return self._backend_for(values).predict(values)

    def runs_in_numpy(self, values: np.ndarray) -> bool:
        """Return whether predicting calls NumPy, and so perhaps libraries that start threads of their own."""
        return isinstance(self._backend_for(values), NumpyProgram)

    def _backend_for(self, values: np.ndarray) -> NativeProgram | NumpyProgram:
        with self._lowering:
            if self._backend is None:
                self._backend = self._lowered(values[:1])
            return self._backend

    def _lowered(self, row: np.ndarray) -> NativeProgram | NumpyProgram:
        rows = Traced.input(Graph(), "rows", row.shape[1])
        output = self._statement(_with_opaque_parts(self._fitted, row), rows).node
        if any(node.operation == "opaque" for node in in_order(output)):
            return NumpyProgram(output)
        return NativeProgram(output, rows.width)

    def _without_opaque_nodes(self, values: Traced) -> Traced:
        """An export cannot call Python, so it tries to trace a user's class too."""
        if any(getattr(part, "is_opaque", False) for part in parts_within(self._fitted)):
            raise UnsupportedError("opaque")
        return self._statement(unstopped(self._fitted), values)


class _Opaque:
    """Stands in for a model or step that is called and not traced. A real row shows how wide its answer is."""

    def __init__(self, part: Any, row: np.ndarray) -> None:
        self._part, self._row = part, row

    def predict(self, values: Traced) -> Traced:
        return self._call(self._part.predict, values)

    def transform(self, values: Traced) -> Traced:
        return self._call(self._part.transform, values)

    def _call(self, method: Callable[[np.ndarray], np.ndarray], values: Traced) -> Traced:
        with np.errstate(all="ignore"):
            answer = method(NumpyProgram(values.node).predict(self._row).astype(values.dtype))
        # A bound method is compared through its object, whose class need not allow that.
        return values.then("opaque", lambda rows: method(rows), values.dtype, width=answer.shape[1])


def _with_opaque_parts(part: Any, row: np.ndarray) -> Any:
    """Return the model with a stand-in for each part that is not built in, or that says it is opaque."""
    if isinstance(part, Stopped):
        return _with_opaque_parts(part.model, row)
    if isinstance(part, tuple):
        items = tuple(_with_opaque_parts(item, row) for item in part)
        return part if all(new is old for new, old in zip(items, part, strict=True)) else items
    if not (hasattr(part, "predict") or hasattr(part, "transform")):
        return part
    is_built_in = hasattr(part, "form_name") and type(part).__module__.startswith("game.")
    if not is_built_in or getattr(part, "is_opaque", False):
        return _Opaque(part, row)
    inner = {field.name: _with_opaque_parts(getattr(part, field.name), row) for field in fields(part)}
    changed = {name: new for name, new in inner.items() if new is not getattr(part, name)}
    return replace(part, **changed) if changed else part
