"""The record of a fit that a model keeps for its report: progress, members' ancestry and warnings."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from evolution.trial import Trial

_LATE_SHARE = 0.5
"""A search that gained after this share of its time may well gain again in twice the time."""


@dataclass(frozen=True)
class FitHistory:
    rows: int = 0
    seed: int = 0
    seconds: float = 0.0
    history: list[list[float]] = field(default_factory=list)
    """Each entry is a time in seconds, and the ensemble's held-out loss from then on."""
    parents: dict[str, str] = field(default_factory=dict)
    """Maps the template of each ensemble member, and of its ancestors, to the one it was bred or tuned from."""
    warnings: list[str] = field(default_factory=list)
    distillation: dict[str, Any] | None = None
    savings: dict[str, list[float]] = field(default_factory=dict)
    """For each measured feature or aggregate, the share of the held-out loss that it saves, and its error."""
    formula_gap: float | None = None
    """If a search has found a formula that is close to the model, the share by which its loss is higher."""
    last_gain: float | None = None
    """The seconds after which a timed search last lowered the held-out loss by more than chance."""

    @property
    def last_gain_sentence(self) -> str:
        """A sentence on when the last real gain came, or an empty string if that is not known."""
        if self.last_gain is None:
            return ""
        digits = 0 if self.seconds >= 10 and self.last_gain >= 1 else 1
        when = f"The last real gain came after {self.last_gain:,.{digits}f} s of {self.seconds:,.{digits}f} s"
        if self.last_gain > _LATE_SHARE * self.seconds:
            return f"{when}, so more time may help."
        return f"{when}; later gains cannot be told from chance."


def parents_of(members: Iterable[Trial]) -> dict[str, str]:
    parents = {}
    for trial in members:
        while trial.parent:
            parents[str(trial.template)] = str(trial.parent.template)
            trial = trial.parent
    return parents
