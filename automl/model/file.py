"""The model file. docs/model-file.md describes it; every version that was ever released has to open."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.model.leaderboard import Entry, General
from automl.model.model import Model
from automl.tables.schema import Field, Schema
from automl.tables.target import Target
from game.forms.base import forms_within
from game.forms.packing import pack, unpack

KIND = "model"
VERSION = 1
_MOST_OUT_OF_FOLD = 300_000
_WITHOUT_ROWS = "-KNN,-SVM,-LocalPolynomial,-AreaSpecialization"


def save_model(model: Model, path: Path) -> list[str]:
    """Returns what the user should know before passing the file on."""
    arrays: dict[str, np.ndarray] = {}
    keeps_out_of_fold = model.out_of_fold is not None and model.out_of_fold.size <= _MOST_OUT_OF_FOLD
    manifest = {
        "schema": asdict(model.schema),
        "target": model.target.name,
        "classes": _packed_labels(model.target.labels),
        "members": [{"template": text, "weight": weight} for text, weight in model.members.items()],
        "loss_name": model.loss_name,
        "estimated_loss": _or_none(model.estimated_loss),
        "folds": model.folds,
        "chunks": model.chunks,
        "general": model.general and vars(model.general),
        "settings": model.settings,
        "insight": model.insight,
        "leaderboard": [vars(entry) | {"loss": _or_none(entry.loss)} for entry in model.leaderboard],
        "out_of_fold": pack(model.out_of_fold, arrays) if keeps_out_of_fold else None,
        "fitted": pack(model.fitted, arrays),
    }
    write_format(path, KIND, VERSION, manifest, arrays)
    notes = {
        "holds_rows": f"{path} holds training rows; to ship none, use --nodes={_WITHOUT_ROWS}.",
        "needs_trust": f"{path} holds a pickled estimator, so loading it needs trust=True (--trust).",
    }
    forms = list(forms_within(model.fitted))
    return [note for mark, note in notes.items() if any(getattr(each, mark, False) for each in forms)]


def load_model(path: Path, trust: bool) -> Model:
    with opened_format(path, KIND, VERSION) as (manifest, array_named):
        model = _model(manifest, array_named, trust)
        if not hasattr(model.fitted, "predict"):
            raise TypeError("fitted")
        return model


def _model(manifest: dict[str, Any], array_named: Callable[[str], np.ndarray], trust: bool) -> Model:
    schema, classes = manifest["schema"], manifest["classes"]
    fields = [
        Field(**each | {key: tuple(each[key]) for key in ("levels", "parts")}) for each in schema["fields"]
    ]
    return Model(
        Schema(tuple(schema["names"]), schema["named"], tuple(fields)),
        Target(manifest["target"], np.array(classes["labels"], dtype=classes["type"]) if classes else None),
        unpack(manifest["fitted"], array_named, trust),
        {member["template"]: member["weight"] for member in manifest["members"]},
        tuple(Entry(**row | {"loss": _or_nan(row["loss"])}) for row in manifest["leaderboard"]),
        manifest["settings"],
        manifest["loss_name"],
        _or_nan(manifest["estimated_loss"]),
        manifest["folds"],
        manifest["chunks"],
        unpack(manifest["out_of_fold"], array_named, trust),
        manifest["general"] and General(**manifest["general"]),
        manifest.get("insight"),
    )


def _packed_labels(labels: np.ndarray | None) -> dict[str, Any] | None:
    """A label of a type that neither JSON nor NumPy has, such as a Decimal, is kept as its text."""
    if labels is None:
        return None
    listed = labels.astype(np.int64).tolist() if labels.dtype.kind in "mM" else labels.tolist()
    plain = [each if isinstance(each, str | int | float) else str(each) for each in listed]
    return {"labels": plain, "type": "object" if labels.dtype.kind in "OSU" else labels.dtype.name}


def _or_none(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number
