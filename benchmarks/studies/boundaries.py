"""Reproduces the thesis's Figure 5.1: decision boundaries over a flight's planned and real departure time."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from automl import TemplateClassifier
from benchmarks.markdown import markdown
from benchmarks.plots.style import figure
from benchmarks.study import Study
from benchmarks.thesis import CASCADE, scenarios

_COLUMNS = ["CRSDepTime", "DepTime"]
_MODELS = {
    "SigmoidNorm": "SigmoidNorm",
    "cascade of sigmoids": CASCADE,
    **{name: name for name in ("NN", "GLM", "GBM", "RandomForest", "NaiveBayes")},
}
_FEW_ROWS = 300
Predictor = Callable[[pd.DataFrame], np.ndarray]


def run(study: Study) -> str:
    flights = pd.read_parquet(scenarios(study)["departure-with-DepTime"]["filename"])
    train = flights.sample(frac=0.5, random_state=0)
    test = flights.drop(train.index)
    found = list[dict[str, Any]]()
    truth = test["IsDepDelayed"] == "YES"
    models = dict(list(_MODELS.items())[: 2 if study.quick else None])
    with figure(study.out / "boundaries", 1 + 1.75 * (len(models) + 1), 4.7) as drawn:
        panels = drawn.subplots(2, len(models) + 1, sharex=True, sharey=True)
        for row, size in zip(panels, (_FEW_ROWS, len(train)), strict=True):
            rules: dict[str, Predictor] = {"DepTime > CRSDepTime": lambda x: x.eval("DepTime > CRSDepTime")}
            rules |= {name: _fitted(template, train[:size]) for name, template in models.items()}
            for axes, (name, probabilities) in zip(row, rules.items(), strict=True):
                accuracy = float(np.mean((probabilities(test[_COLUMNS]) > 0.5) == truth))
                found.append({"model": name, "rows": size, "accuracy": accuracy})
                image = _panel(
                    axes, probabilities, f"{name}\naccuracy {accuracy:.3f}", 30 if study.quick else 150
                )
            row[0].set_ylabel(f"{size:,} rows\nDepTime")
        drawn.supxlabel("CRSDepTime", fontsize=9)
        drawn.colorbar(image, ax=panels, label="Probability of a delay", pad=0.01)
    frame = pd.DataFrame(found)
    frame.to_csv(study.out / "accuracy.csv", index=False)
    table = frame.pivot_table("accuracy", "model", "rows", sort=False).rename(columns="{:,} rows".format)
    loose = np.mean((test["DepTime"] >= test["CRSDepTime"]) == truth)
    return (
        "# Decision boundaries\n\nTest accuracy from the two times alone.\n\n![Boundaries](boundaries.png)\n\n"
        f"{markdown(table.reset_index(), 4)}\nWith ≥ in place of >, the rule's accuracy is {loose:.4f}.\n"
    )


def _fitted(template: str, rows: pd.DataFrame) -> Predictor:
    model = TemplateClassifier(template, random_state=0).fit(rows[_COLUMNS], rows["IsDepDelayed"])
    return lambda inputs: model.predict_proba(inputs)[:, 1]


def _panel(axes: Axes, probabilities: Predictor, title: str, steps: int) -> Any:
    times = np.linspace(0, 2400, steps)
    plane = pd.DataFrame(dict(zip(_COLUMNS, (each.ravel() for each in np.meshgrid(times, times)), strict=True)))
    heights = np.asarray(probabilities(plane), dtype=float).reshape(steps, steps)
    axes.set(xticks=[0, 1200, 2400], yticks=[0, 1200, 2400])
    axes.set_title(title, fontsize=9)
    axes.grid(False)
    return axes.imshow(heights, origin="lower", extent=(0, 2400, 0, 2400), cmap="cividis", vmin=0, vmax=1)
