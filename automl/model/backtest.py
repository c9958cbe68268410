"""A model's held-out loss by period and by step ahead, beside that of the best simple rule."""

import numpy as np
import pandas as pd

from game.fitted.base import form
from game.history.frequency import SECONDS_A_DAY

CONSTANT = "constant"


def as_dates(days: np.ndarray) -> np.ndarray:
    return np.round(days * SECONDS_A_DAY).astype("int64").astype("datetime64[s]")


@form("recent_targets")
class RecentTargets:
    """The latest targets of one series, rounded to what a chart can show."""

    names: np.ndarray
    """The encoded values of the columns that name the series."""
    times: np.ndarray
    targets: np.ndarray


@form("backtest")
class Backtest:
    """Every figure is a mean over several rows, except those of `examples`."""

    baseline: str
    """The name of the simple rule that did best, or `constant`."""
    overall: np.ndarray
    """The model's loss and the baseline's on all held-out rows, with the weights of the estimate."""
    is_date: bool
    """Whether the times are days since 1970, and not plain numbers."""
    by_period: np.ndarray
    """For each period, the earliest first: its first and last time, its rows, the loss and the baseline's."""
    by_step: np.ndarray | None = None
    """For a forecast, the same five figures for each range of steps ahead."""
    course: np.ndarray | None = None
    """For a forecast, three rows with the mean time, target and prediction of each short span of time."""
    examples: tuple[RecentTargets, ...] = ()
    """A few series for the report. There are none unless the model holds the latest targets anyway."""

    @property
    def has_rule(self) -> bool:
        return self.baseline != CONSTANT

    def frame(self) -> pd.DataFrame:
        starts, ends, rows, losses, baseline_losses = self.by_period.T
        if self.is_date:
            starts, ends = as_dates(starts), as_dates(ends)
        figures = {"rows": rows.astype(int), "loss": losses, "baseline_loss": baseline_losses}
        return pd.DataFrame({"start": starts, "end": ends, **figures, "baseline": self.baseline})

    @property
    def verdict(self) -> str:
        """Two sentences that compare the model with the baseline, for the summary and the report."""
        losses, baseline_losses = self.by_period[:, 3:].T
        rival = f"the best simple rule ({self.baseline})" if self.has_rule else "a constant"
        overall = f"the loss is {self.overall[0]:.4g}, against {self.overall[1]:.4g} for {rival}."
        if len(losses) == 1:
            return f"In the backtest, {overall}"
        overall = f"In the backtest, where recent periods count more, {overall}"
        won = f"The model is better in {np.sum(losses < baseline_losses)} of {len(losses)} periods"
        return f"{overall} {won}; its loss ranges from {losses.min():.4g} to {losses.max():.4g}."
