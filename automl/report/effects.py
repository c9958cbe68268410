"""The report's charts of permutation importance and partial dependence.

The model's speed is measured first, and the charts use as many rows as can be predicted in a few seconds.
"""

import time

import numpy as np
import pandas as pd

from automl.explaining import dependence
from automl.explaining.feature_effects import feature_effects
from automl.explaining.importance import importance
from automl.model.codes import is_code
from automl.model.features import feature_values, features_of, saving_text
from automl.model.model import Model
from automl.model.printed import PrintedFormula
from automl.model.rows import Rows
from automl.report.charts import Bars, Chart, Series
from game.expressions.expression import column
from game.program.native.backend import FEW_ROWS

_IMPORTANCE_SECONDS = 2.0
_DEPENDENCE_SECONDS = 1.0
_MOST_COLUMNS = 80
_SHOWN_COLUMNS = 20
_DEPENDENCES = 6
_CLASSES = 5
_FEATURES = 12
_TIMED_ROWS = 100
_ROWS_FOR_CODES = 500
_MOST_PREDICTIONS = 60_000


def effects(model: Model, rows: Rows) -> tuple[Bars, list[Chart | Bars]]:
    """Return a bar chart of the columns' importance, and partial dependence charts of the top columns."""
    rate = _rows_a_second(model, rows)
    ranked = importance(model, rows, int(min(_MOST_PREDICTIONS, rate * _IMPORTANCE_SECONDS)), _MOST_COLUMNS)
    if model.schema.exposure and len(ranked) > 1:  # Its effect is given, and not learned.
        ranked = ranked.drop(model.schema.exposure, errors="ignore")
    scaled = {field.name for field in model.schema.fields if dependence.has_dependence(field)}
    if formula := PrintedFormula.of(model):  # Any column that it does not read would get a flat line.
        scaled &= set(formula.sources.values())
    count = int(np.clip(rate * _DEPENDENCE_SECONDS / _DEPENDENCES / dependence.POINTS, 5, dependence.ROWS))
    curves = [
        dependence.partial_dependence(model, name, rows.values, count)
        for name in [name for name in ranked.index if name in scaled][:_DEPENDENCES]
    ]
    bars = Bars(
        "Importance", ranked.head(_SHOWN_COLUMNS).to_dict(), f"The {ranked.name} when a column is shuffled."
    )
    places = model.schema.places
    numbers = [str(curve.index.name) for curve in curves if curve.index.dtype.kind == "f"]
    codes = {name for name in numbers if is_code(name, rows.values[:, places[name].start])}
    # The search found these columns worth encoding value by value, so their order says little.
    features = set(features_of(model)["expression"])
    codes |= {name for name in numbers if f"target({column(name)})" in features}
    return bars, _figures(model, curves, codes)


def discoveries(model: Model, rows: Rows) -> tuple[pd.DataFrame, list[Chart | Bars]] | None:
    """Return a table of the model's constructed features, and partial dependence charts of the first few.

    Return None if the model has no constructed features.
    """
    found = features_of(model)
    if not len(found):
        return None
    points = _FEATURES * dependence.POINTS
    count = int(np.clip(_rows_a_second(model, rows) * _DEPENDENCE_SECONDS / points, 5, dependence.ROWS))
    # An aggregate is a column, so its chart is among those of the columns.
    evolved = [name for name in found["expression"] if name not in model.schema.aggregates]
    curves = feature_effects(model, evolved[:_FEATURES], rows.values[:count])
    values = feature_values(model, rows.first(_ROWS_FOR_CODES).values)
    found["saving"] = list(map(saving_text, found["loss_saved"], found["standard_error"]))
    return found, _figures(
        model, curves, {str(name) for name in values if is_code("", values[name].to_numpy())}
    )


def _figures(model: Model, curves: list[pd.DataFrame], codes: set[str]) -> list[Chart | Bars]:
    """Return a figure for each curve. Those that `codes` names have labels, and no order, as categories do."""
    curves = [curve.rename(index="{:.15g}".format) if curve.index.name in codes else curve for curve in curves]
    main = model.target.main_output(model.positive)
    if main is not None:
        shown = np.array([main])
    else:  # The same classes in every chart, so that each keeps its line.
        moves = sum((np.ptp(curve.to_numpy(), axis=0) for curve in curves if len(curve)), np.zeros(1))
        shown = np.sort(np.argsort(-moves)[:_CLASSES])
    return [_figure(model, curve.iloc[:, shown]) for curve in curves if len(curve) > 1]


def _rows_a_second(model: Model, rows: Rows) -> float:
    values = rows.first(_TIMED_ROWS).values
    model.predicted(values[: FEW_ROWS + 1])  # The first batch also compiles the program.
    start = time.perf_counter()
    model.predicted(values)
    return len(values) / (time.perf_counter() - start)


def _figure(model: Model, curve: pd.DataFrame) -> Chart | Bars:
    """Return a partial dependence curve as a chart: bars for a category, and otherwise a line per output."""
    name = str(curve.index.name)
    target = model.target
    if curve.index.dtype.kind == "O":
        means = curve.iloc[:, np.ptp(curve.to_numpy(), axis=0).argmax()]
        return Bars(name, means.to_dict(), f"The mean {target.output_phrase(means.name)}.")
    kind = curve.index.dtype.kind
    x = curve.index.to_numpy().astype(f"{kind}8[s]" if kind in "mM" else float).astype(float)
    series = [
        Series(x, own.to_numpy(), str(label) if label in target.label_list else "", "marked")
        for label, own in curve.items()
    ]
    y_label = f"Mean {target.output_noun}"
    return Chart(name, "Seconds" if kind == "m" else "", y_label, series, x_text=_day if kind == "M" else None)


def _day(seconds: float) -> str:
    return str(np.datetime64(int(seconds), "s").astype("datetime64[D]"))
