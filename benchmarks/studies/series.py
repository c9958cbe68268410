"""Forecasts of real panels against specialist forecasters, with their intervals and their estimated losses."""

import subprocess
import sys
import time
import warnings
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from automl import AutoMLRegressor
from automl.knowledge.file import save_knowledge, shipped_knowledge
from benchmarks.markdown import markdown
from benchmarks.panels import PACKAGED, Panel, listed_panels, write_training_rows
from benchmarks.peers import forecasters
from benchmarks.peers.environments import python_for
from benchmarks.series import generated
from benchmarks.study import Study, chosen_among

_SECONDS, _SHORT_SECONDS = 20.0, 3.0
_APART = "carparts"
"""Predicting zero has the least MASE on this panel, so it is reported apart."""
_OUR_RELEASE = "ddcbe7d"
"""The name under which a folder's rivals.csv lists an earlier release of the engine, which is no rival."""
_THIRDS = ("first third of the horizon", "last third of the horizon", "smallest series", "largest series")


def _folder(study: Study) -> Path | None:
    """Return the folder `series` beside the data folder, if there is one."""
    folder = study.data.with_name("series") if study.data else None
    return folder if folder and folder.exists() else None


def _panels(study: Study) -> list[Panel]:
    if study.quick:
        table = pd.concat(generated("season", 0)).rename(columns={"month": "time", "shop": "series"})
        return [Panel("generated", "generated", 12, 12, lambda: table)]
    folder = _folder(study)
    return [*(listed_panels(folder) if folder else ()), *PACKAGED]


def _judged(study: Study) -> list[Panel]:
    panels = {panel.name: panel for panel in _panels(study) if panel.is_judged}
    return [panels[name] for name in chosen_among([] if study.quick else study.table_names, panels, "panel")]


def _rival(study: Study, panel: Panel, system: str) -> dict[str, Any]:
    python = Path(sys.executable)
    if system in forecasters.STATSFORECAST:
        python = python_for("statsforecast", study.out / "environments")
    train, test = panel.split
    with TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("train.parquet", "future.parquet", "forecasts.npy")]
        train.to_parquet(paths[0])
        test.drop(columns="y").to_parquet(paths[1])
        # With -P, the script's neighbours cannot hide the libraries whose names they share.
        command = [python, "-P", forecasters.__file__, system, *paths[:2], str(panel.season), paths[2]]
        subprocess.run(list(map(str, command)), check=True)
        return panel.losses(np.load(paths[2]))


def _rivals(study: Study) -> pd.DataFrame:
    """Return the rivals' losses by panel: those that the folder lists, or else measured once and kept."""
    folder = _folder(study)
    listed = pd.read_csv(folder / "rivals.csv").to_dict("records") if folder else []
    systems = ["seasonal-naive"] if study.quick else forecasters.SYSTEMS
    rows = []
    for panel in _judged(study):
        own = [row for row in listed if row["panel"] == panel.name and row["system"] != _OUR_RELEASE]
        rows += own or [
            study.remembered({"panel": panel.name, "system": each}, partial(_rival, study, panel, each))
            for each in systems
        ]
    return pd.DataFrame(rows)[["panel", "system", "mase", "rmse"]]


