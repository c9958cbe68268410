"""The critical-difference diagram, and performance profiles."""

from pathlib import Path

import numpy as np
import scikit_posthocs

from benchmarks.comparing.statistics import Comparison
from benchmarks.plots.style import figure, legend, look_of

_WIDEST_RATIO = 3.0


def draw_comparison(comparison: Comparison, out: Path, prefix: str = "") -> list[Path]:
    names = {"critical-difference": _ranks} | ({} if comparison.ratios is None else {"profiles": _profiles})
    for name, draw in names.items():
        draw(comparison, out / f"{prefix}{name}")
    return [out / f"{prefix}{name}.png" for name in names]


def _ranks(comparison: Comparison, path: Path) -> None:
    ranks = comparison.ranks
    with figure(path, 5 + 0.13 * max(map(len, ranks.index)), 1.6 + 0.22 * len(ranks)) as drawn:
        axes = drawn.subplots()
        scikit_posthocs.critical_difference_diagram(
            ranks,
            comparison.nemenyi,
            alpha=comparison.alpha,
            ax=axes,
            label_fmt_left="{label} ({rank:.2f})  ",
            label_fmt_right="  ({rank:.2f}) {label}",
            color_palette=dict.fromkeys(ranks.index, "#444444"),
            elbow_props={"linewidth": 0.8},
            crossbar_props={"linewidth": 3},
        )
        axes.grid(False)
        axes.spines["top"].set_visible(True)
        axes.set_title(
            f"Mean rank on {len(comparison.losses)} data sets. A bar joins methods within the critical "
            f"difference, {comparison.critical_difference:.2f}.",
            fontsize=9,
        )


def _profiles(comparison: Comparison, path: Path) -> None:
    assert comparison.ratios is not None
    ratios = comparison.ratios[comparison.ranks.index]
    values = ratios.to_numpy()
    widest = 1 + 1.05 * (min(_WIDEST_RATIO, values[np.isfinite(values)].max(initial=1.01)) - 1)
    with figure(path, 6.5 + 0.062 * max(map(len, ratios)), max(4, 1 + 0.2 * ratios.shape[1])) as drawn:
        axes = drawn.subplots()
        lines = []
        for number, (_, own) in enumerate(ratios.items()):
            steps = np.unique([1, *own[own < widest], widest])
            shares = [(own <= step).mean() for step in steps]
            lines += axes.plot(steps, shares, drawstyle="steps-post", markevery=0.15, **look_of(number))
        axes.set(xlabel="Loss over the best method's, τ", ylabel="Share of data sets within τ", ylim=(0, 1.03))
        legend(axes, lines, list(ratios))
