"""The pixel positions of the points, lines and ticks in the report's charts, which are drawn as SVG."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

WIDTH, HEIGHT = 380, 270
LEFT, RIGHT, TOP, BOTTOM = 62, 364, 10, 228
_MOST_POINTS = 1000


@dataclass(frozen=True)
class Series:
    x: np.ndarray
    y: np.ndarray
    label: str = ""
    kind: str = "line"
    """How the points are drawn: `line`, `dots`, `marked` (a line with dots), `reference` (a dashed line),
    `ring` (a circle around each) or `band` (the area that they enclose).
    """


@dataclass
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    note: str = ""
    x_text: Callable[[float], str] | None = None
    legend: str = "class"
    """The word that stands before each series' label in the legend."""
    x_ticks: list[tuple[float, str]] = field(init=False)
    y_ticks: list[tuple[float, str]] = field(init=False)
    marks: list[tuple[Series, list[tuple[float, float]]]] = field(init=False)

    def __post_init__(self) -> None:
        across = _Scale(np.concatenate([each.x for each in self.series]), LEFT, RIGHT)
        up = _Scale(np.concatenate([each.y for each in self.series]), BOTTOM, TOP)
        self.x_ticks, self.y_ticks = across.ticks(self.x_text), up.ticks(None)
        self.marks = []
        for each in self.series:
            kept = np.flatnonzero(np.isfinite(each.x) & np.isfinite(each.y))
            if len(kept):
                kept = kept[np.unique(np.linspace(0, len(kept) - 1, _MOST_POINTS).astype(int))]
            self.marks.append((each, list(zip(across.at(each.x[kept]), up.at(each.y[kept]), strict=True))))


@dataclass(frozen=True)
class Bars:
    title: str
    values: dict[str, float]
    note: str = ""

    @property
    def rows(self) -> list[tuple[str, float, float]]:
        """Return each bar's name, its value, and its length as a percentage of the longest bar."""
        longest = max(map(abs, self.values.values()), default=0) or 1
        return [(name, value, round(100 * abs(value) / longest, 1)) for name, value in self.values.items()]


class _Scale:
    """A linear map from the values on one axis to the pixels from `start` to `end`."""

    def __init__(self, values: np.ndarray, start: float, end: float) -> None:
        finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
        low, high = float(finite.min()), float(finite.max())
        margin = 0.03 * (high - low)
        if high - low <= 1e-9 * abs(high):  # All values are equal.
            margin = 0.05 * abs(high) or 1
        self._range = (low - margin, high + margin)
        self._pixels = (start, end)

    def at(self, values: np.ndarray) -> list[float]:
        return np.interp(values, self._range, self._pixels).round(1).tolist()

    def ticks(self, text: Callable[[float], str] | None) -> list[tuple[float, str]]:
        """Return the pixel position and the label of each tick.

        Ticks are 1, 2 or 5 times a power of 10 apart.
        """
        low, high = self._range
        least = (high - low) / (3 if text else 5.5)
        unit = 10.0 ** math.floor(math.log10(least))
        step = next(unit * each for each in (1, 2, 5, 10) if unit * each >= least)
        values = np.arange(math.ceil(low / step), math.floor(high / step) + 1) * step
        return list(zip(self.at(values), map(text or _tick_text, values), strict=True))


def _tick_text(value: float) -> str:
    for size, suffix in ((1e9, "G"), (1e6, "M"), (1e3, "k")):
        if abs(value) >= 10 * size:
            return f"{value / size:.6g}{suffix}"
    return f"{value:.6g}"
