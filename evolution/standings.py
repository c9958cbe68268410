"""Losses that compare across stages."""

import math

import numpy as np

from evolution.trial import Trial


class Standings:
    """Makes trials that stopped at different stages comparable.

    Each trial's loss is divided by the best trial's loss at the same stage.
    """

    def __init__(self) -> None:
        self._leader: Trial | None = None
        self._leading: dict[int, float] = {}
        """The best trial's loss at each stage. A stage that it has skipped keeps the loss of another trial."""

    def add(self, trial: Trial) -> None:
        if trial.result.stage_losses and trial.result.status != "failed":
            rivals = [self._leader or trial, trial]
            self._leader = min(rivals, key=lambda each: (-each.stages_done, each.result.stage_losses[-1]))
            own = {stage: loss for stage, loss in enumerate(trial.result.stage_losses) if not math.isnan(loss)}
            self._leading = self._leading | own if self._leader is trial else own | self._leading

    def relative_loss(self, trial: Trial) -> float:
        if not trial.result.stage_losses or trial.result.status == "failed":
            return np.inf
        stage = min(trial.stages_done, (self._leader or trial).stages_done) - 1
        loss = trial.result.stage_losses[stage]
        ratio = (loss + 1e-300) / (self._leading.get(stage, loss) + 1e-300)
        return 1.0 if math.isnan(ratio) else min(ratio, 1e100)