def _engine(study: Study, panel: Panel, metric: str, seconds: float, seed: int) -> dict[str, Any]:
    knowledge = study.out / f"without-{panel.family}.knowledge"
    save_knowledge(shipped_knowledge().without([panel.family]), knowledge)
    train, test = panel.split
    model = AutoMLRegressor(
        seconds,
        metric=None if metric == "rmse" else metric,
        time_column="time",
        series=["series"] if train["series"].nunique() > 1 else [],
        horizon=panel.span,
        knowledge=str(knowledge),
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"):
        start = time.monotonic()
        model.fit(train, target="y")
        taken = time.monotonic() - start
        future = test.drop(columns="y")
        losses = panel.losses(model.predict(future))
        low, high = model.predict_interval(future).T
    knowledge.unlink()
    figures = {
        "seconds": taken,
        "estimate": model.estimated_loss_,
        "standard error": model.estimated_loss_error_,
    }
    return losses | figures | _coverages(panel, test["y"].between(low, high))


def _coverages(panel: Panel, is_covered: pd.Series) -> dict[str, float]:
    """Return the share of the test rows that are covered, overall and in each of the `_THIRDS`."""
    train, test = panel.split
    steps = test["time"].rank(method="dense") / panel.horizon
    masks = [steps <= 1 / 3, steps > 2 / 3]
    if train["series"].nunique() >= 3:
        sizes = test["series"].map(train["y"].abs().groupby(train["series"]).mean().rank(pct=True))
        masks += [sizes <= 1 / 3, sizes > 2 / 3]
    thirds = {name: float(is_covered[mask].mean()) for name, mask in zip(_THIRDS, masks, strict=False)}
    return {"coverage": float(is_covered.mean())} | thirds


def _fits(study: Study, metric: str, is_short: bool = False) -> pd.DataFrame:
    seconds = _SHORT_SECONDS if is_short else study.seconds or _SECONDS
    if study.quick:
        seconds = 0.5
    return pd.DataFrame(
        study.remembered(
            {"panel": panel.name, "system": "engine", "metric": metric, "budget": seconds, "seed": seed},
            partial(_engine, study, panel, metric, seconds, seed),
        )
        for panel in _judged(study)
        for seed in range(study.seeds)
    )


def _against(study: Study, fits: pd.DataFrame, loss: str, system: str = "") -> pd.DataFrame:
    """Return our mean loss by panel, beside that of one system or else of the panel's best rival."""
    rivals = _rivals(study)
    if system and not study.quick:
        rivals = rivals[rivals["system"] == system]
    best = rivals.sort_values(loss).groupby("panel").first()
    table = fits.groupby("panel", sort=False)[loss].mean().to_frame(f"our {loss}")
    table = table.assign(rival=best["system"], theirs=best[loss])
    return table.assign(ratio=table[f"our {loss}"] / table["theirs"])


def _verdict(what: str, figure: float, target: str, is_met: bool) -> str:
    return f"- {what}: **{figure:.3f}** (target: {target}; {'met' if is_met else 'MISSED'})\n"


def _mean_ratio(table: pd.DataFrame, what: str, most: float) -> str:
    ratio = float(np.exp(np.log(table["ratio"]).mean()))
    verdict = _verdict(f"{what}, in the geometric mean", ratio, f"{most:g} at most", ratio <= most)
    return f"{markdown(table.reset_index(), 4)}\n{verdict}\n"


def _mase(study: Study) -> str:
    table = _against(study, _fits(study, "mase"), "mase")
    others = table.drop(_APART, errors="ignore")
    text = _mean_ratio(others, "MASE over the best rival's", 0.95).rstrip() + "\n"
    text += _verdict("The worst panel", others["ratio"].max(), "1.05 at most", others["ratio"].max() <= 1.05)
    if _APART in table.index:
        text += f"- Apart, since predicting zero wins there, {_APART}: {table['ratio'][_APART]:.3f}\n"
    return text


def _default(study: Study) -> str:
    fits = _fits(study, "rmse")
    by_rmse = _mean_ratio(_against(study, fits, "rmse"), "RMSE over the best rival's", 0.95)
    return by_rmse + _mean_ratio(_against(study, fits, "mase", "AutoETS"), "MASE over AutoETS's", 1)


def _short(study: Study) -> str:
    fits = _fits(study, "rmse", is_short=True)
    text = _mean_ratio(_against(study, fits, "mase", "AutoETS"), "MASE at 3 s over AutoETS's", 1)
    return text + f"The longest fit took {fits['seconds'].max():.1f} s.\n"


def _both_metrics(study: Study) -> pd.DataFrame:
    return pd.concat([_fits(study, "mase"), _fits(study, "rmse")], ignore_index=True)


def _intervals(study: Study) -> str:
    fits = _both_metrics(study)
    thirds = [name for name in _THIRDS if name in fits]
    table = fits.groupby("panel", sort=False)[["coverage", *thirds]].mean()
    text = "The coverage of 90% intervals. Each panel counts alike; a single series has no sizes.\n\n"
    text += markdown(table.round(3).astype(object).fillna("").reset_index()) + "\n"
    for name, share in table[thirds].mean().items():
        text += _verdict(f"The {name}", share, "0.86 to 0.94", 0.86 <= share <= 0.94)
    return text


def _estimate(study: Study) -> str:
    fits = _both_metrics(study)
    fits["test loss"] = fits["mase"].where(fits["metric"] == "mase", fits["rmse"])
    fits["errors off"] = (fits["test loss"] - fits["estimate"]) / fits["standard error"]
    within = float((fits["errors off"].abs() <= 2).mean())
    width = float((fits["standard error"] / fits["estimate"]).median())
    shown = ["panel", "metric", "estimate", "standard error", "test loss", "errors off", "seconds"]
    return (
        f"{markdown(fits[shown], 4)}\n"
        + _verdict("The share within two standard errors", within, "0.9 at least", within >= 0.9)
        + _verdict("The standard error over the estimate, in the median", width, "under 0.2", width < 0.2)
    )


def _training_rows(study: Study) -> str:
    write_training_rows(_panels(study), study.out / "training")
    return "The folder `training` has the panels without their test rows, for `automl learn`.\n"


def run(study: Study) -> str:
    parts = {
        "training-rows": _training_rows,
        "rivals": lambda study: markdown(_rivals(study)),
        "mase": _mase,
        "default": _default,
        "short": _short,
        "intervals": _intervals,
        "estimate": _estimate,
    }
    return study.findings_of("Series", parts)
