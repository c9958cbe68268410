"""Saves and loads model files (see docs/model-file.md). Files of every released version must open."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.model.disclosure import disclosures
from automl.model.fit_history import FitHistory
from automl.model.leaderboard import Entry, GeneralTemplate
from automl.model.migrations import VERSION, migrated
from automl.model.model import Model
from automl.model.setup import Roles, Setup
from automl.model.summarising import without_rows
from automl.tables.schema import Schema
from automl.tables.target import Target
from game.fitted.base import parts_within
from game.fitted.packing import pack, unpack

KIND = "model"
_MOST_OUT_OF_FOLD = 300_000
_PACKED = (
    "out_of_fold",
    "held_out",
    "conformal_scores",
    "summary",
    "selection_bias",
    "profile",
    "bounds",
    "forward",
    "outlook",
    "backtest",
    "series_scales",
    "quantiles",
    "slices",
    "amounts",
    "glm",
    "front",
    "fitted",
)


def save_model(model: Model, path: Path, keep_rows: bool | None = None) -> list[str]:
    """Save the model, and return what the user should know before passing the file on.

    Held-out targets and predictions are saved only with `keep_rows`, which is the fit's setting by default.
    """
    if not (model.settings.get("keep_rows") if keep_rows is None else keep_rows):
        model = without_rows(model)
    elif model.out_of_fold is not None and model.out_of_fold.size > _MOST_OUT_OF_FOLD:
        model = replace(model, out_of_fold=None)
    arrays: dict[str, np.ndarray] = {}
    manifest = {
        "schema": model.schema.to_json(arrays),
        "target": model.target.name,
        "classes": model.target.stored_labels(),
        "members": [{"template": text, "weight": weight} for text, weight in model.members.items()],
        "loss_name": model.loss_name,
        "estimated_loss": _or_none(model.estimated_loss),
        "estimated_loss_error": _or_none(model.estimated_loss_error),
        "constant_loss": _or_none(model.constant_loss),
        "finish": model.finish,
        "folds": model.folds,
        "chunks": model.chunks,
        "general": vars(model.general) if model.general else None,
        "setup": asdict(model.setup)
        | {"decision": None if model.decision is None else model.decision.tolist()},
        "insight": model.insight,
        "leaderboard": [vars(entry) | {"loss": _or_none(entry.loss)} for entry in model.leaderboard],
        "story": vars(model.fit_history) if model.fit_history else None,
        **{name: pack(getattr(model, name), arrays) for name in _PACKED},
    }
    write_format(path, KIND, VERSION, manifest, arrays)
    notes = disclosures(model, str(path))
    if model.held_out:
        notes.append(f"{path} holds the targets and predictions of held-out rows, as keep_rows asks.")
    if any(getattr(part, "needs_trust", False) for part in parts_within(model.fitted)):
        notes.append(f"{path} holds a pickled estimator, so loading it needs trust=True (--trust).")
    return notes


def load_model(path: Path, trust: bool) -> Model:
    with opened_format(path, KIND, VERSION) as (manifest, array_named):
        model = _model(migrated(manifest, array_named), array_named, trust)
        if not hasattr(model.fitted, "predict"):
            raise TypeError("fitted")
        return model


def _model(manifest: dict[str, Any], array_named: Callable[[str], np.ndarray], trust: bool) -> Model:
    return Model(
        schema=Schema.from_json(manifest["schema"], array_named),
        target=Target.from_json(manifest["target"], manifest["classes"]),
        members={member["template"]: member["weight"] for member in manifest["members"]},
        leaderboard=tuple(Entry(**row | {"loss": _or_nan(row["loss"])}) for row in manifest["leaderboard"]),
        setup=_setup(manifest["setup"]),
        estimated_loss=_or_nan(manifest["estimated_loss"]),
        estimated_loss_error=_or_nan(manifest["estimated_loss_error"]),
        constant_loss=_or_nan(manifest["constant_loss"]),
        general=GeneralTemplate(**manifest["general"]) if manifest["general"] else None,
        fit_history=FitHistory(**manifest["story"]) if manifest["story"] else None,
        **{name: manifest[name] for name in ("loss_name", "finish", "folds", "chunks", "insight")},
        **{name: unpack(manifest.get(name), array_named, trust) for name in _PACKED},
    )


def _setup(stored: dict[str, Any]) -> Setup:
    roles = Roles(**stored["roles"])
    decision = stored["decision"]
    return replace(
        Setup(**stored),
        roles=replace(roles, ignore=tuple(roles.ignore)),
        decision=None if decision is None else np.array(decision, dtype=float),
    )


def _or_none(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number
