"""Who goes on to the next stage: those that would add most to the ensemble, not those that are best alone."""

from collections import defaultdict, deque
from dataclasses import dataclass

import numpy as np

from evolution.trial import Origin, Trial
from game.metrics import RowLoss, negative_log

_SHARES = (0.1, 0.25, 0.5, 1.0)
_MISS = 1.0
"""The log loss of a row that is called wrongly."""
_PROMOTED = 0.4
_MEMORY = 30


@dataclass(frozen=True)
class Gain:
    """The share of the ensemble's loss that a trial would take away."""

    mean: float
    error: float


def blend_gain(
    guide: RowLoss, target: np.ndarray, weights: np.ndarray, ensemble: np.ndarray, newcomer: np.ndarray
) -> Gain:
    """The best gain from giving the newcomer a share. Both are deciding columns on the same rows."""
    weights = weights / weights.sum()
    before = guide(target, ensemble)
    changes = [before - guide(target, ensemble + share * (newcomer - ensemble)) for share in _SHARES]
    best = max(changes, key=lambda change: change @ weights)
    mean, scale = best @ weights, max(before @ weights, 1e-300)
    # Rows that are nearly all right tell little of a rare miss, though such misses make the loss.
    unseen = _SHARES[0] * _MISS / len(target) if guide is negative_log else 0
    return Gain(float(mean / scale), float(np.hypot(np.linalg.norm((best - mean) * weights), unseen) / scale))


class Standings:
    """Losses over the leader's at the same stage, so that trials of different stages compare."""

    def __init__(self) -> None:
        self._leader: Trial | None = None

    def add(self, trial: Trial) -> None:
        if trial.stage_losses and trial.status != "failed":
            rivals = [self._leader or trial, trial]
            self._leader = min(rivals, key=lambda each: (-len(each.stage_losses), each.stage_losses[-1]))

    def relative_loss(self, trial: Trial) -> float:
        if not trial.stage_losses or trial.status == "failed":
            return np.inf
        leading = (self._leader or trial).stage_losses
        stage = min(len(trial.stage_losses), len(leading)) - 1
        return min((trial.stage_losses[stage] + 1e-300) / (leading[stage] + 1e-300), 1e100)


def always(trial: Trial, last_call: bool) -> bool:
    """The referee of a trial that is to get every fold."""
    return True


class Race:
    def __init__(self) -> None:
        self._recent: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_MEMORY))

    def promotes(self, origin: Origin, stage: int, gain: Gain, lenience: float = 1) -> bool:
        """A portfolio entry goes on unless it is clearly useless; others have to outdo most recent trials."""
        if origin == "portfolio":
            return gain.mean + lenience * gain.error > 0
        recent = self._recent[stage]
        recent.append(gain.mean)
        return gain.mean > 0 and gain.mean >= float(np.quantile(recent, 1 - _PROMOTED, method="lower"))
