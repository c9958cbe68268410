"""Losses that compare across stages."""

import numpy as np

from evolution.trial import Trial


class Standings:
    """Standings are losses over the leader's at the same stage, so that trials of different stages compare."""

    def __init__(self) -> None:
        self._leader: Trial | None = None

    def add(self, trial: Trial) -> None:
        if trial.result.stage_losses and trial.result.status != "failed":
            rivals = [self._leader or trial, trial]
            self._leader = min(rivals, key=lambda each: (-each.stages_done, each.result.stage_losses[-1]))

    def relative_loss(self, trial: Trial) -> float:
        if not trial.result.stage_losses or trial.result.status == "failed":
            return np.inf
        leading = (self._leader or trial).result.stage_losses
        stage = min(trial.stages_done, len(leading)) - 1
        return min((trial.result.stage_losses[stage] + 1e-300) / (leading[stage] + 1e-300), 1e100)
