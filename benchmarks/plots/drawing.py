"""Draws experiment results as line, best-so-far, bar and violin plots."""

import math
import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.documents import at
from benchmarks.labels import labelled
from benchmarks.plots.spec import Plot, PlotSet
from benchmarks.plots.style import figure, legend, log_scale, look_of
from benchmarks.querying import queried
from game.errors import InputError, advice

MOST_SERIES = 120
_MOST_PANELS = 4
_MOST_LINES_ALONE = 11
_LINES_A_PANEL = 8
_USUAL_GROUPS = ("name", "model", "params", "tuner", "cluster_name", "nthreads")
_HIGHER_IS_BETTER = re.compile("accuracy|auc|f1|precision|recall|sensitivity|specificity|t[pn]r|r2", re.I)
_TITLES = {
    "trainTime": "Training time (s)",
    "totalTime": "Total time (s)",
    "elapsedTime": "Time so far (s)",
    "subset": "Share of the training rows",
    "rows": "Training rows",
}
Series = dict[str, pd.DataFrame]


def draw_set(plots: PlotSet, results: Path, out: Path) -> list[Path]:
    """Draw a set of plots from a results database, and return the PNG paths.

    Every plot is checked before any is drawn.
    """
    with at(plots.source, "query"):
        frame = queried(results, plots.query)
    checked = [_checked(plot, frame) for plot in plots.plots]
    paths: list[Path] = []
    for plot, series in checked:
        path = out / _file_name(plots.name) / _file_name(plot.name)
        paths.append(path.with_name(f"{path.name}-{len(paths) + 1}") if path in paths else path)
        _draw(plot, series, paths[-1])
    return [path.with_name(f"{path.name}.png") for path in paths]


def draw(plot: Plot, frame: pd.DataFrame, path: Path) -> None:
    _draw(*_checked(plot, frame), path)


def _file_name(name: str) -> str:
    return re.sub(r"[^\w-]+", "_", name).strip("_")[:100] or "plot"


def _checked(plot: Plot, frame: pd.DataFrame) -> tuple[Plot, Series]:
    """Resolve a plot's column names, and return it with its rows grouped into labelled series."""

    def column(name: str, key: str) -> str:
        with at(plot.source, key):
            if name.lower() not in (known := {each.lower(): each for each in frame.columns}):
                raise InputError(f"The results have no column {name!r}; {advice(name, frame.columns)}")
        return known[name.lower()]

    x, y = column(plot.x_col, "x_col"), column(plot.y_col, "y_col")
    groups = [column(name, "group_by") for name in plot.group_by or [n for n in _USUAL_GROUPS if n in frame]]
    plot = replace(plot, x_col=x, y_col=y, chosen_by=column(plot.chosen_by or y, "chosen_by"))
    if plot.kind in ("Violins", "Bars") and frame[x].dtype.kind not in "iuf":
        groups = list(dict.fromkeys([*groups, x]))
        frame = frame.assign(all_rows=0)
        plot = replace(plot, x_col="all_rows")
    rows = frame.assign(**{name: pd.to_numeric(frame[name], errors="coerce") for name in (plot.x_col, y)})
    rows = rows.dropna(subset=[plot.x_col, y])
    with at(plot.source):
        if rows.empty:
            raise InputError(f"No row has numbers in both {x!r} and {y!r}; plot other columns.")
        series = dict(list(rows.groupby(labelled(rows, groups) if groups else lambda row: y, sort=False)))
        if len(series) > MOST_SERIES:
            raise InputError(
                f"The plot has {len(series)} series, and the limit is {MOST_SERIES}; narrow the query."
            )
    return plot, series


def _title_of(column: str) -> str:
    score, _, part = column.rpartition("_")
    return (
        f"{part.capitalize()} {score}"
        if part in ("train", "validation", "test")
        else _TITLES.get(column, column)
    )


def _draw(plot: Plot, series: Series, path: Path) -> None:
    label_width = 0.062 * max(map(len, series))
    with figure(path, 7.2 + label_width, max(4.5, 1.2 + 0.2 * len(series))) as drawn:
        _DRAWERS[plot.kind](drawn, plot, series)


def _finish(axes: Axes, plot: Plot) -> None:
    axes.set(
        xlabel=plot.xlab or _title_of(plot.x_col), ylabel=plot.ylab or _title_of(plot.y_col), title=plot.title
    )
    if plot.log_x:
        log_scale(axes, "x")
    if plot.log_y:
        log_scale(axes, "y")


def _mean_points(plot: Plot, rows: pd.DataFrame) -> pd.DataFrame:
    """Return a line's points, one per subset or trial and in that order, averaged over repeats."""
    steps = [name for name in ("subset", "trial") if name in rows] or [plot.x_col]
    points = pd.DataFrame({"x": rows[plot.x_col], "y": rows[plot.y_col]})
    return points.groupby([rows[name] for name in steps]).mean()


