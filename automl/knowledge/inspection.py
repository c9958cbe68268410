"""Describing a table before any training: its columns, its meta-features and predicted hyperparameters."""

from dataclasses import asdict
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from automl.cores import one_thread
from automl.knowledge.file import knowledge_named
from automl.tables.examples import Prepared
from automl.tables.inputs import FitInputs
from automl.tables.target_inference import target_for
from game.dataset import Dataset
from game.errors import InputError
from metafeatures.extraction import metafeatures
from metafeatures.knowledge import DEFAULT_LEVEL, Advice, Knowledge
from metafeatures.readiness import NEIGHBOURS, Readiness


def inspect(
    X: Any,
    y: Any = None,
    *,
    target: str | None = None,
    task: str | None = None,
    knowledge: str | Path = "default",
    interval_level: float = DEFAULT_LEVEL,
) -> dict[str, Any]:
    """Describe a table before any training, as the command `automl inspect --json` does.

    Parameters
    ----------
    X : table or path
        The rows, in any form that an estimator's `fit` takes.
    y : array-like of shape (n_rows,), optional
        The targets. Give either this or `target`.
    target : str, optional
        The name of the column of `X` to predict.
    task : {"binary", "multiclass", "classification", "regression"}, optional
        The task. By default it is inferred from the targets.
    knowledge : str or Path, default="default"
        The knowledge base: "default" for the shipped one, or a file from `automl learn`.
    interval_level : float, default=0.9
        The confidence level of the intervals around predicted hyperparameters.

    Returns
    -------
    dict
        "task" and "rows"; "columns", with each one's name, kind, levels and missing count; "metafeatures";
        "readiness", whose "score" is 1 for the most familiar table; and "hyperparameters", with each one's
        node, parameter, value, low and high.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> import automl
    >>> found = automl.inspect(*load_iris(return_X_y=True))
    >>> found["task"], found["rows"], found["columns"][0]["kind"]
    ('multiclass', 150, 'number')
    """
    return inspection_of(FitInputs(X, y, target), task, knowledge, interval_level)


def inspection_of(given: FitInputs, task: str | None, knowledge: str | Path, level: float) -> dict[str, Any]:
    check_level(level)
    known = knowledge_named(knowledge)
    prepared = given.whole().prepared(target_for(task))
    features, advice = consulted(known, prepared.data, level)
    return {
        "task": prepared.data.loss.kind,
        "rows": len(prepared.data),
        "columns": _columns(prepared),
        "metafeatures": features,
        **described(advice, known),
    }


def check_level(level: Any) -> None:
    if not (isinstance(level, Real) and 0 < float(level) < 1):
        raise InputError(f"interval_level (--interval-level) cannot be {level!r}; give a share such as 0.9.")


def consulted(knowledge: Knowledge, data: Dataset, level: float) -> tuple[dict[str, float], Advice]:
    """Return the table's meta-features, and what the knowledge base predicts from them."""
    # Use one thread, since the rounding of BLAS's sums depends on the number of threads.
    with one_thread():
        features = metafeatures(data)
        return features, knowledge.advice(features, level)


def described(advice: Advice, knowledge: Knowledge) -> dict[str, Any]:
    """Return the readiness scores and the predicted hyperparameters in `advice` as a dict of JSON types."""

    def rating(readiness: Readiness) -> dict[str, Any]:
        figures = {name: getattr(readiness, name) for name in ("score", "outlier", "distance", "fence")}
        return figures | {"nearest": [knowledge.tables[each].name for each in readiness.order[:NEIGHBOURS]]}

    by_predictor = [
        {"node": each.node, "parameter": each.parameter} | rating(readiness)
        for each, readiness in advice.predictions.items()
    ]
    return {
        "readiness": rating(advice.readiness) | {"predictors": by_predictor},
        "hyperparameters": list(map(asdict, advice.predictions)),
    }


def _columns(prepared: Prepared) -> list[dict[str, Any]]:
    schema = prepared.schema
    used = {
        field.name: {
            "kind": field.kind,
            "levels": len(field.levels) if field.kind == "category" else None,
            "missing": int(np.isnan(prepared.data.values[:, schema.places[field.name].start]).sum()),
        }
        for field in schema.fields
    }
    unused = {"kind": "unused", "levels": None, "missing": None}
    return [{"name": name} | used.get(name, unused) for name in schema.names]
