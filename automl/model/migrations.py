"""Manifests of earlier model files, rewritten as the newest. Nothing else knows an old version."""

from typing import Any

from automl.tables.target import Target

Manifest = dict[str, Any]


def _to_version_2(old: Manifest) -> Manifest:
    absent = ("decision", "insight", "estimated_loss_error", "profile", "held_out", "story")
    return dict.fromkeys(absent) | old


def _to_version_3(old: Manifest) -> Manifest:
    settings, fit_history = old["settings"], old["story"] and dict(old["story"])
    roles = fit_history.pop("roles") if fit_history else {}
    target = Target.from_json(old["target"], old["classes"])
    setup = {
        "settings": settings,
        "roles": roles | {"time_order": settings.get("time_column") is not None},
        "positive": target.positive_code(settings.get("pos_label")),
        "decision": old["decision"],
        "decision_is_given": False,
    }
    return old | {"setup": setup, "story": fit_history, "finish": _finish(old), "bounds": None, "forward": None}


def _finish(old: Manifest) -> str:
    """Earlier files do not record it, so it is told from their settings."""
    signs = {
        "chunks": old["chunks"],
        "all rows": not old["folds"],
        "refit": old["settings"].get("time_column") is not None,
        "thinned": old["settings"].get("max_latency_us"),
        "folds": old["folds"] > 1,
    }
    return next((finish for finish, sign in signs.items() if sign), "holdout")


_STEPS = (_to_version_2, _to_version_3)


def migrated(manifest: Manifest) -> Manifest:
    for step in _STEPS[manifest["version"] - 1 :]:
        manifest = step(manifest)
    return manifest