def _running_best(plot: Plot, rows: pd.DataFrame) -> pd.DataFrame:
    """Return the best-so-far curve of a series, averaged over repeats.

    A tuner's fits on a part of the rows add to the time, but never count as the best.
    """
    sign = 1 if _HIGHER_IS_BETTER.match(plot.chosen_by) else -1
    curves = []
    if "trial" in rows and "subset" in rows and rows["trial"].any():
        rows = rows[rows["subset"] == rows["subset"].max()]
    for _, own in rows.groupby("repeat") if "repeat" in rows else [(0, rows)]:
        own = own.sort_values(plot.x_col)
        merit = sign * own[plot.chosen_by].astype(float)
        is_record = merit > merit.cummax().shift(fill_value=-np.inf)
        curves.append(own[plot.y_col].where(is_record).ffill().groupby(own[plot.x_col]).last())
    mean = pd.concat(curves, axis=1).sort_index().ffill().dropna().mean(axis=1)
    return pd.DataFrame({"x": mean.index, "y": mean.to_numpy()})


def _lines(drawn: Figure, plot: Plot, series: Series) -> None:
    """Draw a line for each series, ordered by their last values.

    Many lines are divided among panels, each of which shows the other lines in grey.
    """
    is_best = plot.kind == "MinMaxLines"
    points = {label: (_running_best if is_best else _mean_points)(plot, rows) for label, rows in series.items()}
    order = sorted(points, key=lambda label: -points[label]["y"].tail(1).sum())
    style = "steps-post" if is_best else "default"
    count = math.ceil(len(order) / _LINES_A_PANEL) if len(order) > _MOST_LINES_ALONE else 1
    drawn.set_figheight(3.1 * count if count > 1 else 4.5)
    panels = drawn.subplots(count, sharex=True, sharey=True, squeeze=False)[:, 0]
    for axes, places in zip(panels, np.array_split(np.arange(len(order)), count), strict=True):
        labels = [order[place] for place in places]
        lines = []
        for own in [own for label, own in points.items() if label not in labels]:
            axes.plot(own["x"], own["y"], color="#e2e2e2", linewidth=0.7, drawstyle=style)
        for label in labels:
            own = points[label]
            number = labels.index(label) if count > 1 else list(points).index(label)
            look = look_of(number)
            if not ("-" in plot.style or ":" in plot.style):
                look["linestyle"] = ""
            every = max(1, len(own) // 6) if look["linestyle"] else 1
            marked = sorted({*range(number % every, len(own), every), len(own) - 1} - {-1})
            lines += axes.plot(own["x"], own["y"], markevery=marked, drawstyle=style, **look)
        legend(axes, lines, labels)
        _finish(axes, plot if axes is panels[0] else replace(plot, title=""))
        axes.label_outer()


def _bars(drawn: Figure, plot: Plot, series: Series) -> None:
    """Draw a labelled bar for each series, in one panel for each of a few values of x."""
    means = pd.DataFrame({label: rows.groupby(plot.x_col)[plot.y_col].mean() for label, rows in series.items()})
    if len(means) > max(map(len, series.values())):  # No two series share an x, as with times.
        means = pd.DataFrame(
            {label: [_mean_points(plot, rows)["y"].iloc[-1]] for label, rows in series.items()}
        )
    means = means.iloc[np.unique(np.linspace(0, len(means) - 1, _MOST_PANELS).round().astype(int))]
    means = means[means.iloc[-1].sort_values(na_position="first").index]
    panels = drawn.subplots(1, len(means), sharex=True, sharey=True, squeeze=False)[0]
    for axes, (x, values) in zip(panels, means.iterrows(), strict=True):
        bars = axes.barh(range(len(values)), values.fillna(0), color="#8fb8d8")
        axes.bar_label(
            bars, ["" if np.isnan(each) else f"{each:.3g}" for each in values], padding=2, fontsize=7
        )
        axes.set_yticks(range(len(values)), values.index)
        title = f"{plot.x_col} {x:.3g}" if len(means) > 1 else ""
        axes.set(title=title, xlabel=plot.ylab or _title_of(plot.y_col))
        axes.margins(x=0.3, y=0.01)
        axes.grid(False)
    drawn.suptitle(plot.title)


def _violins(drawn: Figure, plot: Plot, series: Series) -> None:
    axes = drawn.subplots()
    for place, rows in enumerate(series.values()):
        if "trial" in rows and "subset" in rows and rows["trial"].any():
            rows = rows[rows["subset"] == rows["subset"].max()]
        if (values := rows[plot.y_col].to_numpy()).std() > 1e-12:
            shape = axes.violinplot([values], [place], orientation="horizontal", widths=0.9, showextrema=False)
            shape["bodies"][0].set(facecolor="#8fb8d8", alpha=0.8)  # type: ignore[index]
        axes.plot(values, np.full(len(values), place), "|", color="black", markersize=4)
        axes.plot(np.median(values), place, "o", color="black", markerfacecolor="white")
    axes.set_yticks(range(len(series)), list(series))
    axes.set(xlabel=f"{plot.ylab or _title_of(plot.y_col)} (a circle is the median)", title=plot.title)
    axes.set_ylim(len(series) - 0.4, -0.6)


_DRAWERS: dict[str, Callable[[Figure, Plot, Series], None]] = {
    "Lines": _lines,
    "MinMaxLines": _lines,
    "Bars": _bars,
    "Violins": _violins,
}
