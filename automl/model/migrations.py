"""Converts the JSON of older model files, and of fitted models in run folders, to the current version."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from game.fitted.packing import pack, unpack

Manifest = dict[str, Any]
VERSION = 5
_ADDED_IN_3: dict[str, Manifest] = {
    **{name: {"holds_rows": True} for name in ("kernel", "neighbours", "local_fit")},
    **{name: {"holds_rows": False} for name in ("forest", "curve")},
    "encoder": {"sentinels": []},
}
"""The fields that fitted models gained in version 3, with the values that earlier ones get."""


def fitted_to_version_3(old: Any) -> Any:
    """Return packed fitted models with defaults for the fields that version 3 of the format added."""
    if isinstance(old, list):
        return list(map(fitted_to_version_3, old))
    if not (isinstance(old, dict) and "form" in old):
        return old
    fields = {name: fitted_to_version_3(value) for name, value in old["fields"].items()}
    return old | {"fields": _ADDED_IN_3.get(old["form"], {}) | fields}


def schema_to_version_3(old: Manifest) -> Manifest:
    """Return an older stored schema in version 3's format, with options that keep its way of reading cells.

    Dates are read in UTC, categories are matched as printed, and Parquet's times stay raw.
    """
    added = {"habit": "", "unit": "", "zone": "", "strays": False, "loose": False, "raw_times": True}
    fields = [added | dict.fromkeys(("topics", "scores")) | field for field in old["fields"]]
    return {"decimal": "", "timeline": None, "condenser": None} | old | {"fields": fields}


def _to_version_2(old: Manifest) -> Manifest:
    absent = ("decision", "insight", "estimated_loss_error", "profile", "held_out", "story")
    return dict.fromkeys(absent) | old


def _to_version_3(old: Manifest) -> Manifest:
    from automl.tables.target import Target  # Not at the top, where each worker would wait for pandas.

    settings = old["settings"]
    fit_history = dict(old["story"]) if old["story"] else None
    roles = fit_history.pop("roles") if fit_history else {}
    target = Target.from_json(old["target"], old["classes"])
    setup = {
        "settings": settings,
        "roles": roles | {"time_order": settings.get("time_column") is not None},
        "positive": target.positive_code(settings.get("pos_label")),
        "decision": old["decision"],
        "decision_is_given": False,
    }
    changed = {"schema": schema_to_version_3(old["schema"]), "fitted": fitted_to_version_3(old["fitted"])}
    added = {
        "setup": setup,
        "finish": _finish(old),
        **dict.fromkeys(("bounds", "forward", "outlook", "quantiles", "slices")),
    }
    return old | changed | added | {"story": fit_history}


def _finish(old: Manifest) -> str:
    """Infer from an older manifest how the final model was trained: on folds, chunks, all rows and so on."""
    signs = {
        "chunks": old["chunks"],
        "all rows": not old["folds"],
        "refit": old["settings"].get("time_column") is not None,
        "thinned": old["settings"].get("max_latency_us"),
        "folds": old["folds"] > 1,
    }
    return next((finish for finish, sign in signs.items() if sign), "holdout")


def _to_version_4(old: Manifest, array_named: Callable[[str], np.ndarray]) -> Manifest:
    """Return a version 3 manifest as version 4, with conformal scores computed from its held-out rows."""
    from automl.model.conformal import ConformalScores

    def scores_of(held_out: Manifest | None) -> Manifest | None:
        if held_out is None:
            return None
        scores = ConformalScores.of(unpack(held_out, array_named, trust=False), as_before_version_4=True)
        return pack(scores, {})  # Its arrays are small enough to stand in the JSON.

    def with_scores(part: Manifest | None) -> Manifest | None:
        if part is None:
            return None
        fields = dict(part["fields"])
        fields["conformal_scores"] = scores_of(fields.pop("held_out"))
        return part | {"fields": fields}

    return old | {
        "conformal_scores": scores_of(old["held_out"]),
        "forward": with_scores(old["forward"]),
        "outlook": with_scores(old["outlook"]),
        "summary": None,
        "selection_bias": None,
    }


def _to_version_5(old: Manifest) -> Manifest:
    """Return a version 4 manifest as version 5, which only adds fitted classes and optional entries."""
    return old | dict.fromkeys(("constant_loss", "series_scales", "backtest", "amounts", "glm"))


def migrated(manifest: Manifest, array_named: Callable[[str], np.ndarray]) -> Manifest:
    steps = (_to_version_2, _to_version_3, partial(_to_version_4, array_named=array_named), _to_version_5)
    for step in steps[manifest["version"] - 1 :]:
        manifest = step(manifest)
    return manifest


def migrated_fold_model(packed: Manifest) -> Manifest:
    """Return a run folder's packed fold model in the current format. One without a version is older than 3."""
    return packed if "version" in packed else fitted_to_version_3(packed)
