"""Figures in which no two series differ by colour alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from automl.saving import replacing

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#000000", "#CC79A7", "#B8860B", "#56B4E9")
_MARKERS = "os^Dv*PX<>h"
_DASHES = ("-", "--", "-.", ":")
_FILLS = ("full", "none", "left")
_SETTINGS: Any = {
    "text.parse_math": False,  # A user's $ stays a $.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
    "svg.hashsalt": "game-automl",
}


def look_of(series: int) -> dict[str, Any]:
    """Return Matplotlib's line style for the series with this index. The first 33 all have distinct markers."""
    marker = _MARKERS[series % len(_MARKERS)]
    return {
        "color": _COLOURS[series % len(_COLOURS)],
        "marker": marker,
        "markersize": 8 if marker == "*" else 5.5,
        "fillstyle": _FILLS[series // len(_MARKERS) % len(_FILLS)],
        "linestyle": _DASHES[series % len(_DASHES)],
        "linewidth": 1.1,
    }


@contextmanager
def figure(path: Path, width: float, height: float) -> Iterator[Figure]:
    """Yield a new figure, and afterwards save it at `path` as both PNG and SVG."""
    with matplotlib.rc_context(_SETTINGS):
        drawn = Figure((width, height), layout="constrained")
        yield drawn
        path.parent.mkdir(parents=True, exist_ok=True)
        for kind in ("png", "svg"):
            with replacing(path.with_name(f"{path.name}.{kind}")) as temporary:
                drawn.savefig(
                    temporary, format=kind, dpi=120, metadata={"Date": None} if kind == "svg" else None
                )


def log_scale(axes: Axes, which: str) -> None:
    """Make the "x" or "y" axis logarithmic, with plain numbers as labels since math text is switched off."""
    (axes.set_xscale if which == "x" else axes.set_yscale)("log")
    axis = axes.xaxis if which == "x" else axes.yaxis
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter(FuncFormatter(lambda value, position: f"{value:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def legend(axes: Axes, lines: Sequence[Line2D], labels: Sequence[str]) -> None:
    # Handed over as a list, a label that starts with _ is not hidden.
    axes.legend(lines, labels, loc="upper left", bbox_to_anchor=(1.01, 1), handlelength=3.5, fontsize=8)
