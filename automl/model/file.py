"""The model file. docs/model-file.md describes it; every version that was ever released has to open."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from automl.archive import opened_format, write_format
from automl.model.fit_history import FitHistory
from automl.model.leaderboard import Entry, General
from automl.model.migrations import VERSION, migrated
from automl.model.model import Model
from automl.model.setup import Roles, Setup
from automl.tables.schema import Schema
from automl.tables.target import Target
from game.fitted.base import parts_within
from game.fitted.packing import pack, unpack

KIND = "model"
_MOST_OUT_OF_FOLD = 300_000


def save_model(model: Model, path: Path) -> list[str]:
    """Save the model, and return what the user should know before passing the file on."""
    arrays: dict[str, np.ndarray] = {}
    keeps_out_of_fold = model.out_of_fold is not None and model.out_of_fold.size <= _MOST_OUT_OF_FOLD
    manifest = {
        "schema": model.schema.to_json(arrays),
        "target": model.target.name,
        "classes": model.target.stored_labels(),
        "members": [{"template": text, "weight": weight} for text, weight in model.members.items()],
        "loss_name": model.loss_name,
        "estimated_loss": _or_none(model.estimated_loss),
        "estimated_loss_error": _or_none(model.estimated_loss_error),
        "finish": model.finish,
        "folds": model.folds,
        "chunks": model.chunks,
        "general": model.general and vars(model.general),
        "setup": asdict(model.setup)
        | {"decision": None if model.decision is None else model.decision.tolist()},
        "insight": model.insight,
        "leaderboard": [vars(entry) | {"loss": _or_none(entry.loss)} for entry in model.leaderboard],
        "out_of_fold": pack(model.out_of_fold, arrays) if keeps_out_of_fold else None,
        "profile": pack(model.profile, arrays),
        "held_out": pack(model.held_out, arrays),
        "bounds": pack(model.bounds, arrays),
        "forward": pack(model.forward, arrays),
        "outlook": pack(model.outlook, arrays),
        "quantiles": pack(model.quantiles, arrays),
        "slices": pack(model.slices, arrays),
        "story": model.fit_history and vars(model.fit_history),
        "fitted": pack(model.fitted, arrays),
    }
    write_format(path, KIND, VERSION, manifest, arrays)
    notes = {
        "holds_rows": f"{path} holds training rows; a new search without --keep-rows keeps none.",
        "holds_levels": f"{path} holds each series' latest targets, as a forecast has to.",
        "needs_trust": f"{path} holds a pickled estimator, so loading it needs trust=True (--trust).",
    }
    parts = list(parts_within(model.fitted))
    return [note for mark, note in notes.items() if any(getattr(each, mark, False) for each in parts)]


def load_model(path: Path, trust: bool) -> Model:
    with opened_format(path, KIND, VERSION) as (manifest, array_named):
        model = _model(migrated(manifest), array_named, trust)
        if not hasattr(model.fitted, "predict"):
            raise TypeError("fitted")
        return model


def _model(manifest: dict[str, Any], array_named: Callable[[str], np.ndarray], trust: bool) -> Model:
    packed = (
        "fitted",
        "out_of_fold",
        "profile",
        "held_out",
        "bounds",
        "forward",
        "outlook",
        "quantiles",
        "slices",
    )
    return Model(
        schema=Schema.from_json(manifest["schema"], array_named),
        target=Target.from_json(manifest["target"], manifest["classes"]),
        members={member["template"]: member["weight"] for member in manifest["members"]},
        leaderboard=tuple(Entry(**row | {"loss": _or_nan(row["loss"])}) for row in manifest["leaderboard"]),
        setup=_setup(manifest["setup"]),
        estimated_loss=_or_nan(manifest["estimated_loss"]),
        estimated_loss_error=_or_nan(manifest["estimated_loss_error"]),
        general=manifest["general"] and General(**manifest["general"]),
        fit_history=manifest["story"] and FitHistory(**manifest["story"]),
        **{name: manifest[name] for name in ("loss_name", "finish", "folds", "chunks", "insight")},
        **{name: unpack(manifest[name], array_named, trust) for name in packed},
    )


def _setup(stored: dict[str, Any]) -> Setup:
    roles, decision = Roles(**stored["roles"]), stored["decision"]
    return replace(
        Setup(**stored),
        roles=replace(roles, ignore=tuple(roles.ignore)),
        decision=None if decision is None else np.array(decision, dtype=float),
    )


def _or_none(number: float) -> float | None:
    return number if math.isfinite(number) else None


def _or_nan(number: float | None) -> float:
    return math.nan if number is None else number
