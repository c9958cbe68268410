"""Reproduces the ADS paper's Figure 2: predicted hyperparameters against tuned optima on unseen tables."""

from dataclasses import asdict

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from automl.knowledge.file import shipped_knowledge
from benchmarks.left_out import held_out_fifth
from benchmarks.markdown import markdown
from benchmarks.plots.style import figure, log_scale
from benchmarks.study import Study
from metafeatures.candidates import ADS_LIBRARY


def intervals(study: Study) -> str:
    if study.quick:
        knowledge = shipped_knowledge()
        tables = knowledge.tables[:8]
    else:
        tables, knowledge = held_out_fifth()
    rows = pd.DataFrame(
        {"table": table.name, **asdict(each), "optimum": table.optima[each.node][each.parameter]}
        for table in tables
        for each, readiness in knowledge.advice(table.metafeatures).predictions.items()
        if each.node in ADS_LIBRARY and each.node in table.optima and not readiness.outlier
    )
    rows.to_csv(study.out / "intervals.csv", index=False)
    with figure(study.out / "intervals", 11, 6) as drawn:
        groups = rows.groupby(["node", "parameter"], sort=False)
        found = [
            _panel(axes, " ".join(name), own)
            for axes, (name, own) in zip(drawn.subplots(2, 3).flat, groups, strict=True)
        ]
        drawn.legend(*drawn.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    text = f"90% intervals on {len(tables)} binary tables, less a predictor's outliers. RMSE is in log10."
    return f"{text}\n\n![Predictions and their intervals](intervals.png)\n\n{markdown(pd.DataFrame(found), 2)}"


def _panel(axes: Axes, name: str, rows: pd.DataFrame) -> dict[str, object]:
    rows = rows.sort_values("value")
    places = np.arange(1, len(rows) + 1)
    inside = rows["optimum"].between(rows["low"], rows["high"])
    rmse = float(np.sqrt(np.mean(np.log10(rows["value"] / rows["optimum"]) ** 2)))
    axes.vlines(places, rows["low"], rows["high"], color="#8fb8d8", linewidth=4, label="90% interval")
    axes.plot(places, rows["value"], "_", color="black", label="prediction")
    axes.plot(places, rows["optimum"], "x", color="#D55E00", label="TPE's optimum")
    axes.set(title=f"{name}\ncoverage {inside.mean():.0%}, RMSE {rmse:.2f}", xlabel="Test table, by prediction")
    log_scale(axes, "y")
    return {"predictor": name, "tables": len(rows), "coverage": inside.mean(), "RMSE": rmse}
