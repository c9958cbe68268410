"""What a plot shows: from a name such as `$accuracyTest_x_trainTime_log`, or written out."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from benchmarks.documents import at, checked_keys, read_document
from benchmarks.querying import EVERYTHING
from game.errors import InputError

KINDS = ("Lines", "MinMaxLines", "Bars", "Violins")
_ENDINGS = {"bars": "Bars", "best": "MinMaxLines", "violins": "Violins", "violin": "Violins"}
_NAME = re.compile(rf"\$(\w+?)_x_(\w+?)(?:_({'|'.join(_ENDINGS)}))?(_log)?")
_WITHOUT_EFFECT = ("legend_labels",)
"""Keys of a plot that are accepted but ignored.

`legend_labels` names a Python function, which is never imported.
"""


@dataclass(frozen=True)
class Plot:
    name: str
    x_col: str
    y_col: str
    group_by: Sequence[str] | None = None
    title: str = ""
    xlab: str = ""
    ylab: str = ""
    style: str = "o-"
    log_x: bool = False
    log_y: bool = False
    chosen_by: str = ""
    """In a best-so-far plot, the column that decides which row is best. By default it is `y_col`."""
    kind: str = "Lines"
    source: object = field(default=None, repr=False)


@dataclass(frozen=True)
class PlotSet:
    name: str
    plots: Sequence[Plot]
    query: str = EVERYTHING
    source: object = field(default=None, repr=False)


def load_plot_set(path: Path) -> PlotSet:
    """Read a set of plots from a YAML file. A file that describes a single plot gives a set of one."""
    document = read_document(path, ("PlotSet", *KINDS))
    if document.tag in KINDS or (not document.tag and "x_col" in document):
        return PlotSet(path.stem, [_written_out(document)])
    checked_keys(document, "A plot set", ("plots", "name", "query"), ("plots",))
    with at(document, "plots"):
        if not (isinstance(listed := document["plots"], list) and listed):
            raise InputError("plots needs a list; write it like [$accuracyTest_x_subset].")
    plots = []
    for position, each in enumerate(listed):
        with at(listed, position):
            place = SimpleNamespace(place=getattr(listed, "places", {}).get(position))
            plots.append(named_plot(each, place) if isinstance(each, str) else _written_out(each))
    return PlotSet(
        str(document.get("name", path.stem)), plots, str(document.get("query", EVERYTHING)), document
    )


def named_plot(name: str, source: object = None) -> Plot:
    found = _NAME.fullmatch(name)
    if not found:
        raise InputError(
            f"There is no plot {name!r}; write $Y_x_X, and perhaps _log, _bars, _best or _violins."
        )
    y, x = (re.sub("(Train|Validation|Test)$", lambda part: f"_{part[1].lower()}", found[at]) for at in (1, 2))
    kind = _ENDINGS.get(found[3], "Lines")
    chosen_by = y.replace("_test", "_validation") if kind == "MinMaxLines" else ""
    return Plot(name[1:], x, y, log_x=bool(found[4]), chosen_by=chosen_by, kind=kind, source=source)


def _written_out(given: Any) -> Plot:
    known = [each.name for each in fields(Plot) if each.name not in ("kind", "source")]
    checked_keys(given, "A plot", [*known, *_WITHOUT_EFFECT], ("x_col", "y_col"))
    values: dict[str, Any] = {"name": f"{given['y_col']}_x_{given['x_col']}"}
    for key in given.keys() & known:
        value = given[key]
        if key == "group_by":
            values[key] = list(map(str, value if isinstance(value, list) else [value])) or None
        else:
            values[key] = bool(value) if key.startswith("log_") else str(value)
    return Plot(**values, kind=given.tag or "Lines", source=given)
